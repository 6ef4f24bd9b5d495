//! The replies of the commands that look into a plan: `status`, `show`, `cat`, `bisect`, `review`.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    change::{Diff, Outcome},
    checkpoint::{Checkpoint, Turn},
    plan::Plan,
    remote::PushStatus,
};

/// The reply of `status`. The changes are those since the newest checkpoint.
#[derive(Serialize, JsonSchema)]
pub struct Status {
    pub plan: Plan,
    /// The resources that config lists, and that the plan does not have yet.
    pub not_joined: Vec<String>,
    #[serde(flatten)]
    pub diff: Diff,
    pub hooks: Vec<HookStatus>,
    pub last_turn: Option<Turn>,
    /// The remotes that the plan was pushed to, or is to be.
    pub remotes: Vec<PushStatus>,
}

#[derive(Serialize, JsonSchema)]
pub struct HookStatus {
    /// As in `hook install`.
    pub agent: String,
    pub is_installed: bool,
    /// Whether installing it again would add events.
    pub is_outdated: bool,
    /// What in the settings keeps it from running.
    pub obstacle: Option<String>,
    pub last_ran_at: Option<String>,
}

/// The reply of `show`. The changes are the step's, or for a prompt those of its turn.
#[derive(Serialize, JsonSchema)]
pub struct Shown {
    pub checkpoint: Checkpoint,
    pub turn: Option<Turn>,
    #[serde(flatten)]
    pub diff: Diff,
}

/// The reply of `cat`.
#[derive(Serialize, JsonSchema)]
pub struct FileContent {
    pub checkpoint_id: String,
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_base64: Option<String>,
}

/// The reply of `bisect`.
#[derive(Serialize, JsonSchema)]
pub struct Bisected {
    pub plan_id: String,
    /// The first checkpoint at which the command is known to fail.
    pub checkpoint_id: String,
    pub last_passing_checkpoint_id: String,
    /// Those between the two, which the command could not test.
    pub skipped_checkpoint_ids: Vec<String>,
}

/// The reply of `review`.
#[derive(Serialize, JsonSchema)]
pub struct Reviewed {
    /// What was taken back, and not brought back again.
    pub reverts: Vec<Outcome>,
    /// Null unless the plan was applied.
    pub apply: Option<Outcome>,
}
