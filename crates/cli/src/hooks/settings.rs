//! Putting retake's entries into an agent's settings, and taking them out. All else stays as it
//! was written, comments too.

use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::{Value, json};

use super::{
    Agent, Moment,
    agents::Wiring,
    command::{self, Commands},
};

/// Why settings cannot be edited.
pub(super) struct Problem {
    pub(super) what: String,
    pub(super) hint: &'static str,
}

impl Problem {
    fn malformed(what: impl ToString) -> Self {
        Self { what: what.to_string(), hint: "Correct that in the file, or move the file away." }
    }

    /// Of the two, some agents read the last, and others neither.
    fn twice(key: &str) -> Self {
        Self {
            what: format!("it has `{key}` twice"),
            hint: "Merge the two in the file, since no agent reads both.",
        }
    }
}

/// `text` with exactly the hooks that run `commands`, or with none of retake's. `None` if nothing
/// is left in it.
pub(super) fn edit(
    text: &str,
    agent: Agent,
    commands: Option<&Commands>,
) -> Result<Option<String>, Problem> {
    let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text), |rest| ("\u{feff}", rest));
    let document =
        CstRootNode::parse(text, &ParseOptions::default()).map_err(Problem::malformed)?;
    let root =
        document.object_value_or_create().ok_or(Problem::malformed("it is not an object"))?;
    refuse_repeated_keys(&root, agent, commands.is_some())?;
    let wanted: Vec<(&str, Value)> = commands
        .into_iter()
        .flat_map(|commands| {
            agent.wiring().iter().map(|wiring| (wiring.0, entry(agent, wiring, commands)))
        })
        .collect();
    if commands.is_some() && agent == Agent::Cursor && root.get("version").is_none() {
        root.append("version", 1.into());
    }
    let was_emptied =
        root.object_value("hooks").is_some_and(|hooks| remove_others(&hooks, &wanted));
    for (event, entry) in &wanted {
        let hooks = root
            .object_value_or_create("hooks")
            .ok_or(Problem::malformed("`hooks` is not an object"))?;
        let entries = hooks
            .array_value_or_create(event)
            .ok_or(Problem::malformed(format!("`hooks.{event}` is not a list")))?;
        if !entries.elements().iter().any(|found| found.to_serde_value().as_ref() == Some(entry)) {
            entries.append(input(entry));
        }
    }
    if was_emptied && wanted.is_empty() {
        root.get("hooks").into_iter().for_each(|hooks| hooks.remove());
        let rest: String = document.to_string().split_whitespace().collect();
        if rest == "{}" || (agent == Agent::Cursor && rest == r#"{"version":1}"#) {
            return Ok(None);
        }
    }
    Ok(Some(format!("{mark}{document}")))
}

fn refuse_repeated_keys(root: &CstObject, agent: Agent, installs: bool) -> Result<(), Problem> {
    if is_repeated(root, "hooks") {
        return Err(Problem::twice("hooks"));
    }
    let Some(hooks) = root.object_value("hooks") else { return Ok(()) };
    for event in hooks.properties() {
        let name = name_of(&event);
        // Codex reads nothing of a file that has any event twice.
        let matters = agent == Agent::Codex || agent.wiring().iter().any(|wiring| wiring.0 == name);
        if installs && matters && is_repeated(&hooks, &name) {
            return Err(Problem::twice(&format!("hooks.{name}")));
        }
        let entries = event.array_value().map(|entries| entries.elements()).unwrap_or_default();
        let mut groups = entries.iter().filter_map(CstNode::as_object);
        if matters && groups.any(|group| is_repeated(&group, "hooks")) {
            return Err(Problem::twice(&format!("hooks.{name}[].hooks")));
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

/// What the user must take out of these settings before the agent runs any hook in them.
pub(super) fn obstacle(text: &str, agent: Agent) -> Option<String> {
    let unmarked = text.trim_start_matches('\u{feff}');
    let settings = CstRootNode::parse(unmarked, &ParseOptions::default()).ok()?.to_serde_value()?;
    if settings["disableAllHooks"] == true {
        return Some("`disableAllHooks`".to_owned());
    }
    if agent == Agent::Gemini && settings["hooksConfig"]["enabled"] == false {
        return Some("`hooksConfig.enabled`".to_owned());
    }
    // These two pass over a file that they cannot read, and work on without its hooks.
    if matches!(agent, Agent::Claude | Agent::Codex)
        && let Err(error) = serde_json::from_str::<Value>(unmarked)
    {
        let line = error.line();
        return Some(format!(
            "what is not plain JSON, such as comments (the first is on line {line}),"
        ));
    }
    if agent != Agent::Codex {
        return None;
    }
    if unmarked != text {
        return Some("the byte order mark".to_owned());
    }
    let mut keys = settings.as_object()?.keys();
    keys.find(|key| !matches!(key.as_str(), "hooks" | "description")).map(|key| format!("`{key}`"))
}

fn entry(agent: Agent, (_, matcher, moment): &Wiring, commands: &Commands) -> Value {
    let command = if *moment == Moment::Pre { &commands.pre } else { &commands.post };
    let mut entry = match agent {
        Agent::Cursor => json!({"command": command, "timeout": agent.timeout()}),
        _ => {
            json!({"hooks": [{"type": "command", "command": command, "timeout": agent.timeout()}]})
        }
    };
    if let Some(matcher) = matcher {
        entry["matcher"] = (*matcher).into();
    }
    entry
}

/// Removes retake's entries but for the `wanted`, with the lists that this empties. Says whether
/// that has emptied `hooks`.
fn remove_others(hooks: &CstObject, wanted: &[(&str, Value)]) -> bool {
    let events = hooks.properties();
    let had_any = !events.is_empty();
    for event in events {
        let name = name_of(&event);
        let is_wanted = |found: &CstNode| {
            wanted.iter().any(|(event, entry)| {
                *event == name && found.to_serde_value().as_ref() == Some(entry)
            })
        };
        let is_emptied = event.array_value().is_some_and(|entries| {
            prune(&entries, |entry| {
                let inner = entry.as_object().and_then(|group| group.array_value("hooks"));
                !is_wanted(entry)
                    && inner.map_or_else(|| is_own(entry), |inner| prune(&inner, is_own))
            })
        });
        // Removing the last of two lists would bring the first into force.
        let hides_another =
            hooks.get(&name).is_some_and(|first| first.child_index() != event.child_index());
        if is_emptied && !hides_another && wanted.iter().all(|(event, _)| *event != name) {
            event.remove();
        }
    }
    had_any && hooks.properties().is_empty()
}

/// Removes the elements that are `doomed`, and says whether those were all, and any.
fn prune(list: &CstArray, doomed: impl Fn(&CstNode) -> bool) -> bool {
    let elements = list.elements();
    let had_any = !elements.is_empty();
    elements.into_iter().filter(doomed).for_each(CstNode::remove);
    had_any && list.elements().is_empty()
}

/// Whether a hook does nothing but run retake's.
fn is_own(hook: &CstNode) -> bool {
    let hook = hook.to_serde_value().unwrap_or_default();
    hook["command"].as_str().is_some_and(command::is_own)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        // In reverse, a matcher comes before its hooks, and a type before its command.
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().rev().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
        Value::String(text) => CstInputValue::String(text.clone()),
        number => CstInputValue::Number(number.to_string()),
    }
}
