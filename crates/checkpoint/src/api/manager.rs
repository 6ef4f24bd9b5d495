//! A plan's checkpoints.

use retake_sandbox_core::Result;

use crate::{
    catalog::{Journal, resolve},
    handle::PlanHandle,
    model::{
        Checkpoint, CheckpointOptions, Division, Outcome, ResourcePath, Reversal, RevertOptions,
        RollbackOptions, Span, WriteOptions, check_label,
    },
    session::Session,
};

/// Saves the states of a plan's sandboxes, and goes back to them.
///
/// Wherever a checkpoint is named by text, that is its id, a unique prefix of the id, its
/// label, `base`, `@` for the newest on the present line of history, any of those with `~N` for N
/// steps before it, or a time such as `10m ago`. Going back deletes no checkpoint: history is a tree.
#[derive(Clone, Debug)]
pub struct CheckpointManager(pub(crate) PlanHandle);

impl CheckpointManager {
    /// Saves every sandbox. When this returns, the checkpoint is complete and durable.
    pub async fn create_checkpoint(&self, options: CheckpointOptions) -> Result<Checkpoint> {
        check_label(options.label.as_deref())?;
        self.0.locked(|session| session.create_checkpoint(options)).await
    }

    /// Saves every sandbox, as a checkpoint for each author who has changed something.
    #[doc(hidden)]
    pub async fn create_divided(&self, division: Division) -> Result<()> {
        for options in division
            .shares
            .iter()
            .map(|it| &it.options)
            .chain([&division.rest])
            .chain(&division.mark)
        {
            check_label(options.label.as_deref())?;
        }
        self.0.locked(|session| session.create_divided(division)).await
    }

    /// Keeps a checkpoint from retention for a day, and notes its id in the plan's metadata at `key`.
    #[doc(hidden)]
    pub async fn hold(&self, checkpoint: &str, key: &str) -> Result<()> {
        let checkpoint = checkpoint.to_owned();
        let key = key.to_owned();
        let hold = async move |mut session: Session| {
            let catalog = &session.context.catalog;
            let id = resolve::checkpoint(catalog, &session.plan, &checkpoint).await?.id;
            session.reuse_as_save(&id);
            session.plan.metadata.insert(key, id.to_string());
            session.store(Journal::Keep).await
        };
        self.0.locked(hold).await
    }

    /// Saves the present state, then restores every sandbox to `checkpoint`. If that fails
    /// for one sandbox, all stay as they were.
    pub async fn rollback_to(
        &self,
        checkpoint: impl AsRef<str>,
        options: RollbackOptions,
    ) -> Result<Outcome> {
        let checkpoint = checkpoint.as_ref().to_owned();
        self.0.locked_with_retries(|session| session.rollback(checkpoint, options)).await
    }

    /// The checkpoint that [`undo`](Self::undo) would go to.
    pub async fn undo_target(&self) -> Result<Option<Checkpoint>> {
        self.0.locked(Session::undo_target).await
    }

    /// Rolls back to the newest earlier checkpoint that differs from the present state.
    pub async fn undo(&self, options: WriteOptions) -> Result<Outcome> {
        self.0.locked_with_retries(move |session| session.undo(options)).await
    }

    /// Takes back the last undo, rollback or revert.
    pub async fn redo(&self, options: WriteOptions) -> Result<Outcome> {
        self.0.locked_with_retries(move |session| session.redo(options)).await
    }

    /// Takes back the one step from `checkpoint`'s parent to it, and keeps all later work.
    pub async fn revert(
        &self,
        checkpoint: impl AsRef<str>,
        options: WriteOptions,
    ) -> Result<Outcome> {
        let checkpoint = checkpoint.as_ref().to_owned();
        self.0.locked_with_retries(move |session| session.revert_step(checkpoint, options)).await
    }

    /// Takes back all of `reversals` in one step, and keeps all other work.
    pub async fn revert_all(
        &self,
        reversals: Vec<Reversal>,
        options: RevertOptions,
    ) -> Result<Outcome> {
        self.0.locked_with_retries(move |session| session.revert(reversals, options)).await
    }

    /// The step that led to a checkpoint or, for `FROM..TO`, those after FROM up to TO. FROM
    /// defaults to `base`, and TO to `@`.
    pub async fn span(&self, steps: impl AsRef<str>) -> Result<Span> {
        let session = self.0.read().await?;
        session.require_checkpoints().await?;
        session.span(steps.as_ref()).await
    }

    /// One checkpoint.
    pub async fn get(&self, checkpoint: impl AsRef<str>) -> Result<Checkpoint> {
        let session = self.0.read().await?;
        session.require_checkpoints().await?;
        resolve::checkpoint(&session.context.catalog, &session.plan, checkpoint.as_ref()).await
    }

    /// The checkpoints, oldest first. With `paths`, only those that changed one of them,
    /// and their counts are of those paths alone.
    pub async fn list(&self, paths: &[ResourcePath]) -> Result<Vec<Checkpoint>> {
        self.0.read().await?.list_checkpoints(paths).await
    }
}
