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

/// The longest label, in characters.
const LABEL_WIDTH: usize = 160;

#[derive(Default)]
pub(crate) struct Event {
    fields: Fields,
    tool_input: Fields,
}

impl Event {
    /// Reads `input` to its end. What cannot be read or understood costs only the label, so that is
    /// no error.
    pub(crate) fn read(mut input: impl BufRead) -> Self {
        let mut event = Self::default();
        let read = JsonStream(&mut input).object(|stream, key| {
            if key == "tool_input" && stream.kind()? == Kind::Object {
                stream.object(|stream, key| event.tool_input.read(stream, key))
            } else {
                event.fields.read(stream, key)
            }
        });
        read.ok();
        // An agent that cannot write all of its event may disregard the answer.
        io::copy(&mut input, &mut io::sink()).ok();
        event
    }

    /// The agent's name for the moment, such as `PreToolUse`.
    pub(super) fn name(&self) -> Option<&str> {
        self.fields.text("hook_event_name")
    }

    pub(super) fn is_from_cursor(&self) -> bool {
        self.fields.workspace_roots.is_some()
    }

    pub(super) fn is_from_codex(&self) -> bool {
        self.fields.text("turn_id").is_some()
    }

    /// Where the agent is working.
    pub(super) fn directories(&self) -> impl Iterator<Item = PathBuf> {
        let roots = self.fields.workspace_roots.iter().flatten().map(String::as_str);
        // Of several roots, the one that has the file comes first.
        let (near, far): (Vec<_>, Vec<_>) = roots
            .partition(|root| self.file().is_some_and(|file| Path::new(file).starts_with(root)));
        near.into_iter().chain(self.fields.text("cwd")).chain(far).map(PathBuf::from)
    }

    /// The files that the step writes, or else where it runs, with symlinks resolved.
    pub(super) fn targets(&self, here: &Path) -> BTreeSet<PathBuf> {
        let directory =
            self.fields.text("cwd").map(PathBuf::from).or_else(|| self.directories().next());
        let directory = here.join(directory.unwrap_or_default());
        let mut names: Vec<&str> = self.patched_files().collect();
        if names.is_empty() {
            let keys = ["file_path", "notebook_path", "workdir", "dir_path"];
            names.push(self.input(&keys).unwrap_or_default());
        }
        names.iter().map(|name| resolve_symlinks(&directory.join(name))).collect()
    }

    /// Whether the step writes more files than [`Self::targets`] has.
    pub(super) fn has_more_targets(&self) -> bool {
        self.patch().is_some_and(|patch| patch.has_more_files)
    }

    fn input(&self, keys: &[&str]) -> Option<&str> {
        [&self.tool_input, &self.fields]
            .into_iter()
            .find_map(|fields| keys.iter().find_map(|key| fields.text(key)))
    }

    fn file(&self) -> Option<&str> {
        self.input(&["file_path", "notebook_path", "path"])
    }

    fn command(&self) -> Option<&Command> {
        self.tool_input.command.as_ref().or(self.fields.command.as_ref())
    }

    fn patch(&self) -> Option<&Command> {
        if self.fields.text("tool_name") == Some("apply_patch") { self.command() } else { None }
    }

    fn patched_files(&self) -> impl Iterator<Item = &str> {
        self.patch().into_iter().flat_map(|patch| &patch.patched_files).map(String::as_str)
    }

    /// The tool, with its command or its file.
    pub(crate) fn describe(&self, project: &Path) -> String {
        let tool = self.fields.text("tool_name").unwrap_or(match self.name() {
            Some("beforeShellExecution" | "afterShellExecution") => "Shell",
            Some("afterFileEdit") => "Edit",
            Some("beforeSubmitPrompt") => "a prompt",
            _ => "a step",
        });
        let directory = Path::new(self.fields.text("cwd").unwrap_or_default());
        let in_project = |file: &str| match directory.join(file).strip_prefix(project) {
            Ok(inside) => inside.display().to_string(),
            Err(_) => file.to_owned(),
        };
        let object = if self.patch().is_some() {
            self.patched_files().take(LABEL_WIDTH).map(in_project).collect::<Vec<_>>().join(", ")
        } else {
            self.command().map(Command::start).or(self.file().map(in_project)).unwrap_or_default()
        };
        let label =
            if object.trim().is_empty() { tool.to_owned() } else { format!("{tool}: {object}") };
        // Cutting it first could leave half of a password, which nothing would recognise.
        let label = retake::mask_secrets(&label);
        let mut label = label.split_whitespace().take(LABEL_WIDTH).collect::<Vec<_>>().join(" ");
        if let Some((cut, _)) = label.char_indices().nth(LABEL_WIDTH) {
            label.replace_range(cut.., "…");
        }
        // Those two cannot be labels.
        if matches!(label.as_str(), "" | "base") { format!("the tool `{label}`") } else { label }
    }

    pub(crate) fn metadata(&self) -> BTreeMap<String, String> {
        let keys = ["hook_event_name", "session_id", "conversation_id", "tool_name", "tool_use_id"];
        let field = |key: &str| {
            Some((key.to_owned(), self.fields.text(key)?.chars().take(LABEL_WIDTH).collect()))
        };
        keys.into_iter().filter_map(field).collect()
    }
}

/// Resolves as much of `path` as exists.
pub(super) fn resolve_symlinks(path: &Path) -> PathBuf {
    let from = |above: &Path| {
        let rest = path.strip_prefix(above).ok()?;
        Some(above.canonicalize().ok()?.iter().chain(rest).collect())
    };
    path.ancestors().find_map(from).unwrap_or_else(|| path.to_owned())
}
