//! The operating system, as far as retake needs it: system calls, durable files, local sockets and
//! interrupts. Nothing here knows of plans, sandboxes or the store.
//!
//! Calls go through nix. Where one goes through rustix or libc, nix lacks it, or a comment says why
//! its version will not do. What only Linux has is in `linux/`, which a port replaces.
//!
//! The crate serves retake's other crates, and is not a stable interface.

#[cfg(not(target_os = "linux"))]
compile_error!("retake runs on Linux only; a port starts with `linux/` in retake-os");

pub mod durable;
pub mod fs;
pub mod interrupt;
#[cfg(target_os = "linux")]
mod linux;
pub mod open_files;
pub mod remove;
pub mod signals;
pub mod socket;
pub mod user;

use std::io;

#[cfg(target_os = "linux")]
pub use linux::{
    apart, background, clock, data, filesystems, inode_flags, inotify, mounts, process, subvolumes,
    xattr,
};
pub use nix::errno::Errno;

/// The number of `error`, if it came from the system.
pub fn errno_of(error: &io::Error) -> Option<Errno> {
    error.raw_os_error().map(Errno::from_raw)
}

/// The error of a call through rustix, as nix would give it.
pub fn from_rustix(error: rustix::io::Errno) -> Errno {
    Errno::from_raw(error.raw_os_error())
}

/// Random bits for an id or a temporary name.
pub fn random() -> io::Result<u64> {
    getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))
}
