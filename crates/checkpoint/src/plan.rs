//! The handle on a plan.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use retake_sandbox_core::{PlanId, Result, Rules};
use retake_tree_store::{Coverage, Derived};

use crate::{
    ApplyOptions, CheckpointManager, Command, Confirmation, Database, DiffOptions, Finished,
    ForkOptions, Outcome, PlanDiff, PlanInfo, Running, WriteOptions,
    catalog::Journal,
    context::{Context, to_completion},
    info::describe,
    lock::{self, Lock},
    operations::recovery::needs_recovery,
    session::Session,
    upkeep::schedule,
};

/// The sandboxes for one piece of work. Clones are handles on the same plan.
#[derive(Clone)]
pub struct Plan {
    pub(crate) context: Arc<Context>,
    pub(crate) id: PlanId,
    confirmed: Option<Arc<Confirmation>>,
}

impl Plan {
    pub(crate) fn new(context: &Arc<Context>, id: PlanId) -> Self {
        Self { context: Arc::clone(context), id, confirmed: None }
    }

    /// A handle that writes only what someone has seen and agreed to: the [`Outcome`] of a dry
    /// run, or for an apply a [`Checkpoint`](crate::Checkpoint) that was reviewed.
    ///
    /// If its apply, rollback, undo, redo, revert or discard would do anything else, that fails
    /// with [`ErrorKind::Busy`](crate::ErrorKind::Busy) and writes nothing.
    pub fn as_confirmed(&self, seen: impl Into<Confirmation>) -> Self {
        Self { confirmed: Some(Arc::new(seen.into())), ..self.clone() }
    }

    /// The plan's id.
    pub fn id(&self) -> &PlanId {
        &self.id
    }

    /// Its status and sandboxes, as they are now.
    pub async fn info(&self) -> Result<PlanInfo> {
        self.recover_if_idle().await?;
        describe(&self.context, self.context.catalog.plan(&self.id).await?, true).await
    }

    /// The database called `name`, or else the plan's only one.
    pub fn database(&self, name: Option<&str>) -> Database {
        Database { plan: self.clone(), name: name.map(str::to_owned) }
    }

    /// Its checkpoints.
    pub fn checkpoints(&self) -> CheckpointManager {
        CheckpointManager(self.clone())
    }

    /// Starts a command in the sandboxes, after a checkpoint of any unsaved work.
    pub async fn spawn(&self, command: Command) -> Result<Running> {
        self.locked(|session| session.spawn(command)).await
    }

    /// Runs a command to its end, with a checkpoint before and after.
    pub async fn run(&self, command: Command) -> Result<Finished> {
        self.spawn(command).await?.wait().await
    }

    /// Compares two states; by default, the base and the present.
    pub async fn diff(&self, options: DiffOptions) -> Result<PlanDiff> {
        self.locked(|session| session.diff(options)).await
    }

    /// Merges the plan's changes into the originals, all or nothing, and closes the plan.
    ///
    /// What others changed meanwhile is kept. On a conflict nothing is written and the plan
    /// stays active. An in-place plan just keeps its present state.
    pub async fn apply(&self, options: ApplyOptions) -> Result<Outcome> {
        self.rewriting(|session| session.apply(options)).await
    }

    /// Takes back the plan's last apply, and keeps what was changed since.
    pub async fn revert(&self, options: WriteOptions) -> Result<Outcome> {
        self.rewriting(move |session| session.revert_apply(options)).await
    }

    /// Saves the sandboxes one last time, removes them and closes the plan. An in-place
    /// plan returns to its base.
    pub async fn discard(&self, options: WriteOptions) -> Result<Outcome> {
        self.rewriting(move |session| session.discard(options)).await
    }

    /// Removes the plan, its sandboxes and its checkpoints for good. The originals stay as
    /// they are.
    pub async fn purge(&self) -> Result<()> {
        self.locked(Session::purge).await
    }

    /// Makes a new isolated plan that starts from one of this plan's states. This works on
    /// closed and errored plans too.
    pub async fn fork(&self, options: ForkOptions) -> Result<Self> {
        let id = self.locked(|session| session.fork(options)).await?;
        Ok(Self::new(&self.context, id))
    }

    /// Writes a checkpoint into `directory`, which must be new or empty. Each resource gets
    /// a subdirectory if there are several, and a transaction among them is left out.
    pub async fn export(
        &self,
        checkpoint: impl AsRef<str>,
        directory: impl AsRef<Path>,
    ) -> Result<()> {
        // This needs no recovery, so it works even when that does not.
        let lease = self.context.lease().await?;
        let session =
            Session::read(&self.context, self.context.catalog.plan(&self.id).await?).await?;
        let export = session.export(checkpoint.as_ref().to_owned(), directory.as_ref().to_owned());
        to_completion(async move { (export.await, lease).0 }).await
    }

    /// Changes which paths are covered from now on, and adds to the plan's metadata. No
    /// rollback or apply deletes a path because it was left out before or is now.
    pub async fn set_rules(&self, rules: Rules, metadata: BTreeMap<String, String>) -> Result<()> {
        Coverage::new(&rules)?;
        Derived::new(&rules)?;
        self.locked(|mut session| async move {
            session.require_open()?;
            session.plan.sandboxes.iter_mut().for_each(|entry| entry.record.rules = rules.clone());
            session.plan.metadata.extend(metadata);
            session.store(Journal::Keep).await
        })
        .await
    }

    /// Runs `operation` under the plan's lock.
    pub(crate) async fn locked<T, F>(
        &self,
        operation: impl FnOnce(Session) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let Self { context, id, confirmed } = self.clone();
        to_completion(async move {
            let outcome = async {
                let lease = context.lease().await?;
                let mut session = Session::lock(&context, &id).await?;
                let policy = context.policy(&mut session.plan).await?;
                session.watch = policy.watch;
                session.confirmed = confirmed;
                let value = operation(session).await?;
                drop(lease);
                schedule::start_if_due(&context, &id, &policy).await;
                Ok(value)
            };
            let outcome = outcome.await;
            context.hand_back().await;
            outcome
        })
        .await
    }

    /// Opens the plan without waiting for whoever is working on it.
    pub(crate) async fn read(&self) -> Result<Session> {
        self.recover_if_idle().await?;
        Session::read(&self.context, self.context.catalog.plan(&self.id).await?).await
    }

    /// A failure here is only reported, so that the saved states can still be looked up.
    pub(crate) async fn recover_if_idle(&self) -> Result<()> {
        let Self { context, id, .. } = self.clone();
        if !needs_recovery(&context, &id).await? {
            return Ok(());
        }
        let recover = async move {
            let _lease = context.lease().await?;
            let Some(lock) = Lock::try_take(lock::plan_file(context.home(), &id)).await? else {
                return Ok(());
            };
            Session::open_locked(&context, &id, Some(lock)).await.map(drop)
        };
        if let Err(error) = to_completion(recover).await {
            self.context.notice(&format!("{}. {}", error.describe(), error.hint()));
        }
        Ok(())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plan").field(&self.id).finish()
    }
}
