//! Reading everything back, and telling damage from leftovers.

use retake_sandbox_core::{CheckpointId, ContentId, PlanId, Result};
use retake_store::{Graph, Reach, Store};

use super::holdings::{Holding, mark, unknown_snapshots};
use crate::{
    context::Context,
    home::{Lock, lock},
};

/// What [`SandboxFactory::verify`](crate::SandboxFactory::verify) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// How many objects were read.
    pub objects: u64,
    /// How many checkpoints were checked.
    pub checkpoints: u64,
    /// What cannot be restored whole. The store is sound if this is empty.
    pub damage: Vec<Damage>,
    /// The bytes that no plan holds. They are harmless, even if damaged, and a collection frees
    /// them.
    pub leftover_bytes: u64,
}

/// A saved state that cannot be restored whole.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// Its plan.
    pub plan_id: PlanId,
    /// Its checkpoint. Absent for a state that the plan keeps for a revert, or for a sandbox.
    pub checkpoint_id: Option<CheckpointId>,
    /// The first thing that is wrong with it.
    pub reason: String,
}

/// Reads every stored object back, and checks that every checkpoint has all of its content.
pub(crate) async fn verify_store(context: &Context) -> Result<Verification> {
    // Only a collection removes content, so others can go on working.
    let _turn = Lock::take(lock::gc_file(context.home()), "collecting").await?;
    context.catalog.check().await?;
    context.catalog.require_current().await?;
    let holdings = Holding::all(context).await?;
    let unknown = unknown_snapshots(context).await?;
    let verify = move |store: &Store| {
        store.check_index()?;
        let mut graph = Graph::load(store)?;
        graph.read_all(store)?;
        let (objects, bytes) = graph.total();
        let mut reach = Reach::default();
        mark(
            store,
            &mut graph,
            &mut reach,
            holdings.iter().flat_map(Holding::snapshots).chain(unknown),
        )?;
        Ok(Verification {
            objects,
            checkpoints: holdings.iter().map(|holding| holding.checkpoints.len() as u64).sum(),
            damage: find_damage(store, &mut graph, holdings.iter())?,
            leftover_bytes: bytes - reach.bytes + store.uncommitted_bytes()?,
        })
    };
    context.store.run(verify).await
}

/// The saved states of `holdings` that cannot be restored whole.
pub(super) fn find_damage<'a>(
    store: &Store,
    graph: &mut Graph,
    holdings: impl Iterator<Item = &'a Holding>,
) -> Result<Vec<Damage>> {
    let mut found = Vec::new();
    for Holding { plan, checkpoints, others } in holdings {
        for checkpoint in checkpoints {
            if let Some(reason) = first_damage(store, graph, &checkpoint.snapshots())? {
                let checkpoint_id = Some(checkpoint.id.clone());
                found.push(Damage { plan_id: plan.id.clone(), checkpoint_id, reason });
            }
        }
        if let Some(reason) = first_damage(store, graph, others)? {
            found.push(Damage { plan_id: plan.id.clone(), checkpoint_id: None, reason });
        }
    }
    Ok(found)
}

fn first_damage(
    store: &Store,
    graph: &mut Graph,
    snapshots: &[ContentId],
) -> Result<Option<String>> {
    for snapshot in snapshots {
        if let Some(error) = graph.damage(store, *snapshot)? {
            return Ok(Some(error.to_string()));
        }
    }
    Ok(None)
}
