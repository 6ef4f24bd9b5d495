//! Making git directories whole for a merge, which goes by their meaning.
//!
//! A delta has only the files that differ. As files they cannot be merged: a revert would take away
//! objects that later commits need, and a ref may lie in either of two files.

use std::path::Path;

use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Batch,
    tree::{Node, Tree},
};

use super::delta::fill;

pub(super) const GIT_DIRECTORY: &str = ".git";

pub(super) fn is_in_git_directory(path: &Path) -> bool {
    path.iter().any(|part| part == GIT_DIRECTORY)
}

/// `tree`, whose git directories get the entries of `source` that neither it nor its `twin` has.
/// It is committed.
pub(super) fn completed(
    batch: &Batch,
    tree: ContentId,
    twin: ContentId,
    source: ContentId,
) -> Result<ContentId> {
    let root = complete(batch, tree, twin, source)?;
    batch.commit().map(|()| root)
}

fn complete(
    batch: &Batch,
    tree: ContentId,
    twin: ContentId,
    source: ContentId,
) -> Result<ContentId> {
    let store = batch.store();
    let (twin, source) = (store.tree(twin)?, store.tree(source)?);
    let mut whole = Tree::clone(&*store.tree(tree)?);
    for entry in &mut whole.entries {
        if let (Node::Directory(own), Some(Node::Directory(twin)), Some(Node::Directory(source))) =
            (&mut entry.node, twin.get(&entry.name), source.get(&entry.name))
        {
            let next = if entry.name == GIT_DIRECTORY.as_bytes() { fill } else { complete };
            *own = next(batch, *own, *twin, *source)?;
        }
    }
    batch.put_tree(&whole)
}
