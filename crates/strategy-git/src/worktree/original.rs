//! The original of a worktree sandbox. If its git directory lies outside it, its state shows
//! that at `.git` all the same, so that an apply brings commits to it as to any other checkout.

use retake_sandbox_core::{Result, Side};
use retake_store::{
    Edits, Snapshot,
    tree::{Node, Tree},
};
use retake_tree_store::{DirectoryContext, Part, Scanned, Trust, is_directory};

use super::layout::{Layout, git_part, is_private, is_shared, scan_git};
use crate::repository::Repository;

/// Whether an entry of the state's `.git` lies in the checkout's own git directory.
fn is_own(name: &[u8]) -> bool {
    is_private(name) || name == b"HEAD"
}

/// The scan of the original's files, and the snapshot that has its git directory too.
pub(super) fn scan(context: &DirectoryContext) -> Result<(Scanned, Snapshot)> {
    let scanned = context.scan(Side::Original, Trust::Cache)?;
    let mut snapshot = scanned.snapshot.clone();
    if !is_directory(&context.original.join(".git"))? {
        let layout = Layout::of(context.original)?;
        // Objects come last, so that they include all that the index and `HEAD` name.
        let own = scan_git(context.store, &layout.own)?;
        let mut tree = Tree::clone(&scan_git(context.store, &layout.common)?.tree);
        tree.entries.retain(|entry| is_shared(&entry.name));
        for entry in own.tree.entries.iter().filter(|entry| is_own(&entry.name)) {
            tree.set(&entry.name, Some(entry.node.clone()));
        }
        let batch = context.store.batch()?;
        let edits = Edits::from([(".git".into(), Some(Node::Directory(batch.put_tree(&tree)?)))]);
        snapshot.root = batch.edit(snapshot.root, &edits)?;
    }
    Ok((scanned, snapshot))
}

/// The directories to write, to take the original from one state to another.
pub(super) fn parts(
    context: &DirectoryContext,
    from: &Snapshot,
    to: &Snapshot,
) -> Result<Vec<Part>> {
    let root = context.root("tree", context.original)?;
    if is_directory(&context.original.join(".git"))? {
        return Ok(vec![Part::whole(root, from, to)]);
    }
    let layout = Layout::of(context.original)?;
    let batch = context.store.batch()?;
    let without_git = |snapshot: &Snapshot| -> Result<Snapshot> {
        let root = batch.edit(snapshot.root, &Edits::from([(".git".into(), None)]))?;
        Ok(Snapshot { root, links: snapshot.links.clone() })
    };
    let old_files = without_git(from)?;
    let new_files = without_git(to)?;
    let old = Repository::of_checkout(context.store, from.root)?;
    let new = Repository::of_checkout(context.store, to.root)?;
    Ok(vec![
        git_part(context, "common", &layout.common, &old.tree, &new.tree, is_shared)?,
        git_part(context, "own", &layout.own, &old.tree, &new.tree, is_own)?,
        Part::whole(root, &old_files, &new_files),
    ])
}
