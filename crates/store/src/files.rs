//! Making, listing and removing retake's own directories, with errors that name the path.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use retake_os::{self as os, remove::Obstacle};
use retake_sandbox_core::{Error, IoContext, Result};

use crate::fault;

/// Creates a directory, and any missing parents, that only its owner can enter.
pub fn create_private_directory(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).context("create directory", path)
}

/// [`create_private_directory`], for one that must outlast a loss of power.
pub fn create_durable_directory(path: &Path) -> Result<()> {
    let missing = path.ancestors().take_while(|path| !path.exists()).count();
    create_private_directory(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_directory)
}

/// Makes the entries of the directory at `path` durable. The empty path, which is the parent of a
/// bare name, is the current directory.
pub fn sync_directory(path: &Path) -> Result<()> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    os::durable::sync_directory(path).context("sync", path)
}

/// The paths in a directory that may not exist.
pub fn entries_of(directory: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .context("read", directory),
    }
}

/// Deletes `path` and everything below it, read-only directories too. It follows no
/// symlink, stops at a mount, and does nothing if there is no such path.
pub fn remove_tree(path: &Path) -> Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::io("remove", path, ErrorKind::InvalidInput));
    };
    fault::point("remove a tree")?;
    match File::open(parent) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        parent => remove_entry(&parent.context("remove", path)?, name.as_bytes(), path),
    }
}

/// [`remove_tree`] for `name` in `parent`. `path` is for messages.
pub fn remove_entry(parent: &File, name: &[u8], path: &Path) -> Result<()> {
    os::remove::tree(parent, name, path).map_err(|obstacle| match obstacle {
        Obstacle::Refusal(path, cause) => Error::io("remove", path, cause),
        Obstacle::Mount(path) => {
            Error::io("remove", path, io::Error::other("something is mounted there"))
                .with_hint("Unmount it, then try again.")
        }
    })
}

/// Random bits for an id or a temporary name.
pub fn random() -> Result<u64> {
    os::random().map_err(|cause| {
        let message = format!("cannot get random numbers from the system: {cause}");
        Error::new(retake_sandbox_core::ErrorKind::Io, message)
    })
}
