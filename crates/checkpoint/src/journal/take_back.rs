//! Taking back an operation that has failed or was cut short.

use retake_sandbox_core::{CheckpointId, Difference, Error, Result, Side};

use super::steps::Step;
use crate::{catalog::Journal, model::Trigger, session::Session};

impl Session {
    /// Takes back the `steps` of an operation that has met `error`, and returns the error to
    /// report.
    pub(super) async fn give_up(
        &mut self,
        operation: &str,
        steps: &[Option<serde_json::Value>],
        error: Error,
    ) -> Error {
        match self.take_back(steps).await {
            Ok(()) => error.with_context(format!("the {operation} changed nothing")),
            Err(second) => self.take_back_failed(
                second,
                &format!("the {operation} failed ({})", error.describe()),
            ),
        }
    }

    /// Undoes `steps`, the last first, and ends the journal entry.
    pub(super) async fn take_back(&mut self, steps: &[Option<serde_json::Value>]) -> Result<()> {
        let mut outcome = Ok(());
        for Step { member, staged } in self.in_write_order(steps).into_iter().rev() {
            if !member.is_transaction() {
                // One that fails must not keep the others from being undone.
                outcome = outcome.and(member.sandbox.undo(staged).await);
            }
        }
        outcome?;
        self.store(Journal::End).await
    }

    /// Explains that `error` kept an operation from being taken back after `event`.
    pub(super) fn take_back_failed(&self, error: Error, event: &str) -> Error {
        let id = &self.plan.id;
        let remedy = error.hint().to_owned();
        error.with_context(format!("{event}, and taking it back failed")).with_hint(format!(
            "{remedy} The next command on the plan finishes taking it back. \
             The state from before is saved: see `retake plan log {id}`."
        ))
    }

    /// Saves what an unfinished operation has left. Others may have worked on it since, and
    /// taking the operation back must not be the end of any of that.
    pub(super) async fn save_as_found(&mut self, side: Side) -> Result<CheckpointId> {
        let head = self.head().await?;
        let (found, difference) = self
            .draft(Some(&head), side, self.save_what_exists(side).await?, Trigger::BeforeRecovery)
            .await?;
        if difference == Difference::None {
            self.reuse_as_save(&head.id);
            return Ok(head.id);
        }
        self.add_aside(&found);
        self.store(Journal::Keep).await?;
        Ok(found.id)
    }
}
