//! The part of [`fs`](crate::fs) that only Linux has.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd},
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{self, OFlag},
    sys::stat::{Mode, makedev},
    unistd::{Gid, Uid, fchownat},
};
use rustix::fs::{AtFlags, CWD, RenameFlags, StatxAttributes, StatxFlags, StatxTimestamp};

use super::{clock::Time, inode_flags};
use crate::{from_rustix, fs::Stat};

/// The attributes of `name` in `parent`, or of `parent` itself if `name` is empty.
pub fn stat(parent: impl AsFd, name: &[u8]) -> io::Result<Stat> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT;
    let raw = rustix::fs::statx(parent, name, flags, StatxFlags::BASIC_STATS)?;
    if !raw.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
        return Err(io::Error::other("telling mounts from directories needs Linux 5.8 or later"));
    }
    let time = |time: StatxTimestamp| Time { seconds: time.tv_sec, nanos: time.tv_nsec };
    let flag = |attribute, flag| if raw.stx_attributes.contains(attribute) { flag } else { 0 };
    Ok(Stat {
        mode: raw.stx_mode.into(),
        uid: raw.stx_uid,
        gid: raw.stx_gid,
        size: raw.stx_size,
        allocated: raw.stx_blocks.saturating_mul(512),
        identity: (makedev(raw.stx_dev_major.into(), raw.stx_dev_minor.into()), raw.stx_ino),
        links: raw.stx_nlink,
        mtime: time(raw.stx_mtime),
        ctime: time(raw.stx_ctime),
        mount_root: raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
        protection: flag(StatxAttributes::IMMUTABLE, inode_flags::IMMUTABLE)
            | flag(StatxAttributes::APPEND, inode_flags::APPEND_ONLY),
    })
}

/// Swaps two names in a directory atomically.
pub fn exchange(directory: &File, first: &[u8], second: &[u8]) -> Result<(), Errno> {
    rename_with(directory, first, second, RenameFlags::EXCHANGE)
}

/// Puts the file `from` in the place of `to`, atomically. What was there may be left at `from`.
///
/// When a rename replaces a file, ext4 and btrfs start to write the new one out. A swap spares a file
/// that need not last that wait.
pub fn replace_without_flush(from: &Path, to: &Path) -> io::Result<()> {
    // There may be no `to`, and not every filesystem can swap.
    rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::EXCHANGE)
        .or_else(|_| std::fs::rename(from, to))
}

/// Renames within a directory, failing if `to` exists.
pub fn rename_new(directory: &File, from: &[u8], to: &[u8]) -> Result<(), Errno> {
    rename_with(directory, from, to, RenameFlags::NOREPLACE)
}

/// nix has `renameat2` only through glibc, which reports a call that is filtered out (`ENOSYS`) as
/// a filesystem that lacks the flag (`EINVAL`). Callers answer the second with a rename that is not
/// atomic, so they must be able to tell the two apart.
fn rename_with(directory: &File, from: &[u8], to: &[u8], flags: RenameFlags) -> Result<(), Errno> {
    rustix::fs::renameat_with(directory, from, directory, to, flags).map_err(from_rustix)
}

/// A file in `directory` that has no name, and so leaves no trace there.
pub fn unnamed_file(directory: &Path) -> io::Result<File> {
    let flags = OFlag::O_TMPFILE | OFlag::O_RDWR | OFlag::O_CLOEXEC;
    Ok(fcntl::open(directory, flags, Mode::S_IRUSR | Mode::S_IWUSR)?.into())
}

/// A handle on an entry of any type, a symlink too, which gives no access to its content.
pub fn open_handle(parent: &File, name: &[u8]) -> Result<File, Errno> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    fcntl::openat(parent, name, flags, Mode::empty()).map(File::from)
}

/// Sets the user and group of the entry that [`open_handle`] has opened.
pub fn set_owner_by_handle(handle: &File, uid: u32, gid: u32) -> Result<(), Errno> {
    let flags = fcntl::AtFlags::AT_EMPTY_PATH;
    fchownat(handle, "", Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)), flags)
}

/// A short path that leads to an open file or directory for as long as that is open, on the threads
/// that share its descriptor.
pub fn path_through(file: &File) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}
