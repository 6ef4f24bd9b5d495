//! Running the `git` program.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Seek, Write},
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Arc,
};

use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, Result};

/// The variables that would point git at another repository than the one that is meant.
/// Those for identity, config and signing are the user's to set, and stay.
const REPOSITORY_VARIABLES: [&str; 13] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
];

/// Runs `git` in one directory, with one set of variables.
#[derive(Clone)]
pub(crate) struct GitRunner {
    directory: PathBuf,
    /// Whether `directory` is a git directory that is used for plumbing, with no hooks.
    plumbing: bool,
    variables: Vec<(&'static str, OsString)>,
    /// An empty, locked file that git gets as its standard input, so that the lock is held for as
    /// long as git runs.
    lock: Option<Arc<File>>,
}

impl GitRunner {
    /// As the user would run it in their checkout.
    pub(crate) fn in_checkout(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), plumbing: false, variables: Vec::new(), lock: None }
    }

    /// For plumbing commands in a git directory. No hook runs.
    pub(crate) fn in_git_directory(directory: &Path) -> Self {
        Self { plumbing: true, ..Self::in_checkout(directory) }
    }

    pub(crate) fn with_index(&self, index: PathBuf) -> Self {
        self.with_variable("GIT_INDEX_FILE", index)
    }

    pub(crate) fn with_variable(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut program = self.clone();
        program.variables.push((name, value.into()));
        program
    }

    /// Makes git hold `lock` while it runs. That works only for commands without input.
    pub(crate) fn holding(&self, lock: File) -> Self {
        Self { lock: Some(Arc::new(lock)), ..self.clone() }
    }

    /// Runs git, and returns its output if it succeeds. `words` is split at spaces. Each of the
    /// `arguments` is passed after those as it is.
    pub(crate) fn run(&self, words: &str, arguments: &[&OsStr], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(words, arguments, input)?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(words, &output)) }
    }

    /// Runs a command whose exit code 1 means "no", which gives `None`. Otherwise it returns the
    /// output without the last newline.
    pub(crate) fn query(
        &self,
        words: &str,
        arguments: &[&OsStr],
        input: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let output = self.output(words, arguments, input)?;
        match output.status.code() {
            Some(0) => {
                Ok(Some(output.stdout.strip_suffix(b"\n").unwrap_or(&output.stdout).to_vec()))
            }
            Some(1) => Ok(None),
            _ => Err(failure(words, &output)),
        }
    }

    /// The id of the commit that is checked out. An unborn branch has none.
    pub(crate) fn head(&self) -> Result<Option<OsString>> {
        Ok(self.query("rev-parse --quiet --verify HEAD", &[], b"")?.map(OsString::from_vec))
    }

    fn output(&self, words: &str, arguments: &[&OsStr], input: &[u8]) -> Result<Output> {
        retake_store::fault::point("run git")?;
        let mut git = Command::new("git");
        os::open_files::restore_open_file_limit(&mut git);
        os::apart::unblock_signals_in(&mut git);
        git.current_dir(&self.directory);
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        if self.plumbing {
            git.args([
                "--git-dir=.",
                "-c",
                "core.hooksPath=/dev/null",
                "-c",
                "core.fsmonitor=false",
            ]);
        }
        git.envs(self.variables.iter().cloned()).args(words.split(' ')).args(arguments);
        self.stdin(input).and_then(|stdin| git.stdin(stdin).output()).map_err(|cause| {
            Error::new(ErrorKind::Unavailable, "cannot run `git`")
                .with_hint("Install git, and put it in PATH.")
                .with_source(cause)
        })
    }

    fn stdin(&self, input: &[u8]) -> io::Result<Stdio> {
        if input.is_empty() {
            return match &self.lock {
                Some(lock) => Ok(lock.try_clone()?.into()),
                None => Ok(Stdio::null()),
            };
        }
        // Input from a file cannot deadlock with output that nobody reads yet.
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        Ok(file.into())
    }
}

fn failure(words: &str, output: &Output) -> Error {
    let printed = [&output.stderr[..], &output.stdout[..]].concat();
    let printed = String::from_utf8_lossy(&printed);
    let reason = match printed.trim() {
        "" => "it gave no reason",
        reason => reason,
    };
    Error::new(ErrorKind::Io, format!("`git {}` failed ({})", subcommand(words), output.status))
        .with_hint("Mend what git reports, then try again.")
        .with_source(reason)
}

/// The first word that is neither an option nor the setting of a `-c`.
fn subcommand(words: &str) -> &str {
    words.split(' ').find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_subcommand_and_not_its_options() {
        assert_eq!(subcommand("-c core.packedRefsTimeout=30000 update-ref -d"), "update-ref");
        assert_eq!(subcommand("--literal-pathspecs reset --quiet"), "reset");
        assert_eq!(subcommand("--version"), "--version");
    }
}
