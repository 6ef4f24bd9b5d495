//! Making, opening and destroying directory sandboxes.

use std::{ffi::OsStr, sync::Arc};

use retake_sandbox_core::{
    Backend, Location, NewOriginal, Resource, ResourceType, Result, SUPPORT_TABLE, Sandbox,
    SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, async_trait,
};
use retake_store::Store;

use super::{
    backend::DirectoryBackend, context::path_of, new_original, opened::DirectorySandbox,
    transition::restore,
};
use crate::{Coverage, forget_directory, repositories::snapshot_to_write_out};

#[async_trait]
impl Backend for DirectoryBackend {
    fn strategy(&self) -> SandboxStrategy {
        self.strategy.strategy()
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        let strategy = self.strategy();
        let types = SUPPORT_TABLE.iter().map(|row| row.resource_type.clone());
        types.filter(|kind| kind.is_directory() && kind.strategies().contains(&strategy)).collect()
    }

    async fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let strategy = Arc::clone(&self.strategy);
        let request = request.clone();
        let probe = move |store: &Store| {
            Coverage::new(&request.rules)?;
            strategy.probe(store, &request, path_of(&request.resource.location)?)
        };
        self.store.run(probe).await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let original = path_of(&request.resource.location)?.to_owned();
        // The sandbox has the original's own name, since tools name things after it.
        let name = original.file_name().unwrap_or(OsStr::new("root"));
        let sandbox = if request.in_place {
            original.clone()
        } else {
            request.state_dir.join("tree").join(name)
        };
        let mut record = SandboxRecord::new(request, self.strategy(), Location::Path(sandbox));
        let strategy = Arc::clone(&self.strategy);
        let reserve = move |store: &Store| {
            strategy.reserve(store, &mut record, &original)?;
            Ok(record)
        };
        self.store.run(reserve).await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let from = from.cloned();
        self.run(record, move |backend, context| {
            let Some(from) = from else { return backend.strategy.create(context, None) };
            let snapshot = snapshot_to_write_out(context.store, &from)?;
            let created = backend.strategy.create(context, Some(&snapshot))?;
            restore(backend, context, created, from)
        })
        .await
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(DirectorySandbox { backend: self.clone(), record: record.clone() }))
    }

    async fn has_original(&self, resource: &Resource) -> Result<Option<bool>> {
        let path = path_of(&resource.location)?.to_owned();
        self.store.run(move |_| new_original::exists(&path).map(Some)).await
    }

    async fn make_original(&self, request: NewOriginal) -> Result<Vec<String>> {
        let make = move |store: &Store| {
            new_original::make(store, path_of(&request.resource.location)?, &request.state)
        };
        self.store.run(make).await.map(|()| Vec::new())
    }

    async fn set_aside(&self, record: &SandboxRecord) -> Result<()> {
        self.run(record, |backend, context| backend.strategy.set_aside(context)).await
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        self.run(record, |backend, context| {
            backend.strategy.destroy(context)?;
            if context.record.in_place {
                Ok(())
            } else {
                forget_directory(context.store, context.sandbox)
            }
        })
        .await
    }
}
