//! Copies of mounts that are attached nowhere. nix lacks these calls.

use std::{ffi::CStr, os::fd::OwnedFd};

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

/// Mounts such a copy at `target`.
pub(crate) fn attach(tree: &OwnedFd, target: &CStr) -> Result<(), Errno> {
    move_mount(tree, c"", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).map_err(from_rustix)
}
