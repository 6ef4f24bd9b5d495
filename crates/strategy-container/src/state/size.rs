//! The room that a clone takes on the engine, as far as its saved state tells. The engine's own
//! figure takes a walk through every container and volume that it has.

use retake_sandbox_core::{Result, SavedState};
use retake_store::{Snapshot, Store, tree::Node};

use super::description::Description;

/// The bytes of the files in `state` that are not those of the image of its `original`.
pub(crate) fn own_bytes(store: &Store, original: &Description, state: &SavedState) -> Result<u64> {
    let mut image = None;
    if let Some(container) = original.container()
        && let Some(id) = store.batch()?.recall(&format!("image {}", container.image()))?
    {
        image = Some(Node::Directory(Snapshot::load(store, id)?.root));
    }
    bytes_beyond(store, &Node::Directory(Snapshot::root_of(store, state)?), image.as_ref())
}

fn bytes_beyond(store: &Store, node: &Node, in_image: Option<&Node>) -> Result<u64> {
    if Some(node) == in_image {
        return Ok(0);
    }
    let mut total = node.as_file().map_or(0, |file| file.content.size);
    let image = store.tree_or_empty(in_image)?;
    for entry in &store.tree_or_empty(Some(node))?.entries {
        total += bytes_beyond(store, &entry.node, image.get(&entry.name))?;
    }
    Ok(total)
}
