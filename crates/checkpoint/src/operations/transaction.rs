//! Writing several resources all or nothing, across a crash too.
//!
//! The order is: prepare every step, store the saved states and a journal entry, commit
//! step by step, and then store the outcome in the transaction that ends the entry. While
//! the entry exists the operation has not happened, and whoever finds it undoes it. Steps
//! that cannot be undone are left to `conclusion`.

use std::sync::Arc;

use retake_sandbox_core::{
    CheckpointId, Diff, Error, ErrorKind, Goal, Prefer, Prepared, Result, SavedState, Side,
    Transition,
};
use retake_store::Store;

use super::conclusion::Written;
use crate::{
    Outcome, Trigger,
    catalog::{Journal, JournalEntry},
    kinds::kind_of,
    session::{Member, Selected, Session},
};

/// A prepared transition for each member that takes part.
pub(crate) struct Transaction {
    side: Side,
    /// Whether committing it runs the user's hooks, which may write too.
    runs_hooks: bool,
    /// The states that it replaces.
    pub(crate) present: Vec<SavedState>,
    pub(crate) steps: Vec<Option<Prepared>>,
    /// The states that it restores or brings in.
    goals: Vec<SavedState>,
    /// What it changes, over all members.
    pub(crate) diff: Diff,
}

impl Transaction {
    pub(crate) fn has_conflicts(&self) -> bool {
        self.steps.iter().flatten().any(|step| !step.conflicts.is_empty())
    }

    /// Fails, with `hint`, if there are conflicts.
    pub(crate) fn require_clean(self, hint: impl Into<String>) -> Result<Self> {
        if !self.has_conflicts() {
            return Ok(self);
        }
        let conflicts = self.steps.into_iter().flatten().flat_map(|step| step.conflicts);
        Err(Error::conflict(conflicts.collect()).with_hint(hint))
    }

    pub(crate) fn outcome(
        self,
        checkpoint_id: Option<CheckpointId>,
        saved_checkpoint_id: Option<CheckpointId>,
    ) -> Outcome {
        Outcome {
            checkpoint_id,
            saved_checkpoint_id,
            changes: self.diff.changes,
            notes: self.diff.notes,
            work: None,
        }
    }
}

impl Session {
    /// Works out how to take `side` from `present` to one goal for each member.
    pub(crate) async fn prepare(
        &self,
        side: Side,
        present: Vec<SavedState>,
        goals: Vec<Goal>,
        selected: Selected,
        message: Option<&str>,
    ) -> Result<Transaction> {
        let (mut steps, mut diff) = (Vec::new(), Diff::default());
        let states = goals
            .iter()
            .map(|(Goal::Restore(state) | Goal::Merge { incoming: state, .. })| state.clone())
            .collect();
        for (((member, present), goal), paths) in
            self.members.iter().zip(&present).zip(goals).zip(selected)
        {
            // A container that is not named still depends on the directories that it has mounted.
            let (paths, goal, next_base) = match (paths, goal) {
                (Some(paths), goal) => (paths, goal, None),
                (None, Goal::Restore(base) | Goal::Merge { base, .. })
                    if member.sandbox.capabilities().hosts =>
                {
                    (Vec::new(), Goal::Restore(present.clone()), Some(base))
                }
                (None, _) => {
                    steps.push(None);
                    continue;
                }
            };
            let mut transition = Transition::new(side, present.clone(), goal);
            (transition.paths, transition.disconnect) = (paths, self.disconnect);
            transition.message =
                message.filter(|_| member.sandbox.capabilities().history).map(str::to_owned);
            let mut step = member.sandbox.prepare(transition).await?;
            step.next_base = next_base.or(step.next_base);
            diff.absorb(std::mem::take(&mut step.diff));
            steps.push(Some(step));
        }
        Ok(Transaction { side, runs_hooks: message.is_some(), present, steps, goals: states, diff })
    }

    /// Makes the transaction, and returns the states that it produced. The caller then
    /// stores the outcome with [`Journal::End`].
    ///
    /// The caller has added a checkpoint of what is replaced, which is stored first.
    pub(crate) async fn commit(
        &mut self,
        operation: &str,
        transaction: &mut Transaction,
    ) -> Result<Vec<SavedState>> {
        let steps: Vec<_> =
            transaction.steps.iter().map(|step| Some(step.as_ref()?.staged.clone())).collect();
        let entry = JournalEntry {
            operation: operation.to_owned(),
            side: transaction.side,
            steps: steps.clone(),
            outcome: None,
        };
        let store = Arc::clone(&self.context.store);
        let (_writing, room) =
            (store.interrupt().needs_cleanup(), store.run(Store::reserve_room).await?);
        self.store(Journal::Begin(entry.clone())).await?;
        let mut begun = vec![None; steps.len()];
        let committed = self.commit_steps(transaction, &mut begun).await;
        self.settling = Some(store.interrupt().defer());
        drop(room);
        let error = match committed {
            Ok(produced) => {
                let is_last = |(member, step): (&Member, &Option<Prepared>)| {
                    step.as_ref()
                        .is_some_and(|step| step.needs_conclusion || member.is_transaction())
                };
                let has_more = self.members.iter().zip(&transaction.steps).any(is_last);
                self.written = Some(Written { entry, has_more });
                return Ok(produced);
            }
            Err(error) => error,
        };
        if transaction.runs_hooks
            && let Err(second) = self.save_as_found(transaction.side).await
        {
            return Err(
                self.unfinished(second, &format!("the {operation} failed ({})", error.describe()))
            );
        }
        let error = self.give_up(operation, &begun, error).await;
        if error.kind() == ErrorKind::Busy
            && self.context.catalog.journal(&self.plan.id).await?.is_none()
        {
            self.consider_retry(transaction.side, &transaction.present).await?;
        }
        Err(error)
    }

    /// Commits all steps that can be undone, and notes in `begun` each that it starts.
    async fn commit_steps(
        &mut self,
        transaction: &mut Transaction,
        begun: &mut [Option<serde_json::Value>],
    ) -> Result<Vec<SavedState>> {
        let mut produced = transaction.present.clone();
        for index in self.write_order() {
            let Some(step) = &transaction.steps[index] else { continue };
            if self.members[index].is_transaction() {
                produced[index] = transaction.goals[index].clone();
                continue;
            }
            self.context.store.for_this_operation().check_interrupt()?;
            let committed = self.members[index]
                .sandbox
                .commit(begun[index].insert(step.staged.clone()))
                .await?;
            produced[index] = committed.state;
            transaction.diff.notes.extend(committed.notes);
            if let Some(replaced) = committed.replaced {
                self.keep_replaced(transaction, index, replaced).await?;
            }
        }
        self.note_written_originals().await?;
        Ok(produced)
    }

    /// Takes back the `steps` of an operation that has met `error`, and says how that went.
    pub(super) async fn give_up(
        &mut self,
        operation: &str,
        steps: &[Option<serde_json::Value>],
        error: Error,
    ) -> Error {
        match self.take_back(steps).await {
            Ok(()) => error.with_context(format!("the {operation} changed nothing")),
            Err(second) => {
                self.unfinished(second, &format!("the {operation} failed ({})", error.describe()))
            }
        }
    }

    /// Makes a checkpoint of what one member turned out to hold when it was written.
    async fn keep_replaced(
        &mut self,
        transaction: &mut Transaction,
        index: usize,
        replaced: SavedState,
    ) -> Result<()> {
        let (head, mut states) = (self.head().await?, transaction.present.clone());
        states[index] = replaced;
        let (checkpoint, _) =
            self.draft(Some(&head), transaction.side, states, Trigger::WhileStopping).await?;
        self.add(&checkpoint);
        self.plan.head = Some(head.id);
        let name = &self.members[index].record.resource.name;
        transaction.diff.notes.push(format!(
            "`{name}` held more than was saved beforehand, as when a program writes while it stops. \
             Checkpoint {} has that, with whatever of it was overwritten.",
            checkpoint.id
        ));
        self.store(Journal::Keep).await
    }

    /// The positions of the members, in the order of their ranks.
    fn write_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.members.len()).collect();
        order.sort_by_key(|index| {
            let member = &self.members[*index];
            kind_of(&member.record.resource.resource_type).write_rank(member.is_transaction())
        });
        order
    }

    /// The members that take part, each with its step.
    pub(super) fn in_write_order<'a>(
        &'a self,
        steps: &'a [Option<serde_json::Value>],
    ) -> Vec<(&'a Member, &'a serde_json::Value)> {
        let step = |index: usize| Some((&self.members[index], steps.get(index)?.as_ref()?));
        self.write_order().into_iter().filter_map(step).collect()
    }

    pub(super) async fn take_back(&mut self, steps: &[Option<serde_json::Value>]) -> Result<()> {
        let mut outcome = Ok(());
        for (member, staged) in self.in_write_order(steps).into_iter().rev() {
            if !member.is_transaction() {
                // One that fails must not keep the others from being undone.
                outcome = outcome.and(member.sandbox.undo(staged).await);
            }
        }
        outcome?;
        self.store(Journal::End).await
    }

    pub(super) fn unfinished(&self, error: Error, event: &str) -> Error {
        let id = &self.plan.id;
        let remedy = error.hint().to_owned();
        error.with_context(format!("{event}, and taking it back failed")).with_hint(format!(
            "{remedy} The next command on the plan finishes taking it back. \
             The state from before is saved: see `retake plan log {id}`."
        ))
    }
}

/// For each member, the goal of bringing in the changes from `base` to `incoming`.
pub(crate) fn merges(
    base: Vec<SavedState>,
    incoming: Vec<SavedState>,
    prefer: Option<Prefer>,
) -> Vec<Goal> {
    base.into_iter()
        .zip(incoming)
        .map(|(base, incoming)| Goal::Merge { base, incoming, prefer })
        .collect()
}
