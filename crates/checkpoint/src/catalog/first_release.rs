//! Filling in what the first release's command did not record in its plans.

use retake_sandbox_core::ProtectedFile;

use super::records::{Limits, PlanRecord};
use crate::model::Policy;

/// That command put this key in the metadata of every plan.
const COMMAND_MARK: &str = "configured_retention";
const SETTINGS_FILES: [&str; 4] = [
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".cursor/hooks.json",
];
const HOOK_MARKS: [&[&str]; 2] = [&[" hook pre\"", " hook pre "], &[" hook pre --require"]];

/// Adds limits and protected files to a plan that the first release's command made.
///
/// Its limits came from config, which only the command reads. So no other program drops anything
/// of such a plan until the command has recorded them.
pub(super) fn complete(mut plan: PlanRecord) -> PlanRecord {
    if plan.limits.is_some() || !plan.metadata.contains_key(COMMAND_MARK) {
        return plan;
    }
    plan.limits = Some(Limits::of(&Policy::CAUTIOUS, "retake"));
    for file in SETTINGS_FILES {
        plan.protected_files.extend(HOOK_MARKS.map(|marks| ProtectedFile::new(file, marks)));
    }
    plan
}
