//! What a hook tells an agent, in the form that each one reads.

use std::env;

use retake_sandbox_core::text;
use retake_wire::HookAnswer;

use super::{
    agent::{Agent, CURSOR_PROMPT},
    event::Event,
};

const DENY: &str = "deny";

/// The answer that shows `sentences` to the user and, if it `blocks`, keeps the step from running.
/// It never grants a permission.
///
/// Claude Code and Codex take a refusal from the exit code, and its reason from standard error.
pub(crate) fn answer(event: &Event, sentences: &[String], blocks: bool) -> HookAnswer {
    let message = text::escape(sentences.join(" "));
    let mut answer = HookAnswer::default();
    if !message.is_empty() {
        if event.is_from_cursor() {
            answer.user_message = Some(message.clone());
        } else {
            answer.system_message = Some(message.clone());
        }
    }
    if event.name() == Some(CURSOR_PROMPT) {
        answer.may_continue = Some(!blocks);
    } else if blocks && event.is_from_cursor() {
        answer.permission = Some(DENY.to_owned());
        answer.agent_message = Some(message);
    } else if blocks && event.agent() == Some(Agent::Copilot) {
        answer.permission_decision = Some(DENY.to_owned());
        answer.permission_decision_reason = Some(message);
    } else if blocks && is_before_tool_of_gemini(event) {
        // Gemini CLI disregards the exit code of a hook that prints JSON.
        answer.decision = Some(DENY.to_owned());
        answer.reason = Some(message);
    }
    answer
}

fn is_before_tool_of_gemini(event: &Event) -> bool {
    match event.name() {
        Some(name) => name == "BeforeTool",
        None => env::var_os("GEMINI_PROJECT_DIR").is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAUDE: &str = r#"{"hook_event_name":"PreToolUse"}"#;
    const GEMINI: &str = r#"{"hook_event_name":"BeforeTool"}"#;
    const CURSOR: &str = r#"{"hook_event_name":"preToolUse","workspace_roots":[]}"#;
    const AT_PROMPT: &str = r#"{"hook_event_name":"beforeSubmitPrompt","workspace_roots":[]}"#;

    fn written(event: &str, sentences: &[&str], blocks: bool) -> String {
        let sentences: Vec<String> = sentences.iter().map(ToString::to_string).collect();
        serde_json::to_string(&answer(&Event::read(event.as_bytes()), &sentences, blocks)).unwrap()
    }

    #[test]
    fn with_nothing_to_say_only_a_prompt_needs_an_answer() {
        for event in [CLAUDE, GEMINI, CURSOR] {
            assert_eq!(written(event, &[], false), "{}");
        }
        assert_eq!(written(AT_PROMPT, &[], false), r#"{"continue":true}"#);
    }

    #[test]
    fn notices_go_under_the_key_that_the_agent_shows() {
        assert_eq!(written(GEMINI, &["A.", "B."], false), r#"{"systemMessage":"A. B."}"#);
        assert_eq!(written(CURSOR, &["A."], false), r#"{"user_message":"A."}"#);
    }

    #[test]
    fn each_agent_is_refused_in_its_own_way() {
        assert_eq!(written(CLAUDE, &["No."], true), r#"{"systemMessage":"No."}"#);
        assert_eq!(
            written(GEMINI, &["No."], true),
            r#"{"decision":"deny","reason":"No.","systemMessage":"No."}"#
        );
        assert_eq!(
            written(CURSOR, &["No."], true),
            r#"{"agent_message":"No.","permission":"deny","user_message":"No."}"#
        );
        assert_eq!(
            written(AT_PROMPT, &["No."], true),
            r#"{"continue":false,"user_message":"No."}"#
        );
    }
}
