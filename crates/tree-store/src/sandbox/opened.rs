//! The [`Sandbox`] of every directory strategy.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Capabilities, Change, Committed, Diff, MergedState, Mount, Patch, Prepared, ResourceType,
    Result, Sandbox, SandboxRecord, SavedMerge, SavedState, Side, Transition, TreePair, Watch,
    async_trait,
};

use super::{
    backend::DirectoryBackend,
    context::DirectoryContext,
    missing_root,
    transition::{self, Staged},
};
use crate::{populate, repositories::snapshot_to_write_out, sandbox::in_use::refuse_removal};

pub(crate) struct DirectorySandbox {
    pub(crate) backend: DirectoryBackend,
    pub(crate) record: SandboxRecord,
}

#[async_trait]
impl Sandbox for DirectorySandbox {
    fn capabilities(&self) -> Capabilities {
        let is_checkout = self.record.resource.resource_type == ResourceType::GitCheckout;
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities.paths = true;
        capabilities.history = is_checkout && !self.record.in_place && self.backend.git.is_some();
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        // In place, a directory that has been removed is a state like any other.
        let exists = |backend: &DirectoryBackend, context: &DirectoryContext| {
            Ok(missing_root::is_gone(context) || backend.strategy.exists(context)?)
        };
        self.backend.run(&self.record, exists).await
    }

    async fn require_unused(&self) -> Result<()> {
        self.backend.run(&self.record, |_, context| refuse_removal(context)).await
    }

    async fn mounts(&self) -> Result<Vec<Mount>> {
        if self.record.in_place {
            return Ok(Vec::new());
        }
        self.backend.run(&self.record, |backend, context| backend.strategy.mounts(context)).await
    }

    async fn doubts_after_command(&self) -> Result<Vec<String>> {
        self.backend
            .run(&self.record, |backend, context| backend.strategy.doubts_after_command(context))
            .await
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        let save = move |backend: &DirectoryBackend, context: &DirectoryContext| {
            if missing_root::is_gone(context) {
                return missing_root::state(context);
            }
            backend.strategy.scan(context, side)
        };
        self.backend.run(&self.record, save).await
    }

    async fn save_watched(&self, watch: Watch) -> Result<SavedState> {
        let save = move |backend: &DirectoryBackend, context: &DirectoryContext| {
            if missing_root::is_gone(context) {
                return missing_root::state(context);
            }
            backend.strategy.scan_sandbox(context, watch)
        };
        self.backend.run(&self.record, save).await
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let from = from.clone();
        let to = to.clone();
        let paths = paths.to_vec();
        self.backend
            .run(&self.record, move |backend, context| {
                backend.states(context).diff(&from, &to, &paths)
            })
            .await
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        let from = from.clone();
        let to = to.clone();
        let path = change.path.clone();
        self.backend
            .run(&self.record, move |backend, context| {
                backend.states(context).patch(&from, &to, &path)
            })
            .await
    }

    async fn trees(&self, from: &SavedState, to: &SavedState) -> Result<Vec<TreePair>> {
        Ok(vec![TreePair::of_root(from, to)])
    }

    async fn merge_saved(&self, merge: SavedMerge) -> Result<MergedState> {
        self.backend
            .run(&self.record, move |backend, context| backend.states(context).merge_saved(&merge))
            .await
    }

    async fn prepare(&self, request: Transition) -> Result<Prepared> {
        self.backend
            .run(&self.record, move |backend, context| {
                transition::prepare(backend, context, &request)
            })
            .await
    }

    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed> {
        let staged = Staged::parse(staged)?;
        self.backend
            .run(&self.record, move |backend, context| staged.commit(backend, context))
            .await
    }

    async fn undo(&self, staged: &serde_json::Value) -> Result<()> {
        let staged = Staged::parse(staged)?;
        self.backend.run(&self.record, move |backend, context| staged.undo(backend, context)).await
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        let state = state.clone();
        let directory = directory.to_owned();
        self.backend
            .run(&self.record, move |_, DirectoryContext { store, .. }| {
                populate(store, &snapshot_to_write_out(store, &state)?, &directory, None)
            })
            .await
    }
}
