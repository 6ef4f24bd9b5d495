//! Taking what retention drops out of the catalog, and keeping the history in one piece.

use std::collections::{HashMap, HashSet};

use retake_sandbox_core::{CheckpointId, Result};

use super::retention::{Verdict, is_protected, may_go_whole};
use crate::{model::Checkpoint, session::Session};

impl Session {
    /// Carries out as much of `verdict` as still holds, and returns that.
    pub(super) async fn retire(mut self, mut verdict: Verdict) -> Result<Verdict> {
        let checkpoints = self.context.catalog.checkpoints(&self.plan.id).await?;
        verdict.is_purged &= may_go_whole(&self.plan, &checkpoints);
        if verdict.is_purged {
            self.purge().await?;
            return Ok(verdict);
        }
        let dropped = checkpoints.iter().filter(|checkpoint| {
            verdict.checkpoints.contains(&checkpoint.id) && !is_protected(&self.plan, checkpoint)
        });
        verdict.checkpoints = dropped.map(|checkpoint| checkpoint.id.clone()).collect();
        let reparented = reparent(&checkpoints, &verdict.checkpoints);
        trim_redo_stack(&mut self.plan.redo, &verdict.checkpoints);
        let dropped = verdict.checkpoints.iter().cloned().collect();
        self.context.catalog.rewrite_history(&self.plan, dropped, reparented).await?;
        Ok(verdict)
    }
}

/// The checkpoints that stay and whose parent goes, each with its nearest ancestor that stays as
/// its new parent. In `checkpoints`, parents come before their children.
fn reparent(checkpoints: &[Checkpoint], dropped: &HashSet<CheckpointId>) -> Vec<Checkpoint> {
    // For each checkpoint that goes, its nearest ancestor that stays.
    let mut ancestors: HashMap<&CheckpointId, Option<CheckpointId>> = HashMap::new();
    let mut reparented = Vec::new();
    for checkpoint in checkpoints {
        let new_parent =
            checkpoint.parent_id.as_ref().and_then(|parent| ancestors.get(parent)).cloned();
        if dropped.contains(&checkpoint.id) {
            ancestors
                .insert(&checkpoint.id, new_parent.unwrap_or_else(|| checkpoint.parent_id.clone()));
        } else if let Some(parent_id) = new_parent {
            reparented.push(Checkpoint {
                parent_id,
                follows_gap: true,
                counts: None,
                ..checkpoint.clone()
            });
        }
    }
    reparented
}

/// Redo cannot skip a checkpoint, so one that goes takes all below it on the stack along.
fn trim_redo_stack(stack: &mut Vec<CheckpointId>, dropped: &HashSet<CheckpointId>) {
    if let Some(position) = stack.iter().rposition(|id| dropped.contains(id)) {
        stack.drain(..=position);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{checkpoint, id};

    #[test]
    fn a_child_gets_its_nearest_ancestor_that_stays() {
        let checkpoints: Vec<_> = (0..=6).map(checkpoint).collect();
        let reparented = reparent(&checkpoints, &HashSet::from([id(1), id(2), id(5)]));
        let links: Vec<_> =
            reparented.iter().map(|child| (child.id.clone(), child.parent_id.clone())).collect();
        assert_eq!(links, [(id(3), Some(id(0))), (id(6), Some(id(4)))]);
        assert!(reparented.iter().all(|child| child.follows_gap));
    }

    #[test]
    fn redo_ends_at_a_checkpoint_that_was_dropped() {
        let mut stack = vec![id(4), id(3), id(2)];
        trim_redo_stack(&mut stack, &HashSet::from([id(1)]));
        assert_eq!(stack, [id(4), id(3), id(2)]);
        trim_redo_stack(&mut stack, &HashSet::from([id(3)]));
        assert_eq!(stack, [id(2)]);
    }
}
