//! The checkouts of a git repository, found as agents find them: from git's files, without git.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub(super) struct Checkouts {
    /// The one that the search started in.
    pub(super) current: PathBuf,
    pub(super) main: PathBuf,
    /// What `git worktree add` has made.
    pub(super) linked: Vec<PathBuf>,
    /// The git directory that all of them share.
    pub(super) common_directory: PathBuf,
}

impl Checkouts {
    /// `None` outside a repository, and where no main checkout can be told, as in a submodule or a
    /// worktree of a bare repository. An agent has only the checkout's own settings there.
    pub(super) fn around(directory: &Path) -> Option<Self> {
        let current = directory.ancestors().find(|above| above.join(".git").exists())?.to_owned();
        let common_directory = common_directory(&current)?;
        let main = common_directory.parent()?.to_owned();
        if git_directory(&main)? != common_directory {
            return None;
        }
        let linked = linked_worktrees(&common_directory);
        if current != main && !linked.contains(&current) {
            return None;
        }
        Some(Self { current, main, linked, common_directory })
    }

    pub(super) fn is_in_linked(&self) -> bool {
        self.current != self.main
    }
}

/// The git directory that `checkout` shares with the repository's other checkouts.
pub(super) fn common_directory(checkout: &Path) -> Option<PathBuf> {
    let own = git_directory(checkout)?;
    Some(read_link_file(&own.join("commondir"), "").unwrap_or(own))
}

/// The linked worktrees that still exist, sorted.
fn linked_worktrees(common_directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(common_directory.join("worktrees")) else {
        return Vec::new();
    };
    let mut worktrees = Vec::new();
    for entry in entries.flatten() {
        if let Some(dot_git) = read_link_file(&entry.path().join("gitdir"), "")
            && let Some(worktree) = dot_git.parent()
        {
            worktrees.push(worktree.to_owned());
        }
    }
    worktrees.sort();
    worktrees
}

fn git_directory(checkout: &Path) -> Option<PathBuf> {
    let dot_git = checkout.join(".git");
    if dot_git.is_dir() {
        dot_git.canonicalize().ok()
    } else {
        read_link_file(&dot_git, "gitdir: ")
    }
}

/// The path that `file` holds after `prefix`, if it exists.
fn read_link_file(file: &Path, prefix: &str) -> Option<PathBuf> {
    if !file.is_file() {
        return None;
    }
    let content = fs::read(file).ok()?;
    let path = content.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    file.parent()?.join(OsStr::from_bytes(path)).canonicalize().ok()
}
