//! Where each agent keeps its hooks, and which events it has.

/// A coding agent whose settings can hold retake's hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// Cursor.
    Cursor,
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookPoint {
    /// Before a step.
    Pre,
    /// After a step.
    Post,
}

/// One of an agent's events on which a hook runs.
pub(super) struct Subscription {
    /// The agent's name for the event.
    pub(super) event: &'static str,
    /// A regular expression for the tools that the hook runs for, if the event concerns tools.
    pub(super) matcher: Option<&'static str>,
    pub(super) point: HookPoint,
}

const fn pre(event: &'static str, matcher: Option<&'static str>) -> Subscription {
    Subscription { event, matcher, point: HookPoint::Pre }
}

const fn post(event: &'static str, matcher: Option<&'static str>) -> Subscription {
    Subscription { event, matcher, point: HookPoint::Post }
}

const CLAUDE_TOOLS: Option<&str> =
    Some("Bash|Monitor|Edit|MultiEdit|Write|NotebookEdit|EnterWorktree|ExitWorktree|mcp__.*");
const CLAUDE: &[Subscription] = &[
    pre("PreToolUse", CLAUDE_TOOLS),
    post("PostToolUse", CLAUDE_TOOLS),
    post("PostToolUseFailure", CLAUDE_TOOLS),
];

const CODEX_TOOLS: Option<&str> = Some("Bash|apply_patch|mcp__.*");
const CODEX: &[Subscription] = &[pre("PreToolUse", CODEX_TOOLS), post("PostToolUse", CODEX_TOOLS)];

const GEMINI_TOOLS: Option<&str> = Some("run_shell_command|write_file|replace|mcp_.*");
const GEMINI: &[Subscription] = &[pre("BeforeTool", GEMINI_TOOLS), post("AfterTool", GEMINI_TOOLS)];

const CURSOR: &[Subscription] = &[
    // Versions without `preToolUse` ignore it, and have no event but this one before an edit.
    pre("beforeSubmitPrompt", None),
    pre("beforeShellExecution", None),
    post("afterShellExecution", None),
    pre("beforeMCPExecution", None),
    post("afterMCPExecution", None),
    pre("preToolUse", Some("Write|Delete")),
    post("afterFileEdit", None),
    post("postToolUse", Some("Delete")),
];

impl Agent {
    /// Every agent.
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Cursor];

    /// The name that its users know it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Cursor => "Cursor",
        }
    }

    /// A sentence about what the user has to do before a newly installed hook runs.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::Codex => {
                "Codex runs a hook only once you have trusted it: do that with `/hooks`."
            }
            _ => "Restart the agent if it is running.",
        }
    }

    /// The file that holds its hooks, from the top of a project.
    pub(crate) fn settings_file(self) -> &'static str {
        match self {
            Self::Claude => ".claude/settings.local.json",
            Self::Codex => ".codex/hooks.json",
            Self::Gemini => ".gemini/settings.json",
            Self::Cursor => ".cursor/hooks.json",
        }
    }

    pub(super) fn subscriptions(self) -> &'static [Subscription] {
        match self {
            Self::Claude => CLAUDE,
            Self::Codex => CODEX,
            Self::Gemini => GEMINI,
            Self::Cursor => CURSOR,
        }
    }

    /// Ten minutes: in milliseconds for Gemini CLI, and in seconds for the others. It is long because
    /// an agent whose hook runs out of time runs the tool with no checkpoint.
    pub(super) fn timeout(self) -> u32 {
        if self == Self::Gemini { 600_000 } else { 600 }
    }
}
