//! The shell commands that an agent's settings run.

use std::{
    env,
    path::{Path, PathBuf},
};

use retake::Result;
use retake_sandbox_core::text;

use super::agent::Agent;
use crate::{error::invalid_input, shell::quote};

/// Settings that contain one of these texts have the hook.
const INSTALLED_MARKERS: &[&str] = &[" hook pre\"", " hook pre "];
/// Settings that contain one of these texts have a hook that blocks a step if it cannot save.
const BLOCKING_MARKERS: &[&str] = &[" hook pre --require"];
/// A rollback neither takes the hook out of a settings file, nor takes `--require` from it.
pub(crate) const PROTECTED_MARKERS: [&[&str]; 2] = [INSTALLED_MARKERS, BLOCKING_MARKERS];

/// A retake that is missing, or crashes, must block too. Codex and Gemini CLI run the tool if a
/// hook exits with 2 and says nothing.
const OR_BLOCK: &str =
    " || { echo 'This step is blocked, since retake made no checkpoint.' >&2; exit 2; }";
/// Gemini CLI blocks on every code above 1, such as that of a shell which finds no retake.
const OR_WARN: &str = " || exit 1";
/// Copilot CLI blocks on the code 1, and only some of its versions on 2.
const OR_DENY: &str =
    " || { echo 'This step is blocked, since retake made no checkpoint.' >&2; exit 1; }";
const OR_ALLOW: &str = " || true";
/// What version 0.1.0 wrote in place of [`OR_BLOCK`].
const OR_BLOCK_SILENTLY: &str = " || exit 2";

/// The text before and after a directory, in a command that adds it to `PATH` and runs `retake`.
struct PathTemplate {
    before: &'static str,
    after: &'static str,
}

const APPEND_TO_PATH: PathTemplate = PathTemplate { before: "PATH=\"$PATH\":", after: " retake" };
const PREPEND_TO_PATH: PathTemplate = PathTemplate { before: "PATH=", after: ":\"$PATH\" retake" };

/// The commands to run before and after a step.
pub(crate) struct HookCommands {
    pub(super) pre: String,
    /// The same, which never blocks.
    pub(super) prompt: String,
    pub(super) post: String,
}

impl HookCommands {
    /// The commands that run `binary`. With `require`, a step is blocked if it is not saved.
    pub(crate) fn new(binary: &Path, agent: Agent, require: bool) -> Result<Self> {
        Ok(Self::for_program(&for_a_shell(binary)?, agent, require))
    }

    pub(super) fn for_program(program: &str, agent: Agent, require: bool) -> Self {
        let (or_go_on, or_block) = match agent {
            Agent::Gemini => (OR_WARN, OR_BLOCK),
            Agent::Copilot => (OR_ALLOW, OR_DENY),
            _ => ("", OR_BLOCK),
        };
        let prompt = format!("{program} hook pre{or_go_on}");
        let pre = if require {
            format!("{program} hook pre --require{or_block}")
        } else {
            prompt.clone()
        };
        Self { pre, prompt, post: format!("{program} hook post{or_go_on}") }
    }
}

pub(crate) fn has_hook(settings: &str) -> bool {
    INSTALLED_MARKERS.iter().any(|marker| settings.contains(marker))
}

pub(crate) fn has_blocking_hook(settings: &str) -> bool {
    BLOCKING_MARKERS.iter().any(|marker| settings.contains(marker))
}

/// Whether `command` does nothing but run retake's hook, as any version has written it.
pub(super) fn is_own(command: &str) -> bool {
    let endings = [OR_BLOCK, OR_WARN, OR_DENY, OR_ALLOW, OR_BLOCK_SILENTLY];
    let command = endings.iter().find_map(|ending| command.strip_suffix(ending)).unwrap_or(command);
    let command = command.trim_end_matches(" --require");
    let Some(program) = command.strip_suffix(" hook pre").or(command.strip_suffix(" hook post"))
    else {
        return false;
    };
    let directory = [APPEND_TO_PATH, PREPEND_TO_PATH]
        .iter()
        .find_map(|template| program.strip_prefix(template.before)?.strip_suffix(template.after));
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

/// retake's own binary, for a shell. An agent that was started from a desktop may lack it in its PATH, so
/// the command adds the directory. It still goes by the bare name, so that it works for a teammate
/// who shares the settings, and after the program has moved.
fn for_a_shell(own: &Path) -> Result<String> {
    let has_this_program =
        |directory: &Path| directory.join("retake").canonicalize().is_ok_and(|found| found == own);
    let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();

    // PATH is tried first, since a package manager's link there outlives the version it leads to.
    let mut directories = path.iter().map(PathBuf::as_path).chain(own.parent());
    let directory = directories
        .find(|directory| directory.is_absolute() && has_this_program(directory))
        .and_then(Path::to_str)
        .filter(|directory| !directory.contains(':'));
    let Some(directory) = directory else {
        return match own.to_str() {
            Some(own) => Ok(quote(own)),
            None => Err(invalid_input(
                format!("{} cannot be written in JSON", text::path(own)),
                "Put retake in PATH.",
            )),
        };
    };

    // At the front of PATH the directory could hide other programs too, so it goes there only if
    // another retake would be found before it.
    let template = match path.iter().find(|directory| directory.join("retake").is_file()) {
        Some(first) if !has_this_program(first) => PREPEND_TO_PATH,
        _ => APPEND_TO_PATH,
    };
    Ok(format!("{}{}{}", template.before, quote(directory), template.after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_that_is_written_is_recognised() {
        let programs = [
            "/bin/retake",
            r#"PATH="$PATH":'/it'\''s here' retake"#,
            r#"PATH=/bin:"$PATH" retake"#,
        ];
        for program in programs {
            for agent in Agent::ALL {
                for require in [false, true] {
                    let HookCommands { pre, post, .. } =
                        HookCommands::for_program(program, agent, require);
                    assert!(is_own(&pre) && is_own(&post), "{pre}");
                    let settings = serde_json::to_string(&pre).unwrap();
                    assert!(has_hook(&settings));
                    assert_eq!(has_blocking_hook(&settings), require);
                }
            }
        }
        assert!(is_own("retake hook pre --require || exit 2"));
    }

    #[test]
    fn a_command_that_does_more_is_the_user_s() {
        for command in ["make && retake hook pre", "retake hook pre -m x", "other hook pre"] {
            assert!(!is_own(command), "{command}");
        }
    }
}
