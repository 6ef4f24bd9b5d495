//! The backends of this crate.

use std::{ffi::OsString, sync::Arc};

use retake_sandbox_core::{Backend, SandboxStrategy, ServiceEngine};
use retake_store::Store;
use retake_tree_store::GitState;

use crate::{backend::ContainerBackend, compose::ComposeBackend};

/// The backends for `snapshot` and `container_snapshot`. `databases` reads the rows of a compose
/// project's servers, if this build can. `keeper` is the command that runs
/// [`print_fingerprints`](crate::print_fingerprints) on its last argument.
pub fn backends(
    store: &Arc<Store>,
    git: Option<&'static dyn GitState>,
    databases: Option<Arc<dyn ServiceEngine>>,
    keeper: Option<Vec<OsString>>,
) -> Vec<Arc<dyn Backend>> {
    let backend = |strategy| ContainerBackend {
        store: Arc::clone(store),
        git,
        strategy,
        keeper: keeper.clone(),
    };
    vec![
        Arc::new(backend(SandboxStrategy::Snapshot)),
        Arc::new(backend(SandboxStrategy::ContainerSnapshot)),
        Arc::new(ComposeBackend { parts: backend(SandboxStrategy::Snapshot), databases }),
    ]
}
