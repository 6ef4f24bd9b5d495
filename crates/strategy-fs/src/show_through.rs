//! Coping with what the original gains after an overlay is put on it.
//!
//! That shows through to commands, and is in no saved state. It must neither break those
//! states nor stand in the way of a rollback.

use std::path::Path;

use retake_sandbox_core::{Result, Rules};
use retake_tree_store::{
    Batch, Coverage, Edits, Snapshot, Trust, is_directory, scan, sys,
    tree::{Node, Tree, names_in},
};

const OBJECTS: &str = ".git/objects";

/// `lower`, with the git objects that `original` has now. A commit in the sandbox may build
/// on one that was made there meanwhile.
pub(crate) fn with_new_objects(
    batch: &Batch,
    lower: Snapshot,
    original: &Path,
) -> Result<Snapshot> {
    let (store, directory) = (batch.store(), original.join(OBJECTS));
    let known = store.lookup(lower.root, OBJECTS)?;
    if !matches!(known, Some(Node::Directory(_)))
        || !is_directory(&original.join(".git"))?
        || !is_directory(&directory)?
    {
        return Ok(lower);
    }
    // A scan that starts above the objects knows them for a repository's, and misses none that
    // git packs meanwhile.
    let mut rules = Rules::default();
    rules.exclude = vec!["/*".to_owned(), "!/objects".to_owned()];
    let git = scan(store, &original.join(".git"), &Coverage::new(&rules)?, Trust::Cache)?;
    let live = store.lookup(git.snapshot.root, "objects")?;
    let all = batch.union(known.as_ref(), live.as_ref(), &|_| true)?;
    Ok(Snapshot { root: batch.edit(lower.root, &Edits::from([(OBJECTS.into(), all)]))?, ..lower })
}

/// The snapshots to rewrite between, such that no directory which `is_shared` with the
/// original is made or removed, only filled and emptied, and no git object is removed.
pub(crate) fn align(
    batch: &Batch,
    snapshots: [&Snapshot; 2],
    is_shared: &dyn Fn(&Path) -> bool,
) -> Result<[Snapshot; 2]> {
    let mut edits = [Edits::new(), Edits::new()];
    let [from, to] = snapshots.map(|snapshot| Node::Directory(snapshot.root));
    visit(batch, Path::new(""), [Some(&from), Some(&to)], is_shared, &mut edits)?;
    let edited = |side: usize| {
        let root = batch.edit(snapshots[side].root, &edits[side]);
        root.map(|root| Snapshot { root, links: snapshots[side].links.clone() })
    };
    Ok([edited(0)?, edited(1)?])
}

fn visit(
    batch: &Batch,
    path: &Path,
    nodes: [Option<&Node>; 2],
    is_shared: &dyn Fn(&Path) -> bool,
    edits: &mut [Edits; 2],
) -> Result<()> {
    let store = batch.store();
    match nodes {
        [from, to] if from == to => return Ok(()),
        [Some(Node::Directory(_)), Some(Node::Directory(_))] if path == OBJECTS => {
            edits[1].insert(path.to_owned(), batch.union(nodes[0], nodes[1], &|_| true)?);
            return Ok(());
        }
        [Some(Node::Directory(_)), Some(Node::Directory(_))] => {}
        [Some(Node::Directory(id)), None] | [None, Some(Node::Directory(id))]
            if is_shared(path) =>
        {
            let empty = batch.put_tree(&Tree {
                attributes: store.tree(*id)?.attributes.clone(),
                entries: Vec::new(),
            })?;
            edits[usize::from(nodes[1].is_none())]
                .insert(path.to_owned(), Some(Node::Directory(empty)));
        }
        _ => return Ok(()),
    }
    let (from, to) = (store.tree_or_empty(nodes[0])?, store.tree_or_empty(nodes[1])?);
    let mut names = names_in(&[&from, &to]).into_iter();
    names.try_for_each(|name| {
        visit(batch, &sys::join(path, name), [from.get(name), to.get(name)], is_shared, edits)
    })
}
