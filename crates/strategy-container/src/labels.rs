//! The labels by which retake and compose know their things on the engine.

use retake_sandbox_core::PlanId;
use serde_json::{Value, json};

/// On all that goes when a plan is purged, that plan's id.
pub(crate) const PLAN: &str = "retake.plan";
/// On a clone, the name of its original.
pub(crate) const ORIGINAL: &str = "retake.original";
/// The labels that a plan's commands see in place of these, as JSON. Were they real ones, compose
/// would take a clone for the original.
pub(crate) const SHOWN: &str = "retake.labels";

pub(crate) const COMPOSE_PREFIX: &str = "com.docker.compose.";
/// A digest of a service's configuration.
pub(crate) const CONFIG_HASH: &str = "com.docker.compose.config-hash";
pub(crate) const NUMBER: &str = "com.docker.compose.container-number";
pub(crate) const ONE_OFF: &str = "com.docker.compose.oneoff";
pub(crate) const PROJECT: &str = "com.docker.compose.project";
pub(crate) const SERVICE: &str = "com.docker.compose.service";
pub(crate) const WORKING_DIRECTORY: &str = "com.docker.compose.project.working_dir";

/// The labels of a clone of what has this `name` and these `labels`.
pub(crate) fn of_clone(plan: &PlanId, name: &str, labels: &Value) -> Value {
    json!({ PLAN: plan, ORIGINAL: name, SHOWN: labels.to_string() })
}
