//! Where each agent keeps its hooks, and which events it has.

use clap::ValueEnum;

use super::Moment::{self, Post, Pre};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Agent {
    /// Claude Code
    Claude,
    /// Codex
    Codex,
    /// Gemini CLI
    Gemini,
    /// Cursor
    Cursor,
}

/// An event, the tools that it is for, and which hook it runs.
pub(super) type Wiring = (&'static str, Option<&'static str>, Moment);

pub(crate) fn settings_files() -> impl Iterator<Item = &'static str> {
    Agent::value_variants().iter().map(|agent| agent.settings_file())
}

impl Agent {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::Cursor => "Cursor",
        }
    }

    pub(super) fn settings_file(self) -> &'static str {
        match self {
            Self::Claude => ".claude/settings.local.json",
            Self::Codex => ".codex/hooks.json",
            Self::Gemini => ".gemini/settings.json",
            Self::Cursor => ".cursor/hooks.json",
        }
    }

    pub(super) fn wiring(self) -> &'static [Wiring] {
        const CLAUDE: Option<&str> = Some(
            "Bash|Monitor|Edit|MultiEdit|Write|NotebookEdit|EnterWorktree|ExitWorktree|mcp__.*",
        );
        const CODEX: Option<&str> = Some("Bash|apply_patch|mcp__.*");
        const GEMINI: Option<&str> = Some("run_shell_command|write_file|replace|mcp_.*");
        match self {
            Self::Claude => &[
                ("PreToolUse", CLAUDE, Pre),
                ("PostToolUse", CLAUDE, Post),
                ("PostToolUseFailure", CLAUDE, Post),
            ],
            Self::Codex => &[("PreToolUse", CODEX, Pre), ("PostToolUse", CODEX, Post)],
            Self::Gemini => &[("BeforeTool", GEMINI, Pre), ("AfterTool", GEMINI, Post)],
            // Versions without `preToolUse` ignore it, and have no other event before an edit.
            Self::Cursor => &[
                ("beforeSubmitPrompt", None, Pre),
                ("beforeShellExecution", None, Pre),
                ("afterShellExecution", None, Post),
                ("beforeMCPExecution", None, Pre),
                ("afterMCPExecution", None, Post),
                ("preToolUse", Some("Write|Delete"), Pre),
                ("afterFileEdit", None, Post),
                ("postToolUse", Some("Delete"), Post),
            ],
        }
    }

    /// Ten minutes in the agent's unit. A hook that runs out of time lets the tool run unsaved.
    pub(super) fn timeout(self) -> u32 {
        if self == Self::Gemini { 600_000 } else { 600 }
    }

    /// What the user has to do before the hook runs.
    pub(super) fn next_step(self) -> &'static str {
        match self {
            Self::Codex => {
                "Codex runs a hook only once you have trusted it: do that with `/hooks`."
            }
            _ => "Restart the agent if it is running.",
        }
    }
}
