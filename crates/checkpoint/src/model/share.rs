//! Dividing what has changed among several checkpoints.

use retake_sandbox_core::Change;

use super::options::CheckpointOptions;

/// The changes that one of several authors has made at the same time.
pub struct Share {
    /// For the checkpoint that gets them.
    pub options: CheckpointOptions,
    /// Whether a change is one of them. What is no directory goes whole with its first change.
    pub claims: Box<dyn Fn(&Change) -> bool + Send + Sync>,
}

/// For [`CheckpointManager::create_divided`](crate::CheckpointManager::create_divided).
#[derive(Default)]
pub struct Division {
    /// A change goes to the first that claims it. A share that gets none gets no checkpoint.
    pub shares: Vec<Share>,
    /// For the checkpoint of what none claims.
    pub rest: CheckpointOptions,
    /// For a last checkpoint that marks an event, and is made although it changes nothing.
    pub mark: Option<CheckpointOptions>,
}
