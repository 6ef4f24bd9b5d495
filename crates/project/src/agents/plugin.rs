//! opencode has no hooks in its settings. It loads a plugin, which is a file of retake's own.

use super::{command::HookCommands, settings::Problem};

const TEMPLATE: &str = include_str!("opencode/retake.ts");

/// The plugin that runs `commands`, or none, in place of the file that has `text`.
pub(super) fn edit(text: &str, commands: Option<&HookCommands>) -> Result<Option<String>, Problem> {
    let heading = TEMPLATE.lines().next().unwrap_or_default();
    if !matches!(text.trim(), "" | "{}") && !text.contains(heading) {
        return Err(Problem {
            what: "it is not retake's plugin".to_owned(),
            hint: "Give that file another name.",
        });
    }
    let Some(commands) = commands else { return Ok(None) };
    let mut plugin = TEMPLATE.to_owned();
    for (name, command) in
        [("PROMPT", &commands.prompt), ("PRE", &commands.pre), ("POST", &commands.post)]
    {
        let literal = serde_json::Value::from(command.as_str());
        plugin = plugin.replacen(
            &format!("const {name}: string = \"\";"),
            &format!("const {name}: string = {literal};"),
            1,
        );
    }
    Ok(Some(plugin))
}
