//! Saving a directory as a snapshot, reading only what the stat cache cannot vouch for.

pub(crate) mod cache;
pub(crate) mod ignored;
pub(crate) mod leaf;
mod omissions;
mod revisit;
mod scanner;
pub(crate) mod unreadable;
mod whole;

use std::{
    io,
    path::{Path, PathBuf},
};

use cache::{Seen, StatCache};
use retake_os as os;
use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, SavedState};
use retake_store::{Epoch, Links, Snapshot, Store, with_readers};
use scanner::{Directory, Scanner};

use crate::{Coverage, rules::Scope};

pub use omissions::Omissions;
pub(crate) use revisit::{Baseline, revisit};
pub(crate) use unreadable::pattern_for;

/// The outcome of a scan. The snapshot is durable.
pub struct Scanned {
    /// The directory as it was found.
    pub snapshot: Snapshot,
    /// The id that the snapshot is stored under.
    pub id: ContentId,
    /// What is not covered.
    pub omissions: Omissions,
    pub(crate) cache: StatCache,
    /// How many entries were looked at.
    pub(crate) entries: u64,
    epoch: Epoch,
    restless: Vec<PathBuf>,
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
    /// written them and nobody else knows the directory yet.
    Written(ContentId),
    /// The cache, and that the directory is a layer over this tree, whose caches it shares
    /// without having their tags.
    Layer(ContentId),
}

/// Saves the directory `root`.
pub fn scan(store: &Store, root: &Path, coverage: &Coverage, trust: Trust) -> Result<Scanned> {
    match scan_once(store, root, coverage, trust, !matches!(trust, Trust::Written(_))) {
        // The cache led to a tree that the store has lost.
        Err(error) if error.kind() == ErrorKind::Damaged => {
            scan_once(store, root, coverage, trust, false)
        }
        outcome => outcome,
    }
}

fn scan_once(
    store: &Store,
    root: &Path,
    coverage: &Coverage,
    trust: Trust,
    use_cache: bool,
) -> Result<Scanned> {
    let batch = store.batch()?;
    let epoch = batch.epoch()?;
    let known = match use_cache && !store.rehashes() {
        true => StatCache::load(&batch, root, epoch)?,
        false => StatCache::default(),
    };
    let guide = match trust {
        Trust::Cache => None,
        Trust::Layer(tree) => Some(tree),
        Trust::Written(tree) => {
            os::clock::let_writes_age();
            Some(tree)
        }
    };
    let scanner = Scanner::new(&batch, root, coverage, trust, (&known, epoch))?;
    let walk = || scanner.directory(Directory::top(root, guide)?, Scope::Normal);
    let reads_all = known.is_empty() && guide.is_none();
    let Seen::Directory(tree) = if reads_all { with_readers(walk) } else { walk() }? else {
        return Err(Error::io("read", root, io::Error::other("it is not covered")));
    };
    let scanned = scanner.finish(tree, Links::default())?;
    if known.is_outdated || scanner.cache_changed.into_inner() {
        scanned.cache.save(store, root, scanned.epoch)?;
    }
    let earlier = known.listing(Path::new("")).map(|listing| listing.tree);
    whole::Reading { store, root, coverage, trust }.make_whole(scanned, earlier)
}
