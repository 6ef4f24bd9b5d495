//! The `Backend` and `Sandbox` of containers, volumes and dev containers.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Capabilities, Change, Committed, Diff, Error, ErrorKind, MergedState, NetworkHold,
    NewOriginal, Patch, Prepared, Resource, ResourceType, Result, Sandbox, SandboxRecord,
    SandboxRequest, SandboxStrategy, SavedMerge, SavedState, Side, Transition, TreePair,
    async_trait,
};
use retake_store::{GcRoots, Snapshot, Store, blocking, create_private_directory};
use retake_tree_store::{GitState, States, populate};

use crate::{
    context::{
        ContainerContext,
        connect::{engine_for_new_plan, was_reserved_on_podman},
        is_volume,
    },
    devcontainer::DevContainer,
    engine::{
        container::{Container, RunState, no_container},
        json::from_json,
    },
    new_original,
    reserve::reserve,
    state::{
        description::{Description, diff},
        size::own_bytes,
    },
    transition::saved_merge::merge_saved,
};

#[derive(Clone)]
pub(crate) struct ContainerBackend {
    pub(crate) store: Arc<Store>,
    pub(crate) git: Option<&'static dyn GitState>,
    pub(crate) strategy: SandboxStrategy,
    /// See [`ContainerContext::keeper`].
    pub(crate) keeper: Option<Vec<OsString>>,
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
        blocking(|| engine_for_new_plan().map(drop)).await
    }

    async fn companions(&self, resource: &Resource) -> Result<Vec<PathBuf>> {
        if self.strategy != SandboxStrategy::ContainerSnapshot {
            return Ok(Vec::new());
        }
        let Some(folder) = resource.location.as_path().map(PathBuf::from) else {
            return Ok(Vec::new());
        };
        blocking(move || {
            Ok(DevContainer::find(&engine_for_new_plan()?, &folder)?
                .workspace()
                .into_iter()
                .collect())
        })
        .await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let request = request.clone();
        let strategy = self.strategy();
        blocking(move || reserve(&request, strategy)).await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let from = from.cloned();
        self.sandbox(record).on_engine(move |context| context.create(from.as_ref())).await
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.sandbox(record)))
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        // The state directory is there from before anything is made until after all is removed.
        if !record.state_dir.exists() {
            return Ok(());
        }
        let Err(error) = self.sandbox(record).on_engine(|context| context.remove_all()).await
        else {
            return Ok(());
        };
        let record = record.clone();
        blocking(move || {
            let setup = from_json(record.data.clone())?;
            if error.kind() == ErrorKind::Unavailable && was_reserved_on_podman(&record, &setup) {
                return Ok(());
            }
            Err(error)
        })
        .await
    }

    async fn has_original(&self, resource: &Resource) -> Result<Option<bool>> {
        let resource = resource.clone();
        blocking(move || new_original::exists(&resource)).await
    }

    async fn make_original(&self, request: NewOriginal) -> Result<Vec<String>> {
        let git = self.git;
        let make = move |store: &Store| {
            let scratch = store.scratch()?;
            let record = &new_original::record_for(&request.resource, scratch.path())?;
            create_private_directory(&record.state_dir)?;
            ContainerContext::open(States { store, record, git, are_sparse: false })?
                .make_original(&request)
        };
        self.store.run_apart(make).await
    }

    async fn adopt_states(
        &self,
        record: &SandboxRecord,
        states: Vec<SavedState>,
    ) -> Result<Vec<SavedState>> {
        self.sandbox(record).on_engine(|context| context.adopt_states(states)).await
    }
}

impl ContainerBackend {
    pub(crate) fn sandbox(&self, record: &SandboxRecord) -> ContainerSandbox {
        ContainerSandbox { backend: self.clone(), record: record.clone() }
    }
}

pub(crate) struct ContainerSandbox {
    backend: ContainerBackend,
    record: SandboxRecord,
}

impl ContainerSandbox {
    /// Runs `work` on a blocking thread. It needs no engine.
    pub(crate) async fn on_states<T: Send + 'static>(
        &self,
        work: impl FnOnce(States) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let record = self.record.clone();
        let git = self.backend.git;
        let work = move |store: &Store| {
            work(States { store, record: &record, git, are_sparse: false })
                .map_err(|error| error.with_resource(&record.resource.name))
        };
        self.backend.store.run_apart(work).await
    }

    /// Runs `work` on a blocking thread with the plan's engine, after clearing up behind any
    /// process that was killed.
    pub(crate) async fn on_engine<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ContainerContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let keeper = self.backend.keeper.clone();
        self.on_states(move |states| {
            let context =
                ContainerContext { keeper: keeper.as_deref(), ..ContainerContext::open(states)? };
            context.end_stale_pause()?;
            context.remove_stale_helper()?;
            context.end_stale_cut()?;
            work(&context)
        })
        .await
    }
}

#[async_trait]
impl Sandbox for ContainerSandbox {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.lasting_states = true;
        capabilities.paths = true;
        capabilities.hosts = !is_volume(&self.record);
        capabilities
    }

    async fn exists(&self) -> Result<bool> {
        self.on_engine(|context| match context.name(Side::Sandbox) {
            // An in-place sandbox outlives its original, whose absence is a state like any other.
            _ if context.record.in_place => Ok(true),
            name if is_volume(context.record) => context.engine.has_volume(&name),
            name => {
                Ok(context.is_being_rewritten()
                    || Container::find(&context.engine, &name)?.is_some())
            }
        })
        .await
    }

    async fn entrance(&self, variables: &[OsString], terminal: bool) -> Result<Vec<OsString>> {
        let variables = variables.to_vec();
        self.on_engine(move |context| entrance(context, variables, terminal)).await
    }

    async fn hold_network(&self, is_cut_off: bool) -> Result<Option<NetworkHold>> {
        let hold = self.on_engine(move |context| context.hold_network(is_cut_off)).await?;
        Ok(Some(Box::new(hold)))
    }

    async fn is_running(&self) -> Result<bool> {
        self.on_engine(|context| {
            let found = Container::find_named(&context.engine, &context.name(Side::Sandbox))?;
            Ok(found.is_some_and(|container| container.run_state == RunState::Running))
        })
        .await
    }

    async fn disk_usage(&self, latest: &SavedState) -> Result<u64> {
        let latest = latest.clone();
        self.on_states(move |States { store, record, .. }| {
            let original = Description::last_known(store, &GcRoots::of(record))?;
            own_bytes(store, &original.unwrap_or_default(), &latest)
        })
        .await
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        // A revert saves a plan that is closed, so its state directory may be gone. Making it again
        // lets a later purge know that there is something to remove from the engine.
        self.on_engine(move |context| {
            create_private_directory(&context.record.state_dir).and_then(|()| context.save(side))
        })
        .await
    }

    async fn diff(&self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let from = from.clone();
        let to = to.clone();
        let paths = paths.to_vec();
        self.on_states(move |states| diff(states, &from, &to, &paths)).await
    }

    async fn patch(&self, from: &SavedState, to: &SavedState, change: &Change) -> Result<Patch> {
        let from = from.clone();
        let to = to.clone();
        let path = change.path.clone();
        self.on_states(move |states| states.patch(&from, &to, &path)).await
    }

    async fn trees(&self, from: &SavedState, to: &SavedState) -> Result<Vec<TreePair>> {
        Ok(vec![TreePair::of_root(from, to)])
    }

    async fn merge_saved(&self, merge: SavedMerge) -> Result<MergedState> {
        self.on_states(move |states| merge_saved(states, &merge)).await
    }

    async fn prepare(&self, transition: Transition) -> Result<Prepared> {
        self.on_engine(move |context| context.prepare(&transition)).await
    }

    async fn commit(&self, staged: &serde_json::Value) -> Result<Committed> {
        let staged = from_json(staged.clone())?;
        self.on_engine(move |context| context.commit(&staged)).await
    }

    async fn undo(&self, _: &serde_json::Value) -> Result<()> {
        self.on_engine(|context| context.undo()).await
    }

    async fn conclude(&self, staged: &serde_json::Value) -> Result<Vec<String>> {
        let staged = from_json(staged.clone())?;
        self.on_engine(move |context| context.conclude(&staged)).await
    }

    async fn export(&self, state: &SavedState, directory: &Path) -> Result<()> {
        let state = state.clone();
        let directory = directory.to_owned();
        self.on_states(move |States { store, .. }| {
            populate(store, &Snapshot::of_state(store, &state)?, &directory, None)
        })
        .await
    }
}

/// The words to put before a command, to run it in the container. They call the `docker` program,
/// which knows best how to hand a terminal and its size through.
fn entrance(
    context: &ContainerContext,
    variables: Vec<OsString>,
    terminal: bool,
) -> Result<Vec<OsString>> {
    let name = context.name(Side::Sandbox);
    let container = Container::find_named(&context.engine, &name)?.ok_or_else(|| {
        no_container(&name).with_hint(format!(
            "Rolling back brings it back. `retake plan log {}` lists the checkpoints.",
            context.record.plan_id
        ))
    })?;
    if container.run_state == RunState::Paused
        || (container.run_state == RunState::Stopped && context.record.in_place)
    {
        let verb = if container.run_state == RunState::Paused { "unpause" } else { "start" };
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("the container {} is not running", container.name),
        )
        .with_hint(format!("Run `docker {verb} {}` first.", container.name)));
    }
    container.resume(&context.engine, RunState::Running)?;
    let setup = &context.setup;
    let mut words: Vec<OsString> =
        ["docker", "--host", &context.engine.host, "exec", "--interactive"].map(Into::into).into();
    if terminal {
        words.push("--tty".into());
    }
    if let Some(user) = &setup.user {
        words.extend(["--user".into(), user.into()]);
    }
    if let Some(directory) = &setup.directory {
        words.extend(["--workdir".into(), directory.into()]);
    }
    for variable in setup.variables.iter().map(OsString::from).chain(variables) {
        words.extend(["--env".into(), variable]);
    }
    words.push(container.id.into());
    Ok(words)
}
