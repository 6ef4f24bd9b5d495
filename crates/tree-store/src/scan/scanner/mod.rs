//! Walking a directory, with one parallel job per subdirectory.

mod entry;

use std::{
    borrow::Cow,
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use rayon::prelude::*;
use retake_os::{self as os, filesystems, fs::Stat};
use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Phase, Result, text};
use retake_store::{
    Batch, Epoch, Links, MAX_DEPTH, Snapshot, lock,
    tree::{Node, Time, TreeEncoder},
};

use super::{
    cache::{Listing, Seen, Stamp, StatCache, may_change_unseen},
    omissions::Omissions,
    scanned::{Scanned, Trust},
    unreadable::{how_to_exclude, unreadable},
};
use crate::{
    Coverage,
    entries::{open_root, read_attributes},
    own_names::is_temporary_name,
    rules::Scope,
};

/// A scan needs some 300 bytes of memory for each entry.
const MAX_ENTRIES: u64 = 20_000_000;
/// What parallel jobs find is in memory twice while it is gathered.
const NAMES_AT_ONCE: usize = 16_384;

pub(super) struct Scanner<'a> {
    pub(super) batch: &'a Batch<'a>,
    pub(super) root: &'a Path,
    pub(super) coverage: &'a Coverage,
    trust: Trust,
    /// The device and inode of `$RETAKE_HOME`, which is left out.
    home: (u64, u64),
    /// The device of the root.
    device: u64,
    suits_a_snapshot: AtomicBool,
    /// When the scan began, by the clock that files get their times from.
    start: Time,
    may_lack_change_times: bool,
    /// The stat cache of the previous scan.
    known: &'a StatCache,
    pub(super) epoch: Epoch,
    /// How many entries have been looked at.
    entries: AtomicU64,
    pub(super) cache_changed: AtomicBool,
    pub(super) found: Mutex<Found>,
}

/// What the parallel jobs collect besides the trees.
#[derive(Default)]
pub(super) struct Found {
    cache: StatCache,
    pub(super) omissions: Omissions,
    /// See [`Scanned::volatile`].
    volatile: Vec<PathBuf>,
    /// The names of each file that has several.
    inodes: HashMap<LinkedFile, Vec<PathBuf>>,
}

/// Identifies a file that has hard links.
#[derive(PartialEq, Eq, Hash)]
struct LinkedFile {
    device_and_inode: (u64, u64),
    /// The modification time keeps apart two files that had the same inode one after the other.
    mtime_seconds: i64,
    mtime_nanos: u32,
}

pub(super) struct Directory {
    pub(super) file: File,
    pub(super) path: PathBuf,
    pub(super) depth: usize,
    /// Its tree in [`Trust::Written`] or [`Trust::Layer`].
    pub(super) reference: Option<ContentId>,
}

/// An entry that exists.
pub(super) struct Visited {
    seen: Seen,
    /// The node of a file or symlink that was read. `None` if the stat cache vouched for it, or if
    /// the entry is something else.
    leaf: Option<Box<Node>>,
}

impl Directory {
    pub(super) fn top(root: &Path, reference: Option<ContentId>) -> Result<Self> {
        Ok(Self { file: open_root(root)?, path: PathBuf::new(), depth: 0, reference })
    }
}

impl<'a> Scanner<'a> {
    pub(super) fn new(
        batch: &'a Batch<'a>,
        root: &'a Path,
        coverage: &'a Coverage,
        trust: Trust,
        known: &'a StatCache,
        epoch: Epoch,
    ) -> Result<Self> {
        let home = batch.store().home();
        let home = os::fs::stat_path(home).context("read", home)?.identity;
        let top = open_root(root)?;
        let may_lack_change_times =
            filesystems::may_lack_change_times(&top).context("read", root)?;
        Ok(Self {
            batch,
            root,
            coverage,
            trust,
            home,
            device: os::fs::stat(&top, b"").context("read", root)?.identity.0,
            suits_a_snapshot: AtomicBool::new(true),
            start: os::clock::file_clock(),
            may_lack_change_times,
            known,
            epoch,
            entries: AtomicU64::new(0),
            cache_changed: AtomicBool::new(false),
            found: Mutex::default(),
        })
    }

    /// Commits the snapshot of `tree`, whose links are those found and `more`.
    pub(super) fn finish(&self, tree: ContentId, more: Links) -> Result<Scanned> {
        let Found { cache, omissions, volatile, inodes } = std::mem::take(&mut *lock(&self.found));
        let links = Links::new(inodes.into_values().chain(more.groups().iter().cloned()));
        let snapshot = Snapshot { root: tree, links };
        let id = snapshot.put(self.batch)?;
        self.batch.commit()?;
        let entries = self.entries.load(Ordering::Relaxed);
        // A scan of only some paths has no listing of the root, and has not seen enough to tell.
        let suits_a_snapshot = self.suits_a_snapshot.load(Ordering::Relaxed) && cache.has_root();
        Ok(Scanned {
            snapshot,
            id,
            omissions,
            suits_a_snapshot,
            cache,
            entries,
            epoch: self.epoch,
            volatile,
        })
    }

    /// Saves a directory and everything below it.
    pub(super) fn directory(&self, directory: Directory, scope: Scope) -> Result<Seen> {
        let Directory { file, path, .. } = &directory;
        let failed = |cause| unreadable(self.root, path, cause);
        if directory.depth > MAX_DEPTH {
            return Err(too_deep(self.root, path));
        }
        let stat = os::fs::stat(file, b"").map_err(failed)?;
        let known = self.known.listing(path);
        let unchanged_listing =
            known.as_ref().filter(|known| known.stamp == Some(Stamp::of(&stat)));
        let mut names: Vec<Cow<[u8]>> = match unchanged_listing {
            Some(known) => known.entries.iter().map(|(name, _)| Cow::from(&name[..])).collect(),
            None => os::fs::list(file).map_err(failed)?.into_iter().map(Cow::from).collect(),
        };
        names.retain(|name| !is_temporary_name(name));
        let count = names.len() as u64;
        check_entry_limit(self.root, self.entries.fetch_add(count, Ordering::Relaxed) + count)?;
        // In the layer over a whole tree, a deleted tag is no sign of a cache.
        let is_deleted = |name: &[u8]| {
            matches!(self.trust, Trust::Layer(_))
                && os::fs::stat(file, name).is_ok_and(|it| it.is_character_device())
        };
        let has_entry =
            |name: &[u8]| names.binary_search(&Cow::from(name)).is_ok() && !is_deleted(name);
        let scope = match self.coverage.judge_opened(scope, path, file, has_entry) {
            Ok(scope) => scope,
            Err(reason) => return Ok(Seen::LeftOut(reason)),
        };

        let reference = directory.reference.map(|id| self.batch.store().view(id)).transpose()?;
        let visit = |name: &Cow<[u8]>| {
            let known = known.as_ref().and_then(|known| known.get(name));
            let reference = reference.as_ref().map_or(Ok(None), |tree| tree.get(name))?;
            self.entry(&directory, name, scope, known, reference.as_ref())
        };
        let mut visited: Vec<Option<Visited>> = Vec::with_capacity(names.len());
        for names in names.chunks(NAMES_AT_ONCE) {
            visited.append(&mut names.par_iter().map(visit).collect::<Result<_>>()?);
        }
        self.batch.store().report(Phase::Saving, names.len() as u64, 0)?;

        let present =
            || names.iter().zip(&visited).filter_map(|(name, entry)| Some((name, entry.as_ref()?)));
        let entries = || present().map(|(name, entry)| (serde_bytes::Bytes::new(name), entry.seen));
        // If nothing has changed, the tree and the listing of the previous scan are used again.
        if let Some(known) = unchanged_listing
            && known.entries.iter().copied().eq(entries())
            && present().all(|(_, entry)| entry.leaf.is_none())
            && let Some(listing) = self.known.encoded(path)
        {
            lock(&self.found).cache.insert(path, listing)?;
            return Ok(Seen::Directory(known.tree));
        }

        let previous = known.map(|known| Node::Directory(known.tree));
        let attributes = read_attributes(file, &stat).map_err(failed)?;
        let previous = self.batch.store().view_or_empty(previous.as_ref())?;
        let mut encoder = TreeEncoder::default();
        for (name, entry) in present() {
            encoder.push(name, &entry.node(previous.get(name)?.as_ref())?)?;
        }
        let tree = self.batch.put(&encoder.finish(&attributes)?)?;
        let listing = Listing::encode(self.stamp(&stat), tree, entries)?;
        drop(visited);
        lock(&self.found).cache.insert(path, &listing)?;
        self.cache_changed.store(true, Ordering::Relaxed);
        Ok(Seen::Directory(tree))
    }

    /// The stamp by which the next scan may take an entry to be unchanged.
    fn stamp(&self, stat: &Stat) -> Option<Stamp> {
        if self.may_lack_change_times && may_change_unseen(stat) {
            return None;
        }
        Stamp::trusted(stat, self.start)
    }
}

impl Visited {
    /// Its node, given the one that it had when the cache was made.
    pub(super) fn node(&self, previous: Option<&Node>) -> Result<Node> {
        match self.seen {
            Seen::Directory(id) => Ok(Node::Directory(id)),
            Seen::LeftOut(reason) => Ok(Node::LeftOut(reason)),
            Seen::Leaf { .. } => self.leaf.as_deref().or(previous).cloned().ok_or_else(|| {
                Error::new(ErrorKind::Damaged, "the stat cache disagrees with the store")
            }),
        }
    }
}

fn too_deep(root: &Path, path: &Path) -> Error {
    let start: PathBuf = path.iter().take(3).collect();
    let top = root.join(&start);
    let message =
        format!("directories below {} are nested over {MAX_DEPTH} deep", text::path(&top));
    Error::new(ErrorKind::Unsupported, message)
        .with_path(top)
        .with_hint(format!("Leave them out: {}.", how_to_exclude(&start)))
}

fn check_entry_limit(root: &Path, entries: u64) -> Result<()> {
    if entries <= MAX_ENTRIES {
        return Ok(());
    }
    let message =
        format!("{} has over {} million entries", text::path(root), MAX_ENTRIES / 1_000_000);
    Err(Error::new(ErrorKind::Unsupported, message)
        .with_path(root)
        .with_hint("Leave some out with `--exclude`."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use retake_store::Store;

    #[test]
    fn a_scan_stops_at_the_directory_that_passes_the_limit() {
        let home = tempfile::tempdir().unwrap();
        let tree = tempfile::tempdir().unwrap();
        std::fs::write(tree.path().join("last"), "").unwrap();
        let store = Store::open(home.path(), Default::default()).unwrap();
        let batch = store.batch().unwrap();
        let coverage = Coverage::new(&Default::default()).unwrap();
        let known = StatCache::default();
        let epoch = batch.epoch().unwrap();
        let scanner =
            Scanner::new(&batch, tree.path(), &coverage, Trust::Cache, &known, epoch).unwrap();
        scanner.entries.store(MAX_ENTRIES - 1, Ordering::Relaxed);
        let scan =
            || scanner.directory(Directory::top(tree.path(), None).unwrap(), Scope::Normal).err();
        assert!(scan().is_none());
        assert!(scan().unwrap().to_string().ends_with("has over 20 million entries"));
    }
}
