//! The strategy `filesystem_copy`.

use std::path::Path;

use retake_sandbox_core::{Result, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState};
use retake_store::{Snapshot, Store};
use retake_tree_store::{DirectoryContext, DirectoryStrategy, Fill};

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
        match from {
            Some(snapshot) => context.fill_with(snapshot, None),
            None => context.fill(Fill::Copy),
        }
    }
}
