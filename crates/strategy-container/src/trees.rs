//! Putting a container's tree together from parts, and finding its mounts in it.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Batch, Edits, Links, Snapshot, Store,
    tree::{Attributes, Node, Tree},
};

use crate::engine::container::Mount;

/// The engine makes these anew in every container.
pub(crate) const ENGINE_MADE: [&str; 10] = [
    ".dockerenv",
    "dev",
    "proc",
    "sys",
    "etc/hostname",
    "etc/hosts",
    "etc/mtab",
    "etc/resolv.conf",
    "sbin/docker-init",
    "usr/sbin/docker-init",
];
const MAX_SYMLINKS: usize = 40;

/// A part of a tree.
pub(crate) struct Subtree {
    pub(crate) node: Node,
    /// The sets of hard links in it, by their paths from the whole tree's root.
    pub(crate) links: Vec<Vec<PathBuf>>,
}

impl Subtree {
    pub(crate) fn without_links(node: Node) -> Self {
        Self { node, links: Vec::new() }
    }
}

/// What to put at a path of a tree. `None` removes the path.
pub(crate) struct Graft {
    pub(crate) path: PathBuf,
    pub(crate) subtree: Option<Subtree>,
}

/// The paths of a set of hard links that lie in `directory`, relative to that.
pub(crate) fn links_within(set: &[PathBuf], directory: &Path) -> Vec<PathBuf> {
    set.iter().filter_map(|path| Some(path.strip_prefix(directory).ok()?.to_owned())).collect()
}

/// Where `path` leads in a tree, as the engine resolves a mount's destination.
fn resolve(store: &Store, root: ContentId, path: &Path) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    let mut left = path.to_owned();
    let mut followed = 0;
    while let Some(part) = left.components().next() {
        let mut rest: PathBuf = left.components().skip(1).collect();
        match part {
            Component::RootDir => resolved.clear(),
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => match store.lookup(root, resolved.join(name))? {
                Some(Node::Symlink { target, .. }) if followed < MAX_SYMLINKS => {
                    rest = Path::new(OsStr::from_bytes(&target)).join(rest);
                    followed += 1;
                }
                _ => resolved.push(name),
            },
            _ => {}
        }
        left = rest;
    }
    Ok(resolved)
}

/// A container's mounts, the outer ones first, with the symlinks in their destinations resolved in
/// `tree`. Mounts on what the engine makes are left out, unless they are writable volumes.
pub(crate) fn resolved_mounts(
    store: &Store,
    mut mounts: Vec<Mount>,
    tree: &Snapshot,
) -> Result<Vec<Mount>> {
    for mount in &mut mounts {
        mount.destination = resolve(store, tree.root, &mount.destination)?;
    }
    mounts.retain(|mount| {
        mount.volume.is_some()
            || !ENGINE_MADE.iter().any(|made| mount.destination.starts_with(made))
    });
    mounts.sort_by(|a, b| a.destination.cmp(&b.destination));
    Ok(mounts)
}

/// `tree`, with the `grafts` made in their order.
pub(crate) fn graft(batch: &Batch, tree: &Snapshot, grafts: Vec<Graft>) -> Result<Snapshot> {
    let mut root = tree.root;
    let mut links = tree.links.groups().to_vec();
    let mut edits = Edits::new();
    for Graft { path, subtree } in grafts {
        for set in &mut links {
            set.retain(|name| !name.starts_with(&path));
        }
        let Some(subtree) = subtree else {
            edits.insert(path, None);
            continue;
        };
        links.extend(subtree.links);
        if path == Path::new("")
            && let Node::Directory(id) = subtree.node
        {
            root = id;
        } else {
            edits.insert(path, Some(subtree.node));
        }
    }
    if !edits.is_empty() {
        root = batch.edit(root, &edits)?;
    }
    Ok(Snapshot { root, links: Links::new(links) })
}

/// A tree with nothing in it.
pub(crate) fn empty_tree(store: &Store) -> Result<Snapshot> {
    let batch = store.batch()?;
    let root = batch.put_tree(&Tree { attributes: root_attributes(), entries: Vec::new() })?;
    batch.commit().map(|()| Snapshot::of_tree(root))
}

/// The attributes that a container's root is saved with, since the engine does not tell them.
pub(crate) fn root_attributes() -> Attributes {
    Attributes { mode: 0o755 | Attributes::REMOTE, ..Attributes::default() }
}
