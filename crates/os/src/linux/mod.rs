//! Calls that only Linux has.

pub mod apart;
pub mod background;
pub mod clock;
pub mod data;
pub(crate) mod entries;
pub mod filesystems;
pub mod inode_flags;
pub mod inotify;
pub mod mounts;
pub mod process;
pub(crate) mod sockets;
pub mod subvolumes;
pub mod xattr;
