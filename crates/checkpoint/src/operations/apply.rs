//! Bringing a plan's changes to the originals, and taking that back.

use retake_sandbox_core::{Error, ErrorKind, PlanStatus, Result, Side};

use super::transaction::merges;
use crate::{
    ApplyOptions, Outcome, Trigger, WriteOptions,
    catalog::{Applied, Journal},
    session::Session,
};

impl Session {
    pub(crate) async fn apply(mut self, options: ApplyOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_active().await?;
        self.check_apply(&options)?;
        if options.dry_run || !options.paths.is_empty() {
            self.require_outside()?
        } else {
            self.require_idle().await?
        }
        if self.members.is_empty() {
            return self.finish(Outcome::default(), PlanStatus::Applied, options.dry_run).await;
        }
        let selected = self.select(&options.paths)?;
        if !options.paths.is_empty() {
            let named = self.members.iter().zip(&selected).filter(|(_, paths)| paths.is_some());
            Self::require_ability(
                named.map(|(member, _)| member),
                |can| !can.transaction,
                "be applied apart from its plan",
            )?;
        }
        let mut work = self.save(Side::Sandbox).await?;
        self.require_confirmed_work(&work).await?;
        if self.in_place() {
            return self.accept_in_place(work, options.dry_run).await;
        }

        // Otherwise all of the work is read on its way to the original.
        if options.prefer == Some(retake_sandbox_core::Prefer::Original) && !options.dry_run {
            self.mend(&mut work).await?;
        }
        self.lock_for(Side::Original).await?;
        let (originals, base) = (self.save(Side::Original).await?, self.merge_base().await?);
        let goals = merges(base.clone(), work.clone(), options.prefer);
        let message = options.commit_message.as_deref();
        let id = self.plan.id.clone();
        let otherwise = match options.prefer {
            None => format!(
                ", or run `retake plan apply {id}` with `--prefer sandbox` or `--prefer original`"
            ),
            Some(_) => ": preferring one does not settle this".to_owned(),
        };
        let mut transaction = self
            .prepare(Side::Original, originals, goals, selected, message)
            .await?
            .require_clean(format!(
                "The plan is still active. Make the two sides agree and apply again{otherwise}."
            ))?;
        let unsaved =
            if options.paths.is_empty() { self.unsaved(&work).await? } else { Vec::new() };
        if options.dry_run {
            transaction.diff.notes.extend(unsaved);
            return Ok(Outcome { work: Some(work), ..transaction.outcome(None, None) });
        }
        self.require_confirmed(None, &transaction.diff.changes)?;
        let applied = self.keep(work.clone(), Trigger::BeforeApply).await?;
        let (saved, _) = self
            .draft(
                Some(&self.base().await?),
                Side::Original,
                transaction.present.clone(),
                Trigger::BeforeApply,
            )
            .await?;
        self.add(&saved);
        let after = self.commit("apply", &mut transaction).await?;
        let next_base =
            (transaction.steps.iter().zip(base).zip(work)).map(|((step, base), work)| {
                step.as_ref().map_or(base, |step| step.next_base.clone().unwrap_or(work))
            });
        self.plan.applies.push(Applied {
            before: saved.id.clone(),
            after,
            next_base: next_base.collect(),
        });
        let mut outcome = transaction.outcome(Some(applied.id), Some(saved.id));
        if options.paths.is_empty() {
            outcome.notes.extend(unsaved);
            return self.finish(outcome, PlanStatus::Applied, false).await;
        }
        self.store(Journal::End).await?;
        Ok(outcome)
    }

    fn check_apply(&self, options: &ApplyOptions) -> Result<()> {
        let unsupported =
            |message: &str, hint| Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
        if self.in_place() && !options.paths.is_empty() {
            return unsupported(
                "an in-place plan cannot be applied in part: its changes are in the original already",
                "Take back what you do not want with `retake rollback base -- PATH`, then apply.",
            );
        }
        match options.commit_message.as_deref().map(str::trim) {
            Some("") => Err(Error::new(ErrorKind::InvalidInput, "the commit message is empty")
                .with_hint("Say what the plan changes.")),
            Some(_) if !self.members.iter().any(|member| member.sandbox.capabilities().history) => {
                unsupported(
                    "there is nothing to commit to: that takes an isolated sandbox of a git checkout",
                    "Apply without `--commit`.",
                )
            }
            _ => Ok(()),
        }
    }

    async fn accept_in_place(
        mut self,
        work: Vec<retake_sandbox_core::SavedState>,
        dry_run: bool,
    ) -> Result<Outcome> {
        let base = self.base().await?;
        let diff = self.compare(&base.states(), &work, &[]).await?;
        let mut outcome =
            Outcome { changes: diff.changes, notes: diff.notes, ..Outcome::default() };
        if dry_run {
            outcome.work = Some(work);
        } else {
            outcome.checkpoint_id = Some(self.keep(work.clone(), Trigger::BeforeApply).await?.id);
            outcome.saved_checkpoint_id = Some(base.id.clone());
            self.plan.applies.push(Applied {
                before: base.id,
                after: work.clone(),
                next_base: work,
            });
        }
        self.finish(outcome, PlanStatus::Applied, dry_run).await
    }

    pub(crate) async fn revert_apply(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_outside()?;
        let id = self.plan.id.clone();
        let base = self.base().await?;
        let Some(applied) = self.plan.applies.last().cloned() else {
            let (kind, hint) = match self.status().await? {
                PlanStatus::Active | PlanStatus::Errored => (
                    ErrorKind::InvalidInput,
                    format!(
                        "To take back one step, name it: `retake plan revert {id} CHECKPOINT`."
                    ),
                ),
                _ => (
                    ErrorKind::Closed,
                    format!("`retake plan fork {id}` goes on from where it ended."),
                ),
            };
            return Err(
                Error::new(kind, format!("plan {id} has no apply to take back")).with_hint(hint)
            );
        };
        self.lock_for(Side::Original).await?;
        let before = self.context.catalog.checkpoint(&applied.before).await?;
        let goals = merges(applied.after.clone(), before.states(), None);
        let originals = self.save(Side::Original).await?;
        let mut transaction = self.prepare(Side::Original, originals, goals, self.select(&[])?, None).await?.require_clean(format!(
            "Those paths changed again after the apply. `retake plan export {id} {} DIR` writes out the state from before it.",
            before.id
        ))?;
        self.explain_revert(&before.states(), &applied.after, &mut transaction).await?;
        if options.dry_run {
            return Ok(transaction.outcome(Some(before.id), None));
        }
        self.require_confirmed(Some(&before.id), &transaction.diff.changes)?;

        let (saved, _) = self
            .draft(Some(&base), Side::Original, transaction.present.clone(), Trigger::BeforeRevert)
            .await?;
        self.add(&saved);
        self.commit("revert", &mut transaction).await?;
        self.plan.applies.pop();
        if self.plan.status == Some(PlanStatus::Applied) {
            self.plan.status = Some(PlanStatus::Reverted);
        }
        self.store(Journal::End).await?;
        let mut outcome = transaction.outcome(Some(before.id), Some(saved.id));
        if self.plan.closed_at.is_some() {
            outcome.notes.extend(self.remove_sandboxes().await);
        }
        if !self.plan.applies.is_empty() {
            outcome.notes.push(
                "An earlier apply of some paths still stands. Revert again to take that back too."
                    .into(),
            );
        }
        Ok(outcome)
    }
}
