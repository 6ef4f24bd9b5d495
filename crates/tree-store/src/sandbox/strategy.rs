//! What a directory strategy has to provide.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    ContentId, Mount, Result, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, Side,
    Watch,
};
use retake_store::{Snapshot, Store};

use super::context::{DirectoryContext, MAIN_ROOT};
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
    fn create(&self, context: &DirectoryContext, from: Option<&Snapshot>) -> Result<SavedState>;

    /// Keeps the sandbox of a closed plan for reuse, if this strategy does that.
    fn set_aside(&self, _context: &DirectoryContext) -> Result<()> {
        Ok(())
    }

    /// Removes what `create` made outside the record's `state_dir`.
    fn destroy(&self, _context: &DirectoryContext) -> Result<()> {
        Ok(())
    }

    /// Whether the sandbox is still there.
    fn exists(&self, context: &DirectoryContext) -> Result<bool> {
        is_directory(context.sandbox)
    }

    /// The mounts that put an isolated sandbox in its original's place.
    fn mounts(&self, context: &DirectoryContext) -> Result<Vec<Mount>> {
        Ok(vec![context.bind()])
    }

    /// See `Sandbox::doubts_after_command`.
    fn doubts_after_command(&self, _context: &DirectoryContext) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether its states hold only some paths of the tree.
    fn has_sparse_states(&self) -> bool {
        false
    }

    /// Saves the original.
    fn scan_original(&self, context: &DirectoryContext) -> Result<SavedState> {
        Ok(context.scan(Side::Original, Trust::Cache)?.state())
    }

    /// Saves the sandbox, with such help from a watcher as `watch` allows.
    fn scan_sandbox(&self, context: &DirectoryContext, watch: Watch) -> Result<SavedState> {
        Ok(context.scan_watched(watch)?.state())
    }

    /// Saves one side, looking at every entry.
    fn scan(&self, context: &DirectoryContext, side: Side) -> Result<SavedState> {
        match side {
            Side::Original => self.scan_original(context),
            Side::Sandbox => self.scan_sandbox(context, Watch::Off),
        }
    }

    /// For a sandbox through which the original shows: the snapshot of the original that its states
    /// are laid over, and what it holds if they are laid over `original` instead.
    fn laid_over(
        &self,
        _context: &DirectoryContext,
        _original: &Snapshot,
    ) -> Result<Option<(ContentId, Snapshot)>> {
        Ok(None)
    }

    /// Has the states of such a sandbox be laid over the snapshot `original` from now on.
    fn lay_over(&self, _context: &DirectoryContext, _original: ContentId) -> Result<()> {
        Ok(())
    }

    /// The directories to rewrite, in order, to turn one side from one snapshot into
    /// another. The same snapshots must give the same parts.
    fn parts(
        &self,
        context: &DirectoryContext,
        side: Side,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Vec<Part>> {
        Ok(vec![Part::whole(context.root(MAIN_ROOT, context.path(side))?, from, to)])
    }

    /// Does whatever rewriting the parts has left to do.
    fn finish_write(
        &self,
        _context: &DirectoryContext,
        _side: Side,
        _from: &Snapshot,
        _to: &Snapshot,
    ) -> Result<()> {
        Ok(())
    }
}

/// One directory's share of a write.
pub struct Part {
    /// The directory.
    pub root: Root,
    /// Where it is in the snapshots of the whole. Files in a git directory keep their saved times.
    pub place: PathBuf,
    /// What it holds.
    pub from: Snapshot,
    /// What it should hold.
    pub to: Snapshot,
}

impl Part {
    /// The top directory.
    pub fn whole(root: Root, from: &Snapshot, to: &Snapshot) -> Self {
        Self { root, place: PathBuf::new(), from: from.clone(), to: to.clone() }
    }
}
