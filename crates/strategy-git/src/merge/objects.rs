//! Objects merge by union: neither side's repacking or pruning takes any away.

use retake_sandbox_core::Result;
use retake_tree_store::{Batch, Edits, Versions, tree::Node};

use crate::repository::Repository;

/// Lists the other repositories whose objects this one uses, one a line.
const ALTERNATES: &str = "info/alternates";

/// The union of the objects, with those that the incoming side has begun to borrow.
pub(crate) fn merge(batch: &Batch, versions: Versions) -> Result<Option<Node>> {
    let store = batch.store();
    let merged = union(batch, versions.present, versions.incoming)?;
    let lenders = |node: Option<&Node>| -> Result<Vec<Vec<u8>>> {
        let Some(Node::Directory(id)) = node else { return Ok(Vec::new()) };
        let list = Repository::new(store, *id)?.read(ALTERNATES)?.unwrap_or_default();
        let lines = list.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
        Ok(lines.map(|line| [line, b"\n"].concat()).collect())
    };
    let (old, now) = (lenders(versions.base)?, lenders(versions.present)?);
    let mut added = lenders(versions.incoming)?;
    added.retain(|lender| !old.contains(lender) && !now.contains(lender));
    let Some(Node::Directory(id)) = merged.clone().filter(|_| !added.is_empty()) else {
        return Ok(merged);
    };
    let attributes = &store.tree_or_empty(versions.incoming)?.attributes;
    let list = batch.put_small_file(&[now, added].concat().concat(), attributes)?;
    Ok(Some(Node::Directory(batch.edit(id, &Edits::from([(ALTERNATES.into(), Some(list))]))?)))
}

/// `present`, with the objects of `incoming` that it lacks.
pub(crate) fn union(
    batch: &Batch,
    present: Option<&Node>,
    incoming: Option<&Node>,
) -> Result<Option<Node>> {
    batch.union(present, incoming, &|name| !describes_one_side(name))
}

/// Indexes over a whole object directory, and unfinished files.
fn describes_one_side(name: &[u8]) -> bool {
    name == b"info"
        || name.ends_with(b".lock")
        || [&b"multi-pack-index"[..], b"tmp", b".tmp"].iter().any(|prefix| name.starts_with(prefix))
}
