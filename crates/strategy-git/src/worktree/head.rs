//! What a worktree sandbox has checked out.
//!
//! git lets no two worktrees share a branch, so the sandbox gets one of its own for as long
//! as it lives. In saved states that branch goes by the name of the original's. Switching to
//! another branch, or to none, is saved as just that.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use retake_sandbox_core::Result;

use super::paths::WorktreePaths;
use crate::{
    refs::{HEAD, RefUpdates, RefValue, Refs, value_of},
    runner::GitRunner,
};

/// Sets or deletes a ref.
pub(super) fn set(git: &GitRunner, name: &Path, value: Option<&RefValue>) -> Result<()> {
    match value {
        Some(RefValue::Object(id)) => {
            git.run("update-ref -m retake --no-deref", &[name.as_os_str(), id.as_ref()], b"")
        }
        Some(RefValue::Symbolic(target)) => {
            git.run("symbolic-ref", &[name.as_os_str(), target.as_os_str()], b"")
        }
        // Plans that close at once queue for the packed refs.
        None => git.run("-c core.packedRefsTimeout=30000 update-ref -d", &[name.as_os_str()], b""),
    }
    .map(drop)
}

/// The updates that make `start`, the refs that the sandbox began with, say where it is now.
pub(super) fn read(
    paths: &WorktreePaths,
    start: &Refs,
    head: Option<RefValue>,
) -> Result<RefUpdates> {
    let git = GitRunner::in_git_directory(&paths.common_git_directory()?);
    let own_branch = paths.branch();
    let mut updates =
        RefUpdates::from([(start.current_ref().to_owned(), value_of(&git, &own_branch)?)]);
    if head != Some(RefValue::Symbolic(own_branch)) {
        if let Some(RefValue::Symbolic(branch)) = &head {
            updates.insert(branch.clone(), value_of(&git, branch)?);
        }
        updates.insert(HEAD.into(), head);
    }
    updates.retain(|name, value| start.get(name) != value.as_ref());
    Ok(updates)
}

/// Takes the sandbox from the refs of one saved state to those of another. Of the shared
/// branches, only one that it has checked out in both is moved.
pub(super) fn write(paths: &WorktreePaths, start: &Refs, from: &Refs, to: &Refs) -> Result<()> {
    let position = |refs: &Refs| {
        [Path::new(HEAD), refs.current_ref(), start.current_ref()]
            .map(|name| refs.get(name).cloned())
    };
    if position(from) == position(to) {
        return Ok(());
    }
    let git = GitRunner::in_git_directory(&paths.own_git_directory());
    let own_branch = paths.branch();
    let head = Path::new(HEAD);
    let commit = to.head().map(|id| RefValue::Object(id.to_owned()));
    if to.current_ref() == start.current_ref() {
        set(&git, &own_branch, commit.as_ref())?;
        return set(&git, head, Some(&RefValue::Symbolic(own_branch)));
    }
    if start.current_ref() != head {
        set(&git, &own_branch, to.get(start.current_ref()))?;
    }
    let is_checked_out = git
        .query("symbolic-ref --quiet HEAD", &[], b"")?
        .is_some_and(|name| to.current_ref() == OsStr::from_bytes(&name));
    if is_checked_out {
        return set(&git, to.current_ref(), commit.as_ref());
    }
    // Another branch is checked out only if it has not moved since, and no worktree has it.
    // Otherwise `HEAD` is detached at the commit.
    let is_as_it_was = to.current_ref() != head && value_of(&git, to.current_ref())? == commit;
    let attach = commit.is_none() || (is_as_it_was && !is_in_use(&git, to.current_ref())?);
    set(&git, head, if attach { to.get(HEAD) } else { commit.as_ref() })
}

/// Whether any worktree has `branch` checked out.
fn is_in_use(git: &GitRunner, branch: &Path) -> Result<bool> {
    let listing = git.run("worktree list --porcelain", &[], b"")?;
    Ok(listing
        .split(|byte| *byte == b'\n')
        .any(|line| line.strip_prefix(b"branch ") == Some(branch.as_os_str().as_bytes())))
}
