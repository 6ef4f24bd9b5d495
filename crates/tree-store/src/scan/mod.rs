//! Saving a directory as a snapshot, reading only what the stat cache cannot vouch for.

pub(crate) mod cache;
mod consistency;
pub(crate) mod ignored;
pub(crate) mod leaf;
mod omissions;
mod reread;
mod scanned;
mod scanner;
pub(crate) mod unreadable;

use std::{io, path::Path};

use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, Result};
use retake_store::{Links, Snapshot, Store, state_of, with_readers};

use self::{
    cache::{Seen, StatCache},
    consistency::RepositoryCheck,
    reread::{Changes, reread},
    scanner::{Directory, Scanner},
};
use crate::{Coverage, rules::Scope};

pub use omissions::Omissions;
pub(crate) use reread::Baseline;
pub use scanned::{Scanned, Trust};
pub(crate) use unreadable::pattern_for;

/// Saves the directory `root`.
pub fn scan(store: &Store, root: &Path, coverage: &Coverage, trust: Trust) -> Result<Scanned> {
    match scan_once(store, root, coverage, trust, true) {
        // The cache led to a tree that the store has lost.
        Err(error) if error.kind() == ErrorKind::Damaged => {
            scan_once(store, root, coverage, trust, false)
        }
        outcome => outcome,
    }
}

/// Saves `root`, which differs from `baseline` at most at `changes`, as a watcher has reported
/// them. `None` means that the store no longer has the baseline.
pub(crate) fn revisit(
    store: &Store,
    root: &Path,
    coverage: &Coverage,
    baseline: Baseline,
    changes: Changes,
) -> Result<Option<Scanned>> {
    let earlier = state_of(baseline.snapshot);
    let attempt = || -> Result<Option<Scanned>> {
        let Some(scanned) = reread(store, root, coverage, baseline, changes)? else {
            return Ok(None);
        };
        let check = RepositoryCheck { store, root, coverage, trust: Trust::Cache };
        check.make_whole(scanned, Some(Snapshot::root_of(store, &earlier)?)).map(Some)
    };
    match attempt() {
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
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
    let known = if use_cache && !store.rehashes() {
        StatCache::load(&batch, root, epoch)?
    } else {
        StatCache::default()
    };
    let reference = match trust {
        Trust::Cache => None,
        Trust::Layer(tree) => Some(tree),
        Trust::Written(tree) => {
            os::clock::let_writes_age();
            Some(tree)
        }
    };
    let scanner = Scanner::new(&batch, root, coverage, trust, &known, epoch)?;
    let walk = || scanner.directory(Directory::top(root, reference)?, Scope::Normal);
    let reads_all = known.is_empty() && reference.is_none();
    let top = if reads_all { with_readers(walk)? } else { walk()? };
    let Seen::Directory(tree) = top else {
        return Err(Error::io("read", root, io::Error::other("it is not covered")));
    };
    let scanned = scanner.finish(tree, Links::default())?;
    if known.is_outdated || scanner.cache_changed.into_inner() {
        scanned.cache.save(store, root, scanned.epoch)?;
    }
    let earlier = known.root_tree();
    RepositoryCheck { store, root, coverage, trust }.make_whole(scanned, earlier)
}
