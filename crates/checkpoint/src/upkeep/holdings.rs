//! What each plan holds in the store.

use std::collections::HashMap;

use retake_sandbox_core::{ContentId, PlanId, Result};
use retake_store::{GcRoots, Graph, Reach, Store, blocking};

use crate::{
    catalog::{PlanRecord, Stage},
    context::Context,
    model::{Checkpoint, snapshots_in},
};

/// A plan, with everything that it keeps alive in the store.
pub(super) struct Holding {
    pub(super) plan: PlanRecord,
    /// Oldest first.
    pub(super) checkpoints: Vec<Checkpoint>,
    /// The snapshots that it needs beyond those: its applies', and its sandboxes' own.
    pub(super) others: Vec<ContentId>,
}

impl Holding {
    /// The holdings of all plans, oldest first.
    pub(super) async fn all(context: &Context) -> Result<Vec<Self>> {
        let mut holdings = Vec::new();
        for plan in context.catalog.plans(Stage::Created).await? {
            let checkpoints = context.catalog.checkpoints(&plan.id).await?;
            holdings.push(blocking(move || Self::of(plan, checkpoints)).await?);
        }
        Ok(holdings)
    }

    fn of(plan: PlanRecord, checkpoints: Vec<Checkpoint>) -> Result<Self> {
        let applied =
            plan.applies.iter().flat_map(|applied| applied.after.iter().chain(&applied.next_base));
        let mut others = snapshots_in(applied);
        let inherited =
            plan.forked_from.iter().flat_map(|origin| origin.merge_base.iter().flatten());
        others.extend(snapshots_in(inherited));
        for entry in &plan.sandboxes {
            let earlier = entry.earlier_originals.iter().flat_map(|original| original.states());
            others.extend(snapshots_in(earlier.chain(&entry.pulled_base)));
            others.extend(GcRoots::of(&entry.record).all()?);
        }
        Ok(Self { plan, checkpoints, others })
    }

    pub(super) fn snapshots(&self) -> impl Iterator<Item = ContentId> {
        self.checkpoints.iter().flat_map(Checkpoint::snapshots).chain(self.others.iter().copied())
    }
}

/// The snapshots of each plan that this build does not know.
pub(super) async fn of_unknown_plans(context: &Context) -> Result<Vec<(PlanId, Vec<ContentId>)>> {
    let mut holdings = Vec::new();
    for row in context.catalog.rows(Stage::Created).await? {
        let Err(plan) = row else { continue };
        let mut snapshots = context.catalog.content_of(&plan).await?;
        let directory = context.plan_directory(&plan.id);
        snapshots.extend(blocking(move || GcRoots::of_plan(&directory)).await?);
        holdings.push((plan.id, snapshots));
    }
    Ok(holdings)
}

/// The snapshots of all plans.
pub(crate) async fn all_snapshots(context: &Context) -> Result<Vec<ContentId>> {
    let mut snapshots = unknown_snapshots(context).await?;
    snapshots.extend(Holding::all(context).await?.iter().flat_map(Holding::snapshots));
    Ok(snapshots)
}

/// The snapshots of all plans that this build does not know.
pub(super) async fn unknown_snapshots(context: &Context) -> Result<Vec<ContentId>> {
    let holdings = of_unknown_plans(context).await?;
    Ok(holdings.into_iter().flat_map(|(_, snapshots)| snapshots).collect())
}

/// The bytes of all objects in the store.
pub(super) fn total_bytes(graph: &Graph) -> u64 {
    let (_objects, bytes) = graph.total();
    bytes
}

/// Adds `snapshots` to `reach`.
pub(super) fn mark(
    store: &Store,
    graph: &mut Graph,
    reach: &mut Reach,
    snapshots: impl IntoIterator<Item = ContentId>,
) -> Result<()> {
    snapshots.into_iter().try_for_each(|snapshot| graph.mark(store, reach, snapshot))
}

/// For each plan, the bytes that its saved states take in the store.
pub(crate) async fn measure_plans(context: &Context) -> Result<HashMap<PlanId, u64>> {
    let _lease = context.lease().await?;
    let mut holdings = of_unknown_plans(context).await?;
    for holding in Holding::all(context).await? {
        holdings.push((holding.plan.id.clone(), holding.snapshots().collect()));
    }
    let measure = move |store: &Store| {
        let mut graph = Graph::load(store)?;
        let size_of = |(plan, snapshots)| {
            let mut reach = Reach::default();
            mark(store, &mut graph, &mut reach, snapshots)?;
            Ok((plan, reach.bytes))
        };
        holdings.into_iter().map(size_of).collect()
    };
    context.store.run(measure).await
}
