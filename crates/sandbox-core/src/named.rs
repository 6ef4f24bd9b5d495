//! The enums whose spellings are shared by serde, config files and the command line.

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) const CUSTOM_PREFIX: &str = "custom:";

/// Defines an enum of built-in names that also takes `custom:NAME`.
macro_rules! named {
    (
        $(#[$doc:meta])* $name:ident, $noun:literal,
        { $($(#[$variant_doc:meta])* $variant:ident = $spelling:literal,)* }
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
        }

        impl $name {
            /// Every built-in value.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(Self::$variant => f.pad($spelling),)*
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

pub(crate) fn fold(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('-', "_")
}

named! {
    /// How a sandbox is made. [`SUPPORT_TABLE`](crate::SUPPORT_TABLE) says which
    /// resource types each strategy serves.
    SandboxStrategy, "strategy", {
        /// A clone made with the filesystem's own reflinks, and never a plain copy.
        CopyOnWrite = "copy_on_write",
        /// A full copy. Works on any writable filesystem.
        FilesystemCopy = "filesystem_copy",
        /// A linked git worktree that starts as the checkout stands.
        GitWorktree = "git_worktree",
        /// An overlayfs upper layer over the original.
        Overlay = "overlay",
        /// An open database transaction, whose checkpoints are savepoints.
        TransactionRollback = "transaction_rollback",
        /// Built from a point-in-time snapshot. In place, nothing is built: work
        /// happens on the original and the snapshots take it back.
        Snapshot = "snapshot",
        /// A dev container's clone together with a sandbox of its workspace.
        ContainerSnapshot = "container_snapshot",
        /// The original, unprotected. Never chosen automatically.
        None = "none",
    }
}

/// Where a plan is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PlanStatus {
    /// Work can happen in its sandboxes.
    Active,
    /// Its changes are in the originals.
    Applied,
    /// It was applied, and that was taken back.
    Reverted,
    /// It was closed without applying.
    Discarded,
    /// One of its sandboxes is lost. Its checkpoints can still be forked and exported.
    Errored,
}

impl PlanStatus {
    /// Whether the plan has been neither applied nor discarded.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Active | Self::Errored)
    }
}

impl fmt::Display for PlanStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Active => "active",
            Self::Applied => "applied",
            Self::Reverted => "reverted",
            Self::Discarded => "discarded",
            Self::Errored => "errored",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ResourceType;

    #[test]
    fn every_name_survives_display_and_serde() {
        let custom = SandboxStrategy::Custom("zfs".into());
        for strategy in SandboxStrategy::ALL.iter().chain([&custom]) {
            let json = serde_json::to_string(strategy).unwrap();
            assert_eq!(json, format!("\"{strategy}\""));
            assert_eq!(&serde_json::from_str::<SandboxStrategy>(&json).unwrap(), strategy);
        }
    }

    #[test]
    fn input_may_differ_in_case_and_dashes() {
        let strategy: SandboxStrategy = "Filesystem-COPY".parse().unwrap();
        assert_eq!(strategy, SandboxStrategy::FilesystemCopy);
        let resource_type: ResourceType = "GIT_checkout".parse().unwrap();
        assert_eq!(resource_type, ResourceType::GitCheckout);
    }

    #[test]
    fn a_typo_is_answered_with_the_nearest_name() {
        let error = "overlai".parse::<SandboxStrategy>().unwrap_err();
        assert!(error.hint().starts_with("Did you mean `overlay`?"));
    }
}
