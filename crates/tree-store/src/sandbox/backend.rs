//! A directory strategy, together with the store and the settings that it runs with.

use std::sync::Arc;

use retake_sandbox_core::{Result, SandboxRecord};
use retake_store::Store;

use super::{context::DirectoryContext, states::States, strategy::DirectoryStrategy};
use crate::{GitState, Watching};

/// Runs a [`DirectoryStrategy`] as a [`Backend`](retake_sandbox_core::Backend).
#[derive(Clone)]
pub struct DirectoryBackend {
    pub(super) store: Arc<Store>,
    watching: Option<Watching>,
    pub(crate) strategy: Arc<dyn DirectoryStrategy>,
    pub(crate) git: Option<&'static dyn GitState>,
}

impl DirectoryBackend {
    /// A backend that keeps its states in `store`. Without `watching`, it starts and asks no
    /// watcher.
    pub fn new(
        store: Arc<Store>,
        git: Option<&'static dyn GitState>,
        watching: Option<Watching>,
        strategy: impl DirectoryStrategy,
    ) -> Self {
        Self { store, watching, strategy: Arc::new(strategy), git }
    }

    pub(crate) fn states<'a>(&self, context: &DirectoryContext<'a>) -> States<'a> {
        let are_sparse = self.strategy.has_sparse_states();
        States { store: context.store, record: context.record, git: self.git, are_sparse }
    }

    /// Runs blocking work on the sandbox of `record`.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        record: &SandboxRecord,
        work: impl FnOnce(&Self, &DirectoryContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let backend = self.clone();
        let record = record.clone();
        let work = move |store: &Store| {
            work(&backend, &DirectoryContext::new(store, &record, backend.watching.as_ref())?)
                .map_err(|error| error.with_resource(&record.resource.name))
        };
        self.store.run(work).await
    }
}
