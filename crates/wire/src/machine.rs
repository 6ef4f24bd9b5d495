//! What this build and this machine can do.

use schemars::JsonSchema;
use serde::Serialize;

/// The reply of `strategies`.
#[derive(Serialize, JsonSchema)]
pub struct Strategies {
    pub resource_types: Vec<SupportRow>,
}

/// The strategies that serve one type of resource.
#[derive(Serialize, JsonSchema)]
pub struct SupportRow {
    /// Those of `strategies` that are not compiled in.
    pub not_in_this_build: Vec<String>,
    pub resource_type: String,
    /// In order of preference.
    pub strategies: Vec<String>,
}

/// The reply of `doctor`.
#[derive(Serialize, JsonSchema)]
pub struct Doctor {
    pub checks: Vec<Check>,
    /// The first strategy that can run for `location`.
    pub default_strategy: Option<String>,
    /// The directory that the strategies were checked for.
    pub location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location_base64: Option<String>,
    pub resource_type: String,
}

/// Whether a strategy, a type of resource or a way to confine commands works here.
#[derive(Serialize, JsonSchema)]
pub struct Check {
    pub available: bool,
    /// How to make it available.
    pub hint: Option<String>,
    pub name: String,
    pub needs: String,
    /// Why it is not available.
    pub reason: Option<String>,
}
