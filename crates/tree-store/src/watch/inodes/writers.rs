//! Finding the files that are open for writing. A store to a mapping of one causes no event.
//!
//! An event tells that a file was opened, and not how. So each such file is asked, by a lease.

use std::fs::File;

use retake_os::{self as os, fs::Stat};

use super::{Breakdown, FULL_QUEUE, Id, Inode, Inodes, Kind, Name};
use crate::scan::cache::Stamp;

const FILES_AT_ONCE: usize = 128;
/// Each of them is looked at for every answer.
const MAX_MAYBE_WRITTEN: usize = 2000;
/// Looking at a file opens it, so two watchers of one file would set each other off for ever.
const MAX_LOOKS: u8 = 4;

/// The directory that was opened last, since the next file is likely to lie there too.
struct LastParent {
    id: Id,
    /// Absent if it has moved.
    opened: Option<File>,
}

impl Inodes {
    /// A file that is put off has been looked at since the last barrier, and will be after the next.
    pub(super) fn was_opened(&mut self, id: Id) {
        match self.looks.get(&id) {
            Some(MAX_LOOKS..) => self.deferred.insert(id),
            _ => self.opened.insert(id),
        };
    }

    pub(super) fn find_some_writers(&mut self) -> Result<(), Breakdown> {
        let mut parent = None;
        let mut files = Vec::new();
        for id in self.opened.iter().take(FILES_AT_ONCE).copied() {
            files.push((
                id,
                self.at_leaf(id, &mut parent, |parent, name| os::fs::open_file(parent, name))?,
            ));
        }
        // That takes in our own opening. Any that comes later has an event of its own, and any
        // that came before shows in the lease.
        while self.read_events()?.count >= FULL_QUEUE {}
        for (id, file) in files {
            self.opened.remove(&id);
            self.deferred.remove(&id);
            let looks = self.looks.entry(id).or_default();
            *looks = looks.saturating_add(1);
            let Some(inode) = self.inodes.get(&id) else { continue };
            let stat = file.as_ref().and_then(|file| os::fs::stat(file, b"").ok());
            let stat = stat.filter(|stat| stat.identity == inode.identity);
            if stat.and(file).and_then(|file| os::data::has_writer(&file)) == Some(false) {
                // The last writer's closing has an event.
                self.maybe_written.remove(&id);
                self.set_time(id, stat);
            } else {
                self.maybe_written.insert(id);
            }
        }
        if self.maybe_written.len() > MAX_MAYBE_WRITTEN {
            return Err(Breakdown::Unable(
                "too many of its files are open for writing, or belong to others".into(),
            ));
        }
        Ok(())
    }

    /// Notes those of the files in `maybe_written` whose times have moved, which is all that a scan sees.
    pub(super) fn check_maybe_written(&mut self) -> Result<(), Breakdown> {
        let mut parent = None;
        for id in self.maybe_written.clone() {
            let stat = self.at_leaf(id, &mut parent, |parent, name| os::fs::stat(parent, name))?;
            let before = self.set_time(id, stat);
            if before.is_none() || before != stat.map(|stat| stat.ctime) {
                self.leaf_changed(id);
            }
        }
        Ok(())
    }

    /// Records a file's ctime, and returns the one before.
    fn set_time(&mut self, id: Id, stat: Option<Stat>) -> Option<retake_store::tree::Time> {
        let Inode { kind: Kind::Leaf { ctime }, .. } = self.inodes.get_mut(&id)? else {
            return None;
        };
        let stat = stat.filter(|stat| Stamp::trusted(stat, os::clock::file_clock()).is_some());
        std::mem::replace(ctime, stat.map(|stat| stat.ctime))
    }

    /// Calls `action` on a name of the file, if that can be reached.
    fn at_leaf<T>(
        &self,
        id: Id,
        parent: &mut Option<LastParent>,
        action: impl FnOnce(&File, &[u8]) -> std::io::Result<T>,
    ) -> Result<Option<T>, Breakdown> {
        let Some(Name { directory, entry: name }) =
            self.inodes.get(&id).and_then(|inode| inode.names.first())
        else {
            return Ok(None);
        };
        if parent.as_ref().is_none_or(|last| last.id != *directory) {
            *parent = Some(LastParent { id: *directory, opened: self.open(*directory)? });
        }
        Ok(parent.as_ref().and_then(|parent| action(parent.opened.as_ref()?, name).ok()))
    }
}
