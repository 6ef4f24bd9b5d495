//! The calls that concern a remote.

use std::sync::Arc;

use retake_os as os;
use retake_sandbox_core::{IoContext, Result};

use super::{factory::SandboxFactory, plan::Plan};
use crate::{
    blocking::to_completion,
    context::Context,
    home::{Lock, lock},
    keeper::Role,
    sharing::{
        self, PullOptions, PushStatus, Pushed, Remote, RemoteCollected, RemoteGcOptions,
        RemotePlan, RemoteVerification,
    },
};

/// Runs `work` as an operation.
async fn operate<T, F>(context: &Arc<Context>, work: impl FnOnce(Arc<Context>) -> F) -> Result<T>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let outcome = to_completion(work(Arc::clone(context))).await;
    context.hand_back().await;
    outcome
}

impl SandboxFactory {
    /// Makes a new, open plan from the one on `remote` that has this id, prefix of an id, or name.
    ///
    /// It has that plan's history. Originals that do not exist are made, and those that do are not
    /// written until it is applied.
    pub async fn pull(&self, remote: &Remote, plan: &str, options: PullOptions) -> Result<Plan> {
        let (remote, plan) = (remote.clone(), plan.to_owned());
        let pull = |context: Arc<Context>| async move {
            sharing::pull(&context, &remote, &plan, options).await
        };
        Ok(Plan::new(&self.context, operate(&self.context, pull).await?))
    }

    /// The plans on `remote`, in the order of their latest pushes.
    pub async fn remote_plans(&self, remote: &Remote) -> Result<Vec<RemotePlan>> {
        let remote = remote.clone();
        operate(&self.context, |context| async move { sharing::list(&context, &remote).await })
            .await
    }

    /// Reads all of `remote` back, and checks that each of its plans has all of its content.
    pub async fn verify_remote(&self, remote: &Remote) -> Result<RemoteVerification> {
        let remote = remote.clone();
        operate(&self.context, |context| async move { sharing::verify(&context, &remote).await })
            .await
    }

    /// Removes from `remote` the content that none of its plans holds. Others may push and pull
    /// meanwhile. It does nothing if a plan there is [`Damaged`](crate::ErrorKind::Damaged).
    pub async fn gc_remote(
        &self,
        remote: &Remote,
        options: RemoteGcOptions,
    ) -> Result<RemoteCollected> {
        let remote = remote.clone();
        let collect = |context: Arc<Context>| async move {
            sharing::collect(&context, &remote, options).await
        };
        operate(&self.context, collect).await
    }

    /// Fetches from `remote` the content that [`verify`](Self::verify) has found damaged or
    /// missing, and returns how many objects that was.
    pub async fn mend_from(&self, remote: &Remote) -> Result<u64> {
        let remote = remote.clone();
        operate(&self.context, |context| async move { sharing::mend(&context, &remote).await })
            .await
    }
}

impl Plan {
    /// Sends its history to `remote`, after a checkpoint of any unsaved work. Only the content that
    /// the remote lacks is sent. If this is cut short, the remote stays as good as it was.
    pub async fn push(&self, remote: &Remote) -> Result<Pushed> {
        self.latest_state().await?;
        let (id, remote) = (self.id().clone(), remote.clone());
        operate(&self.handle.context, |context| async move {
            let _turn =
                Lock::take(lock::push_file(context.home(), &id), "a push of the plan").await?;
            sharing::push(&context, &id, &remote).await
        })
        .await
    }

    /// One for each remote that it was pushed to, and for `expected` even if it never was.
    #[doc(hidden)]
    pub async fn push_statuses(&self, expected: Option<&Remote>) -> Result<Vec<PushStatus>> {
        sharing::statuses(&self.handle.context, self.id(), expected).await
    }

    /// Starts a keeper that is to call [`catch_up`](Self::catch_up). Its path is the plan's directory.
    #[doc(hidden)]
    pub fn start_push_keeper(&self) -> Result<()> {
        let context = &self.handle.context;
        let Some(keeper) = &context.keeper else { return Ok(()) };
        let words = Role::Push.command(keeper);
        let directory = context.plan_directory(self.id());
        let started = os::background::command(&words[0], &words[1..], &directory).spawn();
        started.and_then(os::background::release).context("run", &words[0])
    }

    /// Pushes its checkpoints until `remote` has them all, unless another process is doing that. A
    /// failure is kept for [`push_statuses`](Self::push_statuses).
    ///
    /// `unlock` gives the remote its password.
    #[doc(hidden)]
    pub async fn catch_up(
        &self,
        remote: &Remote,
        unlock: impl Fn(Remote) -> Result<Remote>,
    ) -> Result<()> {
        let context = &self.handle.context;
        let url = remote.to_string();
        // Whoever has found the lock taken has left the push to us.
        while !self.push_statuses(None).await?.iter().any(|it| it.remote == url && it.is_current)
            && let Some(_turn) = Lock::try_take(lock::push_file(context.home(), self.id())).await?
        {
            let pushed = match unlock(remote.clone()) {
                Ok(remote) => sharing::push(context, self.id(), &remote).await,
                Err(error) => Err(error),
            };
            if let Err(error) = pushed {
                sharing::note_failure(context, self.id(), remote, &error).await?;
                return Err(error);
            }
        }
        Ok(())
    }
}
