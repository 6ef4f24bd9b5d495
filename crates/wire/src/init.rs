//! Setting a project up.

use schemars::JsonSchema;
use serde::Serialize;

/// The reply of `init`.
#[derive(Serialize, JsonSchema)]
pub struct Initialised {
    /// The path of `retake.toml`.
    pub config: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_base64: Option<String>,
    /// What is written there, or added.
    pub text: String,
    pub resources: Vec<ProposedResource>,
    /// The agents that get the hook, as in `hook install`.
    pub agents: Vec<String>,
    pub notes: Vec<String>,
    pub dry_run: bool,
    /// The project's plan. Null in a dry run.
    pub plan_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ProposedResource {
    pub location: String,
    /// Why it is written as a comment, and so not covered.
    pub problem: Option<String>,
}
