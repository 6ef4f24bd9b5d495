//! Small questions about the entries of a user's directory, which scans and writes share.

use std::{fs::File, io, os::unix::ffi::OsStrExt, path::Path};

use retake_os::{self as os, fs::Stat};
use retake_sandbox_core::{IoContext, Result};
use retake_store::tree::Attributes;

/// Opens the root of a tree. A symlink that has taken its place is refused.
pub fn open_root(path: &Path) -> Result<File> {
    os::fs::open_directory_path(path).context("open directory", path)
}

/// The attributes of an open file or directory, whose `stat` is known.
pub(crate) fn read_attributes(file: &File, stat: &Stat) -> io::Result<Attributes> {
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
