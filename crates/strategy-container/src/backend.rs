//! The `Backend` and `Sandbox` of all three resource types.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Capabilities, Change, Committed, Diff, Error, ErrorKind, Patch, Prepared, Resource,
    ResourceType, Result, Sandbox, SandboxRecord, SandboxRequest, SandboxStrategy, SavedState,
    Side, Transition, async_trait,
};
use retake_tree_store::{
    GitState, Snapshot, States, Store, blocking, create_private_directory, populate,
};

use crate::{
    connect::was_reserved_on_podman,
    container::{Container, Run, no_container},
    create::reserve,
    description::diff,
    devcontainer::DevContainer,
    engine::{Engine, model},
    site::{Site, is_volume},
};

#[derive(Clone)]
pub(crate) struct ContainerBackend {
    pub(crate) store: Arc<Store>,
    pub(crate) git: Option<&'static dyn GitState>,
    pub(crate) strategy: SandboxStrategy,
}

#[async_trait]
impl Backend for ContainerBackend {
    fn strategy(&self) -> SandboxStrategy {
        self.strategy.clone()
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        let all = [
            ResourceType::ContainerInstance,
            ResourceType::ContainerVolume,
            ResourceType::DevcontainerInstance,
        ];
        all.into_iter().filter(|kind| kind.strategies().contains(&self.strategy)).collect()
    }

    async fn probe(&self, request: &SandboxRequest) -> Result<()> {
        self.reserve(request).await.map(drop)
    }

    async fn probe_machine(&self) -> Result<()> {
        blocking(|| Engine::connect().map(drop)).await
    }

    async fn companions(&self, resource: &Resource) -> Result<Vec<PathBuf>> {
        let folder = resource
            .location
            .as_path()
            .filter(|_| self.strategy == SandboxStrategy::ContainerSnapshot);
        let Some(folder) = folder.map(PathBuf::from) else { return Ok(Vec::new()) };
        blocking(move || {
            Ok(DevContainer::find(&Engine::connect()?, &folder)?.workspace().into_iter().collect())
        })
        .await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let (request, strategy) = (request.clone(), self.strategy());
        blocking(move || reserve(&request, strategy)).await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let from = from.cloned();
        self.sandbox(record).on_engine(move |site| site.create(from.as_ref())).await
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.sandbox(record)))
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        // The state directory is there from before anything is made until after all is removed.
        if !record.state_dir.exists() {
            return Ok(());
        }
        let Err(error) = self.sandbox(record).on_engine(|site| site.remove_all()).await else {
            return Ok(());
        };
        let record = record.clone();
        blocking(move || {
            let setup = model(record.data.clone())?;
            if error.kind() == ErrorKind::Unavailable && was_reserved_on_podman(&record, &setup) {
                return Ok(());
            }
            Err(error)
        })
        .await
    }
}

impl ContainerBackend {
    fn sandbox(&self, record: &SandboxRecord) -> ContainerSandbox {
        ContainerSandbox { backend: self.clone(), record: record.clone() }
    }
}

struct ContainerSandbox {
    backend: ContainerBackend,
    record: SandboxRecord,
}

impl ContainerSandbox {
    async fn on_states<T: Send + 'static>(
        &self,
        work: impl FnOnce(States) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (record, git) = (self.record.clone(), self.backend.git);
        let work = move |store: &Store| {
            work(States { store, record: &record, git })
                .map_err(|error| error.with_resource(&record.resource.name))
        };
        self.backend.store.run_apart(work).await
    }

    async fn on_engine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Site) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.on_states(|states| {
            let site = Site::open(states)?;
            site.end_stale_pause()?;
            site.remove_stale_stand()?;
            work(&site)
        })
        .await
    }
}

#[async_trait]
impl Sandbox for ContainerSandbox {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        (capabilities.lasting_states, capabilities.paths, capabilities.hosts) =
            (true, true, !is_volume(&self.record));
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        self.on_engine(|site| match site.name(Side::Sandbox) {
            // That the original is gone is one of its states.
            _ if site.record.in_place => Ok(true),
            name if is_volume(site.record) => site.engine.has_volume(&name),
            name => {
                Ok(site.is_being_rewritten() || Container::find(&site.engine, &name)?.is_some())
            }
        })
        .await
    }

    async fn entrance(&self, variables: &[OsString], terminal: bool) -> Result<Vec<OsString>> {
        let variables = variables.to_vec();
        self.on_engine(move |site| entrance(site, variables, terminal)).await
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        // For a revert, the plan is closed, and must have something for a purge to find.
        self.on_engine(move |site| {
            create_private_directory(&site.record.state_dir).and_then(|()| site.save(side))
        })
        .await
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let (from, to, paths) = (from.clone(), to.clone(), paths.to_vec());
        self.on_states(move |states| diff(states, &from, &to, &paths)).await
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        let (from, to, path) = (from.clone(), to.clone(), change.path.clone());
        self.on_states(move |states| states.patch([&from, &to], &path)).await
    }

    async fn prepare(&self, transition: Transition) -> Result<Prepared> {
        self.on_engine(move |site| site.prepare(&transition)).await
    }

    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed> {
        let staged = model(staged.clone())?;
        self.on_engine(move |site| site.commit(&staged)).await
    }

    async fn undo(&self, _: &serde_json::Value) -> Result<()> {
        self.on_engine(|site| site.undo()).await
    }

    async fn conclude(&self, staged: &serde_json::Value) -> Result<Vec<String>> {
        let staged = model(staged.clone())?;
        self.on_engine(move |site| site.conclude(&staged)).await
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        let (state, directory) = (state.clone(), directory.to_owned());
        self.on_states(move |States { store, .. }| {
            populate(store, &Snapshot::of_state(store, &state)?, &directory, None)
        })
        .await
    }
}

/// The `docker` program knows best how to hand a terminal and its size through.
fn entrance(site: &Site, variables: Vec<OsString>, terminal: bool) -> Result<Vec<OsString>> {
    let name = site.name(Side::Sandbox);
    let container = Container::find_named(&site.engine, &name)?.ok_or_else(|| {
        no_container(&name).with_hint(format!(
            "Rolling back brings it back. `retake plan log {}` lists the checkpoints.",
            site.record.plan_id
        ))
    })?;
    if container.run == Run::Paused || (container.run == Run::Stopped && site.record.in_place) {
        let verb = if container.run == Run::Paused { "unpause" } else { "start" };
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("the container {} is not running", container.name),
        )
        .with_hint(format!("Run `docker {verb} {}` first.", container.name)));
    }
    container.resume(&site.engine, Run::Running)?;
    let setup = &site.setup;
    let mut words: Vec<OsString> =
        ["docker", "--host", &site.engine.host, "exec", "--interactive"].map(Into::into).into();
    words.extend(terminal.then(|| "--tty".into()));
    let variables = setup
        .variables
        .iter()
        .map(OsString::from)
        .chain(variables)
        .map(|variable| ("--env", variable));
    let options = [("--user", &setup.user), ("--workdir", &setup.directory)]
        .into_iter()
        .filter_map(|(flag, value)| Some((flag, value.as_ref()?.into())));
    words.extend(options.chain(variables).flat_map(|(flag, value)| [flag.into(), value]));
    words.push(container.id.into());
    Ok(words)
}
