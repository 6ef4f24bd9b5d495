//! Sandboxes of Docker containers, volumes and dev containers.
//!
//! A state is a file tree in the store, as for a directory: a volume's files, or all that a
//! container sees, with its volumes in their places. No image is committed. A container is
//! made anew from its own image, and given what the state has beyond that. A state of an
//! original also describes it, so that it can be recognised, and made again if it is removed.
//!
//! The crate serves retake's other crates, and is not a stable interface.

#[cfg(feature = "backends")]
mod absence;
#[cfg(feature = "backends")]
mod backend;
#[cfg(feature = "backends")]
mod capture;
#[cfg(feature = "backends")]
mod connect;
#[cfg(feature = "backends")]
mod container;
#[cfg(feature = "backends")]
mod create;
#[cfg(feature = "backends")]
mod description;
#[cfg(feature = "backends")]
mod devcontainer;
#[cfg(feature = "backends")]
mod differences;
#[cfg(feature = "backends")]
mod engine;
#[cfg(feature = "backends")]
mod fetch;
#[cfg(feature = "backends")]
mod fill;
#[cfg(feature = "backends")]
mod identity;
#[cfg(feature = "backends")]
mod image;
mod kinds;
#[cfg(feature = "backends")]
mod merge;
#[cfg(feature = "backends")]
mod pause;
#[cfg(feature = "backends")]
mod raw;
#[cfg(feature = "backends")]
mod rewrite;
#[cfg(feature = "backends")]
mod settle;
#[cfg(feature = "backends")]
mod site;
#[cfg(feature = "backends")]
mod spec;
#[cfg(feature = "backends")]
mod tar_entries;
#[cfg(feature = "backends")]
mod tar_in;
#[cfg(feature = "backends")]
mod tar_out;

#[cfg(feature = "backends")]
use std::sync::Arc;

#[cfg(feature = "backends")]
use backend::ContainerBackend;
pub use kinds::KINDS;
#[cfg(feature = "backends")]
use retake_sandbox_core::{Backend, SandboxStrategy};
#[cfg(feature = "backends")]
use retake_tree_store::{GitState, Store};
#[cfg(all(feature = "backends", feature = "testing"))]
pub use tar_in::fuzz;

/// The backends for `snapshot` and `container_snapshot`.
#[cfg(feature = "backends")]
pub fn backends(store: &Arc<Store>, git: Option<&'static dyn GitState>) -> Vec<Arc<dyn Backend>> {
    let backend = |strategy| -> Arc<dyn Backend> {
        Arc::new(ContainerBackend { store: Arc::clone(store), git, strategy })
    };
    vec![backend(SandboxStrategy::Snapshot), backend(SandboxStrategy::ContainerSnapshot)]
}
