//! A plan's checkpoints.

use std::collections::HashMap;

use retake_sandbox_core::{Difference, Result, Side};

use crate::{
    Checkpoint, CheckpointOptions, Outcome, Plan, ResourcePath, RollbackOptions, Trigger,
    WriteOptions, catalog::Journal, mask_secrets, request::check_label, resolve,
};

/// Saves the states of a plan's sandboxes, and goes back to them.
///
/// Wherever a checkpoint is named by text, that is its id, a unique prefix of the id, its
/// label, or `base`. Going back deletes no checkpoint: history is a tree.
#[derive(Clone, Debug)]
pub struct CheckpointManager(pub(crate) Plan);

impl CheckpointManager {
    /// Saves every sandbox. When this returns, the checkpoint is complete and durable.
    pub async fn create_checkpoint(&self, options: CheckpointOptions) -> Result<Checkpoint> {
        check_label(options.label.as_deref())?;
        self.0
            .locked(move |mut session| async move {
                session.require_active().await?;
                let head = session.head().await?;
                let states = session.save_watched().await?;
                let trigger = if options.automatic { Trigger::Automatic } else { Trigger::Manual };
                let (mut checkpoint, difference) =
                    session.draft(Some(&head), Side::Sandbox, states, trigger).await?;
                let mut losses = Vec::new();
                if options.automatic {
                    // A loss makes a checkpoint too, which is why it is told only once.
                    losses = session.losses_of_coverage(&head, &checkpoint).await?;
                    if difference != Difference::Real && losses.is_empty() {
                        return Ok(head);
                    }
                }
                checkpoint.label = options.label.as_deref().map(mask_secrets);
                checkpoint.metadata = options.metadata;
                session.add_work(&checkpoint, difference);
                session.store(Journal::Keep).await?;
                losses.iter().for_each(|loss| session.context.notice(loss));
                Ok(checkpoint)
            })
            .await
    }

    /// Saves the present state, then restores every sandbox to `checkpoint`. If that fails
    /// for one sandbox, all stay as they were.
    pub async fn rollback_to(
        &self,
        checkpoint: impl AsRef<str>,
        options: RollbackOptions,
    ) -> Result<Outcome> {
        let checkpoint = checkpoint.as_ref().to_owned();
        self.0.rewriting(|session| session.rollback(checkpoint, options)).await
    }

    /// The checkpoint that [`undo`](Self::undo) would go to.
    pub async fn undo_target(&self) -> Result<Option<Checkpoint>> {
        self.0
            .locked(|mut session| async move {
                session.require_active().await?;
                session.head().await?;
                session.lock_for(Side::Sandbox).await?;
                Ok(session
                    .find_undo(session.save_watched().await?)
                    .await?
                    .map(|(target, _)| target))
            })
            .await
    }

    /// Rolls back to the newest earlier checkpoint that differs from the present state.
    pub async fn undo(&self, options: WriteOptions) -> Result<Outcome> {
        self.0.rewriting(move |session| session.undo(options)).await
    }

    /// Takes back the last undo or rollback.
    pub async fn redo(&self, options: WriteOptions) -> Result<Outcome> {
        self.0.rewriting(move |session| session.redo(options)).await
    }

    /// Takes back the one step from `checkpoint`'s parent to it, and keeps all later work.
    pub async fn revert(
        &self,
        checkpoint: impl AsRef<str>,
        options: WriteOptions,
    ) -> Result<Outcome> {
        let checkpoint = checkpoint.as_ref().to_owned();
        self.0.rewriting(move |session| session.revert_step(checkpoint, options)).await
    }

    /// One checkpoint.
    pub async fn get(&self, checkpoint: impl AsRef<str>) -> Result<Checkpoint> {
        let session = self.0.read().await?;
        session.head().await?;
        resolve::checkpoint(&session.context.catalog, &session.plan, checkpoint.as_ref()).await
    }

    /// The checkpoints, oldest first. With `paths`, only those that changed one of them,
    /// and their counts are of those paths alone.
    pub async fn list(&self, paths: &[ResourcePath]) -> Result<Vec<Checkpoint>> {
        let session = self.0.read().await?;
        let _lease = session.context.lease().await?;
        let all = session.context.catalog.checkpoints(&session.plan.id).await?;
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
                session.compare(&parent.states(), &checkpoint.states(), paths).await?.changes;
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
