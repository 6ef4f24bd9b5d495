//! Checkpoints.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::plan::SandboxCoverage;

// The reply of `checkpoint`.
#[derive(Serialize, JsonSchema)]
pub struct Checkpoint {
    pub id: String,
    pub plan_id: String,
    pub parent_id: Option<String>,
    /// Whether retention has dropped the checkpoints between the parent and this one.
    pub follows_gap: bool,
    pub label: Option<String>,
    pub created_at: Option<String>,
    pub trigger: String,
    pub side: String,
    pub command: Option<Vec<String>>,
    pub exit_code: Option<i32>,
    /// What changed since the parent.
    pub counts: Option<Counts>,
    pub metadata: BTreeMap<String, String>,
    pub sandboxes: Vec<SandboxCoverage>,
    /// Who made the changes since the parent: `user`, `agent` or `command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Counts {
    pub added: u64,
    pub modified: u64,
    pub deleted: u64,
}

// The reply of `log`.
#[derive(Serialize, JsonSchema)]
pub struct Log {
    pub plan_id: String,
    pub head_checkpoint_id: Option<String>,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// The turns that those belong to, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
}

/// All that an agent has done for one prompt.
#[derive(Serialize, JsonSchema)]
pub struct Turn {
    /// As in `hook install`.
    pub agent: Option<String>,
    pub session_id: String,
    /// Its start, with secrets masked. Null if it was not kept.
    pub prompt: Option<String>,
    /// The checkpoint that marks its start.
    pub checkpoint_id: Option<String>,
    /// Its steps on the present line of history, oldest first.
    pub step_ids: Vec<String>,
    /// Whether all of those have been taken back.
    pub is_undone: bool,
}

/// The reply of `plan export`.
#[derive(Serialize, JsonSchema)]
pub struct Exported {
    pub checkpoint_id: String,
    /// Where the files were written.
    pub directory: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory_base64: Option<String>,
    pub plan_id: String,
}
