//! The original of a worktree sandbox. If its git directory lies outside it, its state shows
//! that at `.git` all the same, so that commits can come home to it like to any other.

use retake_sandbox_core::{Result, Side};
use retake_tree_store::{
    Edits, Part, Scanned, Site, Snapshot, Trust, is_directory,
    tree::{Node, Tree},
};

use super::layout::{Layout, git_part, is_private, is_shared, scan_git};
use crate::repository::Repository;

fn is_own(name: &[u8]) -> bool {
    is_private(name) || name == b"HEAD"
}

/// The scan of the original's files, and the snapshot that has its git directory too.
pub(super) fn scan(site: &Site) -> Result<(Scanned, Snapshot)> {
    let scanned = site.scan(Side::Original, Trust::Cache)?;
    let mut snapshot = scanned.snapshot.clone();
    if !is_directory(&site.original.join(".git"))? {
        let layout = Layout::of(site.original)?;
        // Objects come last, so that they include all that the index and `HEAD` name.
        let own = scan_git(site.store, &layout.own)?;
        let mut tree = Tree::clone(&scan_git(site.store, &layout.common)?.tree);
        tree.entries.retain(|entry| is_shared(&entry.name));
        for entry in own.tree.entries.iter().filter(|entry| is_own(&entry.name)) {
            tree.set(&entry.name, Some(entry.node.clone()));
        }
        let batch = site.store.batch()?;
        let edits = Edits::from([(".git".into(), Some(Node::Directory(batch.put_tree(&tree)?)))]);
        snapshot.root = batch.edit(snapshot.root, &edits)?;
    }
    Ok((scanned, snapshot))
}

pub(super) fn parts(site: &Site, snapshots: [&Snapshot; 2]) -> Result<Vec<Part>> {
    let root = site.root("tree", site.original)?;
    if is_directory(&site.original.join(".git"))? {
        return Ok(vec![Part::whole(root, snapshots)]);
    }
    let (layout, batch) = (Layout::of(site.original)?, site.store.batch()?);
    let [from, to] = snapshots.map(|snapshot| {
        let root = batch.edit(snapshot.root, &Edits::from([(".git".into(), None)]));
        root.map(|root| Snapshot { root, links: snapshot.links.clone() })
    });
    let [old, new] = snapshots.map(|snapshot| Repository::of_checkout(site.store, snapshot.root));
    let trees = [&*old?.tree, &*new?.tree];
    Ok(vec![
        git_part(site, "common", &layout.common, trees, is_shared)?,
        git_part(site, "own", &layout.own, trees, is_own)?,
        Part::whole(root, [&from?, &to?]),
    ])
}
