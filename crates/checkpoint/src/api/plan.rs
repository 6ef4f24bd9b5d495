//! The handle on a plan.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use retake_confine::StartedContainer;
use retake_sandbox_core::{PlanId, Result, Rules};
use retake_tree_store::{Coverage, Derived};

use super::{database::Database, manager::CheckpointManager};
use crate::{
    blocking::to_completion,
    catalog::Journal,
    context::Context,
    handle::PlanHandle,
    info::PlanInfo,
    journal::recover_if_idle,
    model::{
        ApplyOptions, Checkpoint, Confirmation, DiffOptions, ForkOptions, Outcome, ResourceRequest,
        Span, UpdateOptions, WriteOptions,
    },
    operations::{PlanDiff, describe},
    run::{Bisection, Command, Finished, Running, apply_checked, bisect},
    session::{Port, ProcessInfo, Session, processes_of, started},
};

/// The sandboxes for one piece of work. Clones are handles on the same plan.
#[derive(Clone)]
pub struct Plan {
    pub(super) handle: PlanHandle,
}

impl Plan {
    pub(crate) fn new(context: &Arc<Context>, id: PlanId) -> Self {
        Self { handle: PlanHandle::new(context, id) }
    }

    /// A handle that writes only what someone has seen and agreed to: the [`Outcome`] of a dry
    /// run, or for an apply a [`Checkpoint`] that was reviewed.
    ///
    /// If its apply, rollback, undo, redo, revert or discard would do anything else, that fails
    /// with [`ErrorKind::Busy`](crate::ErrorKind::Busy) and writes nothing.
    pub fn as_confirmed(&self, seen: impl Into<Confirmation>) -> Self {
        let confirmed = Some(Arc::new(seen.into()));
        Self { handle: PlanHandle { confirmed, ..self.handle.clone() } }
    }

    /// A handle whose operations give `metadata` to a checkpoint of work that they find unsaved.
    #[doc(hidden)]
    pub fn with_work_metadata(mut self, metadata: BTreeMap<String, String>) -> Self {
        self.handle.work_metadata = metadata;
        self
    }

    /// The plan's id.
    pub fn id(&self) -> &PlanId {
        &self.handle.id
    }

    /// Its status and sandboxes, as they are now.
    pub async fn info(&self) -> Result<PlanInfo> {
        let PlanHandle { context, id, .. } = &self.handle;
        recover_if_idle(context, id).await?;
        describe(context, context.catalog.plan(id).await?, true).await
    }

    /// The database called `name`, or else the plan's only one.
    pub fn database(&self, name: Option<&str>) -> Database {
        Database { plan: self.handle.clone(), name: name.map(str::to_owned) }
    }

    /// Its checkpoints.
    pub fn checkpoints(&self) -> CheckpointManager {
        CheckpointManager(self.handle.clone())
    }

    /// Starts a command in the sandboxes, after a checkpoint of any unsaved work.
    pub async fn spawn(&self, command: Command) -> Result<Running> {
        self.handle.locked(|session| session.spawn(command)).await
    }

    /// Runs a command to its end, with a checkpoint before and after.
    pub async fn run(&self, command: Command) -> Result<Finished> {
        self.spawn(command).await?.wait().await
    }

    /// The processes that its commands have started and that still run, even if it is closed.
    pub async fn processes(&self) -> Result<Vec<ProcessInfo>> {
        processes_of(self.id()).await
    }

    /// The containers that its commands have started on its sandboxes, and that still run.
    pub async fn containers(&self) -> Result<Vec<StartedContainer>> {
        started::running(&self.handle.context, self.id()).await
    }

    /// Kills all of its [`processes`](Self::processes), and returns them once they have ended. It
    /// stops its [`containers`](Self::containers) too.
    pub async fn kill(&self) -> Result<Vec<ProcessInfo>> {
        self.handle.read().await?.kill_processes().await
    }

    /// Where its published ports are on this machine.
    pub async fn ports(&self) -> Result<Vec<Port>> {
        let ports = |session: Session| async move {
            session.require_open()?;
            session.ports().await
        };
        self.handle.locked(ports).await
    }

    /// A sentence for each original that has changed since the plan was made.
    #[doc(hidden)]
    pub async fn changed_originals(&self) -> Result<Vec<String>> {
        self.handle.locked(Session::changed_originals).await
    }

    /// Compares two states; by default, the base and the present.
    pub async fn diff(&self, options: DiffOptions) -> Result<PlanDiff> {
        self.handle.locked(|session| session.diff(options)).await
    }

    /// Merges the plan's changes into the originals, all or nothing, and closes the plan.
    ///
    /// What others changed meanwhile is kept. On a conflict nothing is written and the plan
    /// stays active. An in-place plan just keeps its present state.
    pub async fn apply(&self, options: ApplyOptions) -> Result<Outcome> {
        match options.check.clone() {
            Some(check) => to_completion(apply_checked(self.handle.clone(), check, options)).await,
            None => self.handle.locked_with_retries(|session| session.apply(options, None)).await,
        }
    }

    /// Merges what has changed in the originals since the plan was made, or last updated, into its
    /// sandboxes. On a conflict nothing is written.
    pub async fn update(&self, options: UpdateOptions) -> Result<Outcome> {
        self.handle.locked_with_retries(|session| session.update(options)).await
    }

    /// A checkpoint of its present state, which is made if need be, or a closed plan's last one.
    #[doc(hidden)]
    pub async fn latest_state(&self) -> Result<Checkpoint> {
        self.handle.locked(|mut session| async move { session.latest_state().await }).await
    }

    /// Takes back the plan's last apply, and keeps what was changed since.
    pub async fn revert(&self, options: WriteOptions) -> Result<Outcome> {
        self.handle.locked_with_retries(move |session| session.revert_apply(options)).await
    }

    /// Saves the sandboxes one last time, removes them and closes the plan. An in-place
    /// plan returns to its base.
    pub async fn discard(&self, options: WriteOptions) -> Result<Outcome> {
        self.handle.locked_with_retries(move |session| session.discard(options)).await
    }

    /// Removes the plan, its sandboxes and its checkpoints for good. The originals stay as
    /// they are.
    pub async fn purge(&self) -> Result<()> {
        self.handle.locked(Session::purge).await
    }

    /// Makes a new isolated plan that starts from one of this plan's states. This works on
    /// closed and errored plans too.
    pub async fn fork(&self, options: ForkOptions) -> Result<Self> {
        let id = self.handle.locked(|session| session.fork(options)).await?;
        Ok(Self::new(&self.handle.context, id))
    }

    /// Finds the first step at which a command fails, among those of `span`, or else on the way from
    /// the base to the present. `command_for` gives the command to try on each checkpoint, which may
    /// exit with 125 if it cannot tell. All run in one scratch plan, which is erased afterwards.
    pub async fn bisect(
        &self,
        span: Option<Span>,
        command_for: impl FnMut(&Checkpoint) -> Command + Send + 'static,
    ) -> Result<Bisection> {
        to_completion(bisect(self.handle.clone(), span, command_for)).await
    }

    /// Adds a resource to a plan that works in place. The plan's checkpoints stay.
    #[doc(hidden)]
    pub async fn add_resource(&self, resource: ResourceRequest) -> Result<()> {
        self.handle.locked(|session| session.add_resource(resource)).await
    }

    /// Writes a checkpoint into `directory`, which must be new or empty. Each resource gets
    /// a subdirectory if there are several, and a transaction among them is left out.
    pub async fn export(
        &self,
        checkpoint: impl AsRef<str>,
        directory: impl AsRef<Path>,
    ) -> Result<()> {
        // This needs no recovery, so it works even when that does not.
        let PlanHandle { context, id, .. } = &self.handle;
        let lease = context.lease().await?;
        let session = Session::read(context, context.catalog.plan(id).await?).await?;
        let export = session.export(checkpoint.as_ref().to_owned(), directory.as_ref().to_owned());
        to_completion(async move {
            let exported = export.await;
            drop(lease);
            exported
        })
        .await
    }

    /// Changes which paths are covered from now on, and adds to the plan's metadata. No
    /// rollback or apply deletes a path because it was left out before or is now.
    pub async fn set_rules(&self, rules: Rules, metadata: BTreeMap<String, String>) -> Result<()> {
        Coverage::new(&rules)?;
        Derived::new(&rules)?;
        self.handle
            .locked(|mut session| async move {
                session.require_open()?;
                for entry in &mut session.plan.sandboxes {
                    entry.record.rules = rules.clone();
                }
                session.plan.metadata.extend(metadata);
                session.store(Journal::Keep).await
            })
            .await
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.fmt(f)
    }
}
