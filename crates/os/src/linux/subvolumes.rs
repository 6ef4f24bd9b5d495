//! Subvolumes of btrfs.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
};

use nix::errno::Errno;

use super::filesystems;

/// The number that the top directory of every subvolume has.
const TOP_INODE: u64 = 256;
const REQUESTS: u32 = 0x94;
const SNAPSHOT: libc::Ioctl = libc::_IOW::<Arguments>(REQUESTS, 1);
const DESTROY: libc::Ioctl = libc::_IOW::<Arguments>(REQUESTS, 15);

/// The kernel's `btrfs_ioctl_vol_args`.
#[repr(C)]
struct Arguments {
    source: i64,
    name: [u8; 4088],
}

/// Whether `directory` is the top of a subvolume.
pub fn is_subvolume(directory: &File) -> io::Result<bool> {
    Ok(directory.metadata()?.ino() == TOP_INODE && filesystems::is_btrfs(directory)?)
}

/// Makes `name` in `parent` a writable snapshot of the subvolume `source`, durably. That takes its
/// owner, or root.
pub fn snapshot(source: &File, parent: &File, name: &[u8]) -> Result<(), Errno> {
    request(parent, SNAPSHOT, source.as_raw_fd().into(), name)
}

/// Removes the subvolume `name` of `parent` with all that is in it. That takes root, unless the
/// filesystem is mounted with `user_subvol_rm_allowed`.
pub fn destroy(parent: &File, name: &[u8]) -> Result<(), Errno> {
    request(parent, DESTROY, 0, name)
}

fn request(parent: &File, request: libc::Ioctl, source: i64, name: &[u8]) -> Result<(), Errno> {
    let mut arguments = Arguments { source, name: [0; _] };
    arguments.name.get_mut(..name.len()).ok_or(Errno::ENAMETOOLONG)?.copy_from_slice(name);
    // SAFETY: the directory is open, and both requests read one `Arguments`.
    Errno::result(unsafe { libc::ioctl(parent.as_raw_fd(), request, &arguments) }).map(drop)
}
