//! Making a checkpoint on request, and listing checkpoints.

use std::collections::HashMap;

use retake_sandbox_core::{Difference, PlanStatus, Result, SavedState, Side};

use crate::{
    catalog::Journal,
    mask::mask_secrets,
    model::{Checkpoint, CheckpointOptions, ResourcePath, Trigger},
    session::Session,
};

impl Session {
    pub(crate) async fn create_checkpoint(
        mut self,
        options: CheckpointOptions,
    ) -> Result<Checkpoint> {
        self.require_active().await?;
        let states = self.save_watched().await?;
        let (checkpoint, losses) = self.add_checkpoint(states, options).await?;
        self.store_new(&losses).await?;
        Ok(checkpoint)
    }

    /// Adds a checkpoint of `states`, unless it is automatic and nothing has changed. Returns the new
    /// head, and sentences on what is no longer covered.
    pub(super) async fn add_checkpoint(
        &mut self,
        states: Vec<SavedState>,
        options: CheckpointOptions,
    ) -> Result<(Checkpoint, Vec<String>)> {
        let head = self.head().await?;
        let trigger = if options.automatic { Trigger::Automatic } else { Trigger::Manual };
        let (mut checkpoint, difference) =
            self.draft(Some(&head), Side::Sandbox, states, trigger).await?;
        let mut losses = Vec::new();
        if options.automatic {
            // A loss of coverage makes a checkpoint too, so that it is reported only once.
            losses = self.losses_of_coverage(&head, &checkpoint).await?;
            if difference != Difference::Real && losses.is_empty() {
                return Ok((head, losses));
            }
        }
        checkpoint.label = options.label.as_deref().map(mask_secrets);
        checkpoint.expires = options.expires;
        checkpoint.metadata = options.metadata;
        self.add_work(&checkpoint, difference);
        Ok((checkpoint, losses))
    }

    /// Stores the checkpoints that were added, if any, and then tells of their `losses` of coverage.
    pub(super) async fn store_new(&mut self, losses: &[String]) -> Result<()> {
        if !self.unstored.is_empty() {
            self.store(Journal::Keep).await?;
        }
        losses.iter().for_each(|loss| self.context.notice(loss));
        Ok(())
    }

    /// A checkpoint of the present state or, if the plan is not active, its last one.
    pub(crate) async fn latest_state(&mut self) -> Result<Checkpoint> {
        self.require_checkpoints().await?;
        if self.status().await? == PlanStatus::Active {
            self.ensure_checkpoint(self.save_watched().await?, Trigger::Manual).await?;
            self.store(Journal::Keep).await?;
        }
        self.head().await
    }

    /// The checkpoints, oldest first. With `paths`, only those that changed one of them.
    pub(crate) async fn list_checkpoints(&self, paths: &[ResourcePath]) -> Result<Vec<Checkpoint>> {
        let _lease = self.context.lease().await?;
        let all = self.context.catalog.checkpoints(&self.plan.id).await?;
        if paths.is_empty() {
            return Ok(all);
        }
        let by_id: HashMap<_, _> =
            all.iter().map(|checkpoint| (&checkpoint.id, checkpoint)).collect();
        let mut touching = Vec::new();
        for checkpoint in &all {
            let Some(parent) = checkpoint.parent_id.as_ref().and_then(|id| by_id.get(id)) else {
                continue;
            };
            let changes =
                self.compare(&parent.states(), &checkpoint.states(), paths).await?.changes;
            if !changes.is_empty() {
                touching.push(Checkpoint {
                    counts: Some(changes.iter().collect()),
                    ..checkpoint.clone()
                });
            }
        }
        Ok(touching)
    }
}
