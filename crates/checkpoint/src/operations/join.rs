//! Adding a resource to a plan that works in place, and keeping the plan's history.
//!
//! Every checkpoint has a state of every resource, so the earlier ones get one too. A database file
//! that a directory has been saving gets the state that each checkpoint has of that file. Any other
//! resource gets its first state.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Error, ErrorKind, Location, Result, SandboxRecord, SavedState, Side};
use retake_store::{
    Edits, Snapshot, Store, blocking, create_durable_directory, remove_tree,
    tree::{Node, Reason, Tree},
};
use retake_tree_store::{is_missing, populate};

use super::reserve::reserve_entry;
use crate::{
    catalog::SandboxEntry,
    home::secrets,
    kinds::kind_of,
    model::{Checkpoint, CheckpointedSandbox, PlanRequest, ResourceRequest, encloses},
    session::Session,
};

/// A file that a directory of the plan has been saving, and that is to be a resource of its own.
struct FormerFile {
    /// The position of the directory among the members.
    directory: usize,
    /// Its path in that directory, and then those of its sidecars.
    paths: Vec<PathBuf>,
}

impl Session {
    pub(crate) async fn add_resource(mut self, added: ResourceRequest) -> Result<()> {
        self.require_active().await?;
        self.require_checkpoints().await?;
        if !self.in_place() || self.outside().is_some() {
            let message =
                "only a plan that works in place, and captures nothing, can gain a resource";
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint("Make a new plan."));
        }
        self.context.require_visible(&added.resource)?;
        let entry = self.reserve_added(added).await?;
        let mut history = self.context.catalog.checkpoints(&self.plan.id).await?;
        for around in &mut self.plan.sandboxes {
            if encloses(&around.record.resource, &entry.record.resource) {
                around.record.ceded.push(entry.record.resource.location.clone());
            }
        }
        self.plan.sandboxes.push(entry.clone());
        if entry.is_protected() {
            let record = self.plan.record_for_backend(&entry);
            let first = self.create_in_place(&record).await?;
            self.backfill(&mut history, &record, first).await?;
            self.note_identities(false).await?;
        }
        secrets::store(self.context.home(), &self.plan).await?;
        self.context.catalog.rewrite_history(&self.plan, Vec::new(), history).await
    }

    async fn reserve_added(&self, added: ResourceRequest) -> Result<SandboxEntry> {
        let mut request = PlanRequest::new([added]);
        request.in_place = true;
        request.rules = self.members[0].record.rules.clone();
        let home = self.context.home().to_owned();
        let mut request = blocking(move || request.validated(&home)).await?;
        let known = self.plan.sandboxes.iter().map(|entry| &entry.record);
        let neighbours: Vec<SandboxRecord> = known.cloned().collect();
        request.resources.splice(..0, neighbours.iter().map(|it| it.resource.clone().into()));
        reserve_entry(&self.context, &self.plan.id, &request, neighbours.len(), neighbours).await
    }

    async fn create_in_place(&self, record: &SandboxRecord) -> Result<SavedState> {
        // An attempt that was cut short may have left the directory.
        let state_dir = record.state_dir.clone();
        blocking(move || {
            remove_tree(&state_dir).and_then(|()| create_durable_directory(&state_dir))
        })
        .await?;
        let backend =
            self.context.registry.find(&record.resource.resource_type, &record.strategy)?;
        backend.create(record, None).await
    }

    fn former_file(&self, record: &SandboxRecord) -> Option<FormerFile> {
        let resource = &record.resource;
        let directory =
            self.members.iter().position(|it| encloses(&it.record.resource, resource))?;
        let root = self.members[directory].record.resource.location.as_path()?;
        let file = resource.location.as_path()?;
        let files =
            [vec![file.to_owned()], kind_of(&resource.resource_type).sidecars(file)].concat();
        let paths = files.iter().filter_map(|file| Some(file.strip_prefix(root).ok()?.to_owned()));
        Some(FormerFile { directory, paths: paths.collect() })
    }

    async fn backfill(
        &self,
        history: &mut [Checkpoint],
        record: &SandboxRecord,
        first: SavedState,
    ) -> Result<()> {
        let former = self.former_file(record);
        let mut converted: Option<(Vec<Option<Node>>, SavedState)> = None;
        for checkpoint in history {
            let mut state = None;
            if let Some(FormerFile { directory, paths }) = &former {
                let (tree, files) = (checkpoint.sandboxes[*directory].state.clone(), paths.clone());
                let (tree, nodes) =
                    self.context.store.run(move |store| cede(store, tree, &files)).await?;
                checkpoint.sandboxes[*directory].state = tree;
                if let Some(nodes) = nodes {
                    if converted.as_ref().is_none_or(|(known, _)| *known != nodes) {
                        converted =
                            Some((nodes.clone(), self.state_of_files(record, paths, nodes).await?));
                    }
                    state = converted.as_ref().map(|(_, state)| state.clone());
                }
            }
            checkpoint.sandboxes.push(CheckpointedSandbox {
                name: record.resource.name.clone(),
                location: record.location.clone(),
                joined_later: state.is_none() && self.plan.head.as_ref() != Some(&checkpoint.id),
                state: state.unwrap_or_else(|| first.clone()),
            });
        }
        Ok(())
    }

    /// The state that the resource of `record` would have if its files at `paths` were these `nodes`.
    async fn state_of_files(
        &self,
        record: &SandboxRecord,
        paths: &[PathBuf],
        nodes: Vec<Option<Node>>,
    ) -> Result<SavedState> {
        let names: Vec<PathBuf> =
            paths.iter().map(|path| path.file_name().unwrap_or_default().into()).collect();
        let file = names[0].clone();
        let write = move |store: &Store| {
            let (scratch, batch) = (store.scratch()?, store.batch()?);
            let directory = scratch.path().join("files");
            create_durable_directory(&directory)?;
            let mut empty = Tree::default();
            empty.attributes.mode = 0o700;
            let root =
                batch.edit(batch.put_tree(&empty)?, &names.into_iter().zip(nodes).collect())?;
            populate(store, &Snapshot::of_tree(root), &directory, None)?;
            Ok((scratch, directory))
        };
        let (_scratch, directory) = self.context.store.run(write).await?;
        let mut copy = record.clone();
        copy.location = Location::Path(directory.join(file));
        copy.resource.location = copy.location.clone();
        let backend =
            self.context.registry.find(&record.resource.resource_type, &record.strategy)?;
        backend.open(&copy).await?.save(Side::Sandbox).await
    }
}

/// Takes the files at `paths` out of the tree `state`. It also returns them, unless the tree has left
/// the first one out.
fn cede(
    store: &Store,
    mut state: SavedState,
    paths: &[PathBuf],
) -> Result<(SavedState, Option<Vec<Option<Node>>>)> {
    if is_missing(&state) {
        return Ok((state, None));
    }
    let mut snapshot = Snapshot::of_state(store, &state)?;
    let mut is_covered = true;
    for above in paths[0].ancestors().filter(|above| *above != Path::new("")) {
        is_covered &= !matches!(store.lookup(snapshot.root, above)?, Some(Node::LeftOut(_)));
    }
    let mut nodes = Vec::new();
    let mut edits = Edits::new();
    for path in paths {
        let node = store.lookup(snapshot.root, path)?;
        if node.is_some() {
            edits.insert(path.clone(), Some(Node::LeftOut(Reason::Ceded)));
        }
        nodes.push(node.filter(|node| node.as_file().is_some()));
    }
    let batch = store.batch()?;
    snapshot.root = batch.edit(snapshot.root, &edits)?;
    state.content = snapshot.save(&batch, Vec::new())?.content;
    Ok((state, is_covered.then_some(nodes)))
}
