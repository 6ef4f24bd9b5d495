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
mod three_way;
mod worktree;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Diff, Result};
use retake_store::{Batch, Snapshot, Store};
use retake_tree_store::{Differ, GitState, Merger, Site};
use three_way::ThreeWay;

#[cfg(feature = "testing")]
pub use refs::fuzz;
pub use worktree::GitWorktree;

/// Compares and merges `.git` directories by their refs, objects and index, and not as files.
pub struct Git;

impl GitState for Git {
    fn diff(&self, differ: Differ, path: &Path, from: ContentId, to: ContentId) -> Result<Diff> {
        diff::repositories(differ, path, from, to)
    }

    fn merge(&self, merger: &mut Merger, path: &Path, trees: [ContentId; 3]) -> Result<ContentId> {
        let [base, present, incoming] = trees;
        merge::repositories(merger, path, ThreeWay { base, present, incoming })
    }

    fn mend_undo(
        &self,
        batch: &Batch,
        trees: [ContentId; 3],
        merged: ContentId,
    ) -> Result<ContentId> {
        // An undo is a merge that starts from what was written, and brings in what was there
        // before.
        let [written, present, former] = trees;
        merge::undo::mend(batch, ThreeWay { base: written, present, incoming: former }, merged)
    }

    fn tracked(&self, store: &Store, repository: ContentId) -> Result<HashSet<PathBuf>> {
        index::paths(&repository::Repository::new(store, repository)?)
    }

    fn apply_and_commit(
        &self,
        site: &Site,
        snapshots: [&Snapshot; 3],
        message_and_tag: (&str, u64),
        apply: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<String>> {
        let [present, merged, incoming] = snapshots;
        let (message, tag) = message_and_tag;
        let snapshots = commit::ApplySnapshots { present, merged, incoming };
        commit::apply_and_commit(site, snapshots, message, tag, apply)
    }

    fn take_back_commit(&self, site: &Site, tag: u64) -> Result<()> {
        commit::take_back(site, tag)
    }
}
