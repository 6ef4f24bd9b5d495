//! Finding the states that a merge starts from.

use retake_sandbox_core::{CheckpointId, Result, SavedState};

use super::{lineage::common_ancestor, open::Session};
use crate::model::{Checkpoint, OriginalsBase, Trigger};

impl Session {
    /// The states whose changes the originals are known to have.
    pub(crate) async fn merge_base(&self) -> Result<Vec<SavedState>> {
        self.merge_base_at(&self.head().await?).await
    }

    /// [`Self::merge_base`], for sandboxes that are at `checkpoint`.
    pub(crate) async fn merge_base_at(&self, checkpoint: &Checkpoint) -> Result<Vec<SavedState>> {
        let update_time = checkpoint.bases.update_time();
        if let Some(applied) = self.plan.applies.iter().rfind(|it| it.update_time == update_time) {
            return Ok(applied.next_base.clone());
        }
        if let Some(update) = self.standing_update(checkpoint) {
            return Ok(update.states.clone());
        }
        let origin = self.plan.forked_from.as_ref();
        let Some(mut states) = origin.and_then(|origin| origin.merge_base.clone()) else {
            return Ok(self.plan.first_merge_base(&self.base().await?));
        };
        // What a parent did in place is in the originals, and what it captured is not.
        if let Some(outside) = self.outside()
            && origin.is_some_and(|origin| origin.head_in_place.is_some())
        {
            states[outside] = self.base().await?.states().swap_remove(outside);
        }
        Ok(states)
    }

    /// The latest update before `checkpoint`, unless an apply that it found in the originals has
    /// been reverted since.
    pub(crate) fn standing_update<'a>(
        &self,
        checkpoint: &'a Checkpoint,
    ) -> Option<&'a OriginalsBase> {
        let update = checkpoint.bases.originals.as_ref()?;
        self.standing_applies().starts_with(&update.applies).then_some(update)
    }

    /// What the plan's own work up to `checkpoint` starts from. What an update has brought in is
    /// not that work.
    pub(crate) async fn start_of_work(&self, checkpoint: &Checkpoint) -> Result<Vec<SavedState>> {
        Ok(match self.standing_update(checkpoint) {
            Some(update) => update.states.clone(),
            None if self.in_place() => self.base().await?.states(),
            None => self.plan.first_merge_base(&self.base().await?),
        })
    }

    /// The applies that have not been reverted, each by its `before`.
    pub(crate) fn standing_applies(&self) -> Vec<CheckpointId> {
        self.plan.applies.iter().map(|applied| applied.before.clone()).collect()
    }

    /// The states that this fork and `parent` both build on.
    pub(crate) async fn base_with(&self, parent: &Self) -> Result<Vec<SavedState>> {
        let catalog = &self.context.catalog;
        let Some(base) = self.head().await?.bases.parent else {
            // A fork of retake 0.1 has a checkpoint of its start, unless that is its base.
            let all = catalog.checkpoints(&self.plan.id).await?;
            return Ok(match all.iter().find(|it| it.trigger == Trigger::Fork) {
                Some(start) => start.states(),
                None => self.base().await?.states(),
            });
        };
        // If the parent has rolled back since, it lacks some of what the fork started from.
        let head = parent.plan.head.as_ref();
        match common_ancestor(catalog, &parent.plan, &base.checkpoint, head).await? {
            Some(ancestor) if ancestor != base.checkpoint => {
                Ok(catalog.checkpoint(&ancestor).await?.states())
            }
            _ => Ok(base.states),
        }
    }
}
