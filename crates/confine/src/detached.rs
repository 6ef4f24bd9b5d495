//! Copies of mounts that are attached nowhere. nix lacks these calls.
#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::errno::Errno;
use retake_os::from_rustix;
use rustix::{
    fs::CWD,
    mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree},
};

const CLONE: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC);

/// A copy of the mounts at and below `path`.
pub(crate) fn clone_tree(path: &CStr) -> Result<OwnedFd, Errno> {
    open_tree(CWD, path, CLONE | OpenTreeFlags::AT_RECURSIVE).map_err(from_rustix)
}

/// A mount of the symlink at `path` itself.
pub(crate) fn clone_symlink(path: &CStr) -> Result<OwnedFd, Errno> {
    open_tree(CWD, path, CLONE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW).map_err(from_rustix)
}

/// [`clone_tree`], for a copy through which nothing can be written. A mount that is made later does
/// not appear in it, since that would be writable.
pub(crate) fn clone_read_only(path: &CStr) -> Result<OwnedFd, Errno> {
    restrict(clone_tree(path)?, libc::MOUNT_ATTR_RDONLY)
}

/// A mount of a file that nobody can open, not even root.
pub(crate) fn unopenable_file() -> Result<OwnedFd, Errno> {
    restrict(clone_tree(c"/dev/null")?, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
}

fn restrict(tree: OwnedFd, attr_set: u64) -> Result<OwnedFd, Errno> {
    let propagation = nix::mount::MsFlags::MS_PRIVATE.bits() as _;
    let change = libc::mount_attr { attr_set, attr_clr: 0, propagation, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let (descriptor, size) = (tree.as_raw_fd(), size_of_val(&change));
    // SAFETY: the call reads an empty string, and `size` bytes of `change`.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, descriptor, c"".as_ptr(), flags, &change, size)
    })?;
    Ok(tree)
}

/// Mounts such a copy at `target`.
pub(crate) fn attach(tree: &OwnedFd, target: &CStr) -> Result<(), Errno> {
    move_mount(tree, c"", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).map_err(from_rustix)
}
