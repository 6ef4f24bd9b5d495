//! Deleting trees.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use nix::errno::Errno;
use rayon::prelude::*;

use crate::fs;

/// Where a removal stopped.
#[derive(Debug)]
pub enum Obstacle {
    /// Something is mounted on this directory.
    Mount(PathBuf),
    /// The system refused to remove this entry.
    Refusal(PathBuf, io::Error),
}

/// Deletes `name` in `parent` and everything below it, read-only directories too. It follows no
/// symlink, stops at a mount, and does nothing if there is no such entry. `path` is for the error.
pub fn tree(parent: &File, name: &[u8], path: &Path) -> Result<(), Obstacle> {
    let refused = |cause: io::Error| Obstacle::Refusal(path.to_owned(), cause);
    match fs::unlink(parent, name) {
        Ok(()) | Err(Errno::ENOENT) => return Ok(()),
        Err(Errno::EISDIR) => {}
        Err(error) => return Err(refused(error.into())),
    }
    let stat = fs::stat(parent, name).map_err(refused)?;
    if stat.mount_root {
        return Err(Obstacle::Mount(path.to_owned()));
    }
    if stat.mode & 0o700 != 0o700 {
        fs::open_to_owner(parent, name).map_err(|error| refused(error.into()))?;
    }
    let directory = fs::open_directory(parent, name).map_err(refused)?;
    let names = fs::list(&directory).map_err(refused)?;
    // Threads that unlink in one directory only wait for each other, so jobs are large.
    names
        .par_iter()
        .with_min_len(8)
        .try_for_each(|name| tree(&directory, name, &fs::join(path, name)))?;
    fs::remove_empty_directory(parent, name).map_err(|error| refused(error.into()))
}
