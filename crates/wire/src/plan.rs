//! Plans and their sandboxes.

use schemars::JsonSchema;
use serde::Serialize;

use crate::sorted_keys::SortedKeys;

// The reply of `plan new`, `plan show` and `plan fork`.
#[derive(Serialize, JsonSchema)]
pub struct Plan {
    pub id: String,
    pub name: Option<String>,
    /// `active`, `applied`, `reverted`, `discarded` or `errored`.
    pub status: String,
    pub in_place: bool,
    pub created_at: Option<String>,
    pub head_checkpoint_id: Option<String>,
    pub sandboxes: Vec<Sandbox>,
    /// `allow` if what commands write outside the resources is real and not covered, or `capture`.
    pub outside: String,
    /// `host` or `private`.
    pub network: String,
    /// The paths that commands cannot read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hide: Vec<String>,
    /// The plan that it was forked from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    // Only `plan list` measures it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    // The same, for what the sandboxes of an open plan take beyond that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_bytes: Option<u64>,
    /// Why this build leaves the plan alone, if it does not know its type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sandbox {
    pub resource_type: String,
    pub strategy: String,
    #[serde(flatten)]
    pub coverage: SandboxCoverage,
    /// Whether `location` can be used outside `exec`.
    pub reachable: bool,
    pub original: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_base64: Option<String>,
    pub passed_over: Vec<PassedOver>,
}

// What plans and checkpoints both say of a sandbox: where it is, and what it leaves out.
#[derive(Serialize, JsonSchema)]
pub struct SandboxCoverage {
    pub name: String,
    pub location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location_base64: Option<String>,
    /// What no rollback takes back.
    pub not_covered: Vec<String>,
}

// A preferred strategy that could not run.
#[derive(Serialize, JsonSchema)]
pub struct PassedOver {
    pub strategy: String,
    pub reason: String,
}

/// The reply of `plan list`.
#[derive(Serialize, JsonSchema)]
pub struct PlanList {
    pub plans: Vec<SortedKeys<Plan>>,
}

/// The reply of `plan path`.
#[derive(Serialize, JsonSchema)]
pub struct SandboxPath {
    /// A path, or an address with its password.
    pub location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location_base64: Option<String>,
    /// The resource's name.
    pub name: String,
    pub plan_id: String,
}

/// The reply of `plan purge`.
#[derive(Serialize, JsonSchema)]
pub struct Purged {
    pub plan_id: String,
    /// Always true.
    pub purged: bool,
}
