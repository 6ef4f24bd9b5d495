//! Telling what a build has made from what it was made of, to give each the right time.
//!
//! A file that git ignores need not be output: people write `config.h` and `.env` by hand.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::BufRead,
    path::{Path, PathBuf},
    sync::Mutex,
};

use retake_sandbox_core::{IoContext, Result};
use retake_store::{ContentReader, Snapshot, Store, lock, tree::FileNode};

use crate::{Derived, DirectoryContext, GitState, write::BuildRole};

/// What builds call their output, and the directories that they put it in.
const OUTPUT_NAMES: [&str; 9] =
    [".next", "_build", "build", "built", "dist", "obj", "out", "output", "target"];
const OUTPUT_EXTENSIONS: [&str; 9] = ["a", "class", "d", "elc", "gch", "jar", "o", "so", "wasm"];
/// What a build reads, even if it lies among the output, as `build/config.h` does.
const INPUT_EXTENSIONS: [&str; 12] =
    ["c", "cc", "cmake", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inc", "ld", "mk"];

/// Tells the sources in one snapshot from the build output.
pub(super) struct Outputs<'a> {
    store: &'a Store,
    git: Option<&'a dyn GitState>,
    snapshot: &'a Snapshot,
    derived: Derived,
    /// The paths in git's index, once they have been needed.
    tracked: Mutex<Option<HashSet<PathBuf>>>,
}

impl<'a> Outputs<'a> {
    pub(super) fn new(
        context: &DirectoryContext<'a>,
        git: Option<&'a dyn GitState>,
        snapshot: &'a Snapshot,
    ) -> Result<Self> {
        let derived = Derived::new(&context.record.rules)?;
        Ok(Self { store: context.store, git, snapshot, derived, tracked: Mutex::default() })
    }

    /// The role of `file`. `is_ignored` says whether one of git's ignore rules matches it.
    pub(super) fn role_of(
        &self,
        path: &Path,
        file: &FileNode,
        is_ignored: bool,
    ) -> Result<BuildRole> {
        if self.derived.includes(path, false) {
            return Ok(BuildRole::Output);
        }
        // As in git, no rule ignores a file that is tracked.
        if !is_ignored || self.is_tracked(path)? {
            return Ok(BuildRole::Source);
        }
        let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
        if INPUT_EXTENSIONS.contains(&extension) {
            return Ok(BuildRole::IgnoredSource);
        }
        let is_output = path.iter().any(|part| OUTPUT_NAMES.iter().any(|name| part == *name))
            || OUTPUT_EXTENSIONS.contains(&extension)
            || self.is_compiled_program(path, file)?;
        Ok(if is_output { BuildRole::Output } else { BuildRole::IgnoredSource })
    }

    fn is_tracked(&self, path: &Path) -> Result<bool> {
        let mut tracked = lock(&self.tracked);
        if tracked.is_none() {
            let repository = self.store.lookup(self.snapshot.root, ".git")?;
            *tracked = Some(match (self.git, repository.and_then(|node| node.as_directory())) {
                (Some(git), Some(repository)) => git.tracked(self.store, repository)?,
                _ => HashSet::new(),
            });
        }
        Ok(tracked.as_ref().is_some_and(|paths| paths.contains(path)))
    }

    fn is_compiled_program(&self, path: &Path, file: &FileNode) -> Result<bool> {
        if file.attributes.mode & 0o111 == 0 {
            return Ok(false);
        }
        let mut reader = ContentReader::new(self.store, file.content);
        Ok(reader.fill_buf().context("read the saved copy of", path)?.starts_with(b"\x7fELF"))
    }
}
