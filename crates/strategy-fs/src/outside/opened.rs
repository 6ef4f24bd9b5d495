//! The [`Sandbox`] of `outside`. It turns deltas into whole snapshots for a directory's sandbox,
//! and that one's paths into absolute ones.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Capabilities, Change, Committed, ContentId, Diff, Goal, MergedState, Patch, Prepared,
    Result, Sandbox, SavedMerge, SavedState, Side, Transition, TreePair, async_trait,
};
use retake_store::{Snapshot, Store};
use retake_tree_store::{DirectoryBackend, GitState, is_directory};
use serde::{Deserialize, Serialize};

use super::{
    delta::{Delta, malformed},
    layer::{Layer, Translated, relative},
    ledger::Ledger,
    machine::absolute,
    writer::Writer,
};

pub(super) struct OutsideSandbox {
    pub(super) store: Arc<Store>,
    pub(super) git: Option<&'static dyn GitState>,
    pub(super) layer: Arc<Layer>,
}

/// A prepared transition, as the journal keeps it.
#[derive(Serialize, Deserialize)]
struct Staged {
    /// That of the directory's sandbox.
    write: serde_json::Value,
    guides: Vec<ContentId>,
    /// For a write to the layer: the state that is brought in, and the ledger from before.
    layer: Option<(SavedState, Ledger)>,
}

impl OutsideSandbox {
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store, &Layer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let layer = Arc::clone(&self.layer);
        let outcome = self.store.run(move |store| work(store, &layer)).await;
        outcome.map_err(|error| error.with_resource(&self.layer.record.resource.name))
    }

    /// The directory's sandbox for a transition that writes only paths of `guides`.
    async fn as_directory(&self, guides: Vec<ContentId>) -> Result<Box<dyn Sandbox>> {
        self.opened(guides, true).await
    }

    async fn opened(
        &self,
        guides: Vec<ContentId>,
        has_whole_repositories: bool,
    ) -> Result<Box<dyn Sandbox>> {
        let git = self.git.filter(|_| has_whole_repositories);
        let writer = Writer::new(Arc::clone(&self.layer), guides);
        let backend = DirectoryBackend::new(Arc::clone(&self.store), git, None, writer);
        backend.open(&self.layer.as_directory()).await
    }

    /// Two deltas as states of a directory, and whether their git directories are whole.
    async fn aligned(&self, from: &SavedState, to: &SavedState) -> Result<([SavedState; 2], bool)> {
        let (from, to) = (from.clone(), to.clone());
        self.run(move |store, _| {
            let batch = store.batch()?;
            let (from, to) = (Delta::load(store, &from)?, Delta::load(store, &to)?);
            let are_whole = from.facts.is_of_machine && to.facts.is_of_machine;
            let [from, to] = from.aligned_with(&batch, &to)?;
            Ok(([from.save(&batch, Vec::new())?, to.save(&batch, Vec::new())?], are_whole))
        })
        .await
    }
}

/// `merge`, with its deltas as states of a directory that all have the same paths. It also returns
/// the tree of what the machine had at those paths.
fn over_one_machine(store: &Store, mut merge: SavedMerge) -> Result<(SavedMerge, ContentId)> {
    let batch = store.batch()?;
    let present = Delta::load(store, &merge.present)?;
    let base = Delta::load(store, &merge.base)?;
    let incoming = Delta::load(store, &merge.incoming)?;
    let of_others = base.base_filled_from(&batch, incoming.before)?;
    let machine = present.base_filled_from(&batch, of_others)?;
    let whole = |delta: &Delta| delta.filled_from(&batch, machine)?.save(&batch, Vec::new());
    merge.base = whole(&base)?;
    merge.present = whole(&present)?;
    merge.incoming = whole(&incoming)?;
    for portion in &mut merge.portions {
        portion.path = relative(&portion.path);
    }
    Ok((merge, machine))
}

fn with_absolute_paths(mut diff: Diff) -> Diff {
    for change in &mut diff.changes {
        change.path = absolute(&change.path);
    }
    diff
}

#[async_trait]
impl Sandbox for OutsideSandbox {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities.paths = true;
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        self.run(|_, layer| is_directory(&layer.capture.upper())).await
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        match side {
            Side::Sandbox => self.run(|store, layer| layer.save(store)).await,
            Side::Original => self.save_original(&[self.save(Side::Sandbox).await?]).await,
        }
    }

    async fn save_original(&self, known: &[SavedState]) -> Result<SavedState> {
        let known = known.to_vec();
        self.run(move |store, layer| layer.save_machine(store, &known)).await
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let ([from, to], are_whole) = self.aligned(from, to).await?;
        let paths: Vec<PathBuf> = paths.iter().map(|path| relative(path)).collect();
        let diff = self.opened(Vec::new(), are_whole).await?.diff(&from, &to, &paths).await?;
        Ok(with_absolute_paths(diff))
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        let ([from, to], are_whole) = self.aligned(from, to).await?;
        let mut change = change.clone();
        change.path = relative(&change.path);
        self.opened(Vec::new(), are_whole).await?.patch(&from, &to, &change).await
    }

    async fn trees(&self, from: &SavedState, to: &SavedState) -> Result<Vec<TreePair>> {
        let ([from, to], _) = self.aligned(from, to).await?;
        Ok(vec![TreePair { place: "/".into(), from, to }])
    }

    async fn merge_saved(&self, merge: SavedMerge) -> Result<MergedState> {
        let (merge, machine) = self.run(move |store, _| over_one_machine(store, merge)).await?;
        let mut merged = self.opened(Vec::new(), false).await?.merge_saved(merge).await?;
        for conflict in &mut merged.conflicts {
            conflict.path = absolute(&conflict.path);
        }
        self.run(move |store, _| {
            let batch = store.batch()?;
            let after = Snapshot::of_state(store, &merged.state)?;
            merged.state = Delta::between(&batch, &after, machine)?.save(&batch)?;
            Ok(merged)
        })
        .await
    }

    async fn prepare(&self, asked: Transition) -> Result<Prepared> {
        let request = asked.clone();
        let Translated { transition, guides } =
            self.run(move |store, layer| layer.translate(store, &request)).await?;
        let mut prepared = self.as_directory(guides.clone()).await?.prepare(transition).await?;
        prepared.diff = with_absolute_paths(prepared.diff);
        for conflict in &mut prepared.conflicts {
            conflict.path = absolute(&conflict.path);
        }
        self.run(move |store, layer| {
            if let Some(merged) = prepared.next_base.take() {
                prepared.next_base = layer.next_base(store, &asked, &merged)?;
            }
            let (Goal::Restore(goal) | Goal::Merge { incoming: goal, .. }) = asked.goal;
            let layer = match asked.side {
                Side::Sandbox => Some((goal, Ledger::load(store, &layer.record)?)),
                Side::Original => None,
            };
            let staged = Staged { write: prepared.staged, guides, layer };
            prepared.staged = serde_json::to_value(staged).map_err(malformed)?;
            Ok(prepared)
        })
        .await
    }

    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed> {
        let staged = Staged::deserialize(staged).map_err(malformed)?;
        let mut committed = self.as_directory(staged.guides).await?.commit(&staged.write).await?;
        self.run(move |store, layer| {
            committed.state = match staged.layer {
                Some((goal, _)) => {
                    layer.adopt_bases(store, &goal).and_then(|()| layer.save(store))?
                }
                None => Delta::of_machine(Snapshot::of_state(store, &committed.state)?)
                    .save(&store.batch()?)?,
            };
            Ok(committed)
        })
        .await
    }

    async fn undo(&self, staged: &serde_json::Value) -> Result<()> {
        let staged = Staged::deserialize(staged).map_err(malformed)?;
        self.as_directory(staged.guides).await?.undo(&staged.write).await?;
        let Some((_, ledger)) = staged.layer else { return Ok(()) };
        self.run(move |store, layer| ledger.keep(&store.batch()?, &layer.record)).await
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        self.opened(Vec::new(), false).await?.export(state, directory).await
    }
}
