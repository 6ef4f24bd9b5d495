//! The strategy `filesystem_copy`.

use std::path::Path;

use retake_sandbox_core::{Result, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState};
use retake_store::{Snapshot, Store};
use retake_tree_store::{DirectoryStrategy, Fill, Site};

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

    fn create(&self, site: &Site, from: Option<&Snapshot>) -> Result<SavedState> {
        match from {
            Some(snapshot) => site.fill_with(snapshot, None),
            None => site.fill(Fill::Copy),
        }
    }
}
