//! Defining enums whose spellings are shared by serde, config files and the command line.

pub(crate) const CUSTOM_PREFIX: &str = "custom:";

/// Defines an enum of built-in names that also takes `custom:NAME`.
macro_rules! named {
    (
        $(#[$doc:meta])* $name:ident, $noun:literal,
        { $($(#[$variant_doc:meta])* $variant:ident = $spelling:literal,)* }
        $(, unlisted { $(#[$unlisted_doc:meta])* $unlisted:ident = $unlisted_spelling:literal, })?
    ) => {
        $(#[$doc])*
        ///
        /// Parsing ignores letter case and treats `-` and `_` alike.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
            /// The name of a downstream backend, spelled `custom:NAME`.
            Custom(String),
            $($(#[$unlisted_doc])* $unlisted,)?
        }

        impl $name {
            /// Every built-in value that a user can choose.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(Self::$variant => f.pad($spelling),)*
                    $(Self::$unlisted => f.pad($unlisted_spelling),)?
                    Self::Custom(name) => f.pad(&format!("{}{name}", $crate::named::CUSTOM_PREFIX)),
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(input: &str) -> Result<Self, $crate::Error> {
                if let Some(name) = input.strip_prefix($crate::named::CUSTOM_PREFIX) {
                    return Ok(Self::Custom(name.to_owned()));
                }
                let folded = $crate::named::fold(input);
                $(if folded == $crate::named::fold($spelling) {
                    return Ok(Self::$variant);
                })*
                $(if input == $unlisted_spelling {
                    return Ok(Self::$unlisted);
                })?
                let message = format!("unknown {} `{input}`", $noun);
                Err($crate::Error::new($crate::ErrorKind::InvalidInput, message)
                    .with_hint($crate::text::choices(input, &[$($spelling),*])))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let spelling: String = serde::Deserialize::deserialize(deserializer)?;
                spelling.parse().map_err(|error: $crate::Error| {
                    serde::de::Error::custom(format!("{error}. {}", error.hint()))
                })
            }
        }
    };
}
pub(crate) use named;

/// The form in which names are compared.
pub(crate) fn fold(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('-', "_")
}
