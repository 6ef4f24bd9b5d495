//! The strategy `snapshot`, isolated and in place.

use std::path::Path;

use retake_sandbox_core::{
    Result, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, Side,
};
use retake_store::{Snapshot, Store};
use retake_tree_store::{DirectoryStrategy, Fill, Site};

use crate::outside_repository;

/// A directory built from a stored snapshot of the original, or the original itself.
pub struct FromSnapshot;

impl DirectoryStrategy for FromSnapshot {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Snapshot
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
            None if site.record.in_place => self.scan(site, Side::Original),
            None => site.fill(Fill::Store),
        }
    }
}
