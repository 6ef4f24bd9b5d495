//! Ending a plan: discard, purge, and removing its sandboxes.

use std::time::SystemTime;

use retake_sandbox_core::{Error, ErrorKind, PlanStatus, Result, SavedState, Side};
use retake_store::remove_tree;

use crate::{
    Outcome, Trigger, WriteOptions,
    catalog::{Journal, PlanRecord},
    context::Context,
    lock, secrets,
    session::{Session, release_forks},
};

impl Session {
    pub(crate) async fn discard(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_open()?;
        self.require_idle().await?;
        let outcome = if self.members.is_empty() {
            Outcome::default()
        } else if self.in_place() {
            self.return_to_base(options.dry_run).await?
        } else {
            self.save_last_state(options.dry_run).await?
        };
        self.finish(outcome, PlanStatus::Discarded, options.dry_run).await
    }

    async fn return_to_base(&mut self, dry_run: bool) -> Result<Outcome> {
        let (present, base) = (self.begin_rewrite().await?, self.base().await?);
        let transaction = self.prepare_restore(present, &base, &[]).await?;
        let mut transaction = transaction.require_clean(
            "Move those paths out of the way, or keep the present state with `apply`.",
        )?;
        if dry_run {
            return Ok(transaction.outcome(Some(base.id), None));
        }
        self.require_confirmed(Some(&base.id), &transaction.diff.changes)?;
        let saved = self.keep(transaction.present.clone(), Trigger::BeforeDiscard).await?;
        self.commit("discard", &mut transaction).await?;
        Ok(transaction.outcome(Some(base.id), Some(saved.id)))
    }

    /// Saves one side. A sandbox that is lost counts as it was last saved.
    pub(super) async fn save_what_exists(&self, side: Side) -> Result<Vec<SavedState>> {
        let mut states = self.head().await?.states();
        for (member, state) in self.members.iter().zip(&mut states) {
            if side == Side::Original || member.sandbox.exists().await? {
                *state = member.sandbox.save(side).await?;
            }
        }
        Ok(states)
    }

    /// The sandboxes are about to go, so the stored copy of their work must be one that can be read.
    pub(super) async fn mend(&self, states: &mut [SavedState]) -> Result<()> {
        for ((member, state), base) in self.members.iter().zip(states).zip(self.merge_base().await?)
        {
            let is_sound = |state: &SavedState| {
                let (new, old) = (state.content.clone(), base.content.clone());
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
        let saved =
            if dry_run { None } else { Some(self.keep(states, Trigger::BeforeDiscard).await?.id) };
        Ok(Outcome {
            checkpoint_id: None,
            saved_checkpoint_id: saved,
            changes: diff.changes,
            notes: diff.notes,
            work: None,
        })
    }

    /// Closes the plan, which ends any journal entry, and removes its sandboxes.
    pub(crate) async fn finish(
        mut self,
        mut outcome: Outcome,
        status: PlanStatus,
        dry_run: bool,
    ) -> Result<Outcome> {
        for entry in self.plan.sandboxes.iter().filter(|entry| !entry.is_protected()) {
            let name = &entry.record.resource.name;
            outcome
                .notes
                .push(format!("`{name}` has the strategy `none`: whatever was done to it stands."));
        }
        if dry_run {
            return Ok(outcome);
        }
        self.settling = Some(self.context.store.interrupt().defer());
        (self.plan.status, self.plan.closed_at) = (Some(status), Some(SystemTime::now()));
        self.store(Journal::End).await?;
        outcome.notes.extend(self.remove_sandboxes().await);
        Ok(outcome)
    }

    /// The plan is closed whatever happens here, so a failure is only a sentence for the user.
    pub(super) async fn remove_sandboxes(&self) -> Option<String> {
        let error = destroy_sandboxes(&self.context, &self.plan).await.err()?;
        Some(format!(
            "The plan is closed, but a sandbox could not be removed: {}. `retake plan purge {}` tries again.",
            error.describe(),
            self.plan.id
        ))
    }

    pub(crate) async fn purge(mut self) -> Result<()> {
        self.require_idle().await?;
        release_forks(&self.context.catalog, &self.plan).await?;
        // A half-removed sandbox must never be applied.
        if self.plan.status.is_some_and(PlanStatus::is_open) {
            (self.plan.status, self.plan.closed_at) =
                (Some(PlanStatus::Discarded), Some(SystemTime::now()));
            self.store(Journal::Keep).await?;
        }
        erase(&self.context, &self.plan).await
    }
}

async fn destroy_sandboxes(context: &Context, plan: &PlanRecord) -> Result<()> {
    for entry in plan.sandboxes.iter().rev().filter(|entry| entry.is_protected()) {
        let record = &entry.record;
        context
            .registry
            .find(&record.resource.resource_type, &record.strategy)?
            .destroy(record)
            .await?;
    }
    let directory = context.plan_directory(&plan.id);
    context.store.run(move |_| remove_tree(&directory)).await
}

/// Removes every trace of a plan whose lock the caller holds.
pub(crate) async fn erase(context: &Context, plan: &PlanRecord) -> Result<()> {
    destroy_sandboxes(context, plan).await?;
    let file = secrets::file(context.home(), &plan.id);
    context
        .store
        .run(move |_| remove_tree(&file.with_extension("new")).and(remove_tree(&file)))
        .await?;
    context.catalog.remove_plan(&plan.id).await?;
    let locks = [lock::commands_file, lock::plan_file].map(|file| file(context.home(), &plan.id));
    context.store.run(move |_| locks.iter().try_for_each(|lock| remove_tree(lock))).await
}
