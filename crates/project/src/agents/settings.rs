//! Putting retake's entries into the text of an agent's settings, and taking them out. All else
//! stays as it was written, comments too.
//!
//! The settings have a list of entries for each event, under `hooks`. For Cursor and Copilot CLI an
//! entry is a hook. For the other agents it is a group, with a list of hooks under its own key `hooks`.

use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::{Value, json};

use super::{
    agent::{Agent, HookPoint, Subscription},
    command::{self, HookCommands},
    plugin,
};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Why settings cannot be edited.
#[derive(Debug)]
pub(super) struct Problem {
    pub(super) what: String,
    pub(super) hint: &'static str,
}

impl Problem {
    fn malformed(what: impl ToString) -> Self {
        Self { what: what.to_string(), hint: "Correct that in the file, or move the file away." }
    }

    /// Some agents read the last of two equal keys, and others read neither.
    fn repeated(key: &str) -> Self {
        Self {
            what: format!("it has `{key}` twice"),
            hint: "Merge the two in the file, since no agent reads both.",
        }
    }
}

/// An entry that the list of an event is to have.
struct WantedEntry {
    event: &'static str,
    value: Value,
}

impl WantedEntry {
    fn new(agent: Agent, subscription: &Subscription, commands: &HookCommands) -> Self {
        let command = match subscription.point {
            HookPoint::Pre if subscription.may_block() => &commands.pre,
            HookPoint::Pre => &commands.prompt,
            HookPoint::Post => &commands.post,
        };
        let timeout = agent.timeout(subscription.event);
        let mut value = match agent {
            Agent::Cursor => json!({"command": command, "timeout": timeout}),
            Agent::Copilot => json!({"type": "command", "bash": command, "timeoutSec": timeout}),
            _ => json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]}),
        };
        if let Some(matcher) = subscription.matcher {
            value["matcher"] = matcher.into();
        }
        Self { event: subscription.event, value }
    }

    fn matches(&self, entry: &CstNode) -> bool {
        entry.to_serde_value().as_ref() == Some(&self.value)
    }
}

/// `text` with exactly the hooks that run `commands`, or with none of retake's. `None` if nothing
/// is left in it.
pub(super) fn edit(
    text: &str,
    agent: Agent,
    commands: Option<&HookCommands>,
) -> Result<Option<String>, Problem> {
    if agent == Agent::Opencode {
        return plugin::edit(text, commands);
    }
    let mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let document = CstRootNode::parse(&text[mark.len()..], &ParseOptions::default())
        .map_err(Problem::malformed)?;
    let root =
        document.object_value_or_create().ok_or(Problem::malformed("it is not an object"))?;
    refuse_repeated_keys(&root, agent, commands.is_some())?;

    if let Some(commands) = commands {
        install(&root, agent, commands)?;
    } else if let Some(hooks) = root.object_value("hooks")
        && remove_own_entries(&hooks, &[])
    {
        if let Some(empty_hooks) = root.get("hooks") {
            empty_hooks.remove();
        }
        let rest: String = document.to_string().split_whitespace().collect();
        if rest == "{}" || (agent.has_versioned_settings() && rest == r#"{"version":1}"#) {
            return Ok(None);
        }
    }
    Ok(Some(format!("{mark}{document}")))
}

fn install(root: &CstObject, agent: Agent, commands: &HookCommands) -> Result<(), Problem> {
    let wanted: Vec<WantedEntry> = agent
        .subscriptions()
        .iter()
        .map(|subscription| WantedEntry::new(agent, subscription, commands))
        .collect();
    if agent.has_versioned_settings() && root.get("version").is_none() {
        root.append("version", 1.into());
    }
    let hooks = root
        .object_value_or_create("hooks")
        .ok_or(Problem::malformed("`hooks` is not an object"))?;
    remove_own_entries(&hooks, &wanted);
    for entry in &wanted {
        let entries = hooks
            .array_value_or_create(entry.event)
            .ok_or(Problem::malformed(format!("`hooks.{}` is not a list", entry.event)))?;
        if !entries.elements().iter().any(|found| entry.matches(found)) {
            entries.append(to_cst(&entry.value));
        }
    }
    Ok(())
}

fn refuse_repeated_keys(root: &CstObject, agent: Agent, installs: bool) -> Result<(), Problem> {
    if is_repeated(root, "hooks") {
        return Err(Problem::repeated("hooks"));
    }
    let Some(hooks) = root.object_value("hooks") else { return Ok(()) };
    for event in hooks.properties() {
        let name = name_of(&event);
        let is_subscribed = agent.subscriptions().iter().any(|known| known.event == name);
        // Other events do not matter, except to Codex: it reads nothing of a file that has any twice.
        if !is_subscribed && agent != Agent::Codex {
            continue;
        }
        if installs && is_repeated(&hooks, &name) {
            return Err(Problem::repeated(&format!("hooks.{name}")));
        }
        let entries = event.array_value().map(|entries| entries.elements()).unwrap_or_default();
        let mut groups = entries.iter().filter_map(CstNode::as_object);
        if groups.any(|group| is_repeated(&group, "hooks")) {
            return Err(Problem::repeated(&format!("hooks.{name}[].hooks")));
        }
    }
    Ok(())
}

fn is_repeated(object: &CstObject, key: &str) -> bool {
    object.properties().iter().filter(|property| name_of(property) == key).count() > 1
}

fn name_of(property: &CstObjectProp) -> String {
    property.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default()
}

/// Removes retake's entries but for the `wanted`, and the lists that this leaves empty. Says whether
/// that has emptied `hooks`.
fn remove_own_entries(hooks: &CstObject, wanted: &[WantedEntry]) -> bool {
    let events = hooks.properties();
    let had_events = !events.is_empty();
    for event in events {
        let Some(entries) = event.array_value() else { continue };
        let name = name_of(&event);
        let wanted_here = wanted.iter().find(|entry| entry.event == name);
        let is_emptied = remove_where(&entries, |entry| {
            if wanted_here.is_some_and(|wanted| wanted.matches(entry)) {
                return false;
            }
            match entry.as_object().and_then(|group| group.array_value("hooks")) {
                // A group may have the user's hooks too, and goes only if none is left.
                Some(hooks_in_group) => remove_where(&hooks_in_group, is_own),
                None => is_own(entry),
            }
        });
        // Removing the last of two lists for one event would bring the first into force.
        let hides_another =
            hooks.get(&name).is_some_and(|first| first.child_index() != event.child_index());
        if is_emptied && !hides_another && wanted_here.is_none() {
            event.remove();
        }
    }
    had_events && hooks.properties().is_empty()
}

/// Removes the elements that `should_go`. Says whether that has emptied a list that had elements.
fn remove_where(list: &CstArray, should_go: impl Fn(&CstNode) -> bool) -> bool {
    let elements = list.elements();
    let had_elements = !elements.is_empty();
    for element in elements {
        if should_go(&element) {
            element.remove();
        }
    }
    had_elements && list.elements().is_empty()
}

/// Whether a hook does nothing but run retake's.
fn is_own(hook: &CstNode) -> bool {
    let hook = hook.to_serde_value().unwrap_or_default();
    ["command", "bash"].iter().any(|key| hook[key].as_str().is_some_and(command::is_own))
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        // The keys are sorted. In reverse they read better: `matcher` comes before `hooks`, and
        // `type` before `command`.
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().rev().map(|(key, value)| (key.clone(), to_cst(value))).collect(),
        ),
        Value::String(text) => CstInputValue::String(text.clone()),
        number => CstInputValue::Number(number.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installed(text: &str, agent: Agent, require: bool) -> String {
        edit(text, agent, Some(&HookCommands::for_program("retake", agent, require)))
            .unwrap()
            .unwrap()
    }

    #[test]
    fn installing_again_changes_nothing_and_uninstalling_leaves_nothing() {
        for agent in Agent::ALL {
            let text = installed("{}\n", agent, false);
            assert_eq!(installed(&text, agent, false), text);
            assert_eq!(edit(&text, agent, None).unwrap(), None);
        }
    }

    #[test]
    fn installing_with_other_options_replaces_the_hook() {
        let text = installed(&installed("{}\n", Agent::Gemini, true), Agent::Gemini, false);
        let settings: Value = serde_json::from_str(&text).unwrap();
        let hook =
            json!({"type": "command", "command": "retake hook pre || exit 1", "timeout": 600_000});
        assert_eq!(
            settings["hooks"]["BeforeTool"],
            json!([{"matcher": "run_shell_command|write_file|replace|mcp_.*|discovered_tool_.*", "hooks": [hook]}])
        );
    }

    #[test]
    fn comments_and_the_byte_order_mark_stay() {
        let text = "\u{feff}{\n  // Mine.\n  \"theme\": \"dark\"\n}\n";
        let with_hook = installed(text, Agent::Gemini, false);
        assert_eq!(edit(&with_hook, Agent::Gemini, None).unwrap().as_deref(), Some(text));
    }

    #[test]
    fn the_user_s_hook_stays_in_a_group_that_it_shared_with_retake_s() {
        let settings = |hooks| json!({"hooks": {"PreToolUse": [{"hooks": hooks}]}});
        let text =
            settings(json!([{"command": "retake hook pre"}, {"command": "lint"}])).to_string();
        let left = edit(&text, Agent::Claude, None).unwrap().unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&left).unwrap(),
            settings(json!([{"command": "lint"}]))
        );
    }

    #[test]
    fn settings_of_another_shape_are_refused() {
        let commands = HookCommands::for_program("retake", Agent::Claude, false);
        for (text, what) in [
            ("[]", "it is not an object"),
            (r#"{"hooks": []}"#, "`hooks` is not an object"),
            (r#"{"hooks": {"PreToolUse": 1}}"#, "`hooks.PreToolUse` is not a list"),
            (r#"{"hooks": {}, "hooks": {}}"#, "it has `hooks` twice"),
        ] {
            assert_eq!(edit(text, Agent::Claude, Some(&commands)).unwrap_err().what, what);
        }
    }
}
