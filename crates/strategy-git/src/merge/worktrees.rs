//! The linked worktrees of a repository, whose `HEAD` and index lie in its git directory.

use std::path::{Path, PathBuf};

use retake_os as os;
use retake_sandbox_core::Result;
use retake_store::tree::nodes_match;
use retake_tree_store::ThreeWay;

use crate::{
    refs::{Refs, reftable},
    repository::Repository,
};

/// The files in which a rebase names its branch.
const REBASED_BRANCH_FILES: [&str; 2] = ["rebase-merge/head-name", "rebase-apply/head-name"];

/// A worktree in which the incoming side has worked. Its branch moves, and its index merges, as
/// those of the main checkout do.
pub(super) struct WorkedIn<'a> {
    /// Its place in the git directory.
    pub(super) directory: PathBuf,
    pub(super) sides: ThreeWay<Repository<'a>>,
}

fn directories(repository: &Repository) -> Result<Vec<PathBuf>> {
    let worktrees = repository.store.tree_or_empty(repository.get("worktrees"))?;
    let names = worktrees.entries.iter().map(|entry| &entry.name);
    Ok(names.map(|name| os::fs::join("worktrees".as_ref(), name)).collect())
}

/// Those whose index the incoming side has changed, while the present side left `HEAD` alone.
pub(super) fn worked_in<'a>(sides: ThreeWay<&Repository<'a>>) -> Result<Vec<WorkedIn<'a>>> {
    let mut found = Vec::new();
    if sides.present.uses_reftable() {
        return Ok(found);
    }
    for directory in directories(sides.present)? {
        let own = sides.try_map(|side| Repository::at(side.store, side.id, &directory))?;
        if let ThreeWay { base: Some(base), present: Some(present), incoming: Some(incoming) } = own
            && !nodes_match(base.get("index"), incoming.get("index"))
            && nodes_match(base.get("HEAD"), present.get("HEAD"))
        {
            found.push(WorkedIn { directory, sides: ThreeWay { base, present, incoming } });
        }
    }
    Ok(found)
}

/// The commit that `worktree` has checked out, given the `refs` of its repository.
pub(super) fn head_of(worktree: &Repository, refs: &Refs) -> Result<Option<Vec<u8>>> {
    match branch_named_in(worktree, "HEAD".as_ref())? {
        Some(branch) => Ok(refs.resolve(refs.get(branch)).map(Vec::from)),
        None => Ok(worktree.read("HEAD")?.map(|id| id.trim_ascii().to_vec())),
    }
}

/// The branches that a linked worktree has checked out, or that are being rebased anywhere. Those
/// of the `worked_in` do not count.
pub(super) fn branches_in_use(
    repository: &Repository,
    worked_in: &[WorkedIn],
) -> Result<Vec<PathBuf>> {
    let mut branches = Vec::new();
    for directory in directories(repository)? {
        if repository.uses_reftable() {
            branches.extend(reftable::branch_of_worktree(repository, &directory)?);
        }
        let is_idle = !worked_in.iter().any(|worktree| worktree.directory == directory);
        for file in REBASED_BRANCH_FILES.into_iter().chain(is_idle.then_some("HEAD")) {
            branches.extend(branch_named_in(repository, &directory.join(file))?);
        }
    }
    for file in REBASED_BRANCH_FILES {
        branches.extend(branch_named_in(repository, file.as_ref())?);
    }
    Ok(branches)
}

/// The ref that a file of the git directory names, with or without `ref:` before it.
fn branch_named_in(repository: &Repository, file: &Path) -> Result<Option<PathBuf>> {
    let content = repository.read(file)?.unwrap_or_default();
    let name = content.strip_prefix(b"ref:").unwrap_or(&content).trim_ascii();
    Ok(if name.starts_with(b"refs/") { Some(os::fs::join("".as_ref(), name)) } else { None })
}
