//! Running a [`Strategy`] as a `Backend`, off the async runtime.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Capabilities, Change, Committed, Diff, Error, ErrorKind, Goal, Mount, Patch, Prefer,
    Prepared, ResourceType, Result, Rows, Sandbox, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Side, Transition, Value, async_trait,
};
use retake_tree_store::{Store, blocking, sys};
use serde::Deserialize;

use crate::{
    cancel::Caller,
    strategy::{Merge, Purpose, Site, Staged, Strategy},
};

pub(crate) struct DatabaseBackend {
    store: Arc<Store>,
    strategy: Arc<dyn Strategy>,
    reports: Arc<crate::strategy::Reports>,
}

impl DatabaseBackend {
    pub(crate) fn shared(store: &Arc<Store>, strategy: impl Strategy) -> Arc<dyn Backend> {
        Arc::new(Self {
            store: Arc::clone(store),
            strategy: Arc::new(strategy),
            reports: Arc::default(),
        })
    }

    fn sandbox(&self, record: &SandboxRecord) -> DatabaseSandbox {
        let (store, reports) = (Arc::clone(&self.store), Arc::clone(&self.reports));
        DatabaseSandbox {
            strategy: Arc::clone(&self.strategy),
            site: Site { store, record: record.clone(), reports },
        }
    }
}

#[async_trait]
impl Backend for DatabaseBackend {
    fn strategy(&self) -> SandboxStrategy {
        self.strategy.names().1
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        vec![self.strategy.names().0]
    }

    async fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let (strategy, request) = (Arc::clone(&self.strategy), request.clone());
        blocking(move || strategy.probe(&request)).await
    }

    async fn probe_machine(&self) -> Result<()> {
        let strategy = Arc::clone(&self.strategy);
        blocking(move || strategy.probe_machine()).await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let (strategy, request) = (Arc::clone(&self.strategy), request.clone());
        blocking(move || strategy.reserve(&request)).await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let from = from.cloned();
        self.sandbox(record).run(move |strategy, site| strategy.create(site, from.as_ref())).await
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.sandbox(record)))
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        self.sandbox(record).run(|strategy, site| strategy.destroy(site)).await
    }
}

struct DatabaseSandbox {
    strategy: Arc<dyn Strategy>,
    site: Site,
}

impl DatabaseSandbox {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Strategy, &Site) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (strategy, site) = (Arc::clone(&self.strategy), self.site.clone());
        blocking(move || {
            work(&*strategy, &site).map_err(|error| error.with_resource(&site.record.resource.name))
        })
        .await
    }
}

#[async_trait]
impl Sandbox for DatabaseSandbox {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.sql = true;
        capabilities.lasting_states = self.site.record.strategy == SandboxStrategy::Snapshot;
        capabilities.transaction = !capabilities.lasting_states;
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        self.run(|strategy, site| strategy.exists(site)).await
    }

    async fn mounts(&self) -> Result<Vec<Mount>> {
        self.run(|strategy, site| strategy.mounts(site)).await
    }

    async fn make_way(&self, side: Side) -> Result<()> {
        self.run(move |strategy, site| strategy.make_way(site, side)).await
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        self.run(move |strategy, site| strategy.save(site, side)).await
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, _: &[PathBuf]) -> Result<Diff> {
        let (from, to) = (from.clone(), to.clone());
        self.run(move |strategy, site| {
            Ok(site.report(strategy, [&from, &to])?.diff(&site.record.resource.name))
        })
        .await
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        let (from, to, path) = (from.clone(), to.clone(), change.path.clone());
        self.run(move |strategy, site| Ok(site.report(strategy, [&from, &to])?.patch(&path))).await
    }

    async fn prepare(&self, transition: Transition) -> Result<Prepared> {
        self.run(move |strategy, site| prepare(strategy, site, &transition)).await
    }

    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed> {
        let staged = parse(staged)?;
        self.run(move |strategy, site| {
            let notes = strategy.write(site, &staged)?;
            let mut committed = Committed::from(staged.to);
            committed.notes = notes;
            Ok(committed)
        })
        .await
    }

    async fn undo(&self, staged: &serde_json::Value) -> Result<()> {
        let staged = parse(staged)?;
        self.run(move |strategy, site| undo(strategy, site, &staged)).await
    }

    async fn conclude(&self, staged: &serde_json::Value) -> Result<Vec<String>> {
        let staged = parse(staged)?;
        self.run(move |strategy, site| strategy.conclude(site, &staged)).await
    }

    async fn was_committed(&self, staged: &serde_json::Value) -> Result<bool> {
        let staged = parse(staged)?;
        self.run(move |strategy, site| strategy.was_written(site, &staged)).await
    }

    async fn sql(&self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>> {
        let (script, parameters) = (script.to_owned(), parameters.to_vec());
        let (caller, _presence) = Caller::new();
        self.run(move |strategy, site| strategy.sql(site, &script, &parameters, &caller)).await
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        let (state, directory) = (state.clone(), directory.to_owned());
        self.run(move |strategy, site| strategy.export(site, &state, &directory)).await
    }
}

fn prepare(strategy: &dyn Strategy, site: &Site, transition: &Transition) -> Result<Prepared> {
    let Transition { side, present, disconnect, .. } = transition;
    let (base, incoming, prefer, purpose) = match &transition.goal {
        Goal::Restore(target) => (present, target, None, Purpose::Restore),
        Goal::Merge { base, incoming, prefer } => (base, incoming, *prefer, Purpose::Merge),
    };
    let planned =
        strategy.plan(site, &Merge { side: *side, base, present, incoming, prefer, purpose })?;
    let mut prepared = Prepared::default();
    prepared.diff = site.report(strategy, [present, &planned.to])?.diff(&site.record.resource.name);
    prepared.diff.notes.extend(planned.notes);
    (prepared.conflicts, prepared.needs_conclusion) = (planned.conflicts, planned.whole);
    let staged = Staged {
        tag: sys::random()?,
        side: *side,
        from: present.clone(),
        to: planned.to,
        whole: planned.whole,
        merges_rows: planned.merges_rows,
        disconnect: *disconnect,
        is_undo: false,
    };
    prepared.staged = serde_json::to_value(staged).map_err(journal_error)?;
    Ok(prepared)
}

/// Merges the inverse of what was written into whatever is there now. Later edits win.
fn undo(strategy: &dyn Strategy, site: &Site, staged: &Staged) -> Result<()> {
    if !strategy.was_written(site, staged)? {
        return Ok(());
    }
    let present = strategy.save(site, staged.side)?;
    let merge = Merge {
        side: staged.side,
        base: &staged.to,
        present: &present,
        incoming: &staged.from,
        prefer: Some(Prefer::Original),
        purpose: Purpose::Undo,
    };
    let planned = strategy.plan(site, &merge)?;
    if let Some(conflict) = planned.conflicts.first() {
        let message =
            format!("later work builds on it: in {}, {}", conflict.path.display(), conflict.reason);
        return Err(Error::new(ErrorKind::Database, message));
    }
    let inverse = Staged {
        from: present,
        to: planned.to,
        whole: planned.whole,
        merges_rows: planned.merges_rows,
        is_undo: true,
        ..*staged
    };
    strategy.write(site, &inverse)?;
    Ok(())
}

fn parse(staged: &serde_json::Value) -> Result<Staged> {
    Staged::deserialize(staged).map_err(journal_error)
}

fn journal_error(cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Damaged, "a journal entry is malformed").with_source(cause)
}
