//! What a directory strategy has to provide.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Mount, Result, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, Side, Watch,
};
use retake_store::{Snapshot, Store};

use super::site::{MAIN_ROOT, Site};
use crate::{Root, Trust, entries::is_directory};

/// What sets one directory strategy apart. Its methods block, on the store's threads.
///
/// They mean what their namesakes in [`Backend`](retake_sandbox_core::Backend) and
/// [`Sandbox`](retake_sandbox_core::Sandbox) mean.
pub trait DirectoryStrategy: Send + Sync + 'static {
    /// Which strategy this is.
    fn strategy(&self) -> SandboxStrategy;

    /// Checks that a sandbox of `original` can be made here.
    fn probe(&self, store: &Store, request: &SandboxRequest, original: &Path) -> Result<()>;

    /// Adjusts a record whose location is a directory in its `state_dir`.
    fn reserve(&self, store: &Store, record: &mut SandboxRecord, original: &Path) -> Result<()>;

    /// Makes the sandbox with what the original holds now. For a fork it may start with `from`
    /// instead. If it does not, the backend restores `from` afterwards.
    fn create(&self, site: &Site, from: Option<&Snapshot>) -> Result<SavedState>;

    /// Removes what `create` made outside the record's `state_dir`.
    fn destroy(&self, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Whether the sandbox is still there.
    fn exists(&self, site: &Site) -> Result<bool> {
        is_directory(site.sandbox)
    }

    /// The mounts that put an isolated sandbox in its original's place.
    fn mounts(&self, site: &Site) -> Vec<Mount> {
        vec![Mount::Bind { source: site.sandbox.to_owned(), target: site.original.to_owned() }]
    }

    /// Saves the original.
    fn scan_original(&self, site: &Site) -> Result<SavedState> {
        Ok(site.scan(Side::Original, Trust::Cache)?.state())
    }

    /// Saves the sandbox, with such help from a watcher as `watch` allows.
    fn scan_sandbox(&self, site: &Site, watch: Watch) -> Result<SavedState> {
        Ok(site.scan_watched(watch)?.state())
    }

    /// Saves one side, looking at every entry.
    fn scan(&self, site: &Site, side: Side) -> Result<SavedState> {
        match side {
            Side::Original => self.scan_original(site),
            Side::Sandbox => self.scan_sandbox(site, Watch::Off),
        }
    }

    /// The directories to rewrite, in order, to turn one side from one snapshot into
    /// another. The same snapshots must give the same parts.
    fn parts(&self, site: &Site, side: Side, [from, to]: [&Snapshot; 2]) -> Result<Vec<Part>> {
        Ok(vec![Part::whole(site.root(MAIN_ROOT, site.path(side))?, [from, to])])
    }

    /// Does whatever rewriting the parts has left to do.
    fn finish_write(&self, _site: &Site, _side: Side, _snapshots: [&Snapshot; 2]) -> Result<()> {
        Ok(())
    }
}

/// One directory's share of a write.
pub struct Part {
    /// The directory.
    pub root: Root,
    /// Where it is in the snapshots of the whole. Files below the top keep their saved times.
    pub place: PathBuf,
    /// What it holds.
    pub from: Snapshot,
    /// What it should hold.
    pub to: Snapshot,
}

impl Part {
    /// The top directory.
    pub fn whole(root: Root, [from, to]: [&Snapshot; 2]) -> Self {
        Self { root, place: PathBuf::new(), from: from.clone(), to: to.clone() }
    }
}
