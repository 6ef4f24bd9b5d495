//! Making a sandbox of a snapshot that the filesystem takes of the whole original.
//!
//! Its files keep their inodes and times, so the original's scan vouches for them. It also has what
//! no copy has, and that is removed.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use retake_os as os;
use retake_sandbox_core::{ContentId, IoContext, Result, SavedState, Side};
use retake_store::{
    remove_entry,
    tree::{Node, Reason},
};

use super::context::DirectoryContext;
use crate::{
    Scanned, Trust,
    entries::{is_git_directory, open_root, was_replaced},
    repositories::{is_jj_directory, is_repository, is_transient_entry},
    scan::cache::{Seen, Stamp, StatCache},
};

/// A directory that may have entries which a sandbox must not have.
struct Suspect {
    path: PathBuf,
    /// The names of those that the scan has left out. Any other is a lock or the like of git's.
    left_out: Vec<Vec<u8>>,
}

impl DirectoryContext<'_> {
    /// Saves the sandbox, which is a snapshot that was taken after the original was `scanned`.
    pub fn adopt_snapshot(&self, scanned: &Scanned) -> Result<SavedState> {
        scanned.cache.save(self.store, self.sandbox, scanned.epoch)?;
        let (is_as_scanned, has_lost_entries) = rayon::join(
            || {
                open_root(self.original)
                    .map(|top| is_unchanged(&top, Path::new(""), &scanned.cache))
            },
            || self.remove_uncovered_entries(scanned.snapshot.root),
        );
        // Looking at each entry of a new snapshot takes longer than all the rest.
        if !has_lost_entries? && is_as_scanned? {
            return Ok(scanned.state());
        }
        let mut state = self.scan(Side::Sandbox, Trust::Cache)?.state();
        state.not_covered = scanned.omissions.describe();
        Ok(state)
    }

    /// Says whether there were any. Caches stay.
    fn remove_uncovered_entries(&self, tree: ContentId) -> Result<bool> {
        let top = open_root(self.sandbox)?;
        let mut has_removed = false;
        for suspect in self.suspects(PathBuf::new(), tree, false)? {
            has_removed |= self.clear(&top, &suspect)?;
        }
        if has_removed {
            os::data::sync_filesystem(&top).context("sync", self.sandbox)?;
        }
        Ok(has_removed)
    }

    fn suspects(
        &self,
        path: PathBuf,
        id: ContentId,
        is_in_repository: bool,
    ) -> Result<Vec<Suspect>> {
        let tree = self.store.tree(id)?;
        let is_in_repository = is_in_repository
            || is_git_directory(&path)
            || is_jj_directory(&path)
            || is_repository(|name| tree.get(name).is_some());
        let mut suspects = Vec::new();
        let mut left_out = Vec::new();
        for entry in &tree.entries {
            match entry.node {
                Node::Directory(id) => suspects.extend(self.suspects(
                    os::fs::join(&path, &entry.name),
                    id,
                    is_in_repository,
                )?),
                Node::LeftOut(reason) if reason != Reason::Cache => {
                    left_out.push(entry.name.clone())
                }
                _ => {}
            }
        }
        if is_in_repository || !left_out.is_empty() {
            suspects.push(Suspect { path, left_out });
        }
        Ok(suspects)
    }

    /// Says whether it has removed anything. The directory keeps its time and mode.
    fn clear(&self, top: &File, Suspect { path, left_out }: &Suspect) -> Result<bool> {
        let full_path = self.sandbox.join(path);
        let directory =
            match os::fs::open_beneath(top, path).and_then(|it| os::fs::open_directory(it, b".")) {
                // It went between the scan and the snapshot.
                Err(error) if was_replaced(&error) => return Ok(false),
                directory => directory.context("open", &full_path)?,
            };
        let mut names = os::fs::list(&directory).context("read", &full_path)?;
        names.retain(|name| {
            os::fs::is_listed(left_out, name) || is_transient_entry(&directory, path, name)
        });
        if names.is_empty() {
            return Ok(false);
        }
        let before = os::fs::stat(&directory, b"").context("read", &full_path)?;
        let mode = before.mode & 0o7777;
        os::fs::set_mode(&directory, mode | 0o700).context("set the mode of", &full_path)?;
        for name in names {
            remove_entry(&directory, &name, &os::fs::join(&full_path, &name))?;
        }
        let restored = os::fs::set_mtime(&directory, before.mtime)
            .and_then(|()| os::fs::set_mode(&directory, mode));
        restored.context("set the attributes of", &full_path).map(|()| true)
    }
}

/// Whether `directory`, which is at `path`, and all below it still have the stamps in `cache`. What
/// cannot be read has changed.
fn is_unchanged(directory: &File, path: &Path, cache: &StatCache) -> bool {
    let has_stamp = |name: &[u8], stamp: Option<Stamp>| {
        os::fs::stat(directory, name).is_ok_and(|stat| stamp == Some(Stamp::of(&stat)))
    };
    let Some(listing) = cache.listing(path) else { return false };
    has_stamp(b"", listing.stamp)
        && listing.entries.par_iter().all(|(name, seen)| match seen {
            Seen::Leaf { stamp, .. } => has_stamp(name, *stamp),
            Seen::Directory(_) => os::fs::open_directory(directory, name)
                .is_ok_and(|below| is_unchanged(&below, &os::fs::join(path, name), cache)),
            Seen::LeftOut(_) => true,
        })
}
