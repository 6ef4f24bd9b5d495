//! The `Backend` and `Sandbox` of compose projects.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Capabilities, Change, ChangedRow, Committed, Diff, MergedState, Patch, Prepared,
    ResourceType, Result, Sandbox, SandboxRecord, SandboxRequest, SandboxStrategy, SavedMerge,
    SavedState, ServiceEngine, ServicePort, Side, Transition, TreePair, async_trait,
};
use retake_store::{blocking, create_private_directory};
use retake_tree_store::States;

use super::{
    contents::trees,
    create::SHORT_WAIT,
    diff::Comparer,
    layout::{Kind, Layout},
    ports,
    reserve::reserve,
    stack::{Stack, Surroundings, members_of},
};
use crate::{backend::ContainerBackend, engine::json::from_json, state::size::own_bytes};

#[derive(Clone)]
pub(crate) struct ComposeBackend {
    /// That of a stack's containers and volumes.
    pub(crate) parts: ContainerBackend,
    pub(crate) databases: Option<Arc<dyn ServiceEngine>>,
}

impl ComposeBackend {
    fn sandbox(&self, record: &SandboxRecord) -> ComposeSandbox {
        ComposeSandbox { backend: self.clone(), record: record.clone() }
    }
}

#[async_trait]
impl Backend for ComposeBackend {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Snapshot
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        vec![ResourceType::ComposeProject]
    }

    async fn probe(&self, request: &SandboxRequest) -> Result<()> {
        self.reserve(request).await.map(drop)
    }

    async fn probe_machine(&self) -> Result<()> {
        self.parts.probe_machine().await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let (request, databases) = (request.clone(), self.databases.clone());
        blocking(move || reserve(&request, databases.as_deref())).await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let from = from.cloned();
        self.sandbox(record).on_engine(move |stack| stack.create(from.as_ref())).await
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.sandbox(record)))
    }

    /// The names of all that the parts have made start with the stack's own.
    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        self.parts.destroy(record).await
    }
}

struct ComposeSandbox {
    backend: ComposeBackend,
    record: SandboxRecord,
}

impl ComposeSandbox {
    fn databases(&self) -> Option<Arc<dyn ServiceEngine>> {
        self.backend.databases.as_ref().map(|engine| engine.for_this_operation())
    }

    async fn on_states<T: Send + 'static>(
        &self,
        work: impl FnOnce(Comparer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let databases = self.databases();
        let work = move |states: States| work(Comparer { states, databases: databases.as_deref() });
        self.backend.parts.sandbox(&self.record).on_states(work).await
    }

    async fn on_engine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Stack) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let databases = self.databases();
        let sandbox = self.backend.parts.sandbox(&self.record);
        sandbox
            .on_engine(move |whole| {
                let stack = Stack { whole, store: whole.store, engine: &whole.engine, databases };
                stack.with_each_part(|part| {
                    part.remove_stale_helper().and_then(|()| part.end_stale_cut())
                })?;
                work(&stack)
            })
            .await
    }
}

#[async_trait]
impl Sandbox for ComposeSandbox {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities.paths = true;
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        self.on_engine(|stack| {
            // In place, a stack that is down is a state like any other.
            if stack.record().in_place || stack.is_being_rewritten() {
                return Ok(true);
            }
            let Some(members) = members_of(stack.record())? else { return Ok(false) };
            for part in &members.parts {
                let exists = match part.kind {
                    Kind::Service => stack.container(part, Side::Sandbox)?.is_some(),
                    Kind::Volume => stack.engine.has_volume(&stack.name(part, Side::Sandbox))?,
                };
                if !exists {
                    return Ok(false);
                }
            }
            Ok(true)
        })
        .await
    }

    async fn services(&self) -> Result<Vec<(String, Box<dyn Sandbox>)>> {
        let records = self.on_engine(|stack| {
            let layout = match stack.record().in_place {
                true => Layout { parts: stack.find_members()?.parts() },
                false => members_of(stack.record())?.unwrap_or_default(),
            };
            let services = layout.of_kind(Kind::Service);
            services
                .map(|part| Ok((part.label.clone(), stack.record_of(part, Surroundings::of(&[]))?)))
                .collect()
        });
        let records: Vec<(String, SandboxRecord)> = records.await?;
        let open = |(name, record)| {
            (name, Box::new(self.backend.parts.sandbox(&record)) as Box<dyn Sandbox>)
        };
        Ok(records.into_iter().map(open).collect())
    }

    async fn ports(&self) -> Result<Vec<ServicePort>> {
        if !self.record.in_place {
            let record = self.record.clone();
            return blocking(move || ports::kept(&record)).await;
        }
        self.on_engine(|stack| {
            let members = stack.find_members()?;
            let services = members.parts().into_iter().filter(|part| part.kind == Kind::Service);
            Ok(services
                .zip(&members.containers)
                .flat_map(|(part, it)| ports::published(&part.label, it))
                .collect())
        })
        .await
    }

    async fn disk_usage(&self, latest: &SavedState) -> Result<u64> {
        let layout = Layout::of(latest)?;
        self.on_states(move |Comparer { states, .. }| {
            let bytes = layout
                .parts
                .iter()
                .map(|part| own_bytes(states.store, &part.description(states.store)?, &part.state));
            bytes.sum()
        })
        .await
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        self.on_engine(move |stack| {
            // As for a container, this lets a later purge know that there is something to remove.
            create_private_directory(&stack.record().state_dir)?;
            let layout = stack.save(side)?;
            if stack.whole.is_original(side) {
                stack.await_checks(&layout, SHORT_WAIT)?;
            }
            layout.save(stack.store)
        })
        .await
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let (from, to, paths) = (from.clone(), to.clone(), paths.to_vec());
        self.on_states(move |comparer| comparer.diff(&from, &to, &paths)).await
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        let (from, to, path) = (from.clone(), to.clone(), change.path.clone());
        self.on_states(move |comparer| comparer.patch(&from, &to, &path)).await
    }

    async fn changed_rows(
        &self,
        from: &SavedState,
        to: &SavedState,
        change: &Change,
    ) -> Result<Vec<ChangedRow>> {
        let (from, to, path) = (from.clone(), to.clone(), change.path.clone());
        self.on_states(move |comparer| comparer.changed_rows(&from, &to, &path)).await
    }

    async fn trees(&self, from: &SavedState, to: &SavedState) -> Result<Vec<TreePair>> {
        trees(from, to)
    }

    async fn merge_saved(&self, merge: SavedMerge) -> Result<MergedState> {
        self.on_states(move |comparer| comparer.merge_saved(&merge)).await
    }

    async fn prepare(&self, transition: Transition) -> Result<Prepared> {
        self.on_engine(move |stack| stack.prepare(&transition)).await
    }

    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed> {
        let staged = from_json(staged.clone())?;
        self.on_engine(move |stack| stack.commit(&staged)).await
    }

    async fn undo(&self, staged: &serde_json::Value) -> Result<()> {
        let staged = from_json(staged.clone())?;
        self.on_engine(move |stack| stack.undo(&staged)).await
    }

    async fn conclude(&self, staged: &serde_json::Value) -> Result<Vec<String>> {
        let staged = from_json(staged.clone())?;
        self.on_engine(move |stack| stack.conclude(&staged)).await
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        let (state, directory) = (state.clone(), directory.to_owned());
        self.on_states(move |comparer| comparer.export(&state, &directory)).await
    }
}
