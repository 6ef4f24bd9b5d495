//! What a scan is told, and what it gives back.

use std::path::PathBuf;

use retake_sandbox_core::{ContentId, SavedState};
use retake_store::{Epoch, Snapshot};

use super::{cache::StatCache, omissions::Omissions};

/// The outcome of a scan. The snapshot is durable.
pub struct Scanned {
    /// The directory as it was found.
    pub snapshot: Snapshot,
    /// The id that the snapshot is stored under.
    pub id: ContentId,
    /// What is not covered.
    pub omissions: Omissions,
    /// Whether a filesystem's own snapshot would have all that was seen, and this user could remove
    /// that again: no entry is a subvolume, is immutable, or is a directory of another user's.
    pub suits_a_snapshot: bool,
    pub(crate) cache: StatCache,
    /// How many entries were looked at.
    pub(crate) entries: u64,
    pub(crate) epoch: Epoch,
    /// The paths that can change without any sign, so that the next scan must read them again.
    pub(super) volatile: Vec<PathBuf>,
}

impl Scanned {
    /// The state for the catalog.
    pub fn state(&self) -> SavedState {
        let mut state = retake_store::state_of(self.id);
        state.not_covered = self.omissions.describe();
        state
    }
}

/// What a scan may take for granted.
#[derive(Clone, Copy)]
pub enum Trust {
    /// That entries with the same stamp as in the directory's stat cache are unchanged.
    Cache,
    /// That files have the content they have in this tree, because the caller has just
    /// written them, or checked them, and nobody else knows the directory yet.
    Written(ContentId),
    /// The stat cache, and that the directory is an overlay's upper layer over this tree. What is a
    /// cache directory in that tree is one here too, though its `CACHEDIR.TAG` is not in the layer.
    Layer(ContentId),
}
