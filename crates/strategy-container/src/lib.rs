//! Sandboxes of Docker containers, volumes and dev containers.
//!
//! A state is a file tree in the store, as for a directory: a volume's files, or all that a
//! container sees, with its volumes in their places. No image is committed. A container is
//! made anew from its own image, and given what the state has beyond that. A state of an
//! original also describes it, so that it can be recognised, and made again if it is removed.
//!
//! The crate serves retake's other crates, and is not a stable interface.

mod absence;
mod backend;
mod capture;
mod connect;
mod container;
mod create;
mod description;
mod devcontainer;
mod differences;
mod engine;
mod fetch;
mod fill;
mod identity;
mod image;
mod merge;
mod pause;
mod raw;
mod rewrite;
mod settle;
mod site;
mod spec;
mod tar_entries;
mod tar_in;
mod tar_out;

use std::sync::Arc;

use backend::ContainerBackend;
use retake_sandbox_core::{Backend, SandboxStrategy};
use retake_tree_store::{GitState, Store};
#[cfg(feature = "testing")]
pub use tar_in::fuzz;

/// The backends for `snapshot` and `container_snapshot`.
pub fn backends(store: &Arc<Store>, git: Option<&'static dyn GitState>) -> Vec<Arc<dyn Backend>> {
    let backend = |strategy| -> Arc<dyn Backend> {
        Arc::new(ContainerBackend { store: Arc::clone(store), git, strategy })
    };
    vec![backend(SandboxStrategy::Snapshot), backend(SandboxStrategy::ContainerSnapshot)]
}
