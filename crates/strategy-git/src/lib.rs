//! Git worktrees as sandboxes, and git state compared and merged by its meaning.
//!
//! A repository is handled as the stored tree of its git directory, so a merge of refs,
//! objects and index is written, undone and reverted like any other files. git2 reads and
//! writes the index and config; the `git` program does what libgit2 cannot, or does wrongly.
//!
//! The crate serves the `retake` crate, and is not a stable interface.

mod commit;
mod diff;
mod index;
mod merge;
mod refs;
mod repository;
mod runner;
mod scratch;
mod worktree;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Diff, Result};
use retake_store::{Batch, Store};
use retake_tree_store::{
    CommitRequest, Differ, DirectoryContext, GitState, Merger, RepositoryDiff, RepositoryMerge,
    ThreeWay,
};

#[cfg(feature = "testing")]
pub use refs::fuzz;
pub use worktree::GitWorktree;

/// Compares and merges `.git` directories by their refs, objects and index, and not as files.
pub struct Git;

impl RepositoryDiff for Git {
    fn diff(&self, differ: Differ, path: &Path, from: ContentId, to: ContentId) -> Result<Diff> {
        diff::repositories(differ, path, from, to)
    }

    fn tracked(&self, store: &Store, repository: ContentId) -> Result<HashSet<PathBuf>> {
        index::paths(&repository::Repository::new(store, repository)?)
    }
}

impl RepositoryMerge for Git {
    fn merge(
        &self,
        merger: &mut Merger,
        path: &Path,
        trees: ThreeWay<ContentId>,
    ) -> Result<ContentId> {
        merge::repositories(merger, path, trees)
    }

    fn mend_undo(
        &self,
        batch: &Batch,
        trees: ThreeWay<ContentId>,
        merged: ContentId,
    ) -> Result<ContentId> {
        merge::undo::mend(batch, trees, merged)
    }
}

impl GitState for Git {
    fn apply_and_commit(
        &self,
        context: &DirectoryContext,
        request: CommitRequest,
        apply: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<String>> {
        commit::apply_and_commit(context, request, apply)
    }

    fn take_back_commit(&self, context: &DirectoryContext, tag: u64) -> Result<()> {
        commit::take_back(context, tag)
    }
}
