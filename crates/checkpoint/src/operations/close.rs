//! Ending a plan: discard, purge, and removing its sandboxes.

use retake_sandbox_core::{Error, ErrorKind, Goal, PlanStatus, Result, SavedState, Side};

use crate::{
    catalog::Journal,
    journal::PendingWrite,
    model::{Outcome, Trigger, WriteOptions},
    session::{Session, erase, release_forks},
};

impl Session {
    pub(crate) async fn discard(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_open()?;
        self.require_idle().await?;
        if !options.dry_run {
            self.stop_containers().await?;
        }
        let outcome = if self.members.is_empty() {
            Outcome::default()
        } else if self.in_place() {
            return self.return_to_base(options.dry_run).await;
        } else {
            self.save_last_state(options.dry_run).await?
        };
        if options.dry_run {
            return Ok(self.with_unprotected_notes(outcome));
        }
        self.close(PlanStatus::Discarded, outcome, None).await
    }

    /// Discards an in-place plan.
    async fn return_to_base(mut self, dry_run: bool) -> Result<Outcome> {
        let present = self.begin_rewrite().await?;
        let base = self.base().await?;
        let goals = base.states().into_iter().map(Goal::Restore).collect();
        let selected = self.members.iter().map(|it| it.record.in_place.then(Vec::new)).collect();
        let mut write_set = self.prepare(Side::Sandbox, present, goals, selected, None).await?;
        write_set.diff.notes.extend(base.notes_on_late_resources(&write_set.diff.changes));
        // The layer is just removed, which takes back all that is in it.
        if let Some(index) = self.outside() {
            let (present, base) = (&write_set.present()[index], &self.merge_base().await?[index]);
            write_set.diff.absorb(self.members[index].sandbox.diff(present, base, &[]).await?);
        }
        write_set.require_clean(
            "Move those paths out of the way, or keep the present state with `apply`.",
        )?;
        if dry_run {
            return Ok(self.with_unprotected_notes(write_set.outcome(Some(base.id), None)));
        }
        self.require_confirmed(Some(&base.id), &write_set.diff.changes)?;
        let saved = self.ensure_checkpoint(write_set.present(), Trigger::BeforeDiscard).await?;
        let pending = self.commit("discard", &mut write_set).await?;
        let outcome = write_set.outcome(Some(base.id), Some(saved.id));
        self.close(PlanStatus::Discarded, outcome, Some(pending)).await
    }

    /// Reads `states` back, and saves a sandbox again if its state is damaged. The sandboxes are
    /// about to be removed, so the store will have the only copy of their work.
    pub(super) async fn mend(&self, states: &mut [SavedState]) -> Result<()> {
        for ((member, state), base) in self.members.iter().zip(states).zip(self.merge_base().await?)
        {
            let is_sound = |state: &SavedState| {
                let new = state.content.clone();
                let old = base.content.clone();
                self.context.store.run(move |store| store.read_back(&new, &old))
            };
            if !member.sandbox.exists().await? || is_sound(state).await? {
                continue;
            }
            *state = member.sandbox.save(Side::Sandbox).await?;
            if !is_sound(state).await? {
                let name = &member.record.resource.name;
                let message =
                    format!("the saved copy of `{name}` is damaged, so its sandbox stays");
                return Err(Error::new(ErrorKind::Damaged, message).with_resource(name));
            }
        }
        Ok(())
    }

    async fn save_last_state(&mut self, dry_run: bool) -> Result<Outcome> {
        let mut states = self.save_what_exists(Side::Sandbox).await?;
        if !dry_run {
            self.mend(&mut states).await?;
        }
        let mut diff = self.compare(&self.merge_base().await?, &states, &[]).await?;
        diff.notes.extend(self.unsaved(&states).await?);
        self.require_confirmed(None, &diff.changes)?;
        let saved = if dry_run {
            None
        } else {
            Some(self.ensure_checkpoint(states, Trigger::BeforeDiscard).await?.id)
        };
        Ok(Outcome {
            checkpoint_id: None,
            saved_checkpoint_id: saved,
            changes: diff.changes,
            notes: diff.notes,
            ..Outcome::default()
        })
    }

    /// Closes the plan and removes its sandboxes. A `pending` write becomes final together with the
    /// plan's new status.
    pub(super) async fn close(
        mut self,
        status: PlanStatus,
        outcome: Outcome,
        pending: Option<PendingWrite>,
    ) -> Result<Outcome> {
        let mut outcome = self.with_unprotected_notes(outcome);
        self.plan.mark_closed(status);
        let _interrupt_guard = match pending {
            Some(pending) => self.finish(pending).await?,
            None => {
                let guard = self.context.store.interrupt().defer();
                self.store(Journal::End).await?;
                guard
            }
        };
        outcome.notes.extend(self.wind_up().await);
        Ok(outcome)
    }

    /// Adds a note for each resource that closing the plan does nothing to.
    pub(super) fn with_unprotected_notes(&self, mut outcome: Outcome) -> Outcome {
        for entry in self.plan.sandboxes.iter().filter(|entry| !entry.is_protected()) {
            let name = &entry.record.resource.name;
            outcome
                .notes
                .push(format!("`{name}` has the strategy `none`: whatever was done to it stands."));
        }
        outcome
    }

    pub(crate) async fn purge(mut self) -> Result<()> {
        self.require_idle().await?;
        let was_open = self.plan.closed_at.is_none();
        if was_open {
            self.stop_containers().await?;
            self.leftovers().await.iter().for_each(|sentence| self.context.notice(sentence));
        }
        release_forks(&self.context.catalog, &self.plan).await?;
        // A half-removed sandbox must never be applied.
        if self.plan.status.is_some_and(PlanStatus::is_open) {
            self.plan.mark_closed(PlanStatus::Discarded);
            self.store(Journal::Keep).await?;
        }
        erase(&self.context, &self.plan).await?;
        if was_open {
            self.surviving_processes().await.iter().for_each(|it| self.context.notice(it));
        }
        Ok(())
    }
}
