//! Running commands in a scratch plan, which is erased afterwards.

use std::time::Duration;

use retake_sandbox_core::{Error, ErrorKind, Result};

use super::command::Command;
use crate::{
    handle::PlanHandle,
    home::{Lock, lock},
    session::erase_check_plans,
};

/// How often to look whether the operation has been cancelled.
const POLL: Duration = Duration::from_millis(50);

/// Runs `work`, and then erases the scratch plans that it has made for `plan`.
pub(super) async fn with_scratch_plans<T>(
    plan: &PlanHandle,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let context = &plan.context;
    let checking = Lock::try_take(lock::check_file(context.home(), &plan.id)).await?;
    let checking = checking.ok_or_else(|| {
        let message = format!("a check of plan {} is running already", plan.id);
        Error::new(ErrorKind::Busy, message)
            .with_hint("Wait for that `apply --check` or `bisect` to end.")
    })?;
    let _has_to_tidy_up = context.store.interrupt().needs_cleanup();
    let outcome = work.await;
    if let Ok(_lease) = context.lease().await {
        erase_check_plans(context, &plan.id, &checking).await;
    }
    outcome
}

/// Runs `command` in a scratch plan, and returns its exit code. What it writes is not saved.
pub(super) async fn exit_code_in(scratch: &PlanHandle, command: Command) -> Result<i32> {
    let mut running = scratch.locked(|session| session.spawn(command)).await?;
    let store = scratch.context.store.for_this_operation();
    loop {
        let ended = tokio::time::timeout(POLL, running.exit_code()).await;
        // Ctrl-C ends the command too, and its code then says nothing.
        if let Err(interrupted) = store.check_interrupt() {
            if ended.is_err() {
                running.kill().await?;
                running.ended().await?;
            }
            return Err(interrupted);
        }
        if let Ok(code) = ended {
            scratch.locked(|session| async move { session.tell_of_doubts().await }).await?;
            return code;
        }
    }
}
