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
use retake_store::{Store, as_operation};
use retake_tree_store::Spares;

use super::gc::{Mode, collect, drop_checkpoints};
use crate::{
    blocking::blocking_short,
    catalog::{Upkeep, UpkeepStatus},
    context::Context,
    home::{Lock, lock},
    keeper::Role,
    model::Policy,
};

/// Content is collected at least this often, while operations are made.
const INTERVAL: Duration = Duration::from_secs(60 * 60);
/// With this many checkpoints dropped, their content is collected.
const BACKLOG: u64 = 200;

/// Starts retention if it is due. The operation has succeeded, so a failure here is only a notice.
pub(crate) async fn start_retention_if_due(context: &Arc<Context>, plan: &PlanId, policy: &Policy) {
    // Root leaves another user's store to that user's own commands.
    if context.other_owner.is_some() {
        return;
    }
    if let Err(error) = consider(context, plan, policy).await {
        context.notice(&format!("Retention could not start: {}.", error.describe()));
    }
}

/// Starts retention if enough time has passed, or the store or the plan has grown enough.
async fn consider(context: &Arc<Context>, plan: &PlanId, policy: &Policy) -> Result<()> {
    // Retention waits until the plan is this many checkpoints over its limit.
    let stride = (policy.checkpoints / 10).clamp(1, 20);
    let UpkeepStatus { last, sequence, is_over_limit } =
        context.catalog.upkeep_status(plan, policy.checkpoints.saturating_add(stride)).await?;
    let store = Arc::clone(&context.store);
    let size = blocking_short(move || occupied_bytes(&store)).await?;
    let is_late = last.time.elapsed().is_ok_and(|age| age > INTERVAL);
    let is_large = size > policy.budget && size > last.size.saturating_add(policy.budget / 20);
    // Inside a command, content cannot be collected.
    let wants_sweep = (is_late || is_large) && !context.is_nested;
    let wants_thinning = is_over_limit && sequence.abs_diff(last.sequence) >= stride as u64;
    if !wants_sweep && !wants_thinning {
        return Ok(());
    }
    let claimed = context.catalog.update_upkeep(move |upkeep| {
        if wants_sweep {
            upkeep.time = SystemTime::now();
            upkeep.size = size;
            upkeep.backlog = BACKLOG;
        }
        upkeep.sequence = sequence;
        upkeep.failure.take()
    });
    if let Some(failure) = claimed.await? {
        context.notice(&format!(
            "Retention failed when it last ran: {failure}. `retake gc` tries again."
        ));
    }
    start(context).await
}

/// What counts against the budget.
fn occupied_bytes(store: &Store) -> Result<u64> {
    Ok(store.size()? + Spares::find(store)?.bytes())
}

/// Runs retention in a keeper, in a task, or if need be right here.
async fn start(context: &Arc<Context>) -> Result<()> {
    if context.is_nested {
        // A process would outlive the command that this one runs in.
        return run_due_retention(context).await;
    }
    match &context.keeper {
        Some(keeper) => {
            let words = Role::Retention.command(keeper);
            let mut command = os::background::command(&words[0], &words[1..], context.home());
            command.env("PWD", std::env::current_dir().unwrap_or_default());
            command.spawn().and_then(os::background::release).context("run", &words[0])
        }
        None => {
            // It is an operation of its own, which nobody who waits for this one can cancel.
            let context = Arc::clone(context);
            tokio::spawn(async move {
                if let Err(error) = as_operation(run_due_retention(&context)).await {
                    context.notice(&format!("Retention failed: {}.", error.describe()));
                }
            });
            Ok(())
        }
    }
}

/// Does the retention that is due, unless someone else is collecting.
pub(crate) async fn run_due_retention(context: &Arc<Context>) -> Result<()> {
    let sequence = || context.catalog.update_upkeep(|upkeep| upkeep.sequence);
    while let Some(turn) = Lock::try_take(lock::gc_file(context.home())).await? {
        let asked = sequence().await?;
        run_round(context).await?;
        drop(turn);
        // Whoever asked meanwhile has left it to us. Inside a command, the caller is waiting.
        if context.is_nested || sequence().await? == asked {
            break;
        }
    }
    Ok(())
}

/// Drops checkpoints, collects their content if enough has gathered, and records how that went.
async fn run_round(context: &Arc<Context>) -> Result<()> {
    let backlog = context.catalog.update_upkeep(|upkeep| upkeep.backlog).await?;
    let sweeps = backlog >= BACKLOG && !context.is_nested;
    let outcome = if sweeps {
        collect(context, Mode::Background).await
    } else {
        drop_checkpoints(context).await
    };
    let size = context.store.run(occupied_bytes).await?;
    let record = move |upkeep: &mut Upkeep| match outcome {
        Ok(_) if sweeps => {
            upkeep.backlog = 0;
            upkeep.size = size;
            upkeep.time = SystemTime::now();
        }
        Ok(collected) => {
            upkeep.backlog += (collected.checkpoints.len() + collected.plans.len()) as u64;
        }
        // The backlog stands, so the next run tries again.
        Err(error) if error.kind() == ErrorKind::Busy => upkeep.size = 0,
        Err(error) => upkeep.failure = Some(error.describe()),
    };
    context.catalog.update_upkeep(record).await
}
