//! Running the `git` program.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Arc,
};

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

/// Where git runs.
#[derive(Clone)]
pub(crate) struct Program {
    directory: PathBuf,
    /// Whether `directory` is a git directory that is used for plumbing, with no hooks.
    plumbing: bool,
    variables: Vec<(&'static str, OsString)>,
    /// An empty, locked file for its standard input.
    lock: Option<Arc<File>>,
}

impl Program {
    /// As the user would run it in their checkout.
    pub(crate) fn in_checkout(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), plumbing: false, variables: Vec::new(), lock: None }
    }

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

    pub(crate) fn holding(&self, lock: File) -> Self {
        Self { lock: Some(Arc::new(lock)), ..self.clone() }
    }

    /// Its output, if it succeeds. `words` is split at spaces, and `more` is not.
    pub(crate) fn run(&self, words: &str, more: &[&OsStr], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(words, more, input)?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(words, &output)) }
    }

    /// For a command whose exit code 1 means no: its output without the last newline.
    pub(crate) fn query(
        &self,
        words: &str,
        more: &[&OsStr],
        input: &[u8],
    ) -> Result<Option<Vec<u8>>> {
        let output = self.output(words, more, input)?;
        match output.status.code() {
            Some(0) => {
                Ok(Some(output.stdout.strip_suffix(b"\n").unwrap_or(&output.stdout).to_vec()))
            }
            Some(1) => Ok(None),
            _ => Err(failure(words, &output)),
        }
    }

    fn output(&self, words: &str, more: &[&OsStr], input: &[u8]) -> Result<Output> {
        retake_tree_store::fault::point("run git")?;
        let mut git = Command::new("git");
        retake_tree_store::sys::restore_open_file_limit(&mut git);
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
        git.envs(self.variables.iter().cloned()).args(words.split(' ')).args(more);
        // Input from a file cannot deadlock with output that nobody reads yet.
        let stdin = || -> io::Result<Stdio> {
            if input.is_empty() {
                return self
                    .lock
                    .as_ref()
                    .map_or(Ok(Stdio::null()), |lock| Ok(lock.try_clone()?.into()));
            }
            let mut file = tempfile::tempfile()?;
            file.write_all(input)?;
            file.rewind().map(|()| file.into())
        };
        stdin().and_then(|stdin| git.stdin(stdin).output()).map_err(|cause| {
            Error::new(ErrorKind::Unavailable, "cannot run `git`")
                .with_hint("Install git, and put it in PATH.")
                .with_source(cause)
        })
    }
}

fn failure(words: &str, output: &Output) -> Error {
    let verb = words
        .split(' ')
        .find(|word| !word.starts_with('-') && !word.contains('='))
        .unwrap_or(words);
    let said = [&output.stderr[..], &output.stdout[..]].concat();
    Error::new(ErrorKind::Io, format!("`git {verb}` failed ({})", output.status))
        .with_hint("Mend what git reports, then try again.")
        .with_source(
            Some(String::from_utf8_lossy(&said).trim())
                .filter(|said| !said.is_empty())
                .unwrap_or("it gave no reason"),
        )
}
