//! Reading everything back, and telling damage from leftovers.

use retake_sandbox_core::{CheckpointId, ContentId, PlanId, Result};
use retake_store::{Graph, Reach, Store};

use super::holdings::{Holding, mark, unknown_snapshots};
use crate::{
    SandboxFactory,
    lock::{self, Lock},
};

/// What [`SandboxFactory::verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// How many objects were read.
    pub objects: u64,
    /// How many checkpoints were checked.
    pub checkpoints: u64,
    /// What cannot be restored whole. The store is sound if this is empty.
    pub damage: Vec<Damage>,
    /// The bytes that no plan holds. They are harmless, even if damaged, and a collection frees them.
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

impl SandboxFactory {
    /// Reads every stored object back, and checks that every checkpoint has all of its content.
    ///
    /// A damaged object is forgotten, so the next checkpoint that has its content stores it
    /// afresh, which mends the earlier ones too. A damaged catalog or index is an error.
    pub async fn verify(&self) -> Result<Verification> {
        let context = &self.context;
        // Only a collection removes content, so others can go on working.
        let _turn = Lock::take(lock::gc_file(self.home()), "collecting").await?;
        context.catalog.check().await?;
        context.catalog.require_current().await?;
        let holdings = Holding::all(context).await?;
        let unknown = unknown_snapshots(context).await?;
        let verify = move |store: &Store| {
            store.check_index()?;
            let mut graph = Graph::load(store)?;
            graph.read_all(store)?;
            let (mut reach, (objects, bytes)) = (Reach::default(), graph.total());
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
}

pub(super) fn find_damage<'a>(
    store: &Store,
    graph: &mut Graph,
    holdings: impl Iterator<Item = &'a Holding>,
) -> Result<Vec<Damage>> {
    let mut found = Vec::new();
    for Holding { plan, checkpoints, others } in holdings {
        let mut check = |checkpoint_id: Option<&CheckpointId>,
                         snapshots: &[ContentId]|
         -> Result<()> {
            let damage =
                snapshots.iter().find_map(|id| graph.damage(store, *id).transpose()).transpose()?;
            found.extend(damage.map(|error| Damage {
                plan_id: plan.id.clone(),
                checkpoint_id: checkpoint_id.cloned(),
                reason: error.to_string(),
            }));
            Ok(())
        };
        checkpoints
            .iter()
            .try_for_each(|checkpoint| check(Some(&checkpoint.id), &checkpoint.snapshots()))?;
        check(None, others)?;
    }
    Ok(found)
}
