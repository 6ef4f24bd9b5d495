//! What front ends keep in the metadata of plans and checkpoints.

use std::path::Path;

use retake::PlanInfo;

/// The project directory that the plan was made for. Only a project's in-place plan has it.
pub(crate) const PROJECT_KEY: &str = "project";
/// The patterns that came from config, as JSON. Only a project's in-place plan has them.
pub(crate) const CONFIGURED_RULES_KEY: &str = "configured_rules";
/// The retention settings that the plan last saw, as JSON.
pub(crate) const CONFIGURED_RETENTION_KEY: &str = "configured_retention";

/// Present if the plan is never the current one of a directory, as with that of a test run.
pub(crate) const ONLY_BY_NAME_KEY: &str = "only_by_name";

/// The directory under [`PROJECT_KEY`].
pub(crate) fn project_of(plan: &PlanInfo) -> Option<&Path> {
    plan.metadata.get(PROJECT_KEY).map(Path::new)
}

/// What the hook keeps in a checkpoint's metadata.
pub(crate) mod step {
    /// Whose changes it has: one of the four values that follow.
    pub(crate) const ROLE: &str = "hook_role";
    pub(crate) const USER_ROLE: &str = "user";
    pub(crate) const AGENT_ROLE: &str = "agent";
    /// Some other program, which has called the hook itself.
    pub(crate) const COMMAND_ROLE: &str = "command";
    /// Nobody's: it marks the start of a turn.
    pub(crate) const PROMPT_ROLE: &str = "prompt";

    /// The id of its turn. That starts with [`PROMPTED`] if a checkpoint marks the turn's start.
    pub(crate) const TURN: &str = "turn";
    pub(crate) const PROMPTED: char = 'p';
    /// The start of the prompt, with its secrets masked.
    pub(crate) const PROMPT: &str = "prompt";
    /// The word for the agent.
    pub(crate) const AGENT: &str = "agent";
    pub(crate) const SESSION: &str = "session_id";
    /// Present if the agent never said when the step ended.
    pub(crate) const UNFINISHED: &str = "unfinished";
    /// Present if a command of another session was running too.
    pub(crate) const OVERLAPS: &str = "overlaps";
}
