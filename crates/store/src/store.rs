//! Opening the store, and reading from it.

use std::{
    fs::{self, Permissions},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use retake_os::{
    self as os,
    interrupt::{Interrupt, StopRequest},
};
use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Phase, Progress, Result};

use crate::{
    decoded::DecodedTrees,
    files::create_durable_directory,
    index::{Index, Place},
    object::{damaged, hash},
    operation,
    pack::{self, Packs},
    threads::{self, blocking, lock},
    tree::{Node, Tree, TreeView, WideTree},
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
}

type Notify = dyn Fn(&str) + Send + Sync;

/// The content shared by every plan under one `$RETAKE_HOME`.
///
/// Any number of threads and processes may use it at once. Clones share all but their interrupt.
#[derive(Clone)]
pub struct Store {
    pub(crate) home: PathBuf,
    pub(crate) index: Arc<Index>,
    pub(crate) packs: Arc<Packs>,
    decoded: Arc<Mutex<DecodedTrees>>,
    workers: Arc<rayon::ThreadPool>,
    settings: Arc<Settings>,
    /// Every operation listens to this one, besides its own.
    shutdown: StopRequest,
    /// That of the operation which this handle serves.
    interrupt: Interrupt,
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
        let shutdown = StopRequest::default();
        let store = Self {
            index: Arc::new(Index::open(home.join("store/index.db"))?),
            packs: Arc::new(Packs::new(home.join("store/packs"))),
            decoded: Arc::default(),
            home,
            workers: Arc::new(workers),
            settings: Arc::new(settings),
            interrupt: Interrupt::default().listening_to([shutdown.clone()]),
            shutdown,
        };
        store.recover()?;
        Ok(Arc::new(store))
    }

    /// A handle whose work stops when the operation of the calling task is to stop. The handle takes
    /// that along to any thread. [`run`](Self::run) and [`run_apart`](Self::run_apart) hand one out.
    pub fn for_this_operation(&self) -> Arc<Self> {
        Arc::new(Self { interrupt: self.interrupt(), ..self.clone() })
    }

    /// The interrupt of the calling task's operation, or outside any task that of this handle.
    pub fn interrupt(&self) -> Interrupt {
        let interrupt = match operation::current() {
            Some(interrupt) => interrupt.listening_to([self.shutdown.clone()]),
            None => self.interrupt.clone(),
        };
        interrupt.listening_to(operation::stop_requests())
    }

    /// Fails if the operation that this handle serves should stop here.
    pub fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.is_due() {
            return Err(Error::new(ErrorKind::Interrupted, "it was interrupted"));
        }
        Ok(())
    }

    /// Asks every operation to stop, now and later. Says whether one has something to take back.
    pub fn shut_down(&self) -> bool {
        self.shutdown.make()
    }

    /// Whether every file and object is read anew, and no record of what is unchanged is trusted.
    pub fn rehashes(&self) -> bool {
        self.settings.rehash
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
        let store = self.for_this_operation();
        blocking(move || store.workers.install(|| work(&store))).await
    }

    /// [`run`](Self::run), on a thread of its own. That is for work which waits for locks: one of
    /// the store's threads might take it up while holding that very lock.
    pub async fn run_apart<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.for_this_operation();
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

    /// Reads an object and checks it against its id.
    pub fn get(&self, id: ContentId) -> Result<Vec<u8>> {
        self.get_at(id, self.index.find(id)?.ok_or_else(|| damaged(id, "is missing"))?)
    }

    pub(crate) fn get_at(&self, id: ContentId, place: Place) -> Result<Vec<u8>> {
        self.check_interrupt()?;
        let read_error = match self.packs.read(place).map(|stored| pack::unpack(stored, place)) {
            Ok(Some(bytes)) if hash(&bytes) == id => return Ok(bytes),
            Ok(_) => None,
            Err(cause) => Some(cause),
        };
        // Its pack may have been compacted meanwhile.
        if let Some(moved) = self.index.find(id)?
            && moved != place
        {
            return self.get_at(id, moved);
        }
        if let Some(cause) = read_error {
            return Err(damaged(id, "cannot be read").with_source(cause));
        }
        // From here on nothing may count on this copy, so a scan stores another.
        self.index.forget(id, place)?;
        Err(damaged(id, "does not match its hash"))
    }

    /// The bytes of a sound object, as its pack has them.
    pub(crate) fn get_stored(&self, id: ContentId, place: Place) -> Result<Vec<u8>> {
        self.get_at(id, place)?;
        self.packs.read(place).context("read", self.packs.path(place.pack))
    }

    /// The committed size of all packs.
    pub fn size(&self) -> Result<u64> {
        Ok(self.index.packs()?.iter().map(|pack| pack.size).sum())
    }

    /// Fails if the index is not a sound database.
    pub fn check_index(&self) -> Result<()> {
        self.index.check()
    }

    /// Reads a tree.
    pub fn tree(&self, id: ContentId) -> Result<Arc<Tree>> {
        if let Some(tree) = lock(&self.decoded).get(id) {
            return Ok(tree);
        }
        self.decode_and_keep(id, &self.get(id)?)
    }

    fn decode_and_keep(&self, id: ContentId, bytes: &[u8]) -> Result<Arc<Tree>> {
        let tree = Arc::new(Tree::decode(id, bytes)?);
        self.keep_decoded(id, Arc::clone(&tree));
        Ok(tree)
    }

    /// Spares the next reader of a tree the decoding.
    pub(crate) fn keep_decoded(&self, id: ContentId, tree: Arc<Tree>) {
        lock(&self.decoded).keep(id, tree);
    }

    /// Reads a tree, without decoding all of a wide one.
    pub fn view(&self, id: ContentId) -> Result<TreeView> {
        let known = {
            let mut decoded = lock(&self.decoded);
            decoded
                .get(id)
                .map(TreeView::decoded)
                .or_else(|| decoded.wide.get(id).map(TreeView::wide))
        };
        known.map_or_else(|| self.view_of(id, self.get(id)?), Ok)
    }

    /// The view of the tree `id`, which is stored as `bytes`. Its next reader is spared the reading.
    pub(crate) fn view_of(&self, id: ContentId, bytes: Vec<u8>) -> Result<TreeView> {
        if !WideTree::is_wide(id, &bytes)? {
            return self.decode_and_keep(id, &bytes).map(TreeView::decoded);
        }
        let tree = Arc::new(WideTree::parse(id, bytes)?);
        lock(&self.decoded).wide.keep(id, Arc::clone(&tree));
        Ok(TreeView::wide(tree))
    }

    /// The view of a directory node, or an empty one for anything else.
    pub fn view_or_empty(&self, node: Option<&Node>) -> Result<TreeView> {
        node.and_then(Node::as_directory)
            .map_or_else(|| Ok(TreeView::default()), |id| self.view(id))
    }

    /// The tree of a directory node, or an empty one for anything else.
    pub fn tree_or_empty(&self, node: Option<&Node>) -> Result<Arc<Tree>> {
        node.and_then(Node::as_directory).map_or_else(|| Ok(Arc::default()), |id| self.tree(id))
    }

    /// The node at `path` below the tree `root`.
    pub fn lookup(&self, root: ContentId, path: impl AsRef<Path>) -> Result<Option<Node>> {
        let mut node = Some(Node::Directory(root));
        for name in path.as_ref().iter().filter(|name| *name != ".") {
            node = self.view_or_empty(node.as_ref())?.get(name.as_bytes())?;
        }
        Ok(node)
    }

    /// The entries below the tree `root` that are `wanted`. Those are not looked into.
    pub fn find_all(
        &self,
        root: ContentId,
        wanted: &dyn Fn(&Path, &Node) -> bool,
    ) -> Result<Vec<(PathBuf, Node)>> {
        let mut found = Vec::new();
        let mut pending = vec![(PathBuf::new(), root)];
        while let Some((directory, id)) = pending.pop() {
            for entry in self.view(id)?.entries() {
                let (name, node) = entry?;
                let path = os::fs::join(&directory, name);
                if wanted(&path, &node) {
                    found.push((path, node));
                } else if let Node::Directory(id) = node {
                    pending.push((path, id));
                }
            }
        }
        Ok(found)
    }

    /// Tells of work done, and fails if the work should stop.
    pub fn report(&self, phase: Phase, entries: u64, bytes: u64) -> Result<()> {
        if let Some(callback) = &self.settings.progress {
            callback(Progress::new(phase, entries, bytes));
        }
        self.check_interrupt()
    }

    /// Tells the user of something that they did not ask about.
    pub fn notice(&self, sentence: &str) {
        if let Some(callback) = &self.settings.notice {
            callback(sentence);
        }
    }
}
