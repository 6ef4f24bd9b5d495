//! The states that a checkpoint shares with the originals and with its plan's parent.
//!
//! They belong to the checkpoint, and not to the plan. A rollback to before an update takes the
//! others' changes out of the sandbox again, and an apply must not then take them for undone.

use std::time::SystemTime;

use retake_sandbox_core::{CheckpointId, SavedState};
use serde::{Deserialize, Serialize};

/// What merges start from. A checkpoint has those of its parent, unless a merge made it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bases {
    /// Absent until the originals' changes are first brought in.
    pub(crate) originals: Option<OriginalsBase>,
    /// Only a fork has one.
    pub(crate) parent: Option<ParentBase>,
}

/// The originals, as the latest update found them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OriginalsBase {
    /// When that was. It also tells one update from another.
    pub(crate) time: SystemTime,
    /// The plan's applies at the time, each by its `before`.
    pub(crate) applies: Vec<CheckpointId>,
    pub(crate) states: Vec<SavedState>,
}

/// What a fork and its parent both have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ParentBase {
    /// The parent's checkpoint from which on it has that.
    pub(crate) checkpoint: CheckpointId,
    pub(crate) states: Vec<SavedState>,
}

impl Bases {
    pub(crate) fn is_empty(&self) -> bool {
        self.originals.is_none() && self.parent.is_none()
    }

    pub(crate) fn states(&self) -> impl Iterator<Item = &SavedState> {
        let of_originals = self.originals.iter().flat_map(|base| &base.states);
        of_originals.chain(self.parent.iter().flat_map(|base| &base.states))
    }

    pub(crate) fn update_time(&self) -> Option<SystemTime> {
        self.originals.as_ref().map(|base| base.time)
    }

    /// After a merge of all that `other` has: takes over its update, if that is the later one.
    pub(crate) fn adopt_later_update(&mut self, other: &Self) {
        if let Some(theirs) = &other.originals
            && theirs.applies.is_empty()
            && other.update_time() > self.update_time()
        {
            self.originals = Some(theirs.clone());
        }
    }
}
