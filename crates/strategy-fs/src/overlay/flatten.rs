//! Working out what an overlay shows from its upper layer alone, without reading the lower
//! one again. The cost follows what was changed.

use std::{path::Path, sync::Arc};

use retake_os as os;
use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Batch, Links, Snapshot,
    tree::{Entry, Node, Tree, names_in},
};
use retake_tree_store::is_directory;

use crate::upper_layer::{is_opaque, is_whiteout, is_whiteout_file, without_overlay_xattrs};

/// What an overlay shows. `lower` is the original as it was saved, and `upper` is the scan of the
/// upper layer, which lies at `upper_path`. `original` is the original's path, if it can be
/// reached.
pub(super) fn flatten(
    batch: &Batch,
    lower: &Snapshot,
    upper: &Snapshot,
    upper_path: &Path,
    original: Option<&Path>,
) -> Result<Snapshot> {
    let store = batch.store();
    let flat = batch.put_tree(&flatten_directory(
        batch,
        Some(&Node::Directory(lower.root)),
        upper.root,
        upper_path,
        original,
    )?)?;
    batch.commit()?;
    // A file that is copied up is no longer linked to its other names.
    let mut groups = upper.links.groups().to_vec();
    for group in lower.links.groups() {
        let mut intact = Vec::new();
        for path in group {
            if store.lookup(upper.root, path)?.is_none() && store.lookup(flat, path)?.is_some() {
                intact.push(path.clone());
            }
        }
        groups.push(intact);
    }
    Ok(Snapshot { root: flat, links: Links::new(groups) })
}

/// Lays the upper layer's directory at `path` over `lower`.
fn flatten_directory(
    batch: &Batch,
    lower: Option<&Node>,
    upper: ContentId,
    path: &Path,
    original: Option<&Path>,
) -> Result<Tree> {
    let upper = batch.store().tree(upper)?;
    let is_opaque = is_opaque(&upper.attributes);
    let saved = batch.store().tree_or_empty(lower)?;
    // An opaque directory hides all that the lower layer has in it.
    let lower = if is_opaque { Arc::default() } else { Arc::clone(&saved) };
    let mut entries = Vec::new();
    for name in names_in(&[&lower, &upper]) {
        let node = match upper.get(name) {
            None => lower.get(name).cloned(),
            Some(Node::Directory(id)) => {
                let original = original.map(|original| os::fs::join(original, name));
                let tree = flatten_directory(
                    batch,
                    lower.get(name),
                    *id,
                    &os::fs::join(path, name),
                    original.as_deref(),
                )?;
                // overlayfs copies up a directory that the original has gained since it was saved.
                // While that copy is empty, it is not the sandbox's work.
                let is_bare_copy = tree.entries.is_empty()
                    && saved.get(name).is_none()
                    && original.as_deref().map_or(Ok(false), is_directory)?;
                if is_bare_copy { None } else { Some(Node::Directory(batch.put_tree(&tree)?)) }
            }
            Some(Node::LeftOut(_)) if is_whiteout(&os::fs::join(path, name))? => None,
            Some(Node::File(file)) if is_whiteout_file(file) => None,
            Some(Node::File(file)) => {
                let mut file = file.clone();
                file.attributes = without_overlay_xattrs(&file.attributes);
                Some(Node::File(file))
            }
            Some(other) => Some(other.clone()),
        };
        entries.extend(node.map(|node| Entry { name: name.to_vec(), node }));
    }
    Ok(Tree { attributes: without_overlay_xattrs(&upper.attributes), entries })
}
