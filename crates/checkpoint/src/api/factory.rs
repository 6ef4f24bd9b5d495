//! The way in: opening retake's state, and making and finding plans.

use std::{
    collections::HashMap,
    env,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Error, ErrorKind, IoContext, PlanId, Progress, ProtectedFile, Resource, ResourceType,
    Result, SandboxRequest, SandboxStrategy,
};
use retake_store::{Settings, Store, blocking, random};
use retake_tree_store::Watching;

use super::plan::Plan;
use crate::{
    blocking::{blocking_short, to_completion},
    catalog::{Catalog, Stage, resolve},
    context::{Context, MARKER_VARIABLE, PolicyCallback, hidden_error},
    home::Owner,
    info::PlanInfo,
    journal::recover_all,
    keeper::Role,
    model::{PlanRequest, Policy, verify_resource},
    operations::{Source, add_companions, create, describe_all, find_moved_plan},
    registry::{Keepers, Registry},
    run::STRICT_VARIABLE,
    session::{erase_abandoned, measure_sandboxes},
    upkeep::{
        Collected, GcOptions, Repaired, Verification, collect_on_request, measure_plans,
        mend_databases, mend_index, run_due_retention, verify_store,
    },
};

/// Makes and finds the plans under one state directory. Clones share everything.
#[derive(Clone)]
pub struct SandboxFactory {
    pub(super) context: Arc<Context>,
}

/// Settings for opening a [`SandboxFactory`].
pub struct FactoryBuilder {
    home: PathBuf,
    settings: Settings,
    policy: Option<PolicyCallback>,
    backends: Vec<Arc<dyn Backend>>,
    keeper: Option<Vec<OsString>>,
    program: Option<String>,
    protected_files: Vec<ProtectedFile>,
}

impl SandboxFactory {
    /// Where the `retake` command keeps its state: `$RETAKE_HOME`, else
    /// `$XDG_STATE_HOME/retake`, else `~/.local/state/retake`.
    pub fn default_home() -> Result<PathBuf> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let state = || {
            variable("XDG_STATE_HOME")
                .filter(|path| path.is_absolute())
                .or_else(|| Some(env::home_dir()?.join(".local/state")))
        };
        variable("RETAKE_HOME").or_else(|| Some(state()?.join("retake"))).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "there is no home directory to keep state in")
                .with_hint("Set RETAKE_HOME.")
        })
    }

    /// Opens the state in `home`, creating it with mode 0700 if needed.
    pub async fn open(home: impl Into<PathBuf>) -> Result<Self> {
        Self::builder(home).open().await
    }

    /// [`SandboxFactory::open`], with settings.
    pub fn builder(home: impl Into<PathBuf>) -> FactoryBuilder {
        FactoryBuilder {
            home: home.into(),
            settings: Settings::default(),
            policy: None,
            backends: Vec::new(),
            keeper: None,
            program: None,
            protected_files: Vec::new(),
        }
    }

    /// The state directory, with symlinks resolved.
    pub fn home(&self) -> &Path {
        self.context.home()
    }

    /// Makes a sandbox for each resource, and the plan's base checkpoint.
    ///
    /// Every strategy is checked against the support table and probed before any work
    /// starts. A failure leaves nothing behind.
    pub async fn create_plan(&self, request: PlanRequest) -> Result<Plan> {
        let context = Arc::clone(&self.context);
        let home = self.home().to_owned();
        let validate = async |request: PlanRequest, home: PathBuf| {
            blocking(move || request.validated(&home)).await
        };
        let mut request = validate(request, home.clone()).await?;
        let named = request.resources.len();
        add_companions(&context, &mut request).await?;
        if request.resources.len() > named {
            request = validate(request, home).await?;
        }
        let made = async move {
            let _lease = context.lease().await?;
            let created = create(&context, request, Source::Originals).await;
            context.hand_back().await;
            created
        };
        Ok(self.handle(to_completion(made).await?))
    }

    /// The plan with this id, unique prefix of an id, or name.
    pub async fn plan(&self, plan: impl AsRef<str>) -> Result<Plan> {
        match resolve::plan(&self.context.catalog, plan.as_ref()).await {
            Ok(plan) => Ok(self.handle(plan.id)),
            // It may be one whose creation was killed.
            Err(error) => erase_abandoned(&self.context).await.and(Err(error)),
        }
    }

    /// Every plan, oldest first.
    pub async fn plans(&self) -> Result<Vec<PlanInfo>> {
        recover_all(&self.context).await?;
        describe_all(&self.context, Stage::Created).await
    }

    /// [`Cancellation::cancel`](crate::Cancellation::cancel) for every operation of this factory,
    /// now and later.
    #[doc(hidden)]
    pub fn interrupt(&self) -> bool {
        self.context.store.shut_down()
    }

    /// The plans that are neither applied nor discarded, oldest first. This is quick, since it
    /// does not look at their sandboxes: one that is errored is listed as active.
    pub async fn open_plans(&self) -> Result<Vec<PlanInfo>> {
        describe_all(&self.context, Stage::Open).await
    }

    /// Whether this build has a backend for the pair.
    pub fn has_backend(&self, resource_type: &ResourceType, strategy: &SandboxStrategy) -> bool {
        *strategy == SandboxStrategy::None
            || self.context.registry.find(resource_type, strategy).is_ok()
    }

    /// Checks that `strategy` could make a sandbox of `resource` here. If this machine or
    /// build lacks something, the error has kind [`ErrorKind::Unavailable`] and names it.
    pub async fn probe(&self, resource: &Resource, strategy: &SandboxStrategy) -> Result<()> {
        let mut resource = resource.clone();
        let resource = blocking(move || verify_resource(&mut resource).map(|()| resource)).await?;
        let id = PlanId::from_bits(random()?);
        let state_dir = self.context.plan_directory(&id).join("0");
        self.context.registry.probe(&SandboxRequest::new(id, resource, state_dir), strategy).await
    }

    /// Checks what this machine and build need for a `snapshot` of any resource of this type.
    pub async fn probe_machine(&self, resource_type: &ResourceType) -> Result<()> {
        self.context.registry.find(resource_type, &SandboxStrategy::Snapshot)?.probe_machine().await
    }

    /// Checks, by doing it, that a plan can have a private network here.
    #[doc(hidden)]
    pub async fn probe_network(&self) -> Result<()> {
        let probe = |store: &Store| retake_confine::probe_network(store.scratch()?.path());
        self.context.store.run_apart(probe).await
    }

    /// Drops what each plan's [`Policy`] no longer keeps, removes what killed operations have
    /// left, and erases from disk the content that no plan holds.
    ///
    /// It reads the whole store first, and does nothing if that is [`ErrorKind::Damaged`].
    /// Retention also runs by itself, in the background.
    pub async fn gc(&self, options: GcOptions) -> Result<Collected> {
        to_completion(collect_on_request(Arc::clone(&self.context), options)).await
    }

    /// Reads every stored object back, and checks that every checkpoint has all of its content.
    ///
    /// A damaged object is forgotten, so the next checkpoint that has its content stores it
    /// afresh, which mends the earlier ones too. A damaged catalog or index is an error.
    pub async fn verify(&self) -> Result<Verification> {
        verify_store(&self.context).await
    }

    /// For each plan, the bytes that its saved states take in the store. Content that plans share
    /// counts for each of them.
    pub async fn sizes(&self) -> Result<HashMap<PlanId, u64>> {
        measure_plans(&self.context).await
    }

    /// For each open plan, the bytes that its sandboxes take on disk beyond its saved states.
    #[doc(hidden)]
    pub async fn sandbox_sizes(&self) -> Result<HashMap<PlanId, u64>> {
        measure_sandboxes(&self.context).await
    }

    /// Does the retention that is due. A failure is kept for a later operation to tell.
    #[doc(hidden)]
    pub async fn run_retention(&self) -> Result<()> {
        run_due_retention(&self.context).await
    }

    /// The newest open plan that worked in place on a directory which is now at or above `place`,
    /// under another path. The plan works there from now on.
    #[doc(hidden)]
    pub async fn follow_move(&self, place: &Path) -> Result<Option<Plan>> {
        let Some((id, moved)) = find_moved_plan(&self.context, place.to_owned()).await? else {
            return Ok(None);
        };
        let plan = self.handle(id);
        plan.handle.locked(|session| session.follow(moved)).await?;
        Ok(Some(plan))
    }

    /// As root in another user's store, gives that user all that this process has made there.
    #[doc(hidden)]
    pub async fn hand_back(&self) {
        self.context.hand_back().await;
    }

    fn handle(&self, id: PlanId) -> Plan {
        Plan::new(&self.context, id)
    }
}

impl FactoryBuilder {
    /// Calls `callback` as long work goes on: often, and from several threads.
    pub fn on_progress(mut self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.settings.progress = Some(Box::new(callback));
        self
    }

    /// Calls `callback` with what the user should know and did not ask about, such as the
    /// recovery from a crash. By default that is a `tracing` warning.
    pub fn on_notice(mut self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.settings.notice = Some(Box::new(callback));
        self
    }

    /// Calls `callback` for the [`Policy`] of a plan, whenever that is needed. It may block. If it
    /// fails, there is a notice, and the plan keeps all that it has.
    ///
    /// The plan records its limits. Another program that opens the same state, with a policy of its
    /// own or none, keeps at least that much. Programs are told apart by their file names.
    pub fn policy(
        mut self,
        callback: impl Fn(&PlanInfo) -> Result<Policy> + Send + Sync + 'static,
    ) -> Self {
        self.policy = Some(Arc::new(callback));
        self
    }

    /// Reads every file at every save, and trusts no record of what is unchanged.
    pub fn rehash(mut self, rehash: bool) -> Self {
        self.settings.rehash = rehash;
        self
    }

    /// Adds a backend. As a default it is tried after the built-in ones.
    pub fn backend(mut self, backend: impl Backend + 'static) -> Self {
        self.backends.push(Arc::new(backend));
        self
    }

    /// Gives transactions, watchers and retention processes of their own, started by this program
    /// and arguments, which calls [`Role::run`]. By default they stay in this process.
    #[doc(hidden)]
    pub fn keeper(mut self, command: Vec<OsString>) -> Self {
        self.keeper = Some(command);
        self
    }

    /// Names a settings file, at `path` in a resource, that may hold an installed hook. If the file
    /// has any of the texts in `marks`, no rollback leaves it with none of them.
    #[doc(hidden)]
    pub fn protect_file(mut self, path: &str, marks: &[&str]) -> Self {
        self.protected_files.push(ProtectedFile::new(path, marks));
        self
    }

    /// Another name for [`protect_file`](Self::protect_file).
    #[doc(hidden)]
    pub fn sticky(self, path: &str, words: &'static [&str]) -> Self {
        self.protect_file(path, words)
    }

    /// Names the program whose policy this is, whatever its file is called.
    #[doc(hidden)]
    pub fn program(mut self, name: &str) -> Self {
        self.program = Some(name.to_owned());
        self
    }

    /// Opens the factory.
    pub async fn open(self) -> Result<SandboxFactory> {
        let context = blocking_short(move || self.open_context()).await?;
        Ok(SandboxFactory { context: Arc::new(context) })
    }

    /// Opens the factory, and mends its store as far as that can be done from the store itself. A
    /// lost catalog comes back from its copy, and what the index has lost is looked for in the packs.
    ///
    /// No other program should have the store open, since it would go on with the damaged files.
    pub async fn repair(self) -> Result<(SandboxFactory, Repaired)> {
        to_completion(async move {
            let mut repaired = mend_databases(&self.home).await?;
            let factory = self.open().await?;
            let mended = mend_index(&factory.context, &mut repaired).await;
            factory.context.hand_back().await;
            mended.map(|()| (factory, repaired))
        })
        .await
    }

    fn open_context(self) -> Result<Context> {
        let Self { home, mut settings, policy, backends, keeper, program, protected_files } = self;
        let home = std::path::absolute(&home).context("resolve", &home)?;
        let covers = retake_confine::covers()?;
        // State that a sandbox hides would otherwise be made anew, inside that sandbox.
        if let Some(cover) = covers.iter().find(|cover| home.starts_with(&cover.path)) {
            return Err(hidden_error(&home, &cover.plan));
        }
        let marker = env::var(MARKER_VARIABLE).ok();
        let is_nested = !covers.is_empty() || marker.is_some();
        let other_owner = Owner::other_than_root(&home)?;
        let program = match program {
            Some(program) => program,
            None => {
                let file = env::current_exe().context("find", "this program")?;
                retake_sandbox_core::text::path(file.file_name().unwrap_or_default())
            }
        };
        let command = |role: Role| keeper.as_deref().map(|keeper| role.command(keeper));
        settings.notice.get_or_insert(Box::new(|sentence| tracing::warn!("{sentence}")));
        let watching = Watching {
            command: command(Role::Watcher),
            may_start: !is_nested && other_owner.is_none(),
        };
        let store = Store::open(&home, settings)?;
        if let Err(error) = store.clear_scratch() {
            store.notice(&format!("What a killed retake has left stays: {}.", error.describe()));
        }
        let catalog = Catalog::open(&store)?;
        if let Some(owner) = other_owner {
            owner.hand_back(store.home())?;
        }
        let keepers = Keepers {
            transaction: command(Role::Transaction),
            fingerprints: command(Role::Fingerprints),
        };
        let registry = Registry::new(&store, &watching, keepers, backends);
        // A strict command's limit to one plan holds only in the store that has that plan.
        let is_ours = |plan: &String| store.home().join("plans").join(plan).is_dir();
        let strict_plan = env::var(STRICT_VARIABLE).ok().filter(is_ours);
        Ok(Context {
            store,
            catalog,
            registry,
            policy,
            program,
            protected_files,
            other_owner,
            keeper,
            covers,
            is_nested,
            marker,
            strict_plan,
            has_namespaces: false.into(),
        })
    }
}

impl fmt::Debug for SandboxFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SandboxFactory").field(&self.home()).finish()
    }
}

impl fmt::Debug for FactoryBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FactoryBuilder").field("home", &self.home).finish_non_exhaustive()
    }
}
