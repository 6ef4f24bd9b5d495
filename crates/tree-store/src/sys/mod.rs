//! The operating system, as far as the rest of the crate needs it.
//!
//! What POSIX offers is here. Everything else is in `linux`, which a port replaces.

#[cfg(target_os = "linux")]
mod linux;
mod open_files;

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

#[cfg(target_os = "linux")]
pub use linux::*;
pub use open_files::{raise_open_file_limit, restore_open_file_limit};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use rustix::{
    fs::{Dir, FileType, Mode, OFlags, openat},
    process,
};

use crate::tree::Time;

#[cfg(not(target_os = "linux"))]
compile_error!("retake runs on Linux only; a port starts with `sys/linux.rs` in retake-tree-store");

/// The attributes of a directory entry.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    /// The type and permission bits.
    pub mode: u32,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The length in bytes.
    pub size: u64,
    /// The bytes that it occupies on disk.
    pub allocated: u64,
    /// The device and inode numbers.
    pub identity: (u64, u64),
    /// The number of hard links.
    pub links: u32,
    /// When the content last changed, as programs may set it.
    pub mtime: Time,
    /// When anything about it last changed.
    pub ctime: Time,
    /// Whether something is mounted here.
    pub mount_root: bool,
    /// Those of its flags that make it immutable or append-only.
    pub(crate) protection: u32,
}

impl Stat {
    /// The type bits of the mode.
    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }
}

/// `directory` followed by `name`.
pub fn join(directory: &Path, name: &[u8]) -> PathBuf {
    directory.join(OsStr::from_bytes(name))
}

/// Opens the directory `name` in `parent`, never through a symlink.
pub fn open_directory(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?.into())
}

/// Opens the root of a tree. A symlink that has taken its place is refused.
pub fn open_root(path: &Path) -> Result<File> {
    open_directory(rustix::fs::CWD, path.as_os_str().as_bytes()).context("open directory", path)
}

/// Opens a directory below `root` one name at a time, so that no symlink is followed.
pub fn open_beneath(root: &File, path: &Path) -> io::Result<File> {
    path.iter().try_fold(open_directory(root, b".")?, |parent, name| {
        open_directory(&parent, name.as_bytes())
    })
}

/// Opens `name` in `parent` for reading, without following a symlink or waiting on a FIFO.
pub fn open_file(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?.into())
}

/// [`open_file`], for writing too.
pub(crate) fn open_for_writing(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    let flags =
        OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?.into())
}

/// Creates `name` in `parent`, where nothing may be yet, for its owner alone.
pub fn create_file(parent: impl AsFd, name: &[u8]) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}

/// The names in a directory, sorted.
pub fn list(directory: &File) -> io::Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(directory)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(name.to_vec()),
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// Whether exactly `name` is among the sorted `names`. Looking it up on disk could find another
/// name that differs in case.
pub(crate) fn is_listed(names: &[Vec<u8>], name: &[u8]) -> bool {
    names.binary_search_by(|listed| listed.as_slice().cmp(name)).is_ok()
}

/// Makes the entries of the directory at `path` durable. The empty path, which is the parent of a
/// bare name, is the current directory.
pub fn sync_directory(path: &Path) -> Result<()> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    File::open(path).and_then(|directory| directory.sync_all()).context("sync", path)
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    static ROOT: LazyLock<bool> = LazyLock::new(|| process::geteuid().is_root());
    *ROOT
}

/// Whether this process runs as the user `uid`.
pub(crate) fn is_user(uid: u32) -> bool {
    static USER: LazyLock<u32> = LazyLock::new(|| process::geteuid().as_raw());
    uid == *USER
}

/// Whether an entry belongs to the user that this process runs as.
pub(crate) fn is_own(stat: &Stat) -> bool {
    is_user(stat.uid)
}

/// Whether this process may give one of its files this owner and group.
pub fn may_own(uid: u32, gid: u32) -> bool {
    static USER: LazyLock<(u32, Vec<u32>)> = LazyLock::new(|| {
        let mut groups = process::getgroups().unwrap_or_default();
        groups.push(process::getegid());
        (process::geteuid().as_raw(), groups.into_iter().map(|gid| gid.as_raw()).collect())
    });
    is_root() || (uid == USER.0 && USER.1.contains(&gid))
}

/// Random bits for an id or a temporary name.
pub fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot get random numbers from the system: {cause}"))
    })
}

/// Whether the filesystem of `file` has room for `bytes`, and as much again.
pub fn has_room(file: &File, bytes: u64) -> io::Result<bool> {
    let found = rustix::fs::fstatvfs(file)?;
    Ok(found.f_bavail.saturating_mul(found.f_frsize) / 2 > bytes)
}
