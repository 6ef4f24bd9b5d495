//! What operations take and return. Start from `default()` and set the fields you need.

use std::{collections::BTreeMap, path::PathBuf};

use retake_sandbox_core::{Answer, Change, CheckpointId, Conflict, Prefer, SavedState};

use super::{checkpoint::Checkpoint, reversal::Span};

/// A path inside one resource of a plan, with everything below it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourcePath {
    /// The resource's name.
    pub resource: String,
    /// Relative to the resource's root. Empty for all of it.
    pub path: PathBuf,
}

impl ResourcePath {
    /// `path` in the resource called `resource`.
    pub fn new(resource: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { resource: resource.into(), path: path.into() }
    }
}

/// For [`CheckpointManager::create_checkpoint`](crate::CheckpointManager::create_checkpoint).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckpointOptions {
    /// A name to find the checkpoint by.
    pub label: Option<String>,
    /// Kept with the checkpoint. retake needs nothing in it.
    pub metadata: BTreeMap<String, String>,
    /// Its label does not keep it from retention.
    pub expires: bool,
    /// It is one of many, as around each step of an agent. It then [`expires`](Self::expires), and if
    /// nothing has changed, the latest checkpoint is returned in its place.
    pub automatic: bool,
}

impl CheckpointOptions {
    /// Options with just a label.
    pub fn labelled(label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..Self::default() }
    }
}

/// For [`Plan::diff`](crate::Plan::diff). The checkpoints may be another plan's.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// The earlier state. The default is the base.
    pub from: Option<Checkpoint>,
    /// The later state. The default is the present, or a closed plan's last state.
    pub to: Option<Checkpoint>,
    /// If not empty, the diff has what these steps did, and nothing that was done between them.
    /// `from` and `to` are then not used.
    pub spans: Vec<Span>,
    /// If not empty, only these paths are compared.
    pub paths: Vec<ResourcePath>,
}

/// For [`CheckpointManager::rollback_to`](crate::CheckpointManager::rollback_to).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RollbackOptions {
    /// Report what would change, and change nothing.
    pub dry_run: bool,
    /// End other programs' connections that are in the way. Otherwise they are a `busy` error.
    pub disconnect: bool,
    /// If not empty, only these paths are rolled back.
    pub paths: Vec<ResourcePath>,
}

/// For [`Plan::apply`](crate::Plan::apply).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ApplyOptions {
    /// Report what would change, and change nothing.
    pub dry_run: bool,
    /// End other programs' connections that are in the way. Otherwise they are a `busy` error.
    pub disconnect: bool,
    /// If not empty, only these paths are applied, and the plan stays active.
    pub paths: Vec<ResourcePath>,
    /// Who wins conflicts. By default a conflict is an error and nothing is written.
    pub prefer: Option<Prefer>,
    /// Also commit the plan's changes to git, with this message.
    pub commit_message: Option<String>,
    /// Apply into the sandboxes of this plan, which is the one that it was forked from, and not to
    /// the originals. It is an id, a unique prefix of one, or a name.
    pub into: Option<String>,
    /// A shell command that must pass on the merged result before anything is written. It runs in
    /// sandboxes of its own, and its output goes to standard error.
    pub check: Option<String>,
    /// Where the check starts, as for [`Command::near`](crate::Command::near).
    #[doc(hidden)]
    pub check_near: Option<PathBuf>,
    /// A file that gets the check's output, in place of standard error.
    #[doc(hidden)]
    pub check_log: Option<PathBuf>,
}

/// For [`Plan::update`](crate::Plan::update).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UpdateOptions {
    /// Report what would change, and change nothing.
    pub dry_run: bool,
    /// End other programs' connections that are in the way. Otherwise they are a `busy` error.
    pub disconnect: bool,
    /// Who wins conflicts. By default a conflict is an error and nothing is written.
    pub prefer: Option<Prefer>,
    /// Bring in the changes of this plan, which is the one that it was forked from, and not those
    /// of the originals.
    pub from: Option<String>,
    /// Answers to conflicts that an earlier attempt has reported. The plan keeps them until all
    /// conflicts have one.
    #[doc(hidden)]
    pub answers: Vec<(Conflict, Answer)>,
}

/// What an apply merges with the plan's work.
#[derive(Clone, Debug)]
pub(crate) struct MergeInputs {
    pub(crate) base: Vec<SavedState>,
    /// The originals, or the sandboxes of the plan that is applied into.
    pub(crate) present: Vec<SavedState>,
    /// For each member, `None` if it takes no part, or else the paths that do.
    pub(crate) selected: Vec<Option<Vec<PathBuf>>>,
}

/// For undo, redo, revert and discard.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// Report what would change, and change nothing.
    pub dry_run: bool,
    /// End other programs' connections that are in the way. Otherwise they are a `busy` error.
    pub disconnect: bool,
}

/// For [`Plan::fork`](crate::Plan::fork).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ForkOptions {
    /// The checkpoint to start from. The default is the present state or, if the plan is
    /// not active, its last one.
    pub checkpoint: Option<String>,
    /// The new plan's name.
    pub name: Option<String>,
}

/// What a rollback, revert, apply or discard did, or in a dry run would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The checkpoint that was restored, reverted or applied, where there is one.
    pub checkpoint_id: Option<CheckpointId>,
    /// The checkpoint that holds what was replaced. Absent in a dry run, and if a revert or an
    /// update found nothing to do. After an apply into another plan, both are that plan's.
    pub saved_checkpoint_id: Option<CheckpointId>,
    /// What changed. For the discard of an isolated plan, the work that was dropped.
    pub changes: Vec<Change>,
    /// Sentences that the user should read.
    pub notes: Vec<String>,
    /// In the dry run of an apply, the states that it would bring in.
    pub(crate) work: Option<Vec<SavedState>>,
    /// In such a dry run, what it would merge those with, if anything.
    pub(crate) inputs: Option<MergeInputs>,
}
