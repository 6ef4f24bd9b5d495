//! Removing from a copy all that is not exactly as it was when the copy was made.
//!
//! Whatever is done to a file moves its change time. So a file that still has its first stamp has
//! nothing of what was done in the copy: no content, attribute, flag or further name.

use std::{
    collections::HashSet,
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use rayon::prelude::*;
use retake_os::{
    self as os,
    fs::{FileType, Stat},
};
use retake_sandbox_core::{IoContext, Result};
use retake_store::{Store, lock, remove_entry, tree::Attributes};

use super::attributes::open_to_owner;
use crate::{
    entries::{open_root, read_attributes},
    scan::cache::{Listing, Seen, Stamp, StatCache},
};

/// What is left of a copy.
pub(crate) struct Pruned {
    /// The directories that have lost an entry or are not as they were, and those above them.
    pub(super) touched: HashSet<PathBuf>,
    /// What it takes on disk.
    pub(crate) bytes: u64,
}

/// Prunes the directory `root`, of which `pristine` is the first scan. `None` means that the root
/// itself is not as it was.
pub(crate) fn prune(store: &Store, root: &Path, pristine: &StatCache) -> Result<Option<Pruned>> {
    let pruner =
        Pruner { store, root, pristine, touched: Mutex::default(), bytes: AtomicU64::new(0) };
    let stat = os::fs::stat_path(root).context("read", root)?;
    if !pruner.directory(&stat, Path::new(""), || open_root(root))? {
        return Ok(None);
    }
    let touched = std::mem::take(&mut *lock(&pruner.touched));
    Ok(Some(Pruned { touched, bytes: pruner.bytes.into_inner() }))
}

struct Pruner<'a> {
    store: &'a Store,
    root: &'a Path,
    pristine: &'a StatCache,
    touched: Mutex<HashSet<PathBuf>>,
    bytes: AtomicU64,
}

impl Pruner<'_> {
    /// Prunes the entry at `path`, if it is a directory that may stay, and says whether it is.
    fn directory(
        &self,
        stat: &Stat,
        path: &Path,
        open: impl FnOnce() -> Result<File>,
    ) -> Result<bool> {
        self.store.check_interrupt()?;
        let Some(listing) = self.pristine.listing(path) else { return Ok(false) };
        if stat.file_type() != FileType::Directory || stat.mount_root || stat.mode & 0o500 != 0o500
        {
            return Ok(false);
        }
        let full_path = self.root.join(path);
        let directory = &open()?;
        let stale = if listing.stamp == Some(Stamp::of(stat)) {
            self.stale_entries(
                directory,
                path,
                &listing,
                listing.entries.par_iter().map(|(name, _)| &name[..]),
            )?
        } else {
            let first = self.store.view(listing.tree)?.attributes().clone();
            let present = read_attributes(directory, stat).context("read", &full_path)?;
            if first != (Attributes { mtime: first.mtime, ..present }) {
                return Ok(false);
            }
            self.touch(path);
            let names = os::fs::list(directory).context("read", &full_path)?;
            self.stale_entries(directory, path, &listing, names.par_iter().map(Vec::as_slice))?
        };
        if !stale.is_empty() {
            self.touch(path);
            open_to_owner(directory).context("set the mode of", &full_path)?;
            stale.par_iter().try_for_each(|name| {
                remove_entry(directory, name, &os::fs::join(&full_path, name))
            })?;
            os::fs::set_mode(directory, stat.mode & 0o7777)
                .context("set the mode of", &full_path)?;
        }
        self.bytes.fetch_add(stat.allocated, Ordering::Relaxed);
        Ok(true)
    }

    /// Those of `names` that must go. The directories among the others are pruned.
    fn stale_entries<'n>(
        &self,
        directory: &File,
        path: &Path,
        listing: &Listing,
        names: impl ParallelIterator<Item = &'n [u8]>,
    ) -> Result<Vec<Vec<u8>>> {
        let stale =
            names.filter_map(|name| match self.stays(directory, path, name, listing.get(name)) {
                Ok(true) => None,
                outcome => Some(outcome.map(|_| name.to_vec())),
            });
        stale.collect()
    }

    fn stays(&self, parent: &File, path: &Path, name: &[u8], first: Option<Seen>) -> Result<bool> {
        let full_path = || os::fs::join(&self.root.join(path), name);
        let stat = match os::fs::stat(parent, name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(error).context("read", full_path()),
            Ok(stat) => stat,
        };
        match first {
            Some(Seen::Directory(_)) => self.directory(&stat, &os::fs::join(path, name), || {
                os::fs::open_directory(parent, name).context("open", full_path())
            }),
            // The names of one file go together, and that is simplest if they always go.
            Some(Seen::Leaf { stamp, .. })
                if stamp == Some(Stamp::of(&stat)) && stat.links == 1 =>
            {
                self.bytes.fetch_add(stat.allocated, Ordering::Relaxed);
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn touch(&self, path: &Path) {
        lock(&self.touched).extend(path.ancestors().map(Path::to_owned));
    }
}
