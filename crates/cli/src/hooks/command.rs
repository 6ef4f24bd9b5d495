//! The shell commands that an agent's settings run.

use std::{env, path::Path};

use retake::Result;
use retake_sandbox_core::{IoContext, text};

use super::Agent;
use crate::{failure::invalid, output::quoted};

/// The marks in settings of a hook that is installed, and of one that blocks.
pub(crate) const STICKY: [&[&str]; 2] = [INSTALLED_MARKS, BLOCKING_MARKS];
const INSTALLED_MARKS: &[&str] = &[" hook pre\"", " hook pre "];
const BLOCKING_MARKS: &[&str] = &[" hook pre --require"];

/// A retake that is missing, or crashes, must block too. Codex and Gemini CLI run the tool if a
/// hook exits with 2 and says nothing.
const OR_BLOCK: &str =
    " || { echo 'This step is blocked, since retake made no checkpoint.' >&2; exit 2; }";
/// Gemini CLI blocks on every code above 1, such as that of a shell which finds no retake.
const OR_WARN: &str = " || exit 1";
/// What version 0.1.0 wrote in place of [`OR_BLOCK`].
const OR_BLOCK_SILENTLY: &str = " || exit 2";

/// What stands before and after a directory in a command that looks there for retake.
struct Search {
    before: &'static str,
    after: &'static str,
}

const SEARCH_LAST: Search = Search { before: "PATH=\"$PATH\":", after: " retake" };
const SEARCH_FIRST: Search = Search { before: "PATH=", after: ":\"$PATH\" retake" };

/// The commands for the two moments.
pub(super) struct Commands {
    pub(super) pre: String,
    pub(super) post: String,
}

impl Commands {
    pub(super) fn new(agent: Agent, require: bool) -> Result<Self> {
        let program = program()?;
        let or_go_on = if agent == Agent::Gemini { OR_WARN } else { "" };
        let pre = if require {
            format!("{program} hook pre --require{OR_BLOCK}")
        } else {
            format!("{program} hook pre{or_go_on}")
        };
        Ok(Self { pre, post: format!("{program} hook post{or_go_on}") })
    }
}

pub(super) fn has_hook(settings: &str) -> bool {
    INSTALLED_MARKS.iter().any(|mark| settings.contains(mark))
}

pub(super) fn has_blocking_hook(settings: &str) -> bool {
    BLOCKING_MARKS.iter().any(|mark| settings.contains(mark))
}

/// Whether `command` does nothing but run retake's hook, as any version has written it.
pub(super) fn is_own(command: &str) -> bool {
    let endings = [OR_BLOCK, OR_WARN, OR_BLOCK_SILENTLY];
    let command = endings.iter().find_map(|ending| command.strip_suffix(ending)).unwrap_or(command);
    let command = command.trim_end_matches(" --require");
    let Some(program) = command.strip_suffix(" hook pre").or(command.strip_suffix(" hook post"))
    else {
        return false;
    };
    let directory = [SEARCH_LAST, SEARCH_FIRST]
        .iter()
        .find_map(|search| program.strip_prefix(search.before)?.strip_suffix(search.after));
    match directory {
        Some(directory) => is_one_word(directory),
        None => program.contains("retake") && is_one_word(program),
    }
}

fn is_one_word(text: &str) -> bool {
    match text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(quoted) => !quoted.replace(r"'\''", "").contains('\''),
        None => !text.contains(' '),
    }
}

/// This program, for a shell. An agent that was started from a desktop may lack it in its PATH, so
/// the command adds the directory. It still goes by the bare name, so that it works for a teammate
/// who shares the settings, and after the program has moved.
fn program() -> Result<String> {
    let own = env::current_exe().context("find", "this program")?;
    let is_here =
        |directory: &Path| directory.join("retake").canonicalize().is_ok_and(|found| found == own);
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    // A package manager's link in PATH outlives the versions that it leads to.
    let mut directories = path.iter().map(AsRef::as_ref).chain(own.parent());
    let directory = directories.find(|directory| directory.is_absolute() && is_here(directory));
    let directory = directory.and_then(Path::to_str).filter(|directory| !directory.contains(':'));
    let Some(directory) = directory else {
        let unwritable = || {
            invalid(
                format!("{} cannot be written in JSON", text::path(&own)),
                "Put retake in PATH.",
            )
        };
        return Ok(quoted(own.to_str().ok_or_else(unwritable)?));
    };
    // Searched first, the directory could hide other programs too, so that is only for need.
    let first_found = path.iter().find(|directory| directory.join("retake").is_file());
    let another_is_found = first_found.is_some_and(|directory| !is_here(directory));
    let search = if another_is_found { SEARCH_FIRST } else { SEARCH_LAST };
    Ok(format!("{}{}{}", search.before, quoted(directory), search.after))
}
