//! Running a [`Strategy`] as a `Backend`, off the async runtime.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Capabilities, Change, ChangedRow, Choices, Committed, Diff, Error, ErrorKind, Goal,
    MergedState, Mount, NewOriginal, Patch, Prefer, Prepared, Redirect, Resource, ResourceType,
    Result, Rows, Sandbox, SandboxRecord, SandboxRequest, SandboxStrategy, SavedMerge, SavedState,
    Side, Transition, Value, async_trait,
};
use retake_store::{Store, blocking, random};
use serde::Deserialize;

use crate::{
    cancel::CancelOnDrop,
    context::{DatabaseContext, ReportCache},
    portions::{Portions, merge_saved},
    strategy::{Merge, Purpose, Staged, Strategy},
    versions::Pair,
};

pub(crate) struct DatabaseBackend {
    store: Arc<Store>,
    strategy: Arc<dyn Strategy>,
    reports: Arc<ReportCache>,
}

impl DatabaseBackend {
    pub(crate) fn shared(store: &Arc<Store>, strategy: Arc<dyn Strategy>) -> Arc<dyn Backend> {
        Arc::new(Self { store: Arc::clone(store), strategy, reports: Arc::default() })
    }

    fn sandbox(&self, record: &SandboxRecord) -> DatabaseSandbox {
        let store = Arc::clone(&self.store);
        let reports = Arc::clone(&self.reports);
        DatabaseSandbox {
            strategy: Arc::clone(&self.strategy),
            context: DatabaseContext { store, record: record.clone(), reports },
        }
    }
}

#[async_trait]
impl Backend for DatabaseBackend {
    fn strategy(&self) -> SandboxStrategy {
        self.strategy.sandbox_strategy()
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        vec![self.strategy.resource_type()]
    }

    async fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let strategy = Arc::clone(&self.strategy);
        let request = request.clone();
        blocking(move || strategy.probe(&request)).await
    }

    async fn probe_machine(&self) -> Result<()> {
        let strategy = Arc::clone(&self.strategy);
        blocking(move || strategy.probe_machine()).await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let strategy = Arc::clone(&self.strategy);
        let request = request.clone();
        blocking(move || strategy.reserve(&request)).await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let from = from.cloned();
        self.sandbox(record)
            .run(move |strategy, context| strategy.create(context, from.as_ref()))
            .await
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.sandbox(record)))
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        self.sandbox(record).run(|strategy, context| strategy.destroy(context)).await
    }

    async fn has_original(&self, resource: &Resource) -> Result<Option<bool>> {
        let strategy = Arc::clone(&self.strategy);
        let resource = resource.clone();
        blocking(move || strategy.has_original(&resource)).await
    }

    async fn make_original(&self, request: NewOriginal) -> Result<Vec<String>> {
        let strategy = Arc::clone(&self.strategy);
        self.store.run_apart(move |store| strategy.make_original(store, &request)).await
    }

    async fn adopt_states(
        &self,
        record: &SandboxRecord,
        mut states: Vec<SavedState>,
    ) -> Result<Vec<SavedState>> {
        for state in &mut states {
            self.strategy.adopt_state(record, state);
        }
        Ok(states)
    }
}

struct DatabaseSandbox {
    strategy: Arc<dyn Strategy>,
    context: DatabaseContext,
}

impl DatabaseSandbox {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Strategy, &DatabaseContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let strategy = Arc::clone(&self.strategy);
        let store = self.context.store.for_this_operation();
        let context = DatabaseContext { store, ..self.context.clone() };
        blocking(move || {
            work(&*strategy, &context)
                .map_err(|error| error.with_resource(&context.record.resource.name))
        })
        .await
    }
}

#[async_trait]
impl Sandbox for DatabaseSandbox {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.sql = true;
        capabilities.lasting_states = self.context.record.strategy == SandboxStrategy::Snapshot;
        capabilities.transaction = !capabilities.lasting_states;
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        self.run(|strategy, context| strategy.exists(context)).await
    }

    async fn mounts(&self) -> Result<Vec<Mount>> {
        self.run(|strategy, context| strategy.mounts(context)).await
    }

    async fn redirect(&self) -> Result<Option<Redirect>> {
        self.run(|strategy, context| strategy.redirect(context)).await
    }

    async fn leftovers(&self) -> Result<Vec<String>> {
        self.run(|strategy, context| strategy.leftovers(context)).await
    }

    async fn disk_usage(&self, _latest: &SavedState) -> Result<u64> {
        self.run(|strategy, context| strategy.disk_usage(context)).await
    }

    async fn make_way(&self, side: Side) -> Result<()> {
        self.run(move |strategy, context| strategy.make_way(context, side)).await
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        self.run(move |strategy, context| strategy.save(context, side)).await
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, _: &[PathBuf]) -> Result<Diff> {
        let from = from.clone();
        let to = to.clone();
        self.run(move |strategy, context| {
            let report = strategy.report(context, Pair { old: &from, new: &to })?;
            Ok(report.diff(&context.record.resource.name))
        })
        .await
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        let from = from.clone();
        let to = to.clone();
        let path = change.path.clone();
        self.run(move |strategy, context| {
            let report = strategy.report(context, Pair { old: &from, new: &to })?;
            Ok(report.patch(&path))
        })
        .await
    }

    async fn changed_rows(
        &self,
        from: &SavedState,
        to: &SavedState,
        change: &Change,
    ) -> Result<Vec<ChangedRow>> {
        let from = from.clone();
        let to = to.clone();
        let path = change.path.clone();
        self.run(move |strategy, context| {
            let report = strategy.report(context, Pair { old: &from, new: &to })?;
            Ok(report.changed_rows(&path))
        })
        .await
    }

    async fn merge_saved(&self, merge: SavedMerge) -> Result<MergedState> {
        self.run(move |strategy, context| merge_saved(strategy, context, &merge)).await
    }

    async fn prepare(&self, transition: Transition) -> Result<Prepared> {
        self.run(move |strategy, context| prepare(strategy, context, &transition)).await
    }

    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed> {
        let staged = parse_staged(staged)?;
        self.run(move |strategy, context| commit(strategy, context, staged)).await
    }

    async fn undo(&self, staged: &serde_json::Value) -> Result<()> {
        let staged = parse_staged(staged)?;
        self.run(move |strategy, context| undo(strategy, context, &staged)).await
    }

    async fn conclude(&self, staged: &serde_json::Value) -> Result<Vec<String>> {
        let staged = parse_staged(staged)?;
        self.run(move |strategy, context| strategy.conclude(context, &staged)).await
    }

    async fn was_committed(&self, staged: &serde_json::Value) -> Result<bool> {
        let staged = parse_staged(staged)?;
        self.run(move |strategy, context| strategy.was_written(context, &staged)).await
    }

    async fn sql(&self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>> {
        let script = script.to_owned();
        let parameters = parameters.to_vec();
        // If this future is dropped, so is `waiting`, and that stops the running statement.
        let waiting = CancelOnDrop::default();
        let caller = waiting.caller();
        self.run(move |strategy, context| strategy.sql(context, &script, &parameters, &caller))
            .await
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        let state = state.clone();
        let directory = directory.to_owned();
        self.run(move |strategy, context| strategy.export(context, &state, &directory)).await
    }
}

pub(crate) fn prepare(
    strategy: &dyn Strategy,
    context: &DatabaseContext,
    transition: &Transition,
) -> Result<Prepared> {
    let Transition { side, present, disconnect, choices, .. } = transition;
    let merge = match &transition.goal {
        Goal::Restore(target) => Merge {
            side: *side,
            base: present,
            present,
            incoming: target,
            prefer: None,
            choices,
            portions: Portions::default(),
            purpose: Purpose::Restore,
        },
        Goal::Merge { base, incoming, prefer } => Merge {
            side: *side,
            base,
            present,
            incoming,
            prefer: *prefer,
            choices,
            portions: Portions::default(),
            purpose: Purpose::Merge,
        },
    };
    let planned = strategy.plan(context, &merge)?;
    let report = strategy.report(context, Pair { old: present, new: &planned.to })?;
    let mut prepared = Prepared::default();
    prepared.diff = report.diff(&context.record.resource.name);
    prepared.diff.notes.extend(planned.notes);
    prepared.conflicts = planned.conflicts;
    prepared.needs_conclusion = planned.replaces_database;
    let staged = Staged {
        tag: random()?,
        side: *side,
        from: present.clone(),
        to: planned.to,
        replaces_database: planned.replaces_database,
        merges_rows: planned.merges_rows,
        disconnect: *disconnect,
        is_undo: false,
    };
    prepared.staged = serde_json::to_value(staged).map_err(journal_error)?;
    Ok(prepared)
}

pub(crate) fn commit(
    strategy: &dyn Strategy,
    context: &DatabaseContext,
    staged: Staged,
) -> Result<Committed> {
    let notes = strategy.write(context, &staged)?;
    let mut committed = Committed::from(staged.to);
    committed.notes = notes;
    Ok(committed)
}

/// Merges the inverse of what was written into whatever is there now. Later edits win.
pub(crate) fn undo(
    strategy: &dyn Strategy,
    context: &DatabaseContext,
    staged: &Staged,
) -> Result<()> {
    if !strategy.was_written(context, staged)? {
        return Ok(());
    }
    let present = strategy.save(context, staged.side)?;
    let merge = Merge {
        side: staged.side,
        base: &staged.to,
        present: &present,
        incoming: &staged.from,
        prefer: Some(Prefer::Original),
        choices: Choices::NONE,
        portions: Portions::default(),
        purpose: Purpose::Undo,
    };
    let planned = strategy.plan(context, &merge)?;
    if let Some(conflict) = planned.conflicts.first() {
        let message =
            format!("later work builds on it: in {}, {}", conflict.path.display(), conflict.reason);
        return Err(Error::new(ErrorKind::Database, message));
    }
    let inverse = Staged {
        from: present,
        to: planned.to,
        replaces_database: planned.replaces_database,
        merges_rows: planned.merges_rows,
        is_undo: true,
        ..*staged
    };
    strategy.write(context, &inverse)?;
    Ok(())
}

pub(crate) fn parse_staged(staged: &serde_json::Value) -> Result<Staged> {
    Staged::deserialize(staged).map_err(journal_error)
}

fn journal_error(cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Damaged, "a journal entry is malformed").with_source(cause)
}
