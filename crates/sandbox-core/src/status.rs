//! Where a plan is in its life.

use std::fmt;

use serde::{Deserialize, Serialize};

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
