//! A store in a temporary directory, and snapshots built from lists of entries, for unit tests.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use retake_store::{
    Batch, Edits, Links, Snapshot, Store,
    tree::{Attributes, FileNode, Node, Reason, Time, Tree},
};
use tempfile::TempDir;

/// What a test puts at a path. The directories above it are made as needed.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// A file with this text and mode 644.
    File(&'static str),
    /// A file with this text and mode.
    FileWithMode(&'static str, u32),
    /// Like `File`, with a later modification time.
    Touched(&'static str),
    Symlink(&'static str),
    /// A directory with this mode.
    Directory(u32),
    LeftOut(Reason),
}

pub(crate) type Listing<'a> = &'a [(&'a str, Item)];

pub(crate) struct Fixture {
    pub(crate) store: Arc<Store>,
    _home: TempDir,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        // In memory, the store's syncs cost nothing.
        let home = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        Self { store: Store::open(home.path(), Default::default()).unwrap(), _home: home }
    }

    pub(crate) fn snapshot(&self, listing: Listing) -> Snapshot {
        let batch = self.store.batch().unwrap();
        let mut edits = Edits::new();
        for (path, item) in listing {
            edits.insert(PathBuf::from(path), Some(node(&batch, *item)));
        }
        let empty = batch.put_tree(&empty_directory(0o755)).unwrap();
        Snapshot::of_tree(batch.edit(empty, &edits).unwrap())
    }

    /// A snapshot in which the paths `linked` are hard links to each other.
    pub(crate) fn linked_snapshot(&self, listing: Listing, linked: &[&str]) -> Snapshot {
        let links = Links::new([linked.iter().map(PathBuf::from).collect()]);
        Snapshot { links, ..self.snapshot(listing) }
    }

    /// Fails unless `snapshot` has exactly the entries of `expected`.
    #[track_caller]
    pub(crate) fn assert_holds(&self, snapshot: &Snapshot, expected: Listing) {
        assert_eq!(self.describe(snapshot), self.describe(&self.snapshot(expected)));
    }

    /// One line for each entry, without its time.
    fn describe(&self, snapshot: &Snapshot) -> Vec<String> {
        let mut lines = Vec::new();
        self.describe_node(Path::new("."), &Node::Directory(snapshot.root), &mut lines);
        lines
    }

    fn describe_node(&self, path: &Path, node: &Node, lines: &mut Vec<String>) {
        let shown = path.display();
        match node {
            Node::File(file) => {
                let bytes = self.store.read(file.content).unwrap();
                lines.push(format!("{shown} {:o} {}", file.attributes.mode, bytes.escape_ascii()));
            }
            Node::Symlink { target, .. } => {
                lines.push(format!("{shown} -> {}", target.escape_ascii()))
            }
            Node::LeftOut(reason) => lines.push(format!("{shown} ({reason})")),
            Node::Directory(id) => {
                let tree = self.store.tree(*id).unwrap();
                lines.push(format!("{shown}/ {:o}", tree.attributes.mode));
                for entry in &tree.entries {
                    self.describe_node(&retake_os::fs::join(path, &entry.name), &entry.node, lines);
                }
            }
        }
    }
}

/// The paths of a selection.
pub(crate) fn paths(paths: &[&str]) -> BTreeSet<PathBuf> {
    paths.iter().map(PathBuf::from).collect()
}

fn empty_directory(mode: u32) -> Tree {
    Tree { attributes: Attributes { mode, ..Attributes::default() }, entries: Vec::new() }
}

fn node(batch: &Batch, item: Item) -> Node {
    let file = |text: &str, mode, seconds| {
        let attributes =
            Attributes { mode, mtime: Time { seconds, nanos: 0 }, ..Attributes::default() };
        let content = batch.put_bytes(text.as_bytes()).unwrap();
        Node::File(FileNode { attributes, content, sparse: false })
    };
    match item {
        Item::File(text) => file(text, 0o644, 0),
        Item::FileWithMode(text, mode) => file(text, mode, 0),
        Item::Touched(text) => file(text, 0o644, 60),
        Item::Symlink(target) => {
            Node::Symlink { attributes: Attributes::default(), target: target.into() }
        }
        Item::Directory(mode) => Node::Directory(batch.put_tree(&empty_directory(mode)).unwrap()),
        Item::LeftOut(reason) => Node::LeftOut(reason),
    }
}
