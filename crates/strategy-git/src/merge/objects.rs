//! Objects merge by union: neither side's repacking or pruning takes any away.

use retake_sandbox_core::Result;
use retake_store::{Batch, Edits, Store, tree::Node};
use retake_tree_store::Versions;

use crate::repository::Repository;

/// Lists the other repositories whose objects this one uses, one a line.
const ALTERNATES: &str = "info/alternates";

/// The union of the objects, with those that the incoming side has begun to borrow.
pub(crate) fn merge(batch: &Batch, versions: Versions) -> Result<Option<Node>> {
    let store = batch.store();
    let merged = union(batch, versions.present, versions.incoming)?;
    let base = alternates(store, versions.base)?;
    let present = alternates(store, versions.present)?;
    let mut added = alternates(store, versions.incoming)?;
    added.retain(|line| !base.contains(line) && !present.contains(line));
    if added.is_empty() {
        return Ok(merged);
    }
    let Some(Node::Directory(id)) = merged else { return Ok(merged) };
    let attributes = &store.tree_or_empty(versions.incoming)?.attributes;
    let list = batch.put_small_file(&[present.concat(), added.concat()].concat(), attributes)?;
    let edits = Edits::from([(ALTERNATES.into(), Some(list))]);
    Ok(Some(Node::Directory(batch.edit(id, &edits)?)))
}

/// The lines of an object directory's [`ALTERNATES`], each with its newline.
fn alternates(store: &Store, objects: Option<&Node>) -> Result<Vec<Vec<u8>>> {
    let Some(Node::Directory(id)) = objects else { return Ok(Vec::new()) };
    let list = Repository::new(store, *id)?.read(ALTERNATES)?.unwrap_or_default();
    let lines = list.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    Ok(lines.map(|line| [line, b"\n"].concat()).collect())
}

/// `present`, with the objects of `incoming` that it lacks.
pub(crate) fn union(
    batch: &Batch,
    present: Option<&Node>,
    incoming: Option<&Node>,
) -> Result<Option<Node>> {
    batch.union(present, incoming, &|name| !describes_one_side(name))
}

/// Whether an entry makes sense only in the object directory that it is in: an index over all of
/// that directory, or an unfinished file.
fn describes_one_side(name: &[u8]) -> bool {
    name == b"info"
        || name.ends_with(b".lock")
        || [&b"multi-pack-index"[..], b"tmp", b".tmp"].iter().any(|prefix| name.starts_with(prefix))
}
