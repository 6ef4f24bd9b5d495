//! What the git strategy knows about `.git` directories. In a build without it, each is compared
//! and merged as one unit.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Diff, Result};
use retake_store::{Batch, Snapshot, Store};

use crate::{Differ, Merger, Site};

/// Understands the trees of `.git` directories. `path` is always that of the directory.
pub trait GitState: Send + Sync {
    /// What differs between two states of a repository, in terms of refs and the index.
    fn diff(&self, differ: Differ, path: &Path, from: ContentId, to: ContentId) -> Result<Diff>;

    /// Merges the base, present and incoming states of a repository.
    fn merge(&self, merger: &mut Merger, path: &Path, trees: [ContentId; 3]) -> Result<ContentId>;

    /// Mends `merged`, which takes a write back file by file, for what git has done since. The
    /// trees are what was written, what is there now, and what was there before.
    fn mend_undo(
        &self,
        batch: &Batch,
        trees: [ContentId; 3],
        merged: ContentId,
    ) -> Result<ContentId>;

    /// The paths in the index of a repository; none if that cannot be read.
    fn tracked(&self, store: &Store, repository: ContentId) -> Result<HashSet<PathBuf>>;

    /// Calls `apply`, which turns the original from `present` into `merged` by bringing in
    /// `incoming`, and commits what that changed. Returns sentences for the user.
    fn apply_and_commit(
        &self,
        site: &Site,
        snapshots: [&Snapshot; 3],
        message_and_tag: (&str, u64),
        apply: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<String>>;

    /// Takes back the commit of the `apply_and_commit` with this tag, if that was cut short
    /// after it made one.
    fn take_back_commit(&self, site: &Site, tag: u64) -> Result<()>;
}
