//! Deciding which checkpoints and plans to let go, by number and by age.

use std::collections::HashSet;

use retake_sandbox_core::{CheckpointId, ContentId};

use super::holdings::Holding;
use crate::{
    catalog::PlanRecord,
    model::{Checkpoint, Policy, is_recent},
};

/// A plan that retention is looking at.
pub(super) struct Case {
    pub(super) holding: Holding,
    pub(super) policy: Policy,
    pub(super) verdict: Verdict,
}

/// What one plan loses.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) checkpoints: HashSet<CheckpointId>,
    /// Whether the whole plan goes.
    pub(super) is_purged: bool,
}

impl Verdict {
    /// What a plan loses by number and by age.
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
        if self.is_purged {
            return Vec::new();
        }
        let kept = holding
            .checkpoints
            .iter()
            .filter(|checkpoint| !self.checkpoints.contains(&checkpoint.id));
        kept.flat_map(Checkpoint::snapshots).chain(holding.others.iter().copied()).collect()
    }
}

/// Whether someone has labelled it, or was lately told that it has what was replaced.
fn is_wanted(plan: &PlanRecord, checkpoint: &Checkpoint) -> bool {
    checkpoint.is_kept_by_label()
        || (checkpoint.trigger.is_safety_save() && is_recent(checkpoint.created_at))
        || plan
            .reused_saves
            .iter()
            .any(|save| save.checkpoint == checkpoint.id && is_recent(save.time))
}

/// Whether the checkpoint stays, whatever the policy says.
pub(super) fn is_protected(plan: &PlanRecord, checkpoint: &Checkpoint) -> bool {
    let mut needed = plan
        .base
        .iter()
        .chain(&plan.head)
        .chain(plan.applies.iter().map(|applied| &applied.before));
    needed.any(|id| *id == checkpoint.id) || is_wanted(plan, checkpoint)
}

/// Whether the plan is closed, and has no checkpoint that someone wants.
pub(super) fn may_go_whole(plan: &PlanRecord, checkpoints: &[Checkpoint]) -> bool {
    plan.closed_at.is_some() && !checkpoints.iter().any(|checkpoint| is_wanted(plan, checkpoint))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::model::Trigger;
    use crate::{
        catalog::{Applied, ReusedSave},
        fixtures::{checkpoint, id, plan, state},
    };

    /// A plan with the checkpoints 0 to 5 in a line. Its base is 0 and its head is 5.
    fn holding() -> Holding {
        let plan = PlanRecord { head: Some(id(5)), ..plan() };
        Holding { plan, checkpoints: (0..=5).map(checkpoint).collect(), others: Vec::new() }
    }

    fn dropped(holding: &Holding, keep: usize) -> Vec<u64> {
        let verdict = Verdict::of(holding, &Policy { checkpoints: keep, ..Policy::default() });
        (0..=5).filter(|number| verdict.checkpoints.contains(&id(*number))).collect()
    }

    #[test]
    fn the_newest_stay_and_so_do_the_base_and_the_head() {
        assert!(Verdict::of(&holding(), &Policy::default()).is_empty());
        assert_eq!(dropped(&holding(), 2), [1, 2, 3]);
        assert_eq!(dropped(&holding(), 0), [1, 2, 3, 4]);
    }

    #[test]
    fn a_label_keeps_a_checkpoint_outside_the_count_unless_it_is_automatic() {
        let mut holding = holding();
        holding.checkpoints[4].label = Some("good".into());
        assert_eq!(dropped(&holding, 2), [1, 2]);
        holding.checkpoints[4].trigger = Trigger::Automatic;
        assert_eq!(dropped(&holding, 2), [1, 2, 3]);
    }

    #[test]
    fn a_checkpoint_that_expires_counts_despite_its_label() {
        let mut holding = holding();
        holding.checkpoints[4].label = Some("step".into());
        holding.checkpoints[4].expires = true;
        assert_eq!(dropped(&holding, 0), [1, 2, 3, 4]);
    }

    #[test]
    fn a_safety_save_stays_for_a_day() {
        let mut holding = holding();
        holding.checkpoints[1].trigger = Trigger::BeforeRollback;
        holding.checkpoints[2].trigger = Trigger::BeforeRollback;
        holding.checkpoints[2].created_at = SystemTime::now();
        holding.plan.reused_saves = vec![
            ReusedSave { checkpoint: id(3), time: SystemTime::UNIX_EPOCH },
            ReusedSave { checkpoint: id(4), time: SystemTime::now() },
        ];
        assert_eq!(dropped(&holding, 0), [1, 3]);
    }

    #[test]
    fn what_the_revert_of_an_apply_needs_stays() {
        let mut holding = holding();
        holding.plan.applies.push(Applied {
            before: id(2),
            after: Vec::new(),
            update_time: None,
            next_base: Vec::new(),
        });
        assert_eq!(dropped(&holding, 0), [1, 3, 4]);
    }

    #[test]
    fn a_closed_plan_goes_once_it_has_expired_unless_it_has_a_label() {
        let mut holding = holding();
        holding.others = state(7).content;
        holding.plan.closed_at = Some(SystemTime::now());
        assert!(Verdict::of(&holding, &Policy::default()).is_empty());

        holding.plan.closed_at = Some(SystemTime::UNIX_EPOCH);
        let verdict = Verdict::of(&holding, &Policy::default());
        assert!(verdict.is_purged);
        assert_eq!(verdict.spared(&holding), []);
        assert!(Verdict::of(&holding, &Policy::CAUTIOUS).is_empty());

        holding.checkpoints[2].label = Some("good".into());
        let verdict = Verdict::of(&holding, &Policy::default());
        assert!(!verdict.is_purged);
        assert_eq!(verdict.spared(&holding), holding.others);
        assert_eq!(dropped(&holding, 200), [1, 3, 4]);
    }
}
