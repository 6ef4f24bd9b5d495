//! What an original has had of a pulled history already, through other plans of this store.
//!
//! A manifest says only what each original had when the plan was pushed from there. An earlier pull
//! may have made the original since, or been applied to it. If a merge started from before that, it
//! would keep what the pushed plan has taken back, and bring back what the user has removed.

use std::{collections::HashMap, iter, time::SystemTime};

use retake_sandbox_core::{Location, PlanStatus, Result, SavedState, Side};

use super::history::History;
use crate::{
    catalog::{KnownOriginal, PlanRecord, SandboxEntry, Stage},
    context::Context,
    model::{ChangeCounts, Checkpoint},
};

/// The plans of this store that a history goes on from, or shares an ancestor with.
pub(super) struct Relatives<'a> {
    history: &'a History,
    plans: Vec<PlanRecord>,
    /// The one that reaches furthest comes last.
    deliveries: Vec<Delivery>,
}

/// The applies of one relative, as far as they were of the history's work.
struct Delivery {
    /// A position in [`Relatives::plans`].
    plan: usize,
    /// The position in the history of the latest checkpoint that the relative has too.
    shared: usize,
    /// Whether the originals have got all of that checkpoint, and not only some paths.
    is_whole: bool,
}

impl<'a> Relatives<'a> {
    pub(super) async fn find(context: &Context, history: &'a History) -> Result<Self> {
        let mut plans = context.catalog.plans(Stage::Created).await?;
        plans.retain(|plan| {
            let mut line = plan.ancestors.iter().map(|it| &it.plan).chain([&plan.id]);
            line.any(|id| history.ancestors.iter().any(|it| it.plan == *id))
        });
        // A pull may give a checkpoint a new id, but leaves its time as it is.
        let times = history.checkpoints.iter().map(|checkpoint| checkpoint.created_at);
        let positions: HashMap<SystemTime, usize> = times.zip(0..).collect();
        let mut deliveries = Vec::new();
        for (index, plan) in plans.iter().enumerate().filter(|(_, plan)| !plan.applies.is_empty()) {
            let checkpoints = context.catalog.checkpoints(&plan.id).await?;
            let is_whole = plan.status == Some(PlanStatus::Applied);
            let shared = if is_whole {
                latest_shared_ancestor(plan, &checkpoints, &positions)
            } else {
                latest_if_all_are_shared(&checkpoints, &positions)
            };
            // To share only the base is to have brought nothing.
            let shared = shared.filter(|position| *position > 0);
            deliveries.extend(shared.map(|shared| Delivery { plan: index, shared, is_whole }));
        }
        deliveries.sort_by_key(|it| (it.shared, it.is_whole, plans[it.plan].created_at));
        Ok(Self { history, plans, deliveries })
    }

    /// What is known of the original at `location`, for the history's resource at `index`. `known`
    /// is what the manifest says of it.
    pub(super) fn knowledge_of(
        &self,
        index: usize,
        location: &Location,
        known: Option<KnownOriginal>,
    ) -> Option<KnownOriginal> {
        let checkpoints = &self.history.checkpoints;
        let mut known = known.or_else(|| self.made_as(location));
        // What was applied to a former original at that location has gone with it.
        let made_at = self.maker_of(location).map(|(plan, _)| plan.created_at);
        let stands = |it: &&Delivery| Some(self.plans[it.plan].created_at) >= made_at;
        for delivery in self.deliveries.iter().filter(stands) {
            let Some((update_time, state)) = self.delivered(delivery, index, location) else {
                continue;
            };
            let known = known.get_or_insert_with(|| {
                let mut stranger = self.history.resources[index].original.clone();
                stranger.reset(checkpoints[0].sandboxes[index].state.clone());
                stranger
            });
            known.follow(checkpoints);
            let had = known.base_after(update_time);
            let reached = checkpoints.iter().position(|it| it.sandboxes[index].state == *had);
            if reached.is_none_or(|position| position <= delivery.shared) {
                known.advance(update_time, state.clone(), checkpoints);
            }
        }
        known
    }

    /// The plan whose pull has last made the original at `location`, and its entry for that.
    fn maker_of(&self, location: &Location) -> Option<(&PlanRecord, &SandboxEntry)> {
        let makers = self.plans.iter().filter_map(|plan| {
            let mut made = plan.sandboxes.iter().filter(|entry| entry.is_made);
            Some((plan, made.find(|entry| entry.record.resource.location == *location)?))
        });
        makers.max_by_key(|(plan, _)| plan.created_at)
    }

    /// The original that an earlier pull has made the one at `location` a copy of.
    fn made_as(&self, location: &Location) -> Option<KnownOriginal> {
        let (plan, entry) = self.maker_of(location)?;
        if entry.record.in_place
            && matches!(plan.status, Some(PlanStatus::Discarded | PlanStatus::Reverted))
        {
            return None;
        }
        let mut model = entry.earlier_originals.last()?.clone();
        model.follow(&self.history.checkpoints);
        self.history.ancestors.iter().any(|it| it.plan == model.plan).then_some(model)
    }

    /// The merge base that a delivery has left for `location`, and the update that it comes after.
    fn delivered(
        &self,
        delivery: &Delivery,
        index: usize,
        location: &Location,
    ) -> Option<(Option<SystemTime>, &SavedState)> {
        let plan = &self.plans[delivery.plan];
        let mut entries = plan.sandboxes.iter().filter(|entry| entry.is_protected());
        let member = entries
            .position(|it| !it.record.in_place && it.record.resource.location == *location)?;
        if delivery.is_whole {
            let checkpoint = &self.history.checkpoints[delivery.shared];
            return Some((checkpoint.bases.update_time(), &checkpoint.sandboxes[index].state));
        }
        let applied = plan.applies.last()?;
        Some((applied.update_time, applied.next_base.get(member)?))
    }
}

/// The position in the history of the nearest checkpoint that the head of `plan` goes on from.
fn latest_shared_ancestor(
    plan: &PlanRecord,
    checkpoints: &[Checkpoint],
    positions: &HashMap<SystemTime, usize>,
) -> Option<usize> {
    let by_id: HashMap<_, _> = checkpoints.iter().map(|it| (&it.id, it)).collect();
    let head = by_id.get(plan.head.as_ref()?);
    let mut line = iter::successors(head, |child| by_id.get(child.parent_id.as_ref()?));
    line.find_map(|checkpoint| positions.get(&checkpoint.created_at).copied())
}

/// The same for the latest of `checkpoints`, unless any has work that the history lacks. A merge
/// base with such work would have the pulled plan take it back.
fn latest_if_all_are_shared(
    checkpoints: &[Checkpoint],
    positions: &HashMap<SystemTime, usize>,
) -> Option<usize> {
    let mut latest = None;
    for checkpoint in checkpoints.iter().filter(|it| it.side == Side::Sandbox) {
        match positions.get(&checkpoint.created_at) {
            Some(position) => latest = latest.max(Some(*position)),
            None if checkpoint.counts == Some(ChangeCounts::default()) => {}
            None => return None,
        }
    }
    latest
}
