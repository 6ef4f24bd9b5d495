//! What in an agent's settings keeps it from running the hooks in them.

use jsonc_parser::{ParseOptions, cst::CstRootNode};
use serde_json::Value;

use super::agent::Agent;

/// What the user must take out of these settings before the agent runs any hook in them, as a phrase.
pub(crate) fn find_obstacle(text: &str, agent: Agent) -> Option<String> {
    if agent == Agent::Opencode {
        return None;
    }
    let json = text.trim_start_matches('\u{feff}');
    let settings = CstRootNode::parse(json, &ParseOptions::default()).ok()?.to_serde_value()?;
    if settings["disableAllHooks"] == true {
        return Some("`disableAllHooks`".to_owned());
    }
    if agent == Agent::Gemini && settings["hooksConfig"]["enabled"] == false {
        return Some("`hooksConfig.enabled`".to_owned());
    }
    // These two pass over a file that they cannot read, and work on without its hooks.
    if matches!(agent, Agent::Claude | Agent::Codex)
        && let Err(error) = serde_json::from_str::<Value>(json)
    {
        let line = error.line();
        return Some(format!(
            "what is not plain JSON, such as comments (the first is on line {line}),"
        ));
    }
    if agent != Agent::Codex {
        return None;
    }
    if json != text {
        return Some("the byte order mark".to_owned());
    }
    let mut keys = settings.as_object()?.keys();
    keys.find(|key| !matches!(key.as_str(), "hooks" | "description")).map(|key| format!("`{key}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hindered(text: &str) -> Vec<Agent> {
        Agent::ALL.into_iter().filter(|agent| find_obstacle(text, *agent).is_some()).collect()
    }

    #[test]
    fn each_obstacle_hinders_the_agents_that_mind_it() {
        assert_eq!(hindered(r#"{"hooks": {}}"#), []);
        assert_eq!(hindered(r#"{"disableAllHooks": true}"#), Agent::ALL[..5]);
        assert_eq!(hindered("{} // a comment"), [Agent::Claude, Agent::Codex]);
        assert_eq!(hindered("\u{feff}{}"), [Agent::Codex]);
        assert_eq!(
            hindered(r#"{"hooksConfig": {"enabled": false}}"#),
            [Agent::Codex, Agent::Gemini]
        );
    }
}
