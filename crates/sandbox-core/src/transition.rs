//! Taking a sandbox or an original from one state to another.
//!
//! Rollback, revert, apply and an in-place discard are all transitions. They differ only
//! in the side that they write and in their goal.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Choices, Conflict, Diff, SavedState};

/// Which of a sandbox's two ends is meant. In place, both are the same thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Where work happens.
    #[default]
    Sandbox,
    /// The resource itself.
    Original,
}

/// Who wins a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefer {
    /// The changes being brought in.
    Sandbox,
    /// What is there already.
    Original,
}

impl Prefer {
    /// The other side.
    #[doc(hidden)]
    pub fn other(self) -> Self {
        match self {
            Self::Sandbox => Self::Original,
            Self::Original => Self::Sandbox,
        }
    }
}

/// Where the changes come from that a merge brings into a sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MergeKind {
    /// From the plan's own history. Every write to an original has this kind too.
    #[default]
    Own,
    /// From another plan's sandbox, as if this one were its original.
    Apply,
    /// From the original.
    UpdateFromOriginal,
    /// From the sandbox of the plan's parent.
    UpdateFromParent,
}

impl MergeKind {
    /// Whether it is an update. [`Prepared::next_base`] is then set if the next merge must not
    /// start from all of the incoming state.
    pub fn is_update(self) -> bool {
        matches!(self, Self::UpdateFromOriginal | Self::UpdateFromParent)
    }
}

/// The state to reach.
#[derive(Clone, Debug)]
pub enum Goal {
    /// Exactly this saved state.
    Restore(SavedState),
    /// The present state plus the changes that lead from `base` to `incoming`.
    Merge {
        /// The state that both sides started from.
        base: SavedState,
        /// The state whose changes are brought in.
        incoming: SavedState,
        /// Who wins where both changed the same thing. `None` reports a conflict.
        prefer: Option<Prefer>,
    },
}

/// A request to [`Sandbox::prepare`](crate::Sandbox::prepare).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transition {
    /// What to write.
    pub side: Side,
    /// That side's state, saved a moment ago.
    pub present: SavedState,
    /// The state to reach.
    pub goal: Goal,
    /// If not empty, only these paths and what is below them may change.
    pub paths: Vec<PathBuf>,
    /// Also record the changes in the original's own history, with this message. Set only
    /// for a sandbox with [`Capabilities::history`](crate::Capabilities::history).
    pub message: Option<String>,
    /// Whether to end other programs' connections that are in the way.
    pub disconnect: bool,
    /// Where a merge's changes come from.
    #[doc(hidden)]
    pub kind: MergeKind,
    /// The answers to single conflicts of a merge.
    #[doc(hidden)]
    pub choices: Choices,
}

impl Transition {
    /// A transition of the whole resource.
    pub fn new(side: Side, present: SavedState, goal: Goal) -> Self {
        Self {
            side,
            present,
            goal,
            paths: Vec::new(),
            message: None,
            disconnect: false,
            kind: MergeKind::Own,
            choices: Choices::default(),
        }
    }
}

/// A transition that was worked out and not yet made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prepared {
    /// What will change on the side that is written.
    pub diff: Diff,
    /// If not empty, the transition must not be committed.
    pub conflicts: Vec<Conflict>,
    /// All that `commit` and `undo` need. It is written to the journal, and must mean the
    /// same to a later process.
    pub staged: serde_json::Value,
    /// For a merge of some paths only: `base` with the incoming changes to those paths,
    /// which is the base of the next merge.
    pub next_base: Option<SavedState>,
    /// Whether the commit leaves work for [`Sandbox::conclude`](crate::Sandbox::conclude).
    pub needs_conclusion: bool,
}

/// A transition that was made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Committed {
    /// The state that it produced.
    pub state: SavedState,
    /// Sentences for the user about what could not be known beforehand.
    pub notes: Vec<String>,
    /// What it replaced, if that was no longer `Transition::present` and it went ahead, as when
    /// a program writes while it is stopped. The caller makes a checkpoint of it.
    pub replaced: Option<SavedState>,
}

impl From<SavedState> for Committed {
    fn from(state: SavedState) -> Self {
        Self { state, notes: Vec::new(), replaced: None }
    }
}
