//! Estimating how long a transfer takes, to choose between many small requests and a large one.
//!
//! A cost is a number of bytes: as many as could be transferred in the same time.

use retake_sandbox_core::Result;
use retake_store::{Store, tree::Node};

/// What one request costs, whatever it carries.
pub(crate) const REQUEST_COST: u64 = 16 << 20;
/// What one entry of an archive costs, apart from its content.
const ENTRY_COST: u64 = 16 << 10;

/// What it costs to transfer a node with all below it, counted up to `limit`. A node that
/// holds something which was left out cannot be transferred, and costs `u64::MAX`.
pub(crate) fn cost(store: &Store, node: Option<&Node>, limit: u64) -> Result<u64> {
    let mut total = match node {
        Some(Node::LeftOut(_)) => u64::MAX,
        Some(Node::File(file)) => ENTRY_COST + file.content.size,
        _ => ENTRY_COST,
    };
    for entry in &store.tree_or_empty(node)?.entries {
        if total < limit {
            total = total.saturating_add(cost(store, Some(&entry.node), limit - total)?);
        }
    }
    Ok(total)
}
