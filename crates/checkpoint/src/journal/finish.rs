//! The second half of a write: the point of no return, and the steps that cannot be undone.
//!
//! Once all other steps are committed, the outcome goes into the journal. If there is an open
//! transaction, its commit then decides; otherwise that entry does. From there the operation
//! only goes forward, in this process or in the one that finds the entry.

use retake_os::interrupt::InterruptGuard;
use retake_sandbox_core::{Error, ErrorKind, Result};

use super::{commit::PendingWrite, steps::Step};
use crate::{
    catalog::{Journal, JournalEntry, JournalOutcome, PlanRecord},
    home::secrets,
    session::{Member, Session},
};

impl Session {
    /// Makes an operation final: commits its database transactions, and stores the plan and its new
    /// checkpoints as its outcome.
    ///
    /// Ctrl-C stays deferred until the caller drops the guard that this returns.
    pub(crate) async fn finish(&mut self, pending: PendingWrite) -> Result<InterruptGuard> {
        let PendingWrite { mut entry, has_final_steps, interrupt_guard, .. } = pending;
        let catalog = self.context.catalog.clone();
        let plan_before = catalog.plan(&self.plan.id).await?;
        let checkpoints = std::mem::take(&mut self.unstored);
        let recorded = if has_final_steps {
            entry.outcome = Some(Box::new(JournalOutcome { plan: self.plan.clone(), checkpoints }));
            catalog.write(&plan_before, Vec::new(), Journal::Begin(entry.clone())).await
        } else {
            catalog.write(&self.plan, checkpoints, Journal::End).await
        };
        if let Err(error) = recorded {
            // A write that is reported as failed may have happened. The journal then decides.
            let stored_entry = catalog.journal(&plan_before.id).await?;
            if stored_entry.is_none_or(|entry| entry.outcome.is_some()) {
                return Err(error);
            }
            self.plan = plan_before;
            return Err(self.give_up(&entry.operation, &entry.steps, error).await);
        }
        if has_final_steps {
            self.decide(&entry, plan_before).await?;
            self.go_forward(entry).await?;
        }
        Ok(interrupt_guard)
    }

    /// Commits the first database transaction, if there is one. If that does not take effect, the
    /// whole operation is taken back, and the plan returns to `plan_before`.
    async fn decide(&mut self, entry: &JournalEntry, plan_before: PlanRecord) -> Result<()> {
        let Some(first) = self.transaction_steps(entry).into_iter().next() else { return Ok(()) };
        let Err(error) = first.member.sandbox.commit(first.staged).await else { return Ok(()) };
        let event = format!("the {} failed ({})", entry.operation, error.describe());
        if self.is_decided(entry).await.map_err(|second| self.take_back_failed(second, &event))? {
            return Ok(());
        }
        self.plan = plan_before;
        Err(self.give_up(&entry.operation, &entry.steps, error).await)
    }

    /// Whether the operation is past the point of no return.
    pub(super) async fn is_decided(&self, entry: &JournalEntry) -> Result<bool> {
        if entry.outcome.is_none() {
            return Ok(false);
        }
        match self.transaction_steps(entry).first() {
            Some(first) => first.member.sandbox.was_committed(first.staged).await,
            None => Ok(true),
        }
    }

    /// Does what is left of a decided operation, and stores its outcome.
    pub(super) async fn go_forward(&mut self, entry: JournalEntry) -> Result<()> {
        let halted = |error: Error| {
            let remedy = error.hint().to_owned();
            error
                .with_context(format!("the {} stands, and is not finished", entry.operation))
                .with_hint(format!(
                    "{remedy} `retake plan show {}` then finishes it.",
                    self.plan.id
                ))
        };
        let mut lost = None;
        for Step { member: Member { sandbox, record }, staged } in self.transaction_steps(&entry) {
            if sandbox.was_committed(staged).await.map_err(halted)? {
                continue;
            }
            if let Err(error) = sandbox.commit(staged).await {
                if sandbox.exists().await.map_err(halted)? {
                    return Err(halted(error));
                }
                let message = format!(
                    "the {} stands for all but `{}`, whose transaction was lost",
                    entry.operation, record.resource.name
                );
                lost = Some(
                    Error::new(ErrorKind::SandboxLost, message)
                        .with_source(error)
                        .with_hint("Run its statements again."),
                );
            }
        }
        for Step { member, staged } in self.in_write_order(&entry.steps) {
            let notes = member.sandbox.conclude(staged).await.map_err(halted)?;
            notes.iter().for_each(|note| self.context.notice(note));
        }
        if let Some(outcome) = entry.outcome {
            let JournalOutcome { mut plan, checkpoints } = *outcome;
            secrets::load(self.context.home(), &mut plan).await?;
            self.context.catalog.write(&plan, checkpoints, Journal::End).await.map_err(halted)?;
            self.plan = plan;
        }
        match lost {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
