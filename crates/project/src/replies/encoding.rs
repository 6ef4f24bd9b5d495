//! How single values are spelled in JSON.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, time::SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use retake::CheckpointId;
use serde::Serialize;

/// Bytes that are mostly text, for a pair of fields `x` and `x_base64`.
pub struct EncodedText {
    /// The bytes, with a replacement character for those that are not UTF-8.
    pub text: String,
    /// The exact bytes, if they are not UTF-8.
    pub base64: Option<String>,
}

impl EncodedText {
    /// Encodes a path or an address.
    pub fn new(text: impl AsRef<OsStr>) -> Self {
        Self::from_bytes(text.as_ref().as_bytes())
    }

    /// Encodes content.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self { text: text.to_owned(), base64: None },
            Err(_) => Self {
                text: String::from_utf8_lossy(bytes).into_owned(),
                base64: Some(BASE64_STANDARD.encode(bytes)),
            },
        }
    }
}

/// A time in RFC 3339, if it is in the range of that.
pub(crate) fn timestamp(time: SystemTime) -> Option<String> {
    jiff::Timestamp::try_from(time).ok().map(|time| time.to_string())
}

/// The name that serde gives a variant without fields. Its `Display` may be worded for people.
pub(super) fn variant_name(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub(super) fn optional_id(id: Option<&CheckpointId>) -> Option<String> {
    id.map(ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bytes_that_are_not_utf8_get_base64() {
        assert_eq!(EncodedText::new("naïve").base64, None);
        let odd = EncodedText::from_bytes(b"a\xff");
        assert_eq!(odd.text, "a\u{fffd}");
        assert_eq!(odd.base64.as_deref(), Some("Yf8="));
    }
}
