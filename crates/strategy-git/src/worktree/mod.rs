//! The strategy `git_worktree`.

mod create;
mod head;
mod layout;
mod original;
mod paths;
mod setup;
mod state;
mod submodules;

use std::path::Path;

use layout::Layout;
use paths::WorktreePaths;
use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Mount, Result, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Side, Watch,
};
use retake_store::{Snapshot, Store};
use retake_tree_store::{DirectoryContext, DirectoryStrategy, Part, is_directory};

use crate::runner::GitRunner;

const LIMITS: [&str; 2] = [
    "branches, tags, the stash, hooks and config: the original shares them",
    "other worktrees inside the checkout: their files are covered, but git cannot run in them",
];

/// A linked git worktree that starts as the checkout stands, on a branch of its own.
pub struct GitWorktree;

impl DirectoryStrategy for GitWorktree {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::GitWorktree
    }

    fn probe(&self, _: &Store, _: &SandboxRequest, original: &Path) -> Result<()> {
        let layout = Layout::of(original)?;
        if layout.common.join("reftable").is_dir() {
            let message = "a worktree cannot be made for a repository with reftables";
            return Err(Error::new(ErrorKind::Unavailable, message).with_hint(
                "Use `--strategy filesystem_copy` on its main checkout, \
                 or `git refs migrate --ref-format=files`.",
            ));
        }
        GitRunner::in_checkout(original).run("--version", &[], b"").map(drop)
    }

    fn reserve(&self, _: &Store, record: &mut SandboxRecord, original: &Path) -> Result<()> {
        record.data = serde_json::to_value(Layout::of(original)?).context("describe", original)?;
        record.not_covered.extend(LIMITS.map(String::from));
        Ok(())
    }

    fn create(&self, context: &DirectoryContext, from: Option<&Snapshot>) -> Result<SavedState> {
        create::create(context, from)
    }

    fn destroy(&self, context: &DirectoryContext) -> Result<()> {
        create::destroy(context)
    }

    fn exists(&self, context: &DirectoryContext) -> Result<bool> {
        Ok(is_directory(context.sandbox)?
            && is_directory(&WorktreePaths::of(context).own_git_directory())?)
    }

    fn mounts(&self, context: &DirectoryContext) -> Result<Vec<Mount>> {
        Ok(WorktreePaths::of(context).mounts())
    }

    fn scan_sandbox(&self, context: &DirectoryContext, watch: Watch) -> Result<SavedState> {
        state::scan(context, watch)
    }

    fn scan_original(&self, context: &DirectoryContext) -> Result<SavedState> {
        let (scanned, snapshot) = original::scan(context)?;
        snapshot.save(&context.store.batch()?, scanned.omissions.describe())
    }

    fn parts(
        &self,
        context: &DirectoryContext,
        side: Side,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Vec<Part>> {
        match side {
            Side::Sandbox => state::parts(context, from, to),
            Side::Original => original::parts(context, from, to),
        }
    }

    fn finish_write(
        &self,
        context: &DirectoryContext,
        side: Side,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        if side == Side::Sandbox { state::finish_write(context, from, to) } else { Ok(()) }
    }
}
