//! Keeping a hook's settings out of `git add -A`. They name a directory of this machine.
//!
//! The pattern goes into the repository's `info/exclude`, which no commit has.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use retake::Result;
use retake_sandbox_core::IoContext;

use super::checkouts::{Checkouts, common_directory};
use crate::agents::{Agent, SettingsFile, command, exclusion_comment, replace_atomically};

/// The lines that exclude one settings file, and the file that they go in.
pub(super) struct Exclusion {
    file: PathBuf,
    lines: String,
    checkout: PathBuf,
    /// The settings, from the top of the checkout.
    settings: PathBuf,
}

impl Exclusion {
    /// `None` outside a git checkout, and for a path that no pattern can spell.
    pub(super) fn of(agent: Agent, settings: &Path) -> Option<Self> {
        let checkout = settings.ancestors().find(|above| above.join(".git").exists())?;
        let inside = settings.strip_prefix(checkout).ok()?;
        let mut pattern = String::from("/");
        for character in inside.to_str().filter(|path| !path.contains('\n'))?.chars() {
            if "\\*?[".contains(character) {
                pattern.push('\\');
            }
            pattern.push(character);
        }
        let directory = common_directory(checkout).filter(|it| it.join("HEAD").exists())?;
        Some(Self {
            file: directory.join("info/exclude"),
            lines: format!("{}\n{pattern}\n", exclusion_comment(agent)),
            checkout: checkout.to_owned(),
            settings: inside.to_owned(),
        })
    }

    pub(super) fn add(&self) -> Result<()> {
        let mut patterns = self.read()?;
        if self.position_in(&patterns).is_some() {
            return Ok(());
        }
        if !patterns.is_empty() && !patterns.ends_with(b"\n") {
            patterns.push(b'\n');
        }
        patterns.extend(self.lines.bytes());
        self.write(&patterns)
    }

    /// All checkouts of a repository share the patterns, so they stay while any has the hook.
    pub(super) fn remove_if_unused(&self) -> Result<()> {
        let checkouts =
            Checkouts::around(&self.checkout).map(|it| [it.linked, vec![it.main]].concat());
        let has_hook = |checkout: &PathBuf| {
            SettingsFile::read(checkout.join(&self.settings))
                .is_ok_and(|file| command::has_hook(file.text()))
        };
        let mut patterns = self.read()?;
        match self.position_in(&patterns) {
            Some(start)
                if !checkouts.unwrap_or(vec![self.checkout.clone()]).iter().any(has_hook) =>
            {
                patterns.drain(start..start + self.lines.len());
                self.write(&patterns)
            }
            _ => Ok(()),
        }
    }

    /// Whether git tracks the settings, which no pattern then keeps out. Without git, nothing does.
    pub(super) fn is_tracked(&self) -> bool {
        let mut git = Command::new("git");
        git.current_dir(&self.checkout).args([
            "--literal-pathspecs",
            "ls-files",
            "--error-unmatch",
            "--",
        ]);
        git.arg(&self.settings)
            .stdin(Stdio::null())
            .output()
            .is_ok_and(|output| output.status.success())
    }

    fn position_in(&self, patterns: &[u8]) -> Option<usize> {
        patterns.windows(self.lines.len()).position(|window| window == self.lines.as_bytes())
    }

    fn read(&self) -> Result<Vec<u8>> {
        match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            patterns => patterns.context("read", &self.file),
        }
    }

    fn write(&self, patterns: &[u8]) -> Result<()> {
        let target = self.file.canonicalize().unwrap_or(self.file.clone());
        replace_atomically(&target, patterns).context("write", &target)
    }
}
