//! Sandboxes of directories: clones, copies, overlays and snapshots; and the layer over all else.
//!
//! The crate serves the `retake` crate, and is not a stable interface.

mod clone;
mod copy;
#[cfg(target_os = "linux")]
mod outside;
mod outside_repository;
#[cfg(target_os = "linux")]
mod overlay;
mod snapshot;
mod survey;
#[cfg(target_os = "linux")]
mod upper_layer;

pub use clone::CopyOnWrite;
pub use copy::FilesystemCopy;
#[cfg(target_os = "linux")]
pub use outside::OutsideBackend;
#[cfg(target_os = "linux")]
pub use overlay::OverlayLayer;
pub use snapshot::FromSnapshot;
