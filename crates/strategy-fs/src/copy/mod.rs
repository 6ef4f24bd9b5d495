//! The strategy `filesystem_copy`.

mod caches;
mod layers;

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::{
    Mount, Result, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, Side,
};
use retake_store::{Snapshot, Store};
use retake_tree_store::{DirectoryContext, DirectoryStrategy, Origin, Trust};

use crate::outside_repository;

/// A full copy of the directory.
pub struct FilesystemCopy;

impl DirectoryStrategy for FilesystemCopy {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::FilesystemCopy
    }

    fn probe(&self, _: &Store, request: &SandboxRequest, original: &Path) -> Result<()> {
        outside_repository::refuse_to_copy(request, original)
    }

    fn reserve(&self, _: &Store, record: &mut SandboxRecord, original: &Path) -> Result<()> {
        outside_repository::note_not_covered(record, original);
        Ok(())
    }

    fn create(&self, context: &DirectoryContext, from: Option<&Snapshot>) -> Result<SavedState> {
        let started = os::clock::now();
        if let Some(snapshot) = from {
            return context
                .fill_reusing(snapshot, None, || caches::add_to_fork(context, snapshot, started));
        }
        let scanned = &context.scan(Side::Original, Trust::Cache)?;
        let origin = Origin { root: context.original, scanned, reflink: false };
        let add_caches = || caches::add(context, scanned.omissions.caches(), started);
        let mut state = context.fill_reusing(&scanned.snapshot, Some(origin), add_caches)?;
        state.not_covered = scanned.omissions.describe();
        Ok(state)
    }

    fn mounts(&self, context: &DirectoryContext) -> Result<Vec<Mount>> {
        let layers = layers::for_a_command(context)?.into_iter().map(Mount::Overlay);
        Ok(layers.chain([context.bind()]).collect())
    }

    fn doubts_after_command(&self, context: &DirectoryContext) -> Result<Vec<String>> {
        layers::changes_that_showed_through(context)
    }

    fn set_aside(&self, context: &DirectoryContext) -> Result<()> {
        context.set_aside()
    }
}
