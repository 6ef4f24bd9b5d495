//! The stat cache: what each entry of a directory looked like when it was last saved.
//!
//! It is only ever a shortcut. A cache that is missing, torn or from another epoch of the
//! store is ignored, so it is written without a sync and its format may change freely.

use std::{
    collections::HashMap,
    fs, io,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_os::fs::{FileType, Stat};
use retake_sandbox_core::{ContentId, Error, Result};
use retake_store::{
    Batch, Epoch, Store,
    object::{encode, encode_onto, hash},
    tree::{Reason, Time},
};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8] = b"retake stat cache 2";
const SWEEPS_BYTES: usize = 8;
const CHECKSUM_BYTES: usize = 32;

/// What must be equal for an entry to count as unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    mode: u32,
    size: u64,
    inode: u64,
    mtime: Time,
    ctime: Time,
}

impl Stamp {
    pub(crate) fn of(stat: &Stat) -> Self {
        let Stat { mode, size, mtime, ctime, .. } = *stat;
        Self { mode, size, inode: stat.identity.1, mtime, ctime }
    }

    /// The stamp, unless a write after `scan_start` could leave it as it is.
    pub fn trusted(stat: &Stat, scan_start: Time) -> Option<Self> {
        // A filesystem with coarse times may round down by as much as two seconds.
        let slack = if is_coarse(stat.ctime) { 2 } else { 0 };
        let ctime = Time { seconds: stat.ctime.seconds.saturating_add(slack), ..stat.ctime };
        if ctime.max(stat.mtime) < scan_start { Some(Self::of(stat)) } else { None }
    }
}

/// Whether `time` is in whole hundredths of a second, which is the finest that FAT stores.
fn is_coarse(time: Time) -> bool {
    time.nanos.is_multiple_of(10_000_000)
}

/// Whether an entry must be read at every scan, on a filesystem that may have no ctime.
///
/// There a rename leaves its directory's times as they are, and a program can put a file's time
/// back. Large files are spared, since to read them each time would make checkpoints too slow.
pub(super) fn may_change_unseen(stat: &Stat) -> bool {
    const LARGE_FILE_BYTES: u64 = 1 << 20;
    let lacks_ctime = stat.ctime == stat.mtime && is_coarse(stat.ctime);
    lacks_ctime && (stat.file_type() == FileType::Directory || stat.size < LARGE_FILE_BYTES)
}

/// What was found under one name.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Seen {
    /// A file or symlink. Without a stamp it must be read again.
    Leaf {
        stamp: Option<Stamp>,
        is_database: bool,
    },
    Directory(ContentId),
    LeftOut(Reason),
}

/// One directory. `entries` has the same names as `tree`.
#[derive(Deserialize)]
pub(crate) struct Listing<'a> {
    pub(crate) stamp: Option<Stamp>,
    pub(crate) tree: ContentId,
    #[serde(borrow)]
    pub(crate) entries: Vec<(&'a serde_bytes::Bytes, Seen)>,
}

impl Listing<'_> {
    /// The bytes of the listing that has these fields.
    pub(super) fn encode<'a, I: Iterator<Item = (&'a serde_bytes::Bytes, Seen)>>(
        stamp: Option<Stamp>,
        tree: ContentId,
        entries: impl Fn() -> I,
    ) -> Result<Vec<u8>> {
        let mut bytes = encode(&(stamp, tree, entries().count()))?;
        entries().try_for_each(|entry| encode_onto(&mut bytes, &entry))?;
        Ok(bytes)
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<Seen> {
        let index = self.entries.binary_search_by(|(known, _)| known[..].cmp(name)).ok()?;
        Some(self.entries[index].1)
    }
}

/// The listings of a tree, by relative path. Each is decoded only when asked for.
#[derive(Default)]
pub(crate) struct StatCache {
    bytes: Vec<u8>,
    listings: HashMap<Vec<u8>, Range<usize>>,
    /// Whether the store has collected garbage since the cache was written.
    pub(super) is_outdated: bool,
}

impl StatCache {
    fn file(store: &Store, root: &Path) -> PathBuf {
        store.home().join("cache").join(hash(root.as_os_str().as_bytes()).to_string())
    }

    fn checksum(damage: ContentId, body: &[u8], sweeps: &[u8]) -> [u8; CHECKSUM_BYTES] {
        blake3::Hasher::new()
            .update(MAGIC)
            .update(&damage.0)
            .update(body)
            .update(sweeps)
            .finalize()
            .into()
    }

    /// The cache of `root`, less what it says of content that has been collected since.
    pub(super) fn load(batch: &Batch, root: &Path, epoch: Epoch) -> Result<Self> {
        Self::read(batch, &Self::file(batch.store(), root), epoch)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.listings.is_empty()
    }

    /// Whether it is of a whole tree.
    pub(crate) fn has_root(&self) -> bool {
        self.encoded(Path::new("")).is_some()
    }

    /// The cache that [`save_at`](Self::save_at) has put at `file`, or an empty one.
    pub(crate) fn read(batch: &Batch, file: &Path, epoch: Epoch) -> Result<Self> {
        let Ok(bytes) = fs::read(file) else { return Ok(Self::default()) };
        let Some(mut cache) = Self::parse_checked(bytes, epoch) else { return Ok(Self::default()) };
        if cache.is_outdated {
            cache.forget_collected_trees(batch)?;
        }
        Ok(cache)
    }

    /// Parses a whole file: the listings, the store's count of sweeps, and a checksum.
    fn parse_checked(mut bytes: Vec<u8>, epoch: Epoch) -> Option<Self> {
        let trailer = bytes.split_off(bytes.len().checked_sub(SWEEPS_BYTES + CHECKSUM_BYTES)?);
        let (sweeps, checksum) = trailer.split_at(SWEEPS_BYTES);
        if checksum != Self::checksum(epoch.damage, &bytes, sweeps) {
            return None;
        }
        Some(Self { is_outdated: sweeps != epoch.sweeps.to_le_bytes(), ..Self::parse(bytes)? })
    }

    fn forget_collected_trees(&mut self, batch: &Batch) -> Result<()> {
        for (path, range) in self.listings.clone() {
            if !tree_of(&self.bytes[range]).map_or(Ok(false), |tree| batch.has(tree))? {
                self.listings.remove(&path);
            }
        }
        Ok(())
    }

    /// Parses a sequence of paths, each followed by its encoded listing.
    pub(crate) fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut listings = HashMap::new();
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let ((path, listing), after): ((&[u8], &[u8]), _) =
                postcard::take_from_bytes(rest).ok()?;
            let end = bytes.len() - after.len();
            listings.insert(path.to_vec(), end - listing.len()..end);
            rest = after;
        }
        Some(Self { bytes, listings, is_outdated: false })
    }

    pub(super) fn encoded(&self, path: &Path) -> Option<&[u8]> {
        self.bytes.get(self.listings.get(path.as_os_str().as_bytes())?.clone())
    }

    pub(super) fn root_tree(&self) -> Option<ContentId> {
        tree_of(self.encoded(Path::new(""))?)
    }

    pub(crate) fn listing(&self, path: &Path) -> Option<Listing<'_>> {
        postcard::from_bytes(self.encoded(path)?).ok()
    }

    pub(super) fn insert(&mut self, path: &Path, listing: &[u8]) -> Result<()> {
        let path = path.as_os_str().as_bytes();
        self.bytes.extend(encode(&(serde_bytes::Bytes::new(path), listing.len()))?);
        let start = self.bytes.len();
        self.bytes.extend_from_slice(listing);
        self.listings.insert(path.to_vec(), start..self.bytes.len());
        Ok(())
    }

    /// Call this only when everything that the listings name is committed.
    pub(crate) fn save(&self, store: &Store, root: &Path, epoch: Epoch) -> Result<()> {
        self.save_at(store, &Self::file(store, root), epoch)
    }

    pub(crate) fn save_at(&self, store: &Store, file: &Path, epoch: Epoch) -> Result<()> {
        let sweeps = epoch.sweeps.to_le_bytes();
        let checksum = Self::checksum(epoch.damage, &self.bytes, &sweeps);
        store.write_cache(file, &[&self.bytes, &sweeps, &checksum])
    }
}

/// Decodes only the first two fields of a listing.
fn tree_of(listing: &[u8]) -> Option<ContentId> {
    postcard::from_bytes::<(Option<Stamp>, ContentId)>(listing).ok().map(|(_, tree)| tree)
}

/// Drops the stat cache of a directory that is gone for good.
pub fn forget_directory(store: &Store, root: &Path) -> Result<()> {
    let file = StatCache::file(store, root);
    match fs::remove_file(&file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("remove", file, error))
        }
        _ => Ok(()),
    }
}

/// Whether the stat cache in `file` still lists content that the store has.
pub fn is_useful_cache(batch: &Batch, file: &Path) -> Result<bool> {
    Ok(!StatCache::read(batch, file, batch.epoch()?)?.is_empty())
}
