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
    /// GitHub Copilot CLI.
    Copilot,
    /// opencode.
    Opencode,
}

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookPoint {
    /// Before a step, or at a prompt.
    Pre,
    /// After a step, or at the end of a turn.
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

// The tools that start other agents are left out, since each step of those has its own events.
const CLAUDE_TOOLS: Option<&str> = Some(
    "Bash|PowerShell|Monitor|REPL|Skill|Edit|MultiEdit|Write|NotebookEdit|EnterWorktree|ExitWorktree|\
     CronCreate|CronDelete|mcp__.*",
);
const CLAUDE: &[Subscription] = &[
    pre("UserPromptSubmit", None),
    pre("PreToolUse", CLAUDE_TOOLS),
    post("PostToolUse", CLAUDE_TOOLS),
    post("PostToolUseFailure", CLAUDE_TOOLS),
    post("Stop", None),
    post("StopFailure", None),
    post("Interrupt", None),
    post("SessionEnd", None),
];

const CODEX_TOOLS: Option<&str> = Some("Bash|apply_patch|mcp__.*");
const CODEX: &[Subscription] = &[
    pre("UserPromptSubmit", None),
    pre("PreToolUse", CODEX_TOOLS),
    post("PostToolUse", CODEX_TOOLS),
    post("Stop", None),
    post("Interrupt", None),
    post("SessionEnd", None),
];

const GEMINI_TOOLS: Option<&str> =
    Some("run_shell_command|write_file|replace|mcp_.*|discovered_tool_.*");
const GEMINI: &[Subscription] = &[
    pre("BeforeAgent", None),
    pre("BeforeTool", GEMINI_TOOLS),
    post("AfterTool", GEMINI_TOOLS),
    post("AfterAgent", None),
    post("SessionEnd", None),
];

const CURSOR: &[Subscription] = &[
    // Versions without `preToolUse` ignore it, and have no event but this one before an edit.
    pre(CURSOR_PROMPT, None),
    pre("beforeShellExecution", None),
    post("afterShellExecution", None),
    pre("beforeMCPExecution", None),
    post("afterMCPExecution", None),
    pre("preToolUse", Some("Write|Delete")),
    post("afterFileEdit", None),
    post("postToolUse", Some("Delete")),
    post("postToolUseFailure", Some("Shell|Write|Delete|MCP:.*")),
    post("stop", None),
];
pub(super) const CURSOR_PROMPT: &str = "beforeSubmitPrompt";

// With these spellings an event has its name in it. The names of MCP tools follow no pattern, so the
// hook runs for every tool, and passes over those that only read.
const COPILOT: &[Subscription] = &[
    pre("UserPromptSubmit", None),
    pre("PreToolUse", None),
    post("PostToolUse", None),
    post("PostToolUseFailure", None),
    post("Stop", None),
    post("SessionEnd", None),
];

impl Subscription {
    /// Whether `--require` applies. A prompt changes nothing, so it is let through, unless it is the
    /// only event before an edit.
    pub(super) fn may_block(&self) -> bool {
        self.point == HookPoint::Pre && !matches!(self.event, "UserPromptSubmit" | "BeforeAgent")
    }
}

impl Agent {
    /// Every agent.
    pub const ALL: [Self; 6] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::Cursor, Self::Copilot, Self::Opencode];

    /// The name that its users know it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Cursor => "Cursor",
            Self::Copilot => "Copilot CLI",
            Self::Opencode => "opencode",
        }
    }

    /// The word for it in `retake hook install`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
            Self::Copilot => "copilot",
            Self::Opencode => "opencode",
        }
    }

    pub(crate) fn from_word(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|agent| agent.word() == word)
    }

    /// The files and folders by which a project shows that it is used there.
    pub(crate) fn traces(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &[".claude", "CLAUDE.md"],
            Self::Codex => &[".codex"],
            Self::Gemini => &[".gemini", "GEMINI.md"],
            Self::Cursor => &[".cursor", ".cursorrules"],
            Self::Copilot => &[".github/copilot-instructions.md", ".github/hooks"],
            Self::Opencode => &[".opencode", "opencode.json", "opencode.jsonc"],
        }
    }

    /// A sentence about what the user has to do before a newly installed hook runs.
    pub fn next_step(self) -> &'static str {
        match self {
            Self::Codex => {
                "Codex runs a hook only once you have trusted it: do that with `/hooks`."
            }
            Self::Copilot => "Copilot CLI runs it only in a folder that you have trusted.",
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
            Self::Copilot => ".github/hooks/retake.json",
            Self::Opencode => ".opencode/plugins/retake.ts",
        }
    }

    pub(super) fn subscriptions(self) -> &'static [Subscription] {
        match self {
            Self::Claude => CLAUDE,
            Self::Codex => CODEX,
            Self::Gemini => GEMINI,
            Self::Cursor => CURSOR,
            Self::Copilot => COPILOT,
            // Its plugin subscribes by itself.
            Self::Opencode => &[],
        }
    }

    /// Whether its settings start with `"version": 1`.
    pub(super) fn has_versioned_settings(self) -> bool {
        matches!(self, Self::Cursor | Self::Copilot)
    }

    /// Whether the text of its settings lacks an event that a hook is installed for today.
    pub(crate) fn lacks_events(self, settings: &str) -> bool {
        self.subscriptions().iter().any(|it| !settings.contains(&format!("\"{}\"", it.event)))
    }

    /// Ten minutes: in milliseconds for Gemini CLI, and in seconds for the others. It is long because
    /// an agent whose hook runs out of time runs the tool with no checkpoint. For some events,
    /// an agent allows no more than a shorter time.
    pub(super) fn timeout(self, event: &str) -> u32 {
        match (self, event) {
            (Self::Gemini, _) => 600_000,
            (Self::Codex, "Interrupt" | "SessionEnd") => 3,
            (Self::Claude, "SessionEnd") => 60,
            _ => 600,
        }
    }
}

/// Where git has the patterns that keep agents' settings out of commits, from the top of a main checkout.
pub(crate) const EXCLUDE_FILE: &str = ".git/info/exclude";

/// The line that comes before the pattern of an agent's settings.
pub(crate) fn exclusion_comment(agent: Agent) -> String {
    format!("# retake's hook for {}", agent.name())
}
