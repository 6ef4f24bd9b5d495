//! The first half of a write: all the steps that can still be undone.

use std::sync::{Arc, atomic::Ordering};

use retake_os::interrupt::InterruptGuard;
use retake_sandbox_core::{Difference, Error, ErrorKind, Result, SavedState};
use retake_store::Store;

use super::write_set::WriteSet;
use crate::{
    catalog::{Journal, JournalEntry},
    model::Trigger,
    session::Session,
};

/// An operation whose reversible steps are committed. It has not happened yet: unless it is given
/// to [`Session::finish`], the next command on the plan takes it back.
#[must_use = "the operation is taken back unless this is given to `Session::finish`"]
pub(crate) struct PendingWrite {
    pub(super) entry: JournalEntry,
    /// Whether steps that cannot be undone are left: a database's commit, or a conclusion.
    pub(super) has_final_steps: bool,
    /// Keeps Ctrl-C from cutting the end of the operation short.
    pub(super) interrupt_guard: InterruptGuard,
    /// The state of each member once the operation is finished.
    pub(crate) produced: Vec<SavedState>,
}

impl Session {
    /// Journals `write_set`, and commits its reversible steps. If one fails, all are taken back.
    ///
    /// The caller has added a checkpoint of what is replaced, which is stored first. Afterwards it
    /// records the outcome in the session, and calls [`Session::finish`].
    pub(crate) async fn commit(
        &mut self,
        operation: &str,
        write_set: &mut WriteSet,
    ) -> Result<PendingWrite> {
        let steps = write_set
            .writes
            .iter()
            .map(|write| write.step.as_ref().map(|step| step.staged.clone()));
        let entry = JournalEntry {
            operation: operation.to_owned(),
            side: write_set.side,
            steps: steps.collect(),
            outcome: None,
        };
        let store = Arc::clone(&self.context.store);
        let _writing = store.interrupt().needs_cleanup();
        let room = store.run(Store::reserve_room).await?;
        self.store(Journal::Begin(entry.clone())).await?;

        let mut begun = vec![None; entry.steps.len()];
        let committed = self.commit_steps(write_set, &mut begun).await;
        let interrupt_guard = store.interrupt().defer();
        drop(room);
        match committed {
            Ok(produced) => {
                let has_final_steps = self.has_final_steps(write_set);
                Ok(PendingWrite { entry, has_final_steps, interrupt_guard, produced })
            }
            Err(error) => Err(self.abandon(operation, write_set, &begun, error).await),
        }
    }

    fn has_final_steps(&self, write_set: &WriteSet) -> bool {
        self.members.iter().zip(&write_set.writes).any(|(member, write)| match &write.step {
            Some(step) => step.needs_conclusion || member.is_transaction(),
            None => false,
        })
    }

    /// Commits all steps that can be undone, and notes in `begun` each that it starts.
    async fn commit_steps(
        &mut self,
        write_set: &mut WriteSet,
        begun: &mut [Option<serde_json::Value>],
    ) -> Result<Vec<SavedState>> {
        let mut produced = write_set.present();
        for index in self.members_in_write_order() {
            let member = &self.members[index];
            let write = &write_set.writes[index];
            let Some(step) = &write.step else { continue };
            if member.is_transaction() {
                // `finish` commits it, and that produces exactly the goal.
                produced[index] = write.goal.clone();
                continue;
            }
            self.context.store.for_this_operation().check_interrupt()?;
            begun[index] = Some(step.staged.clone());
            let committed = member.sandbox.commit(&step.staged).await?;
            produced[index] = committed.state;
            write_set.diff.notes.extend(committed.notes);
            if let Some(replaced) = committed.replaced {
                self.keep_replaced(write_set, index, replaced).await?;
            }
        }
        self.note_written_originals().await?;
        Ok(produced)
    }

    /// Makes a checkpoint of what one member turned out to hold when it was written.
    async fn keep_replaced(
        &mut self,
        write_set: &mut WriteSet,
        index: usize,
        replaced: SavedState,
    ) -> Result<()> {
        let head = self.head().await?;
        let mut states = write_set.present();
        states[index] = replaced;
        let (checkpoint, _) =
            self.draft(Some(&head), write_set.side, states, Trigger::WhileStopping).await?;
        self.add_aside(&checkpoint);
        let name = &self.members[index].record.resource.name;
        write_set.diff.notes.push(format!(
            "`{name}` held more than was saved beforehand, as when a program writes while it stops. \
             Checkpoint {} has that, with whatever of it was overwritten.",
            checkpoint.id
        ));
        self.store(Journal::Keep).await
    }

    /// Takes back the steps that were `begun` before `error`, and returns the error to report.
    async fn abandon(
        &mut self,
        operation: &str,
        write_set: &WriteSet,
        begun: &[Option<serde_json::Value>],
        error: Error,
    ) -> Error {
        if write_set.runs_hooks
            && let Err(second) = self.save_as_found(write_set.side).await
        {
            let event = format!("the {operation} failed ({})", error.describe());
            return self.take_back_failed(second, &event);
        }
        let error = self.give_up(operation, begun, error).await;
        if error.kind() == ErrorKind::Busy
            && let Err(second) = self.consider_retry(write_set).await
        {
            return second;
        }
        error
    }

    /// After a write that was `busy`: allows another attempt if it has been taken back, and the
    /// directories have changed since they were saved in derived files and bookkeeping alone.
    async fn consider_retry(&self, write_set: &WriteSet) -> Result<()> {
        if self.context.catalog.journal(&self.plan.id).await?.is_some() {
            return Ok(());
        }
        let mut difference = Difference::None;
        for (member, write) in self.members.iter().zip(&write_set.writes) {
            if member.record.resource.resource_type.is_directory() {
                let found = member.sandbox.save(write_set.side).await?;
                let diff = member.sandbox.diff(&write.present, &found, &[]).await?;
                difference = difference.max(diff.difference);
            }
        }
        self.may_retry.store(difference == Difference::Incidental, Ordering::SeqCst);
        Ok(())
    }
}
