//! Dropping Python's bytecode where a merge has paired it with another version of its source.
//!
//! Python tells stale bytecode by its source's size and whole second, or not at all if it was
//! compiled as unchecked, so a new time for the source is not enough.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Batch, Edits, Snapshot, Store,
    tree::{Content, Node},
};

use crate::{Derived, Differ};

const CACHE: &str = "__pycache__";

/// Removes each bytecode file from `result` unless `present` or `incoming` has the same bytecode
/// together with the same source.
pub(crate) fn drop_stale_bytecode(
    batch: &Batch,
    derived: &Derived,
    present: &Snapshot,
    incoming: &Snapshot,
    result: &mut Snapshot,
) -> Result<()> {
    let store = batch.store();
    let mut removals = Edits::new();
    for package in changed_packages(store, present, result)? {
        let cache = package.join(CACHE);
        let entries = &store.tree_or_empty(store.lookup(result.root, &cache)?.as_ref())?.entries;
        let mut stale = Vec::new();
        for entry in entries.iter().filter(|entry| entry.node.as_file().is_some()) {
            let stem = entry.name.split(|byte| *byte == b'.').next().unwrap_or_default();
            let source = os::fs::join(&package, &[stem, b".py"].concat());
            let bytecode = os::fs::join(&cache, &entry.name);
            let module_in = |root| -> Result<Module> {
                Ok(Module {
                    source: content_at(store, root, &source)?,
                    bytecode: content_at(store, root, &bytecode)?,
                })
            };
            let merged = module_in(result.root)?;
            if derived.includes(&bytecode, false)
                && merged != module_in(present.root)?
                && merged != module_in(incoming.root)?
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

/// What one tree has of a Python module.
#[derive(PartialEq)]
struct Module {
    source: Option<Content>,
    bytecode: Option<Content>,
}

/// The directories in which a Python source file or its bytecode differs.
fn changed_packages(store: &Store, from: &Snapshot, to: &Snapshot) -> Result<BTreeSet<PathBuf>> {
    let mut packages = BTreeSet::new();
    for change in Differ::plain(store).snapshots(from, to)?.changes {
        let directory = change.path.parent().unwrap_or(Path::new(""));
        if directory.ends_with(CACHE) {
            packages.extend(directory.parent().map(Path::to_owned));
        } else if change.path.extension().is_some_and(|extension| extension == "py") {
            packages.insert(directory.to_owned());
        }
    }
    Ok(packages)
}

fn content_at(store: &Store, root: ContentId, path: &Path) -> Result<Option<Content>> {
    Ok(store.lookup(root, path)?.as_ref().and_then(Node::as_file).map(|file| file.content))
}
