//! Writing the machine, or the view of it, as a directory strategy would write its tree.
//!
//! That brings along the staging, the checks and the recovery from a crash.

use std::{
    fs::File,
    path::Path,
    sync::{Arc, Mutex},
};

use retake_os as os;
use retake_sandbox_core::{
    ContentId, Error, ErrorKind, IoContext, Result, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Side,
};
use retake_store::{
    Batch, Snapshot, Store, lock,
    object::hash,
    tree::{Node, Tree},
};
use retake_tree_store::{DirectoryContext, DirectoryStrategy, Part, Root};

use super::{
    delta::links_within,
    layer::Layer,
    machine::{Directory, Reader, absolute},
};

/// Serves one transition.
pub(super) struct Writer {
    layer: Arc<Layer>,
    /// Trees that have every path which the transition may write.
    guides: Vec<ContentId>,
    /// The view, once it has been needed. It must not be mounted twice.
    view: Mutex<Option<File>>,
}

impl Writer {
    pub(super) fn new(layer: Arc<Layer>, guides: Vec<ContentId>) -> Self {
        Self { layer, guides, view: Mutex::default() }
    }

    fn root(&self, side: Side) -> Result<File> {
        if side == Side::Original {
            return self.layer.machine();
        }
        let mut view = lock(&self.view);
        let opened = match view.take() {
            Some(opened) => opened,
            None => self.layer.capture.open_view()?,
        };
        view.insert(opened).try_clone().context("open", "the layer over the machine")
    }
}

fn only_for_writing<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Unsupported, "this strategy only writes `outside`"))
}

impl DirectoryStrategy for Writer {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Overlay
    }

    fn probe(&self, _: &Store, _: &SandboxRequest, _: &Path) -> Result<()> {
        only_for_writing()
    }

    fn reserve(&self, _: &Store, _: &mut SandboxRecord, _: &Path) -> Result<()> {
        only_for_writing()
    }

    fn create(&self, _: &DirectoryContext, _: Option<&Snapshot>) -> Result<SavedState> {
        only_for_writing()
    }

    fn has_sparse_states(&self) -> bool {
        true
    }

    fn scan(&self, context: &DirectoryContext, side: Side) -> Result<SavedState> {
        let batch = context.store.batch()?;
        let root = Reader::new(&batch, &self.layer.ceded).along(&self.root(side)?, &self.guides)?;
        Snapshot::of_tree(root).save(&batch, Vec::new())
    }

    fn parts(
        &self,
        context: &DirectoryContext,
        side: Side,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Vec<Part>> {
        if from.root == to.root {
            return Ok(Vec::new());
        }
        let batch = context.store.batch()?;
        let mut splitter = Splitter { context, batch: &batch, from, to, parts: Vec::new() };
        let root = Directory::root(&self.root(side)?)?;
        splitter.visit(root, Path::new(""), [from.root, to.root], false)?;
        Ok(splitter.parts)
    }

    /// The overlays are volatile, so syncing through them does nothing.
    fn finish_write(
        &self,
        _: &DirectoryContext,
        side: Side,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        if side == Side::Original || from == to {
            return Ok(());
        }
        let upper = self.layer.capture.upper();
        File::open(&upper)
            .and_then(|upper| os::data::sync_filesystem(&upper))
            .context("sync", &upper)
    }
}

/// Splits a write into the topmost directories that change, with none reaching into another mount.
/// Those above may be read-only, or closed to this user.
struct Splitter<'a> {
    context: &'a DirectoryContext<'a>,
    batch: &'a Batch<'a>,
    from: &'a Snapshot,
    to: &'a Snapshot,
    parts: Vec<Part>,
}

impl Splitter<'_> {
    /// Returns the tree that the part above is to give `directory`, if it `is_in_part`.
    fn visit(
        &mut self,
        directory: Directory,
        place: &Path,
        [from, to]: [ContentId; 2],
        is_in_part: bool,
    ) -> Result<ContentId> {
        let store = self.context.store;
        let (old, new) = (store.tree(from)?, store.tree(to)?);
        let mut changes_itself = !old.attributes.matches(&new.attributes);
        let mut below = Vec::new();
        for (name, old, new) in old.pair_with(&new).filter(|(_, old, new)| old != new) {
            match (old, new) {
                (Some(Node::Directory(old)), Some(Node::Directory(new)))
                    if directory.child(name)?.is_some() =>
                {
                    below.push((name, [*old, *new]));
                }
                _ => changes_itself = true,
            }
        }

        let is_in_part = is_in_part && !directory.is_mount();
        let mut own = Tree::clone(&new);
        for (name, trees) in below {
            let path = os::fs::join(place, name);
            let child = directory.child(name)?.ok_or(std::io::ErrorKind::NotFound);
            let child = child.context("open", absolute(&path))?;
            let tree = self.visit(child, &path, trees, is_in_part || changes_itself)?;
            own.set(name, Some(Node::Directory(tree)));
        }
        let own = self.batch.put_tree(&own)?;
        if is_in_part {
            return Ok(own);
        }
        if changes_itself {
            self.add_part(directory, place, from, own)?;
        }
        Ok(from)
    }

    fn add_part(
        &mut self,
        directory: Directory,
        place: &Path,
        from: ContentId,
        to: ContentId,
    ) -> Result<()> {
        self.batch.commit()?;
        let snapshot = |whole: &Snapshot, root| -> Result<Snapshot> {
            Ok(Snapshot {
                root,
                links: links_within(self.context.store, &whole.links, place, root)?,
            })
        };
        let path = absolute(place);
        let role = hash(path.as_os_str().as_encoded_bytes()).to_string();
        let root = self.context.root_at(&role, &path, directory.into_file());
        self.parts.push(Part {
            root: Root { original: path, ..root },
            place: place.to_owned(),
            from: snapshot(self.from, from)?,
            to: snapshot(self.to, to)?,
        });
        Ok(())
    }
}
