//! What the plans that the first release's command made do not record about themselves.

use retake_sandbox_core::ProtectedFile;

use super::{Limits, PlanRecord};
use crate::Policy;

/// That command put this key in the metadata of every plan.
const COMMAND_MARK: &str = "configured_retention";
const SETTINGS_FILES: [&str; 4] = [
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".cursor/hooks.json",
];
const HOOK_MARKS: [&[&str]; 2] = [&[" hook pre\"", " hook pre "], &[" hook pre --require"]];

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
