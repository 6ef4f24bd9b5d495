//! What an agent tells a hook. Whatever is unknown is passed over.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufRead},
    path::{Path, PathBuf},
};

use super::{
    fields::{Command, Fields},
    json_stream::{JsonStream, Kind},
};
use crate::root::resolve_symlinks;

/// The longest label, and the longest value in metadata, in characters.
const LABEL_WIDTH: usize = 160;
const METADATA_KEYS: [&str; 5] =
    ["hook_event_name", "session_id", "conversation_id", "tool_name", "tool_use_id"];
const EDIT_TOOLS: [&str; 11] = [
    "apply_patch",
    "create",
    "delete",
    "edit",
    "multiedit",
    "notebookedit",
    "patch",
    "replace",
    "str_replace_editor",
    "write",
    "write_file",
];

/// The JSON object that an agent writes to a hook's standard input. The default is no event.
#[derive(Default)]
pub struct Event {
    pub(super) fields: Fields,
    tool_input: Fields,
}

impl Event {
    /// Reads `input` to its end. What cannot be read or understood costs only the label, so that is
    /// no error.
    pub fn read(mut input: impl BufRead) -> Self {
        let mut event = Self::default();
        let read = JsonStream(&mut input).object(|stream, key| match (key, stream.kind()?) {
            ("tool_input" | "toolArgs", Kind::Object) => {
                stream.object(|stream, key| event.tool_input.read(stream, key))
            }
            ("tool_input" | "toolArgs", Kind::String) => event.read_text_input(stream),
            _ => event.fields.read(stream, key),
        });
        read.ok();
        // An agent that cannot write all of its event may disregard the answer.
        io::copy(&mut input, &mut io::sink()).ok();
        event
    }

    /// Copilot CLI gives a tool's input as text: a patch, or the arguments in JSON.
    fn read_text_input(&mut self, stream: &mut JsonStream<impl BufRead>) -> io::Result<()> {
        let mut input = Fields::default();
        input.read(stream, "command")?;
        let start = input.command.as_ref().map(Command::start).unwrap_or_default();
        if start.starts_with("*** Begin Patch") {
            self.tool_input = input;
        } else if self.fields.has_timestamp {
            // Only its start was kept, so it may end anywhere.
            JsonStream(start.as_bytes())
                .object(|stream, key| self.tool_input.read(stream, key))
                .ok();
        }
        Ok(())
    }

    /// A label for the step: the tool, with its command or its files, and with secrets masked.
    pub fn describe(&self, project: &Path) -> String {
        let tool = self.tool_name();
        let argument = self.tool_argument(project);
        if argument.trim().is_empty() {
            to_label(tool)
        } else {
            to_label(&format!("{tool}: {argument}"))
        }
    }

    /// The agent's own ids and names for the step, to keep with its checkpoint.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        let mut metadata = BTreeMap::new();
        for key in METADATA_KEYS {
            if let Some(value) = self.fields.text(key) {
                metadata.insert(key.to_owned(), value.chars().take(LABEL_WIDTH).collect());
            }
        }
        metadata
    }

    /// The agent's name for the event, such as `PreToolUse`.
    pub(super) fn name(&self) -> Option<&str> {
        self.fields.text("hook_event_name")
    }

    pub(crate) fn is_from_cursor(&self) -> bool {
        self.fields.workspace_roots.is_some()
    }

    pub(crate) fn is_from_codex(&self) -> bool {
        self.fields.text("turn_id").is_some()
    }

    /// Whether the step's tool writes the files that it names, and nothing else.
    pub(crate) fn is_edit(&self) -> bool {
        let has_files = self.file().is_some() || self.patched_files().next().is_some();
        let is_edit_tool =
            EDIT_TOOLS.iter().any(|tool| self.tool_name().eq_ignore_ascii_case(tool));
        is_edit_tool && has_files && !self.has_more_targets()
    }

    /// Where the agent is working, the likeliest first: Cursor's workspace roots that hold the step's
    /// file, then the step's `cwd`, then the other roots.
    pub(crate) fn directories(&self) -> impl Iterator<Item = PathBuf> {
        let roots = self.fields.workspace_roots.iter().flatten().map(String::as_str);
        let (with_file, others): (Vec<_>, Vec<_>) = roots
            .partition(|root| self.file().is_some_and(|file| Path::new(file).starts_with(root)));
        with_file.into_iter().chain(self.fields.text("cwd")).chain(others).map(PathBuf::from)
    }

    /// The files that the step writes, or else the directory that it runs in, with symlinks resolved.
    pub(crate) fn targets(&self, hook_directory: &Path) -> BTreeSet<PathBuf> {
        let directory = match self.fields.text("cwd") {
            Some(cwd) => PathBuf::from(cwd),
            None => self.directories().next().unwrap_or_default(),
        };
        let directory = hook_directory.join(directory);
        let mut names: Vec<&str> = self.patched_files().collect();
        if names.is_empty() {
            let keys = ["file_path", "notebook_path", "workdir", "dir_path"];
            let edited = if self.is_edit() { self.file() } else { None };
            names.push(edited.or(self.first_text(&keys)).unwrap_or_default());
        }
        names.iter().map(|name| resolve_symlinks(&directory.join(name))).collect()
    }

    /// Whether the step writes more files than [`Self::targets`] has.
    pub(crate) fn has_more_targets(&self) -> bool {
        self.patch().is_some_and(|patch| patch.has_more_files)
    }

    /// Most of Cursor's events name no tool, so the event's name stands in.
    pub(super) fn tool_name(&self) -> &str {
        self.fields.text("tool_name").unwrap_or(match self.name() {
            Some("beforeShellExecution" | "afterShellExecution") => "Shell",
            Some("afterFileEdit") => "Edit",
            Some("beforeSubmitPrompt") => "a prompt",
            _ => "a step",
        })
    }

    /// The files of a patch, else the command, else the file. Files in `project` are named from there.
    fn tool_argument(&self, project: &Path) -> String {
        let directory = Path::new(self.fields.text("cwd").unwrap_or_default());
        let shorten = |file: &str| match directory.join(file).strip_prefix(project) {
            Ok(inside) => inside.display().to_string(),
            Err(_) => file.to_owned(),
        };
        if self.patch().is_some() {
            self.patched_files().take(LABEL_WIDTH).map(shorten).collect::<Vec<_>>().join(", ")
        } else if let Some(command) = self.command() {
            command.start()
        } else {
            self.file().map(shorten).unwrap_or_default()
        }
    }

    /// The first of `keys` that the tool's input has, or else the first that the event itself has.
    fn first_text(&self, keys: &[&str]) -> Option<&str> {
        [&self.tool_input, &self.fields]
            .into_iter()
            .find_map(|fields| keys.iter().find_map(|key| fields.text(key)))
    }

    fn file(&self) -> Option<&str> {
        self.first_text(&["file_path", "notebook_path", "path"])
    }

    fn command(&self) -> Option<&Command> {
        self.tool_input.command.as_ref().or(self.fields.command.as_ref())
    }

    /// A patch comes as the command of its tool. Copilot CLI calls that tool `Edit`.
    fn patch(&self) -> Option<&Command> {
        let is_patch =
            matches!(self.fields.text("tool_name"), Some("apply_patch" | "patch" | "Edit"));
        if is_patch { self.command() } else { None }
    }

    fn patched_files(&self) -> impl Iterator<Item = &str> {
        self.patch().into_iter().flat_map(|patch| &patch.patched_files).map(String::as_str)
    }
}

/// `text` as a valid label of one short line.
pub(crate) fn to_label(text: &str) -> String {
    // Cutting it first could leave half of a password, which nothing would recognise.
    let masked = retake::mask_secrets(text);
    let mut label = masked.split_whitespace().take(LABEL_WIDTH).collect::<Vec<_>>().join(" ");
    if let Some((cut, _)) = label.char_indices().nth(LABEL_WIDTH) {
        label.replace_range(cut.., "…");
    }
    // The library refuses an empty label, and `base` names a plan's first checkpoint.
    if matches!(label.as_str(), "" | "base") { format!("the tool `{label}`") } else { label }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{super::fields::MAX_PATCHED_FILES, *};

    fn read(event: Value) -> Event {
        Event::read(event.to_string().as_bytes())
    }

    fn label(event: &Event) -> String {
        event.describe("/no/app".as_ref())
    }

    fn targets(event: &Event) -> Vec<String> {
        event.targets("/no/hook".as_ref()).iter().map(|path| path.display().to_string()).collect()
    }

    #[test]
    fn claude_code_runs_a_command() {
        let event = read(json!({
            "hook_event_name": "PostToolUse", "session_id": "s", "tool_use_id": "t",
            "cwd": "/no/app/src", "tool_name": "Bash", "tool_input": {"command": "cargo\n  test"},
            "tool_response": {"command": "not this one", "stdout": "}\"{"},
        }));
        assert_eq!(label(&event), "Bash: cargo test");
        assert_eq!(targets(&event), ["/no/app/src"]);
        assert!(!event.is_from_codex() && !event.is_from_cursor());
        assert_eq!(
            json!(event.metadata()),
            json!({"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "Bash", "tool_use_id": "t"})
        );
    }

    #[test]
    fn claude_code_edits_files_inside_and_outside_the_project() {
        let inside =
            read(json!({"tool_name": "Edit", "tool_input": {"file_path": "/no/app/a.rs"}}));
        assert_eq!(label(&inside), "Edit: a.rs");
        assert_eq!(targets(&inside), ["/no/app/a.rs"]);

        let outside = read(
            json!({"tool_name": "NotebookEdit", "tool_input": {"notebook_path": "/no/n.ipynb"}}),
        );
        assert_eq!(label(&outside), "NotebookEdit: /no/n.ipynb");
        assert_eq!(targets(&outside), ["/no/n.ipynb"]);
    }

    #[test]
    fn codex_applies_a_patch() {
        let patch = "*** Begin Patch\n*** Update File: a.rs\n*** Move to: b.rs\n\
                     +*** Add File: content\n*** Delete File: /no/c.rs\n*** End Patch";
        let event = read(json!({
            "turn_id": "1", "cwd": "/no/app/src", "tool_input": {"command": patch}, "tool_name": "apply_patch",
        }));
        assert!(event.is_from_codex() && !event.has_more_targets());
        assert_eq!(label(&event), "apply_patch: src/a.rs, src/b.rs, /no/c.rs");
        assert_eq!(targets(&event), ["/no/app/src/a.rs", "/no/app/src/b.rs", "/no/c.rs"]);
    }

    #[test]
    fn codex_gives_a_command_as_words() {
        let input = json!({"command": ["ls", "-l"], "workdir": "/no/other"});
        let event = read(json!({"cwd": "/no/app", "tool_name": "Bash", "tool_input": input}));
        assert_eq!(label(&event), "Bash: ls -l");
        assert_eq!(targets(&event), ["/no/other"]);
    }

    #[test]
    fn only_so_many_files_of_a_patch_are_kept() {
        let patch = "*** Add File: a\n".repeat(MAX_PATCHED_FILES + 1);
        let event = read(json!({"tool_name": "apply_patch", "tool_input": {"command": patch}}));
        assert_eq!(event.patched_files().count(), MAX_PATCHED_FILES);
        assert!(event.has_more_targets());
    }

    #[test]
    fn gemini_cli_runs_a_command_in_a_subfolder() {
        let event = read(json!({
            "hook_event_name": "BeforeTool", "cwd": "/no/app", "tool_name": "run_shell_command",
            "tool_input": {"command": "make", "dir_path": "docs"},
        }));
        assert_eq!(label(&event), "run_shell_command: make");
        assert_eq!(targets(&event), ["/no/app/docs"]);
    }

    #[test]
    fn cursor_names_no_tool() {
        for (name, key, value, expected) in [
            ("beforeShellExecution", "command", "ls", "Shell: ls"),
            ("afterFileEdit", "file_path", "/no/app/a.rs", "Edit: a.rs"),
            ("beforeSubmitPrompt", "prompt", "a private thought", "a prompt"),
        ] {
            let event = read(json!({"hook_event_name": name, key: value, "workspace_roots": []}));
            assert!(event.is_from_cursor());
            assert_eq!(label(&event), expected);
        }
    }

    #[test]
    fn of_cursor_s_roots_the_one_with_the_file_comes_first() {
        let event =
            read(json!({"workspace_roots": ["/a", 7, "/b"], "cwd": "/c", "file_path": "/b/file"}));
        assert_eq!(event.directories().collect::<Vec<_>>(), ["/b", "/c", "/a"].map(PathBuf::from));
    }

    #[test]
    fn a_broken_event_keeps_what_came_before_the_break() {
        assert_eq!(label(&Event::read(&br#"{"tool_name":"Bash","tool_input":{"comm"#[..])), "Bash");
        let nonsense = Event::read(&b"nonsense"[..]);
        assert_eq!(label(&nonsense), "a step");
        assert_eq!(targets(&nonsense), ["/no/hook"]);
    }

    #[test]
    fn escapes_are_decoded_and_half_a_surrogate_pair_is_replaced() {
        let event = Event::read(&br#"{"tool_name":"\u00e9\ud83d\ude00\ud83d\"x"}"#[..]);
        assert_eq!(label(&event), "é😀\u{fffd}\"x");
    }

    #[test]
    fn a_label_is_short_valid_and_free_of_passwords() {
        assert_eq!(to_label(&"é".repeat(200)), "é".repeat(LABEL_WIDTH) + "…");
        assert_eq!(to_label("base"), "the tool `base`");
        let cut_in_password = format!("{} postgres://me:hunter2hunter2@db/app", "x".repeat(138));
        assert!(!to_label(&cut_in_password).contains("hunter"));
    }
}
