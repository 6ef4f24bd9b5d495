//! The few fields of an event that a hook uses. An event holds whole files and all of a command's
//! output, so the rest is skipped as it streams by, and what is kept is bounded.

use std::{
    collections::BTreeMap,
    io::{self, BufRead},
};

use super::json_stream::{JsonStream, Kind, extend_up_to};

/// Longer than any path, and far longer than a label.
const MAX_TEXT_BYTES: usize = 5000;
/// Far more than is kept of a prompt, so that no secret is cut in two before it is masked.
const MAX_PROMPT_BYTES: usize = 20_000;
const MAX_ROOTS: usize = 100;
pub(crate) const MAX_PATCHED_FILES: usize = 2000;

const TEXT_KEYS: [&str; 20] = [
    "agent",
    "agent_id",
    "generation_id",
    "prompt",
    "prompt_id",
    "reason",
    "status",
    "stop_reason",
    "conversation_id",
    "cwd",
    "dir_path",
    "file_path",
    "hook_event_name",
    "notebook_path",
    "path",
    "session_id",
    "tool_name",
    "tool_use_id",
    "turn_id",
    "workdir",
];

/// The known fields of an event, or of its `tool_input`.
#[derive(Default)]
pub(super) struct Fields {
    texts: BTreeMap<String, String>,
    pub(super) command: Option<Command>,
    /// Only Cursor sends these.
    pub(super) workspace_roots: Option<Vec<String>>,
    /// Only Copilot CLI and Gemini CLI send one.
    pub(super) has_timestamp: bool,
}

impl Fields {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// Reads the value of `key`, or skips it if it is unknown or of an unknown type.
    pub(super) fn read(
        &mut self,
        stream: &mut JsonStream<impl BufRead>,
        key: &str,
    ) -> io::Result<()> {
        // Copilot CLI has a second spelling for each.
        let key = match key {
            "sessionId" => "session_id",
            "stopReason" => "stop_reason",
            "toolName" => "tool_name",
            key => key,
        };
        match (key, stream.kind()?) {
            ("command", Kind::String | Kind::List) => self.command = Some(Command::read(stream)?),
            ("workspace_roots", Kind::List) => self.workspace_roots = Some(read_roots(stream)?),
            (_, Kind::String) if TEXT_KEYS.contains(&key) => {
                let limit = if key == "prompt" { MAX_PROMPT_BYTES } else { MAX_TEXT_BYTES };
                self.texts.insert(key.to_owned(), stream.start_of_string(limit)?);
            }
            ("timestamp", _) => {
                self.has_timestamp = true;
                stream.skip()?;
            }
            _ => stream.skip()?,
        }
        Ok(())
    }
}

fn read_roots(stream: &mut JsonStream<impl BufRead>) -> io::Result<Vec<String>> {
    let mut roots = Vec::new();
    stream.list(|stream| {
        if stream.kind()? != Kind::String || roots.len() == MAX_ROOTS {
            return stream.skip();
        }
        roots.push(stream.start_of_string(MAX_TEXT_BYTES)?);
        Ok(())
    })?;
    Ok(roots)
}

/// A shell command, or a patch of Codex's. The tool's name, which tells which, may come after it.
#[derive(Default)]
pub(super) struct Command {
    /// The start of the whole text.
    start: Vec<u8>,
    /// The start of the line that is being read.
    line: Vec<u8>,
    /// The files that it names, if it is a patch.
    pub(super) patched_files: Vec<String>,
    /// Whether it names more than [`MAX_PATCHED_FILES`].
    pub(super) has_more_files: bool,
}

impl Command {
    pub(super) fn start(&self) -> String {
        String::from_utf8_lossy(&self.start).into_owned()
    }

    /// Reads a string, or a list of words.
    fn read(stream: &mut JsonStream<impl BufRead>) -> io::Result<Self> {
        let mut command = Self::default();
        if stream.kind()? == Kind::String {
            stream.string(|piece| command.push(piece))?;
        } else {
            stream.list(|stream| {
                if stream.kind()? != Kind::String {
                    return stream.skip();
                }
                if !command.start.is_empty() {
                    command.push(b" ");
                }
                stream.string(|piece| command.push(piece))
            })?;
        }
        command.end_line();
        Ok(command)
    }

    /// In JSON a line break is an escape, so it comes as a piece of its own.
    fn push(&mut self, piece: &[u8]) {
        extend_up_to(&mut self.start, piece, MAX_TEXT_BYTES);
        if piece == b"\n" {
            self.end_line();
        } else {
            extend_up_to(&mut self.line, piece, MAX_TEXT_BYTES);
        }
    }

    /// Keeps the file of a line such as `*** Update File: PATH` or `*** Move to: PATH`.
    fn end_line(&mut self) {
        if let Some(header) = self.line.strip_prefix(b"*** ")
            && let Some((action, file)) = String::from_utf8_lossy(header).split_once(": ")
            && (action.ends_with(" File") || action == "Move to")
        {
            if self.patched_files.len() < MAX_PATCHED_FILES {
                self.patched_files.push(file.trim_end().to_owned());
            } else {
                self.has_more_files = true;
            }
        }
        self.line.clear();
    }
}
