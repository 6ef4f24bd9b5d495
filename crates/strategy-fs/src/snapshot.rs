//! The strategy `snapshot`, isolated and in place.

use std::path::Path;

use retake_sandbox_core::{
    Result, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, Side,
};
use retake_store::{Snapshot, Store};
use retake_tree_store::{DirectoryContext, DirectoryStrategy, Trust};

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

    fn create(&self, context: &DirectoryContext, from: Option<&Snapshot>) -> Result<SavedState> {
        match from {
            Some(snapshot) => context.fill_with(snapshot, None),
            None if context.record.in_place => self.scan(context, Side::Original),
            None => context.fill(&context.scan(Side::Original, Trust::Cache)?, None),
        }
    }
}
