//! Keeping a fork's base true when the plan that it came from takes its changes back.
//!
//! A fork starts from what the originals were known to have. If the parent then reverts an apply,
//! or goes back in place, they have less, and the fork's apply must bring that in too.

use std::collections::HashMap;

use retake_sandbox_core::{CheckpointId, PlanStatus, Result, SavedState};

use super::open::Session;
use crate::catalog::{Catalog, ForkOrigin, PlanRecord, Stage};

impl Session {
    /// What a fork that is made now must remember about this plan.
    pub(crate) fn fork_origin(&self) -> ForkOrigin {
        let works_in_place = self.in_place() && self.plan.closed_at.is_none();
        ForkOrigin {
            plan: self.plan.id.clone(),
            applies: self.standing_applies(),
            head_in_place: if works_in_place { self.plan.head.clone() } else { None },
            merge_base: None,
        }
    }

    /// Brings a fork up to date with what its parent has done since.
    pub(crate) async fn follow_parent(&mut self) -> Result<()> {
        if self.plan.applies.is_empty()
            && let Some(origin) = &mut self.plan.forked_from
        {
            origin.merge_base = merge_base(&self.context.catalog, origin).await?;
        }
        Ok(())
    }
}

/// Stores the final merge base in each fork of `parent`, which is about to be purged.
pub(crate) async fn release_forks(catalog: &Catalog, parent: &PlanRecord) -> Result<()> {
    for plan in catalog.plans(Stage::Created).await? {
        let Some(mut origin) = plan.forked_from else { continue };
        if origin.plan == parent.id && plan.applies.is_empty() {
            origin.merge_base = merge_base(catalog, &origin).await?;
            catalog.set_field(&plan.id, "forked_from", origin).await?;
        }
    }
    Ok(())
}

/// The value that [`ForkOrigin::merge_base`] should have now.
async fn merge_base(catalog: &Catalog, origin: &ForkOrigin) -> Result<Option<Vec<SavedState>>> {
    let Some(parent) = catalog.find_plan(&origin.plan).await? else {
        return Ok(origin.merge_base.clone());
    };
    if let Some(head) = &origin.head_in_place {
        let present = match parent.status {
            Some(PlanStatus::Discarded | PlanStatus::Reverted) => &parent.base,
            _ => &parent.head,
        };
        return Ok(match common_ancestor(catalog, &parent, head, present.as_ref()).await? {
            Some(ancestor) if ancestor == *head => None,
            Some(ancestor) => Some(catalog.checkpoint(&ancestor).await?.states()),
            // Retention has dropped the checkpoint that the fork was made at.
            None => origin.merge_base.clone(),
        });
    }
    // The applies that the fork started from, as far as the parent has not reverted them.
    let pairs = parent.applies.iter().zip(&origin.applies);
    let standing = pairs.take_while(|(applied, at_fork)| applied.before == **at_fork).count();
    let is_reverted = standing < origin.applies.len();
    if let Some(latest) = parent.applies[..standing].last() {
        return Ok(if is_reverted { Some(latest.next_base.clone()) } else { None });
    }
    if let Some(grandparent) = &parent.forked_from
        && let Some(states) = Box::pin(merge_base(catalog, grandparent)).await?
    {
        return Ok(Some(states));
    }
    match &parent.base {
        Some(base) if is_reverted => {
            Ok(Some(parent.first_merge_base(&catalog.checkpoint(base).await?)))
        }
        _ => Ok(None),
    }
}

pub(super) async fn common_ancestor(
    catalog: &Catalog,
    plan: &PlanRecord,
    one: &CheckpointId,
    other: Option<&CheckpointId>,
) -> Result<Option<CheckpointId>> {
    let checkpoints = catalog.checkpoints(&plan.id).await?;
    let parents: HashMap<_, _> = checkpoints
        .iter()
        .map(|checkpoint| (&checkpoint.id, checkpoint.parent_id.as_ref()))
        .collect();
    let ancestors = |from| std::iter::successors(from, |id: &&CheckpointId| *parents.get(id)?);
    let others: Vec<_> = ancestors(other).collect();
    Ok(ancestors(Some(one)).find(|id| others.contains(id)).cloned())
}
