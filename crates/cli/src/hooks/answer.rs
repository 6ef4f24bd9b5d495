//! What a hook tells an agent, in the form that each one reads.

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use retake::{PlanInfo, Result};
use retake_sandbox_core::{IoContext, text};
use serde_json::{Value, json};

use super::Event;

/// Shows `sentences` to the user. It never grants a permission.
///
/// Claude Code and Codex take a refusal from the exit code, and its reason from standard error.
pub(super) fn answer(event: &Event, sentences: &[String], blocks: bool) -> Value {
    let message = text::escape(sentences.join(" "));
    let mut answer = json!({});
    if !message.is_empty() {
        let key = if event.is_from_cursor() { "user_message" } else { "systemMessage" };
        answer[key] = message.clone().into();
    }
    let is_before_tool_of_gemini = match event.name() {
        Some(name) => name == "BeforeTool",
        None => env::var_os("GEMINI_PROJECT_DIR").is_some(),
    };
    if event.name() == Some("beforeSubmitPrompt") {
        answer["continue"] = (!blocks).into();
    } else if blocks && event.is_from_cursor() {
        answer["permission"] = "deny".into();
        answer["agent_message"] = message.into();
    } else if blocks && is_before_tool_of_gemini {
        // Gemini CLI disregards the exit code of a hook that prints JSON.
        answer["decision"] = "deny".into();
        answer["reason"] = message.into();
    }
    answer
}

/// Notices that wait for the hook before the next step. Cursor reads no answer after a step, and a
/// loss of coverage is told only once.
pub(super) struct HeldNotices {
    /// It has a notice on each line.
    path: PathBuf,
}

impl HeldNotices {
    pub(super) fn of(home: &Path, plan: &PlanInfo) -> Self {
        Self { path: home.join(format!("plans/{}/hook-notices", plan.id)) }
    }

    pub(super) fn add(&self, notices: &[String]) -> Result<()> {
        if notices.is_empty() {
            return Ok(());
        }
        let lines: String = notices.iter().map(|notice| text::escape(notice) + "\n").collect();
        let append = || -> io::Result<()> {
            loop {
                let mut file = File::options().create(true).append(true).open(&self.path)?;
                if lock_unless_removed(&file)? {
                    return file.write_all(lines.as_bytes());
                }
            }
        };
        append().context("write", &self.path)
    }

    pub(super) fn take(&self) -> Result<Vec<String>> {
        let take = || -> io::Result<String> {
            let mut lines = String::new();
            let mut file = File::open(&self.path)?;
            if lock_unless_removed(&file)? {
                file.read_to_string(&mut lines)?;
                fs::remove_file(&self.path)?;
            }
            Ok(lines)
        };
        match take() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            lines => Ok(lines.context("read", &self.path)?.lines().map(str::to_owned).collect()),
        }
    }
}

/// Says whether the file is still there: another hook may have taken it while this one waited.
fn lock_unless_removed(file: &File) -> io::Result<bool> {
    file.lock()?;
    Ok(file.metadata()?.nlink() > 0)
}
