//! A quick look at all of a directory that no scan enters.

use std::{fs::File, io, path::Path};

use rayon::prelude::*;
use retake_os::{self as os, clock::Time, fs::FileType};
use retake_store::MAX_DEPTH;

/// What an entry holds, with all below it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Survey {
    pub(crate) entries: u64,
    pub(crate) bytes: u64,
    /// When something there last changed.
    pub(crate) changed: Time,
    /// Whether an entry has another owner or group than this process.
    pub(crate) has_foreign_entry: bool,
    pub(crate) has_mount: bool,
}

impl Survey {
    /// `None` if some of it cannot be read, or goes while it is.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let parent = File::open(path.parent()?).ok()?;
        Self::of_entry(&parent, path.file_name()?.as_encoded_bytes(), 0).ok()
    }

    fn of_entry(parent: &File, name: &[u8], depth: usize) -> io::Result<Self> {
        let stat = os::fs::stat(parent, name)?;
        let own = Self {
            entries: 1,
            bytes: stat.size,
            changed: stat.ctime,
            has_foreign_entry: (stat.uid, stat.gid) != (os::user::uid(), os::user::gid()),
            has_mount: stat.mount_root && depth > 0,
        };
        if stat.file_type() != FileType::Directory || own.has_mount {
            return Ok(own);
        }
        if depth > MAX_DEPTH {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let directory = os::fs::open_directory(parent, name)?;
        let names = os::fs::list(&directory)?;
        let below = names.par_iter().map(|name| Self::of_entry(&directory, name, depth + 1));
        Ok(own.with(below.try_reduce(Self::default, |a, b| Ok(a.with(b)))?))
    }

    fn with(self, other: Self) -> Self {
        Self {
            entries: self.entries + other.entries,
            bytes: self.bytes + other.bytes,
            changed: self.changed.max(other.changed),
            has_foreign_entry: self.has_foreign_entry || other.has_foreign_entry,
            has_mount: self.has_mount || other.has_mount,
        }
    }
}
