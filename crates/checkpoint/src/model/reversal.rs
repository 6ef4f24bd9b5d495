//! Naming the work that a revert takes back.

use retake_sandbox_core::{CheckpointId, Prefer};
use serde::{Deserialize, Serialize};

use super::options::{ResourcePath, WriteOptions};

/// The steps that lead from one checkpoint to a later one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The state before them. `None` stands for what the plan's own work starts from: its base, with
    /// whatever updates have brought in.
    pub from: Option<CheckpointId>,
    /// The state after them.
    pub to: CheckpointId,
}

/// Work to take back: some steps, or a part of what they did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reversal {
    /// The steps. What was done between two spans is kept.
    pub spans: Vec<Span>,
    /// If not empty, only these paths are taken back. In a database, a path is a table's name.
    pub paths: Vec<ResourcePath>,
    /// If not empty, only the hunks and rows with these ids are taken back. The ids are those that
    /// a diff of the same spans gives.
    pub parts: Vec<String>,
}

impl Reversal {
    /// All that these steps did.
    pub fn of(spans: impl IntoIterator<Item = Span>) -> Self {
        Self { spans: spans.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.paths.is_empty() && self.parts.is_empty()
    }
}

/// For [`CheckpointManager::revert_all`](crate::CheckpointManager::revert_all).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RevertOptions {
    /// Report what would change, and change nothing.
    pub dry_run: bool,
    /// End other programs' connections that are in the way. Otherwise they are a `busy` error.
    pub disconnect: bool,
    /// Who wins where other work changed the same thing. [`Prefer::Sandbox`] lets the revert win,
    /// and [`Prefer::Original`] keeps the other work. By default that is an error.
    pub prefer: Option<Prefer>,
}

impl From<WriteOptions> for RevertOptions {
    fn from(WriteOptions { dry_run, disconnect }: WriteOptions) -> Self {
        Self { dry_run, disconnect, prefer: None }
    }
}
