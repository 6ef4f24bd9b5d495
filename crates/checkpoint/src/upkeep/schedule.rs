//! Running retention by itself, after an operation and apart from it.
//!
//! Dropping checkpoints is cheap, and done often. Finding the content that this frees reads every
//! tree, so it waits until enough has gathered.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use retake_os as os;
use retake_sandbox_core::{ErrorKind, IoContext, PlanId, Result};

use super::{
    Collected, Policy,
    gc::{Mode, judge, retire},
};
use crate::{
    SandboxFactory,
    brief::briefly,
    catalog::Upkeep,
    context::Context,
    keeper::Role,
    lock::{self, Lock},
};

const INTERVAL: Duration = Duration::from_secs(60 * 60);
/// With this many checkpoints dropped, their content is collected.
const BACKLOG: u64 = 200;

/// Starts retention if it is due. The operation has succeeded, so a failure here is only told.
pub(crate) async fn start_if_due(context: &Arc<Context>, plan: &PlanId, policy: &Policy) {
    // Root leaves another user's store to that user's own commands.
    if context.host.is_some() {
        return;
    }
    if let Err(error) = consider(context, plan, policy).await {
        context.notice(&format!("Retention could not start: {}.", error.describe()));
    }
}

async fn consider(context: &Arc<Context>, plan: &PlanId, policy: &Policy) -> Result<()> {
    let stride = (policy.checkpoints / 10).clamp(1, 20);
    let (last, sequence, is_crowded) =
        context.catalog.upkeep(plan, policy.checkpoints.saturating_add(stride)).await?;
    let store = Arc::clone(&context.store);
    let size = briefly(move || store.size()).await?;
    let is_late = last.time.elapsed().is_ok_and(|age| age > INTERVAL);
    let is_large = size > policy.budget && size > last.size.saturating_add(policy.budget / 20);
    // Inside a command, content cannot be collected.
    let wants_sweep = (is_late || is_large) && !context.is_nested;
    if !(wants_sweep || (is_crowded && sequence.abs_diff(last.sequence) >= stride as u64)) {
        return Ok(());
    }
    let claimed = context.catalog.update_upkeep(move |upkeep| {
        if wants_sweep {
            (upkeep.time, upkeep.size, upkeep.backlog) = (SystemTime::now(), size, BACKLOG);
        }
        upkeep.sequence = sequence;
        upkeep.failure.take()
    });
    if let Some(failure) = claimed.await? {
        context.notice(&format!(
            "Retention failed when it last ran: {failure}. `retake gc` tries again."
        ));
    }
    let factory = SandboxFactory { context: Arc::clone(context) };
    match &context.keeper {
        // A process would outlive the command that this one runs in.
        _ if context.is_nested => factory.run_retention().await,
        Some(keeper) => {
            let words = Role::Retention.command(keeper);
            let mut command = os::background::command(&words[0], &words[1..], context.home());
            command.env("PWD", std::env::current_dir().unwrap_or_default());
            command.spawn().and_then(os::background::release).context("run", &words[0])
        }
        None => {
            // It is an operation of its own, which nobody who waits for this one can cancel.
            tokio::spawn(async move {
                if let Err(error) = factory.run_retention().await {
                    factory.context.notice(&format!("Retention failed: {}.", error.describe()));
                }
            });
            Ok(())
        }
    }
}

impl SandboxFactory {
    /// Does the retention that is due. A failure is kept for a later operation to tell.
    #[doc(hidden)]
    pub async fn run_retention(&self) -> Result<()> {
        let sequence = || self.context.catalog.update_upkeep(|upkeep| upkeep.sequence);
        while let Some(turn) = Lock::try_take(lock::gc_file(self.home())).await? {
            let asked = sequence().await?;
            self.run_round().await?;
            drop(turn);
            // Whoever asked meanwhile has left it to us. Inside a command, the caller is waiting.
            if self.context.is_nested || sequence().await? == asked {
                break;
            }
        }
        Ok(())
    }

    async fn run_round(&self) -> Result<()> {
        let Self { context } = self;
        let sweeps = context.catalog.update_upkeep(|upkeep| upkeep.backlog).await? >= BACKLOG
            && !context.is_nested;
        let outcome = async {
            if sweeps {
                return self.collect(Mode::Background).await;
            }
            let mut collected = Collected::default();
            retire(context, judge(context).await?, &mut collected).await.map(|()| collected)
        };
        let (outcome, size) = (outcome.await, context.store.run(|store| store.size()).await?);
        let record = move |upkeep: &mut Upkeep| match outcome {
            Ok(_) if sweeps => {
                (upkeep.backlog, upkeep.size, upkeep.time) = (0, size, SystemTime::now())
            }
            Ok(collected) => {
                upkeep.backlog += (collected.checkpoints.len() + collected.plans.len()) as u64
            }
            // The backlog stands, so the next run tries again.
            Err(error) if error.kind() == ErrorKind::Busy => upkeep.size = 0,
            Err(error) => upkeep.failure = Some(error.describe()),
        };
        context.catalog.update_upkeep(record).await
    }
}
