//! What front ends keep in a plan's metadata.

use std::path::Path;

use retake::PlanInfo;

/// The project directory that the plan was made for. Only a project's in-place plan has it.
pub(crate) const PROJECT_KEY: &str = "project";
/// The patterns that came from config, as JSON. Only a project's in-place plan has them.
pub(crate) const CONFIGURED_RULES_KEY: &str = "configured_rules";
/// The retention settings that the plan last saw, as JSON.
pub(crate) const CONFIGURED_RETENTION_KEY: &str = "configured_retention";

/// The directory under [`PROJECT_KEY`].
pub(crate) fn project_of(plan: &PlanInfo) -> Option<&Path> {
    plan.metadata.get(PROJECT_KEY).map(Path::new)
}
