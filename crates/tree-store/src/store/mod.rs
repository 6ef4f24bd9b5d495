//! Content-addressed storage: BLAKE3 ids, zstd, append-only packs and an index.

mod batch;
mod compact;
mod graph;
mod index;
mod pack;
mod recall;
mod reflink;
mod scratch;
pub(crate) mod threads;

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use batch::Batch;
pub(crate) use batch::Epoch;
pub use graph::{Graph, Reach};
use index::{Index, Place};
use pack::Packs;
pub use recall::Held;
use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Phase, Progress, Result};
pub use scratch::Scratch;
pub(crate) use scratch::entries_of;
use serde::Deserialize;

use crate::{
    Interrupt, Watching, create_durable_directory,
    tree::{Node, Tree},
};

/// How one process uses the store.
#[derive(Default)]
pub struct Settings {
    /// Called as work goes on.
    pub progress: Option<Box<dyn Fn(Progress) + Send + Sync>>,
    /// Whether scans ignore the stat cache.
    pub rehash: bool,
    /// Called with what the user should know, and did not ask about.
    pub notice: Option<Box<Notify>>,
    /// Without it, nothing is watched.
    pub watching: Option<Watching>,
}

type Notify = dyn Fn(&str) + Send + Sync;

/// Decoded trees are kept until they hold this many entries between them.
const TREE_CACHE_ENTRIES: usize = 50_000;

/// The content shared by every plan under one `$RETAKE_HOME`.
///
/// Any number of threads and processes may use it at once.
pub struct Store {
    home: PathBuf,
    index: Index,
    packs: Packs,
    trees: Mutex<(HashMap<ContentId, Arc<Tree>>, usize)>,
    workers: rayon::ThreadPool,
    pub(crate) settings: Settings,
    /// Stops long work.
    pub interrupt: Interrupt,
}

impl Store {
    /// Opens the store in `home`, creating both if needed.
    pub fn open(home: &Path, settings: Settings) -> Result<Arc<Self>> {
        let packs = home.join("store/packs");
        if !packs.is_dir() {
            // One that was made for us becomes private. One with other uses is left as it is.
            if fs::read_dir(home).is_ok_and(|mut entries| entries.next().is_none()) {
                fs::set_permissions(home, Permissions::from_mode(0o700))
                    .context("set the mode of", home)?;
            }
            create_durable_directory(&packs)?;
        }
        let home = home.canonicalize().context("resolve", home)?;
        let workers = threads::for_cores()?;
        Ok(Arc::new(Self {
            index: Index::open(home.join("store/index.db"))?,
            packs: Packs::new(home.join("store/packs")),
            trees: Mutex::default(),
            home,
            workers,
            settings,
            interrupt: Interrupt::default(),
        }))
    }

    /// The directory that holds all of retake's state, with symlinks resolved.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Runs blocking `work` on the store's threads, whose stacks fit the deepest tree.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = Arc::clone(self);
        blocking(move || store.workers.install(|| work(&store))).await
    }

    /// [`run`](Self::run), on a thread of its own. That is for work which waits for locks: one of
    /// the store's threads might take it up while holding that very lock.
    pub async fn run_apart<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = Arc::clone(self);
        blocking(move || {
            let thread = std::thread::Builder::new()
                .stack_size(threads::STACK_BYTES)
                .spawn(move || work(&store));
            thread
                .context("start", "a thread")?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
        .await
    }

    /// Starts adding objects.
    pub fn batch(&self) -> Result<Batch<'_>> {
        Batch::new(self)
    }

    /// Reads an object and checks it against its id.
    pub fn get(&self, id: ContentId) -> Result<Vec<u8>> {
        self.get_at(id, self.index.find(id)?.ok_or_else(|| damaged(id, "is missing"))?)
    }

    fn get_at(&self, id: ContentId, place: Place) -> Result<Vec<u8>> {
        self.interrupt.check()?;
        let problem = match self.packs.read(place).map(|stored| pack::unpack(stored, place)) {
            Ok(Some(bytes)) if hash(&bytes) == id => return Ok(bytes),
            Ok(_) => None,
            Err(cause) => Some(cause),
        };
        match (self.index.find(id)?, problem) {
            // Its pack was compacted meanwhile.
            (Some(moved), _) if moved != place => self.get_at(id, moved),
            (_, Some(cause)) => Err(damaged(id, "cannot be read").with_source(cause)),
            (_, None) => {
                // From here on nothing may count on this copy, so a scan stores another.
                self.index.forget(id, place)?;
                Err(damaged(id, "does not match its hash"))
            }
        }
    }

    /// The bytes of a sound object, as its pack has them.
    fn get_stored(&self, id: ContentId, place: Place) -> Result<Vec<u8>> {
        self.get_at(id, place)?;
        self.packs.read(place).context("read", self.packs.path(place.pack))
    }

    /// Whether the index has this object.
    pub fn has(&self, id: ContentId) -> Result<bool> {
        self.batch()?.has(id)
    }

    /// The committed size of all packs.
    pub fn size(&self) -> Result<u64> {
        Ok(self.index.packs()?.iter().map(|(_, size)| size).sum())
    }

    /// Fails if the index is not a sound database.
    pub fn check_index(&self) -> Result<()> {
        self.index.check()
    }

    /// Reads a tree.
    pub fn tree(&self, id: ContentId) -> Result<Arc<Tree>> {
        if let Some(tree) = lock(&self.trees).0.get(&id) {
            return Ok(Arc::clone(tree));
        }
        let tree = Arc::new(Tree::decode(id, &self.get(id)?)?);
        self.keep_decoded(id, Arc::clone(&tree));
        Ok(tree)
    }

    /// Spares the next reader of a tree the decoding.
    pub(crate) fn keep_decoded(&self, id: ContentId, tree: Arc<Tree>) {
        let (trees, entries) = &mut *lock(&self.trees);
        // The count starts afresh without this tree, so that a huge one is not evicted by
        // the very next read.
        *entries += tree.entries.len() + 1;
        if *entries > TREE_CACHE_ENTRIES {
            (*trees, *entries) = Default::default();
        }
        trees.insert(id, tree);
    }

    /// The tree of a directory node, or an empty one for anything else.
    pub fn tree_or_empty(&self, node: Option<&Node>) -> Result<Arc<Tree>> {
        node.and_then(Node::as_directory).map_or_else(|| Ok(Arc::default()), |id| self.tree(id))
    }

    /// The node at `path` below the tree `root`.
    pub fn lookup(&self, root: ContentId, path: impl AsRef<Path>) -> Result<Option<Node>> {
        let mut node = Some(Node::Directory(root));
        for name in path.as_ref().iter().filter(|name| *name != ".") {
            node = self.tree_or_empty(node.as_ref())?.get(name.as_bytes()).cloned();
        }
        Ok(node)
    }

    /// The entries below the tree `root` that are `wanted`. Those are not looked into.
    pub(crate) fn find_all(
        &self,
        root: ContentId,
        wanted: &dyn Fn(&Path, &Node) -> bool,
    ) -> Result<Vec<(PathBuf, Node)>> {
        let (mut found, mut pending) = (Vec::new(), vec![(PathBuf::new(), root)]);
        while let Some((directory, id)) = pending.pop() {
            for entry in &self.tree(id)?.entries {
                let path = crate::sys::join(&directory, &entry.name);
                if wanted(&path, &entry.node) {
                    found.push((path, entry.node.clone()));
                } else if let Node::Directory(id) = entry.node {
                    pending.push((path, id));
                }
            }
        }
        Ok(found)
    }

    /// Tells of work done, and fails if the work should stop.
    pub(crate) fn report(&self, phase: Phase, entries: u64, bytes: u64) -> Result<()> {
        if let Some(callback) = &self.settings.progress {
            callback(Progress::new(phase, entries, bytes));
        }
        self.interrupt.check()
    }

    /// Tells the user of something that they did not ask about.
    pub fn notice(&self, sentence: &str) {
        if let Some(callback) = &self.settings.notice {
            callback(sentence);
        }
    }
}

/// Runs `work` where it cannot hold up the async runtime.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work)).await
}

/// The outcome of a spawned task. A panic in it goes on in the caller.
pub async fn joined<T>(task: tokio::task::JoinHandle<Result<T>>) -> Result<T> {
    match task.await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(error) => Err(Error::new(ErrorKind::Io, "the runtime shut down").with_source(error)),
    }
}

/// Creates a directory, and any missing parents, that only its owner can enter.
pub fn create_private_directory(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).context("create directory", path)
}

/// Locks a mutex. A panic elsewhere is on its way to the caller already.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn hash(bytes: &[u8]) -> ContentId {
    ContentId(blake3::hash(bytes).into())
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(id: ContentId, bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| damaged(id, "is malformed").with_source(cause))
}

pub(crate) fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value)
        .map_err(|cause| Error::new(ErrorKind::Io, "cannot encode an object").with_source(cause))
}

pub(crate) fn damaged(id: ContentId, problem: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("stored object {:.16} {problem}", id.to_string()))
}
