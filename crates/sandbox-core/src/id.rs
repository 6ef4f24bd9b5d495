//! Identifiers.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// The id whose digits are the low 48 bits of `bits`.
            pub fn from_bits(bits: u64) -> Self {
                Self(format!("{:012x}", bits & 0xffff_ffff_ffff))
            }

            /// The id's hexadecimal digits.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// Identifies a plan.
    PlanId
}

text_id! {
    /// Identifies a checkpoint.
    CheckpointId
}

/// The BLAKE3 hash that addresses an object in the store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContentId(pub [u8; 32]);

/// In JSON it is hexadecimal, and in the store its bytes.
impl Serialize for ContentId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for ContentId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(Self);
        }
        let digits = String::deserialize(deserializer)?;
        let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let bytes: Option<Vec<u8>> = digits.as_bytes().chunks(2).map(byte).collect();
        match bytes.map(<[u8; 32]>::try_from) {
            Some(Ok(bytes)) if digits.len() == 64 => Ok(Self(bytes)),
            _ => Err(serde::de::Error::custom("not a content id")),
        }
    }
}

impl fmt::Display for ContentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for ContentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_content_id_in_json_is_exactly_64_hexadecimal_digits() {
        let read = |digits: &str| serde_json::from_value::<ContentId>(digits.into()).ok();
        let digits = "ab".repeat(32);
        assert_eq!(serde_json::to_value(ContentId([0xab; 32])).unwrap(), digits);
        assert_eq!(read(&digits), Some(ContentId([0xab; 32])));
        assert_eq!(read(&digits[1..]), None);
        assert_eq!(read(&"xy".repeat(32)), None);
    }
}
