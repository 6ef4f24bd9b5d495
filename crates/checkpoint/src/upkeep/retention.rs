//! Deciding which checkpoints and plans to let go, and taking them out of the catalog.

use std::{
    collections::{HashMap, HashSet},
    time::SystemTime,
};

use retake_sandbox_core::{CheckpointId, ContentId, Result};
use retake_store::{Graph, Reach, Store};

use super::{
    Policy,
    holdings::{Holding, mark},
    is_recent,
};
use crate::{Checkpoint, Trigger, catalog::PlanRecord, session::Session};

/// What one plan loses.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) checkpoints: HashSet<CheckpointId>,
    pub(super) is_purged: bool,
}

impl Verdict {
    /// By number and age.
    pub(super) fn of(Holding { plan, checkpoints, .. }: &Holding, policy: &Policy) -> Self {
        let closed_for = plan.closed_at.and_then(|time| time.elapsed().ok());
        let has_expired = closed_for.is_some_and(|age| age >= policy.closed_for);
        let counted = checkpoints.iter().rev().filter(|checkpoint| {
            !is_wanted(plan, checkpoint) && plan.base.as_ref() != Some(&checkpoint.id)
        });
        let old = counted.skip(if has_expired { 0 } else { policy.checkpoints });
        let dropped = old.filter(|checkpoint| !is_protected(plan, checkpoint));
        Self {
            checkpoints: dropped.map(|checkpoint| checkpoint.id.clone()).collect(),
            is_purged: has_expired && may_go_whole(plan, checkpoints),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_purged && self.checkpoints.is_empty()
    }

    /// The snapshots of `holding` that stay.
    pub(super) fn spared(&self, holding: &Holding) -> Vec<ContentId> {
        let kept = holding
            .checkpoints
            .iter()
            .filter(|checkpoint| !self.checkpoints.contains(&checkpoint.id));
        let all = kept.flat_map(Checkpoint::snapshots).chain(holding.others.iter().copied());
        all.filter(|_| !self.is_purged).collect()
    }
}

/// Whether someone has labelled it, or was lately told that it has what was replaced.
fn is_wanted(plan: &PlanRecord, checkpoint: &Checkpoint) -> bool {
    (checkpoint.label.is_some() && checkpoint.trigger != Trigger::Automatic)
        || (checkpoint.trigger.is_safety_save() && is_recent(checkpoint.created_at))
        || plan.reused_saves.iter().any(|(id, time)| *id == checkpoint.id && is_recent(*time))
}

fn is_protected(plan: &PlanRecord, checkpoint: &Checkpoint) -> bool {
    let mut needed = plan
        .base
        .iter()
        .chain(&plan.head)
        .chain(plan.applies.iter().map(|applied| &applied.before));
    needed.any(|id| *id == checkpoint.id) || is_wanted(plan, checkpoint)
}

fn may_go_whole(plan: &PlanRecord, checkpoints: &[Checkpoint]) -> bool {
    plan.closed_at.is_some() && !checkpoints.iter().any(|checkpoint| is_wanted(plan, checkpoint))
}

/// Makes the verdicts drop the oldest of what may go, until each plan's budget is met. Returns
/// the bytes that must stay, if those alone are over a budget.
pub(super) fn meet_budgets(
    store: &Store,
    graph: &mut Graph,
    cases: &mut [(Holding, Policy, Verdict)],
) -> Result<Option<u64>> {
    if cases.iter().all(|(_, policy, _)| graph.total().1 <= policy.budget) {
        return Ok(None);
    }
    // What may go: when it was last of use, its plan, and its checkpoint unless it is the plan.
    let mut candidates: Vec<(SystemTime, usize, Option<usize>)> = Vec::new();
    let mut reach = Reach::default();
    for (case, (holding @ Holding { plan, checkpoints, .. }, _, verdict)) in
        cases.iter().enumerate()
    {
        if let Some(closed_at) = plan.closed_at.filter(|_| may_go_whole(plan, checkpoints)) {
            candidates.push((closed_at, case, None));
            continue;
        }
        mark(store, graph, &mut reach, holding.others.iter().copied())?;
        for (index, checkpoint) in checkpoints.iter().enumerate() {
            if is_protected(plan, checkpoint) {
                mark(store, graph, &mut reach, checkpoint.snapshots())?;
            } else if !verdict.checkpoints.contains(&checkpoint.id) {
                candidates.push((checkpoint.created_at, case, Some(index)));
            }
        }
    }
    let fixed = reach.bytes;
    candidates.sort();
    for (_, case, index) in candidates.into_iter().rev() {
        let (holding, policy, verdict) = &mut cases[case];
        let checkpoint = index.map(|index| &holding.checkpoints[index]);
        mark(
            store,
            graph,
            &mut reach,
            checkpoint.map_or_else(|| verdict.spared(holding), Checkpoint::snapshots),
        )?;
        // A project that is too large for the budget by itself still gets some history.
        if reach.bytes
            > if fixed > policy.budget { fixed + policy.budget / 10 } else { policy.budget }
        {
            verdict.checkpoints.extend(checkpoint.map(|checkpoint| checkpoint.id.clone()));
            verdict.is_purged |= checkpoint.is_none();
        }
    }
    Ok(cases.iter().any(|(_, policy, _)| fixed > policy.budget).then_some(fixed))
}

impl Session {
    /// Carries out as much of `verdict` as still holds, and returns that.
    pub(super) async fn retire(mut self, mut verdict: Verdict) -> Result<Verdict> {
        let checkpoints = self.context.catalog.checkpoints(&self.plan.id).await?;
        verdict.is_purged &= may_go_whole(&self.plan, &checkpoints);
        if verdict.is_purged {
            return self.purge().await.map(|()| verdict);
        }
        let dropped = checkpoints.iter().filter(|checkpoint| {
            verdict.checkpoints.contains(&checkpoint.id) && !is_protected(&self.plan, checkpoint)
        });
        // For each that goes, its nearest ancestor that stays. Parents come before their children.
        let mut heirs: HashMap<&CheckpointId, Option<CheckpointId>> = HashMap::new();
        for checkpoint in dropped {
            let inherited = checkpoint.parent_id.as_ref().and_then(|parent| heirs.get(parent));
            heirs.insert(&checkpoint.id, inherited.unwrap_or(&checkpoint.parent_id).clone());
        }
        let adopted =
            checkpoints.iter().filter(|child| !heirs.contains_key(&child.id)).filter_map(|child| {
                let parent_id = heirs.get(child.parent_id.as_ref()?)?.clone();
                Some(Checkpoint { parent_id, follows_gap: true, counts: None, ..child.clone() })
            });
        let lost_redo = self.plan.redo.iter().rposition(|id| heirs.contains_key(id));
        self.plan.redo.drain(..lost_redo.map_or(0, |position| position + 1));
        verdict.checkpoints = heirs.keys().map(|id| (*id).clone()).collect();
        let dropped = verdict.checkpoints.iter().cloned().collect();
        self.context
            .catalog
            .thin_out(&self.plan, dropped, adopted.collect())
            .await
            .map(|()| verdict)
    }
}
