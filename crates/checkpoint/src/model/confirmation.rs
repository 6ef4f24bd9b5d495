//! What the user has seen and agreed to.

use retake_sandbox_core::{Change, CheckpointId, SavedState};

use super::{checkpoint::Checkpoint, options::Outcome};

/// What someone has seen, for [`Plan::as_confirmed`](crate::Plan::as_confirmed).
#[derive(Clone, Debug)]
pub struct Confirmation {
    /// The sandboxes' states, where it is their work that gets written.
    pub(crate) work: Option<Vec<SavedState>>,
    /// The checkpoint that is restored or reverted.
    pub(crate) target: Option<CheckpointId>,
    pub(crate) changes: Option<Vec<Change>>,
}

impl From<&Outcome> for Confirmation {
    fn from(dry_run: &Outcome) -> Self {
        Self {
            work: dry_run.work.clone(),
            target: dry_run.checkpoint_id.clone(),
            changes: Some(dry_run.changes.clone()),
        }
    }
}

impl From<&Checkpoint> for Confirmation {
    fn from(checkpoint: &Checkpoint) -> Self {
        Self { work: Some(checkpoint.states()), target: None, changes: None }
    }
}
