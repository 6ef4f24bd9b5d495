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
use retake_tree_store::{DirectoryStrategy, Part, Site, is_directory};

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

    fn create(&self, site: &Site, from: Option<&Snapshot>) -> Result<SavedState> {
        create::create(site, from)
    }

    fn destroy(&self, site: &Site) -> Result<()> {
        create::destroy(site)
    }

    fn exists(&self, site: &Site) -> Result<bool> {
        Ok(is_directory(site.sandbox)?
            && is_directory(&WorktreePaths::of(site).own_git_directory())?)
    }

    fn mounts(&self, site: &Site) -> Vec<Mount> {
        WorktreePaths::of(site).mounts()
    }

    fn scan_sandbox(&self, site: &Site, watch: Watch) -> Result<SavedState> {
        state::scan(site, watch)
    }

    fn scan_original(&self, site: &Site) -> Result<SavedState> {
        let (scanned, snapshot) = original::scan(site)?;
        snapshot.save(&site.store.batch()?, scanned.omissions.describe())
    }

    fn parts(&self, site: &Site, side: Side, [from, to]: [&Snapshot; 2]) -> Result<Vec<Part>> {
        match side {
            Side::Sandbox => state::parts(site, from, to),
            Side::Original => original::parts(site, from, to),
        }
    }

    fn finish_write(&self, site: &Site, side: Side, [from, to]: [&Snapshot; 2]) -> Result<()> {
        if side == Side::Sandbox { state::finish_write(site, from, to) } else { Ok(()) }
    }
}
