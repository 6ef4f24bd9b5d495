//! Where in an agent's turn an event comes, and whose turn that is.

use super::{
    agent::{Agent, CURSOR_PROMPT, HookPoint},
    event::Event,
};

/// The tools of Copilot CLI and opencode that change nothing by themselves. Those that wait, for the
/// user or for another agent, must not be credited with what happens meanwhile.
const PASSIVE_TOOLS: [&str; 27] = [
    "agent",
    "ask_user",
    "askuserquestion",
    "fetch_copilot_cli_documentation",
    "glob",
    "grep",
    "list",
    "list_agents",
    "list_bash",
    "lsp",
    "question",
    "read",
    "read_agent",
    "report_intent",
    "rg",
    "session_store_sql",
    "skill",
    "sql",
    "subagent",
    "task",
    "todoread",
    "todowrite",
    "view",
    "web_fetch",
    "web_search",
    "webfetch",
    "websearch",
];

/// What an event stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Prompt,
    BeforeStep,
    AfterStep,
    /// The turn is over, and no step is running: one that has not ended was refused.
    TurnEnded,
    /// The turn is over, and a step may have been cut short or may still be running.
    TurnCutShort,
    /// Nothing that needs a checkpoint.
    Nothing,
}

impl Event {
    pub(crate) fn moment(&self, point: HookPoint) -> Moment {
        let text = |key| self.fields.text(key);
        let agent = self.agent();
        // One of Copilot CLI's two forms has no name.
        let name = self.name().unwrap_or(match point {
            HookPoint::Pre if text("prompt").is_some() => "UserPromptSubmit",
            HookPoint::Post if text("stop_reason").is_some() => "Stop",
            HookPoint::Post if text("reason").is_some() => "SessionEnd",
            _ => "",
        });
        let sees_every_tool = matches!(agent, Some(Agent::Copilot | Agent::Opencode));
        let is_passive =
            PASSIVE_TOOLS.iter().any(|tool| self.tool_name().eq_ignore_ascii_case(tool));
        match name {
            "UserPromptSubmit" | "BeforeAgent" | CURSOR_PROMPT => Moment::Prompt,
            "Interrupt" if text("reason") == Some("permission_denied") => Moment::TurnEnded,
            "Interrupt" | "StopFailure" | "SessionEnd" => Moment::TurnCutShort,
            "stop" if text("status").is_some_and(|status| status != "completed") => {
                Moment::TurnCutShort
            }
            // A command of Codex's runs on while the model does other things, and types into it.
            "Stop" if matches!(agent, Some(Agent::Codex | Agent::Opencode)) => Moment::TurnCutShort,
            "Stop" | "stop" | "AfterAgent" => Moment::TurnEnded,
            _ if sees_every_tool && is_passive => Moment::Nothing,
            _ if point == HookPoint::Pre => Moment::BeforeStep,
            _ => Moment::AfterStep,
        }
    }

    /// Variables cannot tell, since one agent may start another, and Copilot CLI sets Claude Code's.
    pub(crate) fn agent(&self) -> Option<Agent> {
        if let Some(word) = self.fields.text("agent") {
            return Agent::from_word(word);
        }
        if self.is_from_cursor() {
            Some(Agent::Cursor)
        } else if self.is_from_codex() {
            Some(Agent::Codex)
        } else if matches!(
            self.name(),
            Some("BeforeAgent" | "BeforeTool" | "AfterTool" | "AfterAgent")
        ) {
            Some(Agent::Gemini)
        } else if self.fields.has_timestamp {
            Some(Agent::Copilot)
        } else {
            self.name().map(|_| Agent::Claude)
        }
    }

    pub(crate) fn is_end_of_session(&self) -> bool {
        self.name() == Some("SessionEnd")
    }

    pub(crate) fn session(&self) -> &str {
        self.fields.text("conversation_id").or(self.fields.text("session_id")).unwrap_or_default()
    }

    /// The subagent that the event is from.
    pub(crate) fn subagent(&self) -> Option<&str> {
        self.fields.text("agent_id")
    }

    /// The agent's own id for the turn.
    pub(crate) fn turn_key(&self) -> Option<&str> {
        ["prompt_id", "turn_id", "generation_id"].iter().find_map(|key| self.fields.text(key))
    }

    /// The agent's own id for the step.
    pub(crate) fn step_key(&self) -> Option<&str> {
        self.fields.text("tool_use_id")
    }

    pub(crate) fn prompt(&self) -> &str {
        self.fields.text("prompt").unwrap_or_default()
    }

    /// Whether a prompt was written by the agent: for a subagent, or because a task has ended.
    pub(crate) fn is_agent_s_prompt(&self) -> bool {
        self.subagent().is_some() || self.prompt().starts_with("<task-notification>")
    }
}
