//! Sending the hook the events of a session, as Claude Code does.

use serde_json::{Value, json};

use crate::support::{World, text, word};

pub(crate) struct Session<'a> {
    world: &'a World,
    id: &'a str,
}

/// A step that has begun.
pub(crate) struct Step(Value);

impl<'a> Session<'a> {
    pub(crate) fn claude(world: &'a World, id: &'a str) -> Self {
        Self { world, id }
    }

    /// Runs the command that the settings have for the event `name`, and returns its answer.
    #[track_caller]
    pub(crate) fn send(&self, name: &str, mut event: Value) -> Value {
        event["hook_event_name"] = name.into();
        event["session_id"] = self.id.into();
        event["cwd"] = json!(self.world.project);
        let hook = crate::agents::hook(self.world, ".claude/settings.local.json", name);
        self.world.json(&format!("printf %s {} | sh -c {}", word(&event.to_string()), word(&hook)))
    }

    #[track_caller]
    fn send_quietly(&self, name: &str, event: Value) {
        assert_eq!(self.send(name, event), json!({}));
    }

    pub(crate) fn prompt(&self, prompt: &str) {
        self.send_quietly("UserPromptSubmit", json!({"prompt": prompt}));
    }

    pub(crate) fn stop(&self) {
        self.send_quietly("Stop", json!({}));
    }

    fn begin(&self, tool: &str, input: Value) -> Step {
        let event = json!({"tool_name": tool, "tool_input": input});
        self.send_quietly("PreToolUse", event.clone());
        Step(event)
    }

    pub(crate) fn begin_bash(&self, command: &str) -> Step {
        self.begin("Bash", json!({"command": command}))
    }

    pub(crate) fn begin_edit(&self, file: &str) -> Step {
        self.begin("Edit", json!({"file_path": self.world.project.join(file)}))
    }

    pub(crate) fn end(&self, step: Step) {
        self.send_quietly("PostToolUse", step.0);
    }

    pub(crate) fn bash(&self, command: &str) {
        let step = self.begin_bash(command);
        self.world.sh(command);
        self.end(step);
    }

    /// A step of the edit tool on `file`, whose work `script` does.
    pub(crate) fn edit(&self, file: &str, script: &str) {
        let step = self.begin_edit(file);
        self.world.sh(script);
        self.end(step);
    }

    pub(crate) fn turn(&self, prompt: &str, commands: &[&str]) {
        self.prompt(prompt);
        commands.iter().for_each(|command| self.bash(command));
        self.stop();
    }
}

/// Each step of the project's plan that has an author, such as `agent: f, notes`.
pub(crate) fn history(world: &World) -> Vec<String> {
    let log = world.json("retake log --json");
    let steps = log["checkpoints"].as_array().unwrap().iter().filter(|it| it["author"].is_string());
    steps
        .map(|step| {
            let shown = world.json(&format!("retake show {} --json", text(&step["id"])));
            let changes = shown["changes"].as_array().unwrap();
            let paths: Vec<String> = changes.iter().map(|change| text(&change["path"])).collect();
            format!("{}: {}", text(&step["author"]), paths.join(", "))
        })
        .collect()
}
