//! Dropping Python's bytecode where a merge has paired it with another version of its source.
//!
//! Python tells stale bytecode by its source's size and whole second, or not at all if it was
//! compiled as unchecked, so a new time for the source is not enough.

use std::{collections::BTreeSet, path::Path};

use retake_os as os;
use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Batch, Edits, Snapshot, Store,
    tree::{Content, Node},
};

use super::Derived;
use crate::Differ;

const CACHE: &str = "__pycache__";

/// Removes the bytecode in `result` that stands beside the same source in neither of the two sides.
pub(crate) fn drop_stale_bytecode(
    batch: &Batch,
    derived: &Derived,
    present: &Snapshot,
    incoming: &Snapshot,
    result: &mut Snapshot,
) -> Result<()> {
    let store = batch.store();
    let mut packages = BTreeSet::new();
    for change in Differ::plain(store).snapshots(present, result)?.changes {
        let directory = change.path.parent().unwrap_or(Path::new(""));
        if directory.ends_with(CACHE) {
            packages.extend(directory.parent().map(Path::to_owned));
        } else if change.path.extension().is_some_and(|extension| extension == "py") {
            packages.insert(directory.to_owned());
        }
    }
    let mut removals = Edits::new();
    for package in packages {
        let cache = package.join(CACHE);
        let entries = &store.tree_or_empty(store.lookup(result.root, &cache)?.as_ref())?.entries;
        let mut stale = Vec::new();
        for entry in entries.iter().filter(|entry| entry.node.as_file().is_some()) {
            let module = entry.name.split(|byte| *byte == b'.').next().unwrap_or_default();
            let source = os::fs::join(&package, &[module, b".py"].concat());
            let bytecode = os::fs::join(&cache, &entry.name);
            let pair = |root| -> Result<_> {
                Ok((content_at(store, root, &source)?, content_at(store, root, &bytecode)?))
            };
            let merged = pair(result.root)?;
            if derived.includes(&bytecode, false)
                && merged != pair(present.root)?
                && merged != pair(incoming.root)?
            {
                stale.push(bytecode);
            }
        }
        if !stale.is_empty() && stale.len() == entries.len() {
            stale = vec![cache];
        }
        removals.extend(stale.into_iter().map(|path| (path, None)));
    }
    if !removals.is_empty() {
        result.root = batch.edit(result.root, &removals)?;
    }
    Ok(())
}

fn content_at(store: &Store, root: ContentId, path: &Path) -> Result<Option<Content>> {
    Ok(store.lookup(root, path)?.as_ref().and_then(Node::as_file).map(|file| file.content))
}
