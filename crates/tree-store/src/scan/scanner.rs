//! Walking a directory, with one parallel job per subdirectory.

use std::{
    borrow::Cow,
    collections::HashMap,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use rayon::prelude::*;
use retake_os::{
    self as os, filesystems,
    fs::{FileType, Stat},
};
use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Phase, Result, text};
use retake_store::{
    Batch, Epoch, Links, MAX_DEPTH, Snapshot, lock,
    object::encode,
    tree::{Entry, Node, Reason, Time, Tree},
};

use super::{
    Omissions, Scanned, Trust,
    cache::{Listing, Seen, Stamp, StatCache, may_change_unseen},
    leaf::{self, was_replaced},
    omissions::Omission,
    unreadable::{how_to_exclude, may_be_left_out, open_readable_directory, unreadable},
};
use crate::{
    Coverage, entries::read_attributes, open_root, rules::Scope, write::is_temporary_name,
};

/// How often an entry that keeps changing is read before the last reading is accepted.
const ATTEMPTS: u32 = 4;
/// A scan needs some 300 bytes of memory for each entry.
const MAX_ENTRIES: u64 = 20_000_000;

pub(super) struct Scanner<'a> {
    pub(super) batch: &'a Batch<'a>,
    pub(super) root: &'a Path,
    pub(super) coverage: &'a Coverage,
    trust: Trust,
    home: (u64, u64),
    start: Time,
    may_lack_change_times: bool,
    known: &'a StatCache,
    pub(super) epoch: Epoch,
    entries: AtomicU64,
    pub(super) cache_changed: AtomicBool,
    pub(super) found: Mutex<Found>,
}

#[derive(Default)]
pub(super) struct Found {
    cache: StatCache,
    pub(super) omissions: Omissions,
    /// The files that can change from here on with no sign of it.
    restless: Vec<PathBuf>,
    /// The names of files that have several. The stamp keeps apart two files that had the
    /// same inode one after the other.
    inodes: HashMap<((u64, u64), i64, u32), Vec<PathBuf>>,
}

pub(super) struct Directory {
    pub(super) file: File,
    pub(super) path: PathBuf,
    pub(super) depth: usize,
    /// Its tree in [`Trust::Written`] or [`Trust::Layer`].
    pub(super) guide: Option<ContentId>,
}

/// An entry that exists. `leaf` is absent if it is not one, or is as the cache has it.
pub(super) struct Visited {
    seen: Seen,
    leaf: Option<Box<Node>>,
}

impl Directory {
    pub(super) fn top(root: &Path, guide: Option<ContentId>) -> Result<Self> {
        Ok(Self { file: open_root(root)?, path: PathBuf::new(), depth: 0, guide })
    }
}

impl<'a> Scanner<'a> {
    pub(super) fn new(
        batch: &'a Batch<'a>,
        root: &'a Path,
        coverage: &'a Coverage,
        trust: Trust,
        (known, epoch): (&'a StatCache, Epoch),
    ) -> Result<Self> {
        let home = batch.store().home();
        let home = os::fs::stat_path(home).context("read", home)?.identity;
        let may_lack_change_times =
            filesystems::may_lack_change_times(&open_root(root)?).context("read", root)?;
        let (entries, cache_changed, found) = Default::default();
        Ok(Self {
            batch,
            root,
            coverage,
            trust,
            home,
            start: os::clock::file_clock(),
            may_lack_change_times,
            known,
            epoch,
            entries,
            cache_changed,
            found,
        })
    }

    /// Commits the snapshot of `tree`, whose links are those found and `more`.
    pub(super) fn finish(&self, tree: ContentId, more: Links) -> Result<Scanned> {
        let Found { cache, omissions, restless, inodes } = std::mem::take(&mut *lock(&self.found));
        let links = Links::new(inodes.into_values().chain(more.groups().iter().cloned()));
        let snapshot = Snapshot { root: tree, links };
        let id = snapshot.put(self.batch)?;
        self.batch.commit()?;
        let entries = self.entries.load(Ordering::Relaxed);
        Ok(Scanned { snapshot, id, omissions, cache, entries, epoch: self.epoch, restless })
    }

    pub(super) fn directory(&self, directory: Directory, scope: Scope) -> Result<Seen> {
        let Directory { file, path, .. } = &directory;
        let failed = |cause| unreadable(self.root, path, cause);
        if directory.depth > MAX_DEPTH {
            return Err(too_deep(self.root, path));
        }
        let stat = os::fs::stat(file, b"").map_err(failed)?;
        let known = self.known.listing(path);
        let intact = known.as_ref().filter(|known| known.stamp == Some(Stamp::of(&stat)));
        let mut names: Vec<Cow<[u8]>> = match intact {
            Some(known) => known.entries.iter().map(|(name, _)| Cow::from(&name[..])).collect(),
            None => os::fs::list(file).map_err(failed)?.into_iter().map(Cow::from).collect(),
        };
        names.retain(|name| !is_temporary_name(name));
        let count = names.len() as u64;
        require_few(self.root, self.entries.fetch_add(count, Ordering::Relaxed) + count)?;
        let has_entry = |name: &[u8]| names.binary_search(&Cow::from(name)).is_ok();
        let scope = match self.coverage.judge_opened(scope, path, file, has_entry) {
            Ok(scope) => scope,
            Err(reason) => return Ok(Seen::LeftOut(reason)),
        };

        let guide = directory.guide.map(|id| self.batch.store().tree(id)).transpose()?;
        let visited: Vec<Option<Visited>> = names
            .par_iter()
            .map(|name| {
                let known = known.as_ref().and_then(|known| known.get(name));
                let guide = guide.as_ref().and_then(|tree| tree.get(name));
                self.entry(&directory, name, scope, known, guide)
            })
            .collect::<Result<_>>()?;
        self.batch.store().report(Phase::Saving, names.len() as u64, 0)?;

        let present = || names.iter().zip(&visited).filter_map(|(a, b)| Some((a, b.as_ref()?)));
        let entries: Vec<_> =
            present().map(|(name, entry)| (serde_bytes::Bytes::new(name), entry.seen)).collect();
        if let Some(known) = intact
            && known.entries == entries
            && present().all(|(_, entry)| entry.leaf.is_none())
            && let Some(listing) = self.known.encoded(path)
        {
            lock(&self.found).cache.insert(path, listing)?;
            return Ok(Seen::Directory(known.tree));
        }

        let previous = self
            .batch
            .store()
            .tree_or_empty(known.as_ref().map(|known| Node::Directory(known.tree)).as_ref())?;
        let attributes = read_attributes(file, &stat).map_err(failed)?;
        let nodes = present().map(|(name, entry)| {
            Ok(Entry { name: name.to_vec(), node: entry.node(previous.get(name))? })
        });
        let tree =
            self.batch.put_tree(&Tree { attributes, entries: nodes.collect::<Result<_>>()? })?;
        let listing = encode(&Listing { stamp: self.stamp(&stat), tree, entries })?;
        lock(&self.found).cache.insert(path, &listing)?;
        self.cache_changed.store(true, Ordering::Relaxed);
        Ok(Seen::Directory(tree))
    }

    pub(super) fn entry(
        &self,
        parent: &Directory,
        name: &[u8],
        scope: Scope,
        known: Option<Seen>,
        guide: Option<&Node>,
    ) -> Result<Option<Visited>> {
        if crate::repositories::is_transient_entry(&parent.file, &parent.path, name) {
            return Ok(None);
        }
        let path = os::fs::join(&parent.path, name);
        let failed = |cause| unreadable(self.root, &path, cause);
        for attempt in 1..=ATTEMPTS {
            let stat = match os::fs::stat(&parent.file, name) {
                Ok(stat) => stat,
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                // Such as a dead network mount, which excluding must get past.
                Err(error) => match self.coverage.judge(scope, &path, true) {
                    Err(reason) => {
                        return Ok(Some(self.record(Seen::LeftOut(reason), None, &path)));
                    }
                    Ok(_) => return Err(failed(error)),
                },
            };
            let scope = match self.judge(scope, &path, &stat, guide) {
                Ok(scope) => scope,
                Err(reason) => return Ok(Some(self.record(Seen::LeftOut(reason), None, &path))),
            };
            if stat.file_type() == FileType::Directory {
                let file = match open_readable_directory(&parent.file, name, &stat) {
                    Ok(file) => file,
                    Err(error) if was_replaced(&error) => continue,
                    Err(error) => return self.leave_out(parent, &path, &stat, failed(error)),
                };
                let (depth, guide) = (parent.depth + 1, guide.and_then(Node::as_directory));
                let seen =
                    self.directory(Directory { file, path: path.clone(), depth, guide }, scope)?;
                return Ok(Some(self.record(seen, None, &path)));
            }
            if let Some(seen @ Seen::Leaf { stamp, .. }) = known
                && stamp == Some(Stamp::of(&stat))
            {
                self.record_links(&stat, &path);
                return Ok(Some(self.record(seen, None, &path)));
            }

            let written = guide.filter(|_| matches!(self.trust, Trust::Written(_)));
            let read = leaf::read(
                self.batch,
                &parent.file,
                name,
                self.root,
                &path,
                stat,
                written.and_then(Node::as_file),
            );
            let read = match read {
                Ok(read) => read,
                Err(error) => return self.leave_out(parent, &path, &stat, error),
            };
            let Some(leaf) = read.filter(|leaf| leaf.settled || attempt == ATTEMPTS) else {
                continue;
            };
            if leaf.settled {
                self.record_links(&leaf.stat, &path);
            } else {
                lock(&self.found).omissions.add(Omission::Unsettled, &path);
            }
            let is_restless = !leaf.settled || leaf.has_writer;
            if is_restless {
                lock(&self.found).restless.push(path.clone());
            }
            let stamp = self.stamp(&leaf.stat).filter(|_| !is_restless);
            let seen = Seen::Leaf { stamp, is_database: leaf.is_database };
            return Ok(Some(self.record(seen, Some(leaf.node), &path)));
        }
        // It comes and goes, and was gone each time that it was opened.
        lock(&self.found).restless.push(path);
        Ok(None)
    }

    /// The stamp by which the next scan may take an entry to be unchanged.
    fn stamp(&self, stat: &Stat) -> Option<Stamp> {
        if self.may_lack_change_times && may_change_unseen(stat) {
            return None;
        }
        Stamp::trusted(stat, self.start)
    }

    /// Leaves out an entry that could not be read, or fails with `error` if it may not be.
    fn leave_out(
        &self,
        parent: &Directory,
        path: &Path,
        stat: &Stat,
        error: Error,
    ) -> Result<Option<Visited>> {
        if !may_be_left_out(self.root, path, &parent.file, stat) {
            return Err(error);
        }
        // It cannot be watched either.
        lock(&self.found).restless.push(path.to_owned());
        Ok(Some(self.record(Seen::LeftOut(Reason::Unreadable), None, path)))
    }

    pub(super) fn judge(
        &self,
        scope: Scope,
        path: &Path,
        stat: &Stat,
        guide: Option<&Node>,
    ) -> Result<Scope, Reason> {
        let is_dir = stat.file_type() == FileType::Directory;
        if stat.identity == self.home || crate::belongs_to_a_sandbox(path) {
            return Err(Reason::State);
        }
        let scope = self.coverage.judge(scope, path, is_dir)?;
        let over_cache =
            matches!((self.trust, guide), (Trust::Layer(_), Some(Node::LeftOut(Reason::Cache))));
        match stat.file_type() {
            _ if stat.mount_root => Err(Reason::Mount),
            FileType::Directory if over_cache && scope == Scope::Normal => Err(Reason::Cache),
            FileType::Directory | FileType::RegularFile | FileType::Symlink => Ok(scope),
            _ => Err(Reason::Special),
        }
    }

    fn record(&self, seen: Seen, leaf: Option<Node>, path: &Path) -> Visited {
        match seen {
            // These come and go with plans, and hold nothing of the user's.
            Seen::LeftOut(Reason::State) if crate::belongs_to_a_sandbox(path) => {}
            Seen::LeftOut(Reason::Ceded) => {}
            // In a layer, nearly all of these are the marks of deletions.
            Seen::LeftOut(Reason::Special) if matches!(self.trust, Trust::Layer(_)) => {}
            Seen::LeftOut(reason) => {
                lock(&self.found).omissions.add(Omission::LeftOut(reason), path)
            }
            Seen::Leaf { is_database: true, .. } => {
                lock(&self.found).omissions.add(Omission::Database, path);
            }
            Seen::Leaf { .. } | Seen::Directory(_) => {}
        }
        Visited { seen, leaf: leaf.map(Box::new) }
    }

    fn record_links(&self, stat: &Stat, path: &Path) {
        if stat.links > 1 && stat.file_type() == FileType::RegularFile {
            let key = (stat.identity, stat.mtime.seconds, stat.mtime.nanos);
            lock(&self.found).inodes.entry(key).or_default().push(path.to_owned());
        }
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

fn require_few(root: &Path, entries: u64) -> Result<()> {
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
        let (home, tree) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(tree.path().join("last"), "").unwrap();
        let store = Store::open(home.path(), Default::default()).unwrap();
        let (batch, coverage) =
            (store.batch().unwrap(), Coverage::new(&Default::default()).unwrap());
        let known = (&StatCache::default(), batch.epoch().unwrap());
        let scanner = Scanner::new(&batch, tree.path(), &coverage, Trust::Cache, known).unwrap();
        scanner.entries.store(MAX_ENTRIES - 1, Ordering::Relaxed);
        let scan =
            || scanner.directory(Directory::top(tree.path(), None).unwrap(), Scope::Normal).err();
        assert!(scan().is_none());
        assert!(scan().unwrap().to_string().ends_with("has over 20 million entries"));
    }
}
