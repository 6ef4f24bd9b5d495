//! Space for work in progress. Its owner holds a lock on it, so what a killed process has left
//! can be told from what is in use.

use std::{
    fs::{self, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Error, IoContext, Result};

use crate::{Store, create_private_directory, entries_of, object::encode, random, remove_tree};

const PINS: &str = "pins";
const RESERVED_BYTES: u64 = 512 << 10;

/// A directory that is removed when this is dropped, or else by a later process.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is found by `clear_scratch`, which reports why.
        fs::remove_dir_all(&self.path).ok();
    }
}

/// The locked directory, unless it is in use or gone.
fn claim(path: &Path) -> Result<Option<File>> {
    let directory = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        directory => directory.context("open", path)?,
    };
    match directory.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", path, cause)),
        Ok(()) => {
            let opened = directory.metadata().context("read", path)?.ino();
            Ok(path.metadata().is_ok_and(|found| found.ino() == opened).then_some(directory))
        }
    }
}

impl Store {
    fn scratch_space(&self) -> PathBuf {
        self.home.join("cache/scratch")
    }

    /// Makes an empty directory.
    pub fn scratch(&self) -> Result<Scratch> {
        loop {
            let path = self.scratch_space().join(format!("{:016x}", random()?));
            create_private_directory(&path)?;
            // Until it is locked, another process may take it for abandoned.
            if let Some(lock) = claim(&path)? {
                return Ok(Scratch { path, _lock: lock });
            }
        }
    }

    /// Sets room aside, so that ending an operation does not find the disk full.
    pub fn reserve_room(&self) -> Result<Scratch> {
        let scratch = self.scratch()?;
        let path = scratch.path().join("room");
        let reserved =
            File::create(&path).and_then(|file| os::data::allocate(&file, RESERVED_BYTES));
        reserved.context("set room aside in", &self.home).map(|()| scratch)
    }

    /// Removes the scratch directories of processes that have died.
    pub fn clear_scratch(&self) -> Result<()> {
        for path in entries_of(&self.scratch_space())? {
            if let Some(_lock) = claim(&path)? {
                remove_tree(&path)?;
            }
        }
        Ok(())
    }

    /// Replaces a file under `cache`. It is not synced, so its reader must cope with a torn one.
    pub fn write_cache(&self, path: &Path, parts: &[&[u8]]) -> Result<()> {
        let scratch = self.scratch()?;
        let unfinished = scratch.path().join("new");
        let write = |mut file: File| {
            parts.iter().try_for_each(|part| std::io::Write::write_all(&mut file, part))
        };
        File::create(&unfinished)
            .and_then(write)
            .and_then(|()| os::fs::replace_without_flush(&unfinished, path))
            .context("write", path)
    }

    /// Keeps these snapshots from being collected while the result lives.
    pub fn pin(&self, snapshots: &[ContentId]) -> Result<Scratch> {
        let scratch = self.scratch()?;
        let path = scratch.path().join(PINS);
        fs::write(&path, encode(&snapshots)?).context("write", &path).map(|()| scratch)
    }

    /// The snapshots that living processes have pinned.
    pub fn pinned(&self) -> Result<Vec<ContentId>> {
        let mut pinned = Vec::new();
        for directory in entries_of(&self.scratch_space())? {
            let path = directory.join(PINS);
            match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                _ if claim(&directory)?.is_some() => {}
                // One that is still being written is read again before anything is collected.
                bytes => pinned.extend(
                    postcard::from_bytes::<Vec<ContentId>>(&bytes.context("read", &path)?)
                        .unwrap_or_default(),
                ),
            }
        }
        Ok(pinned)
    }
}
