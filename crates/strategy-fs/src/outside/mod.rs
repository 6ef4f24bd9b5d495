//! The resource `outside`: what a plan's commands write anywhere but in its other resources.
//!
//! Commands write to an upper layer over the machine, which `retake-confine` mounts. The machine is
//! never scanned. A state is a `delta`: the paths that differ, each with its base. The `ledger`
//! remembers those bases, and `machine` reads them.

mod delta;
mod layer;
mod ledger;
mod machine;
mod opened;
mod reach;
mod repositories;
mod writer;

use std::{path::Path, sync::Arc};

use retake_confine::{Capture, probe_namespaces};
use retake_sandbox_core::{
    Backend, Error, ErrorKind, Goal, Location, ResourceType, Result, Sandbox, SandboxRecord,
    SandboxRequest, SandboxStrategy, SavedState, Side, Transition, async_trait, text,
};
use retake_store::{Store, create_durable_directory};
use retake_tree_store::{GitState, forget_directory, links_leading_out};

use self::{
    delta::{Delta, malformed},
    layer::Layer,
    ledger::Ledger,
    opened::OutsideSandbox,
};

/// Makes and unmakes the layer over the machine.
pub struct OutsideBackend {
    /// Where its states are kept.
    pub store: Arc<Store>,
    /// What understands git directories, if this build does.
    pub git: Option<&'static dyn GitState>,
}

impl OutsideBackend {
    fn sandbox(&self, record: &SandboxRecord) -> Result<OutsideSandbox> {
        let layer = Arc::new(Layer::new(&self.store, record)?);
        Ok(OutsideSandbox { store: Arc::clone(&self.store), git: self.git, layer })
    }

    /// Has the layer of `record` also cover what symlinks and git pointers lead to, from the plan's
    /// `directories`. Each of those is an original's path, and the state of its sandbox.
    pub fn follow_links(
        store: &Store,
        record: &mut SandboxRecord,
        directories: &[(&Path, &SavedState)],
    ) -> Result<()> {
        let mut targets = Vec::new();
        for (root, state) in directories {
            targets
                .extend(links_leading_out(store, state, root)?.into_iter().map(|link| link.target));
        }
        let resources: Vec<&Path> = record.ceded.iter().filter_map(Location::as_path).collect();
        record.data =
            serde_json::to_value(reach::reach(&resources, &targets)).map_err(malformed)?;
        record.not_covered = limits(&Capture::of(record, store.home())?)?;
        Ok(())
    }
}

/// What the user should know of a layer on this machine.
fn limits(capture: &Capture) -> Result<Vec<String>> {
    let mut lines = vec![
        "/tmp, /run, agents' logins and sessions, and servers that are no resource: writes there are real"
            .to_owned(),
    ];
    let cramped = capture.read_only_directories()?;
    if let Some(home) = reach::home().filter(|home| cramped.contains(home)) {
        lines.push(format!(
            "the files directly in {}: they are read-only, since it has a mount below it",
            text::path(home)
        ));
    }
    Ok(lines)
}

#[async_trait]
impl Backend for OutsideBackend {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Overlay
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        vec![ResourceType::Outside]
    }

    async fn probe(&self, _: &SandboxRequest) -> Result<()> {
        let probe = |store: &Store| {
            if reach::home().is_some_and(|home| home.starts_with(store.home())) {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "the home lies in retake's own state",
                )
                .with_hint("Give $RETAKE_HOME a directory of its own."));
            }
            probe_namespaces()
        };
        let probed = self.store.run(probe).await;
        probed.map_err(|error| error.with_context("writes outside cannot be captured"))
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let location = request.resource.location.clone();
        let mut record = SandboxRecord::new(request, self.strategy(), location);
        record.only_in_commands = true;
        let reserve = |store: &Store| Self::follow_links(store, &mut record, &[]).map(|()| record);
        self.store.run(reserve).await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let sandbox = self.sandbox(record)?;
        let start = from.cloned();
        let create = move |store: &Store, layer: &Layer| {
            create_durable_directory(&layer.capture.upper())?;
            // A fork must hold all of its state itself, what its parent has applied too.
            if let Some(start) = start {
                layer.capture.blank_out(&Delta::load(store, &start)?.paths(store)?)?;
            }
            let batch = store.batch()?;
            Ledger::empty(&batch)?.keep(&batch, &layer.record)?;
            // Some systems let the namespace be made and deny the mounts, so only trying tells.
            let mounted = layer.capture.open_view().map(drop);
            mounted.map_err(|error| {
                let name = &layer.record.resource.name;
                error.with_context("writes outside cannot be captured").with_resource(name)
            })?;
            layer.save(store)
        };
        let blank = sandbox.run(create).await?;
        let Some(from) = from.filter(|from| **from != blank) else { return Ok(blank) };
        let restore = Transition::new(Side::Sandbox, blank, Goal::Restore(from.clone()));
        let prepared = sandbox.prepare(restore).await?;
        if !prepared.conflicts.is_empty() {
            return Err(Error::conflict(prepared.conflicts)
                .with_hint("`retake plan export` writes the checkpoint out."));
        }
        Ok(sandbox.commit(&prepared.staged).await?.state)
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.sandbox(record)?))
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        let destroy = |store: &Store, layer: &Layer| {
            layer.capture.copy_linked_out()?;
            forget_directory(store, &layer.capture.upper())
        };
        self.sandbox(record)?.run(destroy).await
    }
}
