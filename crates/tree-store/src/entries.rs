//! Small questions about the entries of a user's directory, which scans and writes share.

use std::{
    fs::File,
    io::{self, ErrorKind as IoKind},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use retake_os::{self as os, Errno, fs::Stat};
use retake_sandbox_core::{Error, IoContext, Result};
use retake_store::tree::Attributes;

/// Opens the root of a tree. A symlink that has taken its place is refused.
pub fn open_root(path: &Path) -> Result<File> {
    os::fs::open_directory_path(path).context("open directory", path)
}

/// Whether there is a directory at `path`, and not a symlink to one.
pub fn is_directory(path: &Path) -> Result<bool> {
    match path.symlink_metadata() {
        Ok(metadata) => Ok(metadata.is_dir()),
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(false),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

/// Whether opening an entry failed because it was removed, or replaced by another type.
pub(crate) fn was_replaced(error: &io::Error) -> bool {
    let errno = os::errno_of(error);
    matches!(errno, Some(Errno::ENOENT | Errno::ELOOP | Errno::ENOTDIR | Errno::ENXIO))
}

/// The attributes of an open file or directory, whose `stat` is known.
pub fn read_attributes(file: &File, stat: &Stat) -> io::Result<Attributes> {
    let flags = os::inode_flags::get(file)?;
    Ok(Attributes { flags, ..Attributes::new(stat, os::xattr::all(file)?) })
}

/// Whether an entry belongs to the user that this process runs as.
pub(crate) fn is_own(stat: &Stat) -> bool {
    os::user::is(stat.uid)
}

/// Whether the last part of `path` is `.git`.
pub(crate) fn is_git_directory(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes() == b".git")
}

/// Whether `path` is a `.git` directory, or lies in one.
pub(crate) fn is_in_git_directory(path: &Path) -> bool {
    path.ancestors().any(is_git_directory)
}
