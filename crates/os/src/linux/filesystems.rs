//! Telling filesystems apart by what they can be relied on for.

use std::{fs::File, io};

use nix::sys::statfs::fstatfs;

use super::inode_flags;

const EXT: u32 = 0xef53;
const BTRFS: u32 = 0x9123_683e;
const XFS: u32 = 0x5846_5342;
const TMPFS: u32 = 0x0102_1994;
const F2FS: u32 = 0xf2f5_2010;
const ZFS: u32 = 0x2fc1_2fc1;
const BCACHEFS: u32 = 0xca45_1a4e;
const OVERLAY: u32 = 0x794c_7630;
const FUSE: u32 = 0x6573_5546;
const FAT: u32 = 0x4d44;
const EXFAT: u32 = 0x2011_bab0;

fn is_one_of(file: &File, kinds: &[u32]) -> io::Result<bool> {
    Ok(kinds.contains(&(fstatfs(file)?.filesystem_type().0 as u32)))
}

/// Whether every change goes through this kernel's own inodes.
pub fn is_local(file: &File) -> io::Result<bool> {
    is_one_of(file, &[EXT, BTRFS, XFS, TMPFS, F2FS, ZFS, BCACHEFS])
}

/// Whether `directory` is known to take any name, and to keep different names apart.
pub fn takes_any_name(directory: &File) -> io::Result<bool> {
    Ok(is_one_of(directory, &[EXT, BTRFS, XFS, TMPFS, F2FS, BCACHEFS, OVERLAY])?
        && inode_flags::get(directory)? & inode_flags::FOLDS_CASE == 0)
}

pub(super) fn is_btrfs(file: &File) -> io::Result<bool> {
    is_one_of(file, &[BTRFS])
}

/// Whether it may have no ctime, and show the mtime in its place.
pub fn may_lack_change_times(file: &File) -> io::Result<bool> {
    is_one_of(file, &[FUSE, FAT, EXFAT])
}
