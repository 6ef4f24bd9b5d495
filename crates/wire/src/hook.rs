//! Installing hooks, and what a hook tells an agent.

use schemars::JsonSchema;
use serde::Serialize;

/// The reply of `hook install`.
#[derive(Serialize, JsonSchema)]
pub struct HookInstalled {
    /// Whether any settings file was written.
    pub changed: bool,
    pub checkpoint_id: String,
    /// From a linked worktree, the main checkout's settings file, if it has the hook too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_checkout_settings: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_checkout_settings_base64: Option<String>,
    pub plan_id: String,
    /// The path of the agent's settings file.
    pub settings: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings_base64: Option<String>,
}

/// The reply of `hook uninstall`.
#[derive(Serialize, JsonSchema)]
pub struct HookUninstalled {
    /// Whether any settings file was written.
    pub changed: bool,
    /// From a linked worktree, the main checkout's settings file, if the hook was to leave it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_checkout_settings: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub main_checkout_settings_base64: Option<String>,
    /// The path of the agent's settings file.
    pub settings: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings_base64: Option<String>,
}

/// The reply of `hook pre` and `hook post`. The names are the agents' own. It is empty when there is
/// nothing to say.
#[derive(Default, Serialize, JsonSchema)]
pub struct HookAnswer {
    /// For Cursor's model: why the tool may not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_message: Option<String>,
    /// For Cursor: whether the prompt may be sent.
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub may_continue: Option<bool>,
    /// For Gemini CLI: `deny` keeps the tool from running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<String>,
    /// For Cursor: `deny` keeps the tool from running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission: Option<String>,
    /// For Copilot CLI: `deny` keeps the tool from running.
    #[serde(rename = "permissionDecision", skip_serializing_if = "Option::is_none")]
    pub permission_decision: Option<String>,
    /// For Copilot CLI: why the tool may not run.
    #[serde(rename = "permissionDecisionReason", skip_serializing_if = "Option::is_none")]
    pub permission_decision_reason: Option<String>,
    /// For Gemini CLI: why the tool may not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What every agent but Cursor shows to the user.
    #[serde(rename = "systemMessage", skip_serializing_if = "Option::is_none")]
    pub system_message: Option<String>,
    /// What Cursor shows to the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_message: Option<String>,
}
