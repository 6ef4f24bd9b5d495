//! The symlinks and git pointers through which a program in a directory writes outside it.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Result, SavedState, paths::normalise};
use retake_store::{Snapshot, Store, tree::Node};

use crate::{entries::is_git_directory, read_text};

/// An entry that leads out of its directory.
pub struct LinkOut {
    /// Where it is, relative to that directory.
    pub path: PathBuf,
    /// Where it leads, with such symlinks resolved as exist.
    pub target: PathBuf,
    /// Whether it is a `.git` that leads to a repository.
    pub is_git_pointer: bool,
}

/// The entries of `state` that lead out of `root`, which is where commands see it.
pub fn links_leading_out(store: &Store, state: &SavedState, root: &Path) -> Result<Vec<LinkOut>> {
    let may_lead_out = |path: &Path, node: &Node| match node {
        Node::Symlink { .. } => true,
        Node::File(_) => is_git_directory(path),
        _ => false,
    };
    let mut links = Vec::new();
    for (path, node) in store.find_all(Snapshot::root_of(store, state)?, &may_lead_out)? {
        let text = match node {
            Node::Symlink { target, .. } => target,
            Node::File(file) => {
                let text = read_text(store, file.content)?.unwrap_or_default();
                let Some(target) = text.strip_prefix(b"gitdir:") else { continue };
                target.trim_ascii().to_vec()
            }
            _ => continue,
        };
        let target = normalise(&root.join(&path).with_file_name(OsStr::from_bytes(&text)));
        // One that leads to another link inside is covered by naming that one.
        if target.starts_with(root) {
            continue;
        }
        let target = target.canonicalize().unwrap_or(target);
        if !target.starts_with(root) {
            let is_git_pointer = is_git_directory(&path);
            let target = if is_git_pointer { repository_of(target) } else { target };
            links.push(LinkOut { path, target, is_git_pointer });
        }
    }
    // A part of a larger checkout has no pointer, and git finds the repository all the same.
    if store.lookup(Snapshot::root_of(store, state)?, ".git")?.is_none()
        && let Some(target) =
            root.ancestors().map(|above| above.join(".git")).find(|it| it.exists())
    {
        links.push(LinkOut { path: ".git".into(), target, is_git_pointer: true });
    }
    links.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(links)
}

/// The repository that a git directory belongs to. A linked worktree's lies within it.
fn repository_of(git_directory: PathBuf) -> PathBuf {
    match git_directory.parent().filter(|parent| parent.ends_with("worktrees")) {
        Some(worktrees) => worktrees.parent().unwrap_or(worktrees).to_owned(),
        None => git_directory,
    }
}
