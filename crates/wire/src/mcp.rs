//! What only the MCP tools reply.

use schemars::JsonSchema;
use serde::Serialize;

use crate::change::Finished;

// The reply of every tool, which is kept small enough for a model to read.
#[derive(Serialize, JsonSchema)]
pub struct Bounded<T> {
    #[serde(flatten)]
    pub result: T,
    /// Whether lists or texts were cut short. Ask for less to see the rest.
    pub truncated: bool,
}

// The result of the tool `exec`.
#[derive(Serialize, JsonSchema)]
pub struct Executed {
    #[serde(flatten)]
    pub finished: Finished,
    pub stdout: String,
    pub stderr: String,
    pub timed_out: bool,
    /// What retake has had to say since the last command, such as that it cannot save a folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}
