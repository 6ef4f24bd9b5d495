//! What a checkpoint is.

use std::{collections::BTreeMap, fmt, time::SystemTime};

use retake_sandbox_core::{
    Change, ChangeKind, CheckpointId, ContentId, Location, PlanId, SavedState, Side,
};
use serde::{Deserialize, Serialize};

use super::{bases::Bases, reversal::Span};

/// The immutable state of every sandbox of a plan at one moment.
///
/// Only retake makes one, and only after all of its content is durable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its id.
    pub id: CheckpointId,
    /// The plan that it belongs to.
    pub plan_id: PlanId,
    /// The checkpoint that the sandboxes were at before. Only the base has none.
    pub parent_id: Option<CheckpointId>,
    /// Whether retention has dropped the checkpoints between its parent and it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_gap: bool,
    /// The caller's label.
    pub label: Option<String>,
    /// Whether it was asked to [`expire`](crate::CheckpointOptions::expires) despite its label.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) expires: bool,
    /// When it was made.
    pub created_at: SystemTime,
    /// Why it was made.
    pub trigger: Trigger,
    /// Whether it holds the sandboxes, or the originals as saved before they were written.
    pub side: Side,
    /// The program and arguments, if it was made after a command.
    pub command: Option<Vec<String>>,
    /// The command's exit code, if it was made after one.
    pub exit_code: Option<i32>,
    /// The caller's own data.
    pub metadata: BTreeMap<String, String>,
    /// What changed since the parent. Absent for the base, after a gap, or if the parent is
    /// damaged.
    pub counts: Option<ChangeCounts>,
    /// One entry for each sandbox whose strategy is not `none`.
    pub sandboxes: Vec<CheckpointedSandbox>,
    /// If a revert made it, the steps that this took back whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reverts: Vec<Span>,
    #[serde(default, skip_serializing_if = "Bases::is_empty")]
    pub(crate) bases: Bases,
    /// The fork whose apply into this plan it is the result of. Storing it closes that fork.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) applied_fork: Option<PlanId>,
}

impl Checkpoint {
    /// Whether its label keeps it from retention.
    pub(crate) fn is_kept_by_label(&self) -> bool {
        self.label.is_some() && !self.expires && self.trigger != Trigger::Automatic
    }

    pub(crate) fn snapshots(&self) -> Vec<ContentId> {
        let own = self.sandboxes.iter().map(|sandbox| &sandbox.state);
        snapshots_in(own.chain(self.bases.states()))
    }

    /// For a restore of it that makes `changes`: a sentence for each resource that it predates.
    pub(crate) fn notes_on_late_resources(&self, changes: &[Change]) -> Vec<String> {
        let late = self.sandboxes.iter().filter(|sandbox| sandbox.joined_later);
        late.map(|CheckpointedSandbox { name, .. }| {
            let verb = if changes.iter().any(|it| it.resource == *name) { "goes back to being" } else { "stays" };
            format!("`{name}` joined the plan after that checkpoint, so it {verb} as it was when it joined.")
        })
        .collect()
    }

    pub(crate) fn states(&self) -> Vec<SavedState> {
        self.sandboxes.iter().map(|sandbox| sandbox.state.clone()).collect()
    }
}

/// The snapshots that `states` hold in the store.
pub(crate) fn snapshots_in<'a>(states: impl IntoIterator<Item = &'a SavedState>) -> Vec<ContentId> {
    states.into_iter().flat_map(|state| state.content.iter().copied()).collect()
}

/// One sandbox within a [`Checkpoint`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckpointedSandbox {
    /// The resource's name.
    pub name: String,
    /// Where the state was saved from.
    pub location: Location,
    /// The state.
    pub state: SavedState,
    /// Whether the resource joined the plan after this checkpoint. The state is then its first one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) joined_later: bool,
}

/// Why a checkpoint was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// It is the plan's first.
    Base,
    /// The caller asked for it.
    Manual,
    /// The caller asked for it, with [`automatic`](crate::CheckpointOptions::automatic).
    Automatic,
    /// It is the state that a fork started from.
    Fork,
    /// There was unsaved work when a command was about to start.
    BeforeCommand,
    /// A command ended.
    AfterCommand,
    /// It saves what a rollback replaced.
    BeforeRollback,
    /// It is the result of rolling back some paths.
    AfterRollback,
    /// It saves what a revert replaced.
    BeforeRevert,
    /// It is the result of reverting one step.
    AfterRevert,
    /// It saves what was applied, or what that replaced.
    BeforeApply,
    /// It saves what was discarded.
    BeforeDiscard,
    /// It saves what was found after an operation was cut short.
    BeforeRecovery,
    /// It saves what a container wrote between the last save and being stopped.
    WhileStopping,
    /// It saves what an update, or the apply of a fork into this plan, replaced.
    BeforeMerge,
    /// It is the result of an update, or of an apply from one plan into another.
    AfterMerge,
}

impl Trigger {
    /// Whether it saves something that an operation replaced.
    pub(crate) fn is_safety_save(self) -> bool {
        matches!(
            self,
            Self::BeforeRollback
                | Self::BeforeRevert
                | Self::BeforeApply
                | Self::BeforeDiscard
                | Self::BeforeRecovery
                | Self::WhileStopping
                | Self::BeforeMerge
        )
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Base => "base",
            Self::Manual | Self::Automatic => "checkpoint",
            Self::Fork => "fork",
            Self::BeforeCommand => "before command",
            Self::AfterCommand => "after command",
            Self::BeforeRollback => "saved before rollback",
            Self::AfterRollback => "after rollback",
            Self::BeforeRevert => "saved before revert",
            Self::AfterRevert => "after revert",
            Self::BeforeApply => "saved before apply",
            Self::BeforeDiscard => "saved before discard",
            Self::BeforeRecovery => "saved before recovery",
            Self::WhileStopping => "saved once stopped",
            Self::BeforeMerge => "saved before merge",
            Self::AfterMerge => "after merge",
        })
    }
}

/// How many changes there are of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangeCounts {
    /// Paths added.
    pub added: u64,
    /// Paths modified.
    pub modified: u64,
    /// Paths deleted.
    pub deleted: u64,
}

impl<'a> FromIterator<&'a Change> for ChangeCounts {
    fn from_iter<T: IntoIterator<Item = &'a Change>>(changes: T) -> Self {
        let mut counts = Self::default();
        for change in changes {
            match change.kind {
                ChangeKind::Added => counts.added += 1,
                ChangeKind::Modified => counts.modified += 1,
                ChangeKind::Deleted => counts.deleted += 1,
            }
        }
        counts
    }
}
