//! A [`Backend`] for any strategy whose sandbox is a directory.

use std::{
    io::ErrorKind as IoKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_sandbox_core::{
    Backend, Error, Location, Mount, ResourceType, Result, SUPPORT_TABLE, Sandbox, SandboxRecord,
    SandboxRequest, SandboxStrategy, SavedState, Side, Watch, async_trait,
};
use retake_store::{Snapshot, Store};

use crate::{
    Coverage, GitState, Root, Site, States, Trust, Watching, forget_directory,
    repositories::snapshot_to_write_out, sandbox::DirectorySandbox, site::path_of,
    transition::restore,
};

/// What sets one directory strategy apart. Its methods block, on the store's threads.
///
/// They mean what their namesakes in [`Backend`] and [`Sandbox`] mean.
pub trait DirectoryStrategy: Send + Sync + 'static {
    /// The strategy's true name.
    fn strategy(&self) -> SandboxStrategy;

    /// Checks that a sandbox of `original` can be made here.
    fn probe(&self, store: &Store, request: &SandboxRequest, original: &Path) -> Result<()>;

    /// Adjusts a record whose location is a directory in its `state_dir`.
    fn reserve(&self, store: &Store, record: &mut SandboxRecord, original: &Path) -> Result<()>;

    /// Makes the sandbox, as the original stands. For a fork it may start at `from`
    /// instead; if it does not, it is then rolled to there.
    fn create(&self, site: &Site, from: Option<&Snapshot>) -> Result<SavedState>;

    /// Removes what `create` made outside the record's `state_dir`.
    fn destroy(&self, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Whether the sandbox is still there.
    fn exists(&self, site: &Site) -> Result<bool> {
        is_directory(site.sandbox)
    }

    /// The mounts that put an isolated sandbox in its original's place.
    fn mounts(&self, site: &Site) -> Vec<Mount> {
        vec![Mount::Bind { source: site.sandbox.to_owned(), target: site.original.to_owned() }]
    }

    /// Saves the original.
    fn scan_original(&self, site: &Site) -> Result<SavedState> {
        Ok(site.scan(Side::Original, Trust::Cache)?.state())
    }

    /// Saves the sandbox, with such help from a watcher as `watch` allows.
    fn scan_sandbox(&self, site: &Site, watch: Watch) -> Result<SavedState> {
        Ok(site.scan_watched(watch)?.state())
    }

    /// Saves one side, looking at every entry.
    fn scan(&self, site: &Site, side: Side) -> Result<SavedState> {
        match side {
            Side::Original => self.scan_original(site),
            Side::Sandbox => self.scan_sandbox(site, Watch::Off),
        }
    }

    /// The directories to rewrite, in order, to turn one side from one snapshot into
    /// another. The same snapshots must give the same parts.
    fn parts(&self, site: &Site, side: Side, [from, to]: [&Snapshot; 2]) -> Result<Vec<Part>> {
        Ok(vec![Part::whole(site.root("tree", site.path(side))?, [from, to])])
    }

    /// Does whatever rewriting the parts has left to do.
    fn finish_write(&self, _site: &Site, _side: Side, _snapshots: [&Snapshot; 2]) -> Result<()> {
        Ok(())
    }
}

/// One directory's share of a write.
pub struct Part {
    /// The directory.
    pub root: Root,
    /// Where it is in the snapshots of the whole. Files below the top keep their saved times.
    pub place: PathBuf,
    /// What it holds.
    pub from: Snapshot,
    /// What it should hold.
    pub to: Snapshot,
}

impl Part {
    /// The top directory.
    pub fn whole(root: Root, [from, to]: [&Snapshot; 2]) -> Self {
        Self { root, place: PathBuf::new(), from: from.clone(), to: to.clone() }
    }
}

/// Whether there is a directory at `path`, and not a symlink to one.
pub fn is_directory(path: &Path) -> Result<bool> {
    match path.symlink_metadata() {
        Ok(metadata) => Ok(metadata.is_dir()),
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(false),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

/// Runs a [`DirectoryStrategy`] as a [`Backend`].
#[derive(Clone)]
pub struct DirectoryBackend {
    store: Arc<Store>,
    watching: Option<Watching>,
    pub(crate) strategy: Arc<dyn DirectoryStrategy>,
    pub(crate) git: Option<&'static dyn GitState>,
}

impl DirectoryBackend {
    /// A backend that keeps its states in `store`. Without `watching`, it starts and asks no watcher.
    pub fn new(
        store: Arc<Store>,
        git: Option<&'static dyn GitState>,
        watching: Option<Watching>,
        strategy: impl DirectoryStrategy,
    ) -> Self {
        Self { store, watching, strategy: Arc::new(strategy), git }
    }

    pub(crate) fn states<'a>(&self, site: &Site<'a>) -> States<'a> {
        States { store: site.store, record: site.record, git: self.git }
    }

    /// Runs blocking work on the sandbox of `record`.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        record: &SandboxRecord,
        work: impl FnOnce(&Self, &Site) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (backend, record) = (self.clone(), record.clone());
        let work = move |store: &Store| {
            work(&backend, &Site::new(store, &record, backend.watching.as_ref())?)
                .map_err(|error| error.with_resource(&record.resource.name))
        };
        self.store.run(work).await
    }
}

#[async_trait]
impl Backend for DirectoryBackend {
    fn strategy(&self) -> SandboxStrategy {
        self.strategy.strategy()
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        let strategy = self.strategy();
        let types = SUPPORT_TABLE.iter().map(|row| row.resource_type.clone());
        types.filter(|kind| kind.is_directory() && kind.strategies().contains(&strategy)).collect()
    }

    async fn probe(&self, request: &SandboxRequest) -> Result<()> {
        let (strategy, request) = (Arc::clone(&self.strategy), request.clone());
        let probe = move |store: &Store| {
            Coverage::new(&request.rules)?;
            strategy.probe(store, &request, path_of(&request.resource.location)?)
        };
        self.store.run(probe).await
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let original = path_of(&request.resource.location)?.to_owned();
        // The sandbox has the original's own name, since tools name things after it.
        let name = original.file_name().map_or(PathBuf::from("root"), PathBuf::from);
        let sandbox = if request.in_place {
            original.clone()
        } else {
            request.state_dir.join("tree").join(name)
        };
        let mut record = SandboxRecord::new(request, self.strategy(), Location::Path(sandbox));
        let strategy = Arc::clone(&self.strategy);
        self.store
            .run(move |store| strategy.reserve(store, &mut record, &original).map(|()| record))
            .await
    }

    async fn create(
        &self,
        record: &SandboxRecord,
        from: Option<&SavedState>,
    ) -> Result<SavedState> {
        let from = from.cloned();
        self.run(record, move |backend, site| {
            let snapshot =
                from.as_ref().map(|state| snapshot_to_write_out(site.store, state)).transpose()?;
            let state = backend.strategy.create(site, snapshot.as_ref())?;
            from.map_or(Ok(state.clone()), |from| restore(backend, site, state, from))
        })
        .await
    }

    async fn open(&self, record: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(DirectorySandbox { backend: self.clone(), record: record.clone() }))
    }

    async fn destroy(&self, record: &SandboxRecord) -> Result<()> {
        self.run(record, |backend, site| {
            backend.strategy.destroy(site)?;
            if site.record.in_place { Ok(()) } else { forget_directory(site.store, site.sandbox) }
        })
        .await
    }
}
