//! Taking back a write to a repository in which git has worked since.
//!
//! The caller merges the files one by one, which is exact. The objects and the index need more
//! than that.

use retake_sandbox_core::{ContentId, Result};
use retake_store::{Batch, Edits, tree::nodes_match};
use retake_tree_store::ThreeWay;

use super::objects::union;
use crate::{index, repository::Repository, scratch::LazyScratch};

/// Corrects the objects and the index of `merged`, which takes a write back file by file. The base
/// of `trees` is what was written, and the incoming side is what was there before.
pub(crate) fn mend(
    batch: &Batch,
    trees: ThreeWay<ContentId>,
    merged: ContentId,
) -> Result<ContentId> {
    let store = batch.store();
    let sides = trees.try_map(|id| Repository::new(store, id))?;
    // A new commit may build on objects that the write brought.
    let objects =
        union(batch, store.lookup(merged, "objects")?.as_ref(), sides.present.get("objects"))?;
    batch.commit()?;
    let mut edits = Edits::from([("objects".into(), objects.clone())]);
    // Even `git status` rewrites the index.
    if !nodes_match(sides.base.get("index"), sides.present.get("index")) {
        let scratch = LazyScratch::new(&sides.present, objects.as_ref());
        if let Some(index) = index::merge(batch, sides.as_ref(), false, &scratch)?.node {
            edits.insert("index".into(), Some(index));
        }
    }
    batch.edit(merged, &edits)
}
