//! Running an operation on a plan: what happens before and after every one of them.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use retake_sandbox_core::{PlanId, Result};

use crate::{
    blocking::to_completion,
    context::Context,
    journal::recover_if_idle,
    model::{Confirmation, Outcome},
    session::Session,
    upkeep::start_retention_if_due,
};

/// How often a write is tried when only derived files get in its way.
const ATTEMPTS: u32 = 8;
/// The wait between attempts grows by this much each time, which lets a program finish starting.
const PAUSE: Duration = Duration::from_millis(100);

/// The access to one plan that every public handle on it is built on.
#[derive(Clone)]
pub(crate) struct PlanHandle {
    pub(crate) context: Arc<Context>,
    pub(crate) id: PlanId,
    /// What the user has agreed to. If set, nothing else may be written.
    pub(crate) confirmed: Option<Arc<Confirmation>>,
    /// For the checkpoints in which its operations save work that they find unsaved.
    pub(crate) work_metadata: BTreeMap<String, String>,
}

impl PlanHandle {
    pub(crate) fn new(context: &Arc<Context>, id: PlanId) -> Self {
        Self { context: Arc::clone(context), id, confirmed: None, work_metadata: BTreeMap::new() }
    }

    /// Opens the plan without waiting for whoever is working on it.
    pub(crate) async fn read(&self) -> Result<Session> {
        recover_if_idle(&self.context, &self.id).await?;
        Session::read(&self.context, self.context.catalog.plan(&self.id).await?).await
    }

    /// Runs `operation` under the plan's lock, and then starts retention if that is due.
    pub(crate) async fn locked<T, F>(
        &self,
        operation: impl FnOnce(Session) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send,
    {
        let Self { context, id, confirmed, work_metadata } = self.clone();
        to_completion(async move {
            let outcome = async {
                let lease = context.lease().await?;
                let mut session = Session::lock(&context, &id).await?;
                let policy = context.policy(&mut session.plan).await?;
                session.watch = policy.watch;
                session.confirmed = confirmed;
                session.work_metadata = work_metadata;
                let value = operation(session).await?;
                drop(lease);
                start_retention_if_due(&context, &id, &policy).await;
                Ok(value)
            };
            let outcome = outcome.await;
            context.hand_back().await;
            outcome
        })
        .await
    }

    /// [`Self::locked`], for an operation that writes the sandboxes or the originals. It is tried
    /// again if only derived files got in its way.
    ///
    /// A development server loads what has just changed, and writes bytecode while the next `undo`
    /// is under way. That is nobody's work, so it is no reason to stop.
    pub(crate) async fn locked_with_retries<F>(
        &self,
        operation: impl FnOnce(Session) -> F + Clone + Send + 'static,
    ) -> Result<Outcome>
    where
        F: Future<Output = Result<Outcome>> + Send,
    {
        let mut attempt = 1;
        loop {
            let may_retry = Arc::new(AtomicBool::new(false));
            let flag = Arc::clone(&may_retry);
            let operation = operation.clone();
            let outcome = self.locked(move |mut session| {
                session.may_retry = flag;
                operation(session)
            });
            let outcome = outcome.await;
            if attempt == ATTEMPTS || !may_retry.load(Ordering::SeqCst) {
                return outcome;
            }
            tokio::time::sleep(PAUSE * attempt).await;
            attempt += 1;
        }
    }
}

impl fmt::Debug for PlanHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plan").field(&self.id).finish()
    }
}
