//! Sandboxes of directories: clones, copies, overlays and snapshots.
//!
//! The crate serves the `retake` crate, and is not a stable interface.

mod clone;
mod copy;
mod outside_repository;
#[cfg(target_os = "linux")]
mod overlay;
mod snapshot;

pub use clone::CopyOnWrite;
pub use copy::FilesystemCopy;
#[cfg(target_os = "linux")]
pub use overlay::OverlayLayer;
pub use snapshot::FromSnapshot;
