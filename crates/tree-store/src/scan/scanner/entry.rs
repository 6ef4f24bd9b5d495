//! Looking at one entry of a directory, which may be changing meanwhile.

use std::{io, path::Path, sync::atomic::Ordering};

use retake_os::{
    self as os,
    fs::{FileType, Stat},
};
use retake_sandbox_core::{Error, Overlay, Result};
use retake_store::{
    lock,
    tree::{Node, Reason},
};

use super::{Directory, LinkedFile, Scanner, Visited};
use crate::{
    entries::{is_own, was_replaced},
    own_names::belongs_to_a_sandbox,
    repositories::is_transient_entry,
    rules::Scope,
    scan::{
        cache::{Seen, Stamp},
        leaf::{self, Leaf},
        omissions::Omission,
        scanned::Trust,
        unreadable::{may_be_left_out, open_readable_directory, unreadable},
    },
};

/// How often an entry that keeps changing is read before the last reading is accepted.
const ATTEMPTS: u32 = 4;

impl Scanner<'_> {
    /// Saves the entry `name` of `parent`. `None` means that there is none. `known` is what the
    /// stat cache has for it, and `reference` its node in [`Directory::reference`].
    pub(in crate::scan) fn entry(
        &self,
        parent: &Directory,
        name: &[u8],
        scope: Scope,
        known: Option<Seen>,
        reference: Option<&Node>,
    ) -> Result<Option<Visited>> {
        if is_transient_entry(&parent.file, &parent.path, name) {
            return Ok(None);
        }
        let path = os::fs::join(&parent.path, name);
        let failed = |cause| unreadable(self.root, &path, cause);
        for attempt in 1..=ATTEMPTS {
            let stat = match os::fs::stat(&parent.file, name) {
                Ok(stat) => stat,
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                // A dead network mount fails here, and it must be possible to exclude one.
                Err(error) => match self.coverage.judge(scope, &path, true) {
                    Err(reason) => {
                        return Ok(Some(self.record(Seen::LeftOut(reason), None, &path)));
                    }
                    Ok(_) => return Err(failed(error)),
                },
            };
            if self.hinders_a_snapshot(&stat) {
                self.suits_a_snapshot.store(false, Ordering::Relaxed);
            }
            let scope = match self.judge(scope, &path, &stat, reference) {
                Ok(scope) => scope,
                Err(reason) => return Ok(Some(self.record(Seen::LeftOut(reason), None, &path))),
            };
            if stat.file_type() == FileType::Directory {
                let file = match open_readable_directory(&parent.file, name, &stat) {
                    Ok(file) => file,
                    Err(error) if was_replaced(&error) => continue,
                    Err(error) => return self.leave_out(parent, &path, &stat, failed(error)),
                };
                let depth = parent.depth + 1;
                let reference = reference.and_then(Node::as_directory);
                let seen = self
                    .directory(Directory { file, path: path.clone(), depth, reference }, scope)?;
                return Ok(Some(self.record(seen, None, &path)));
            }
            if let Some(seen @ Seen::Leaf { stamp, .. }) = known
                && stamp == Some(Stamp::of(&stat))
            {
                self.record_links(&stat, &path);
                return Ok(Some(self.record(seen, None, &path)));
            }

            let written = match self.trust {
                Trust::Written(_) => reference.and_then(Node::as_file),
                Trust::Cache | Trust::Layer(_) => None,
            };
            match leaf::read(self.batch, &parent.file, name, self.root, &path, stat, written) {
                Ok(Some(leaf)) if leaf.settled || attempt == ATTEMPTS => {
                    return Ok(Some(self.record_leaf(leaf, &path)));
                }
                // It changed or was replaced while it was read.
                Ok(_) => {}
                Err(error) => return self.leave_out(parent, &path, &stat, error),
            }
        }
        // It comes and goes, and was gone each time that it was opened.
        lock(&self.found).volatile.push(path);
        Ok(None)
    }

    fn record_leaf(&self, leaf: Leaf, path: &Path) -> Visited {
        if leaf.settled {
            self.record_links(&leaf.stat, path);
        } else {
            lock(&self.found).omissions.add(Omission::Unsettled, path);
        }
        let stamp = if leaf.settled && !leaf.has_writer {
            self.stamp(&leaf.stat)
        } else {
            lock(&self.found).volatile.push(path.to_owned());
            None
        };
        self.record(Seen::Leaf { stamp, is_database: leaf.is_database }, Some(leaf.node), path)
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
        lock(&self.found).volatile.push(path.to_owned());
        Ok(Some(self.record(Seen::LeftOut(Reason::Unreadable), None, path)))
    }

    /// The scope of an entry, or why it is left out.
    pub(in crate::scan) fn judge(
        &self,
        scope: Scope,
        path: &Path,
        stat: &Stat,
        reference: Option<&Node>,
    ) -> Result<Scope, Reason> {
        let is_dir = stat.file_type() == FileType::Directory;
        if stat.identity == self.home || belongs_to_a_sandbox(path) {
            return Err(Reason::State);
        }
        let scope = self.coverage.judge(scope, path, is_dir)?;
        let is_cache_in_lower_layer = matches!(
            (self.trust, reference),
            (Trust::Layer(_), Some(Node::LeftOut(Reason::Cache)))
        );
        match stat.file_type() {
            _ if stat.mount_root && self.has_layer_over_cache(path) => Err(Reason::Cache),
            _ if stat.mount_root => Err(Reason::Mount),
            FileType::Directory if is_cache_in_lower_layer && scope == Scope::Normal => {
                Err(Reason::Cache)
            }
            FileType::Directory | FileType::RegularFile | FileType::Symlink => Ok(scope),
            _ => Err(Reason::Special),
        }
    }

    /// Whether the mount at `path` is the one by which a plan's commands see a cache.
    fn has_layer_over_cache(&self, path: &Path) -> bool {
        let target = self.root.join(path);
        // Without a table, it counts as any other mount. That is left out too.
        os::mounts::own().unwrap_or_default().iter().any(|mount| {
            mount.target == target
                && mount.source.to_string_lossy().starts_with(Overlay::CACHE_PREFIX)
        })
    }

    /// See [`Scanned::suits_a_snapshot`](crate::Scanned::suits_a_snapshot).
    fn hinders_a_snapshot(&self, stat: &Stat) -> bool {
        let is_plain_directory =
            || stat.identity.0 == self.device && (os::user::is_root() || is_own(stat));
        let is_directory = stat.file_type() == FileType::Directory && !stat.mount_root;
        stat.protection != 0 || (is_directory && !is_plain_directory())
    }

    /// Adds the entry to the omissions, if the user should hear of it.
    fn record(&self, seen: Seen, leaf: Option<Node>, path: &Path) -> Visited {
        match seen {
            // These come and go with plans, and hold nothing of the user's.
            Seen::LeftOut(Reason::State) if belongs_to_a_sandbox(path) => {}
            Seen::LeftOut(Reason::Ceded) => {}
            // In an overlay's layer, nearly all of these are whiteouts, which mark deletions.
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
            let key = LinkedFile {
                device_and_inode: stat.identity,
                mtime_seconds: stat.mtime.seconds,
                mtime_nanos: stat.mtime.nanos,
            };
            lock(&self.found).inodes.entry(key).or_default().push(path.to_owned());
        }
    }
}
