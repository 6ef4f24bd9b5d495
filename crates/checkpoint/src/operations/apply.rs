//! Bringing a plan's changes to the originals, and taking that back.

use retake_sandbox_core::{
    Diff, Error, ErrorKind, PlanId, PlanStatus, Prefer, Result, SavedState, Side,
};

use crate::{
    catalog::{Applied, AppliedInto},
    journal::{WriteSet, merges},
    model::{ApplyOptions, MergeInputs, Outcome, ResourcePath, Trigger, WriteOptions},
    session::{Selected, Session, require_ability},
};

impl Session {
    /// `checked` is the dry run whose result has passed a check, if one was asked for.
    pub(crate) async fn apply(
        mut self,
        options: ApplyOptions,
        checked: Option<Outcome>,
    ) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_active().await?;
        self.check_apply(&options)?;
        if options.dry_run || !options.paths.is_empty() {
            self.require_outside()?;
        } else {
            self.require_idle().await?;
            self.stop_containers().await?;
        }
        if let Some(parent) = &options.into {
            let parent = self.lock_parent(parent).await?;
            return self.apply_into(parent, options, checked).await;
        }
        if self.members.is_empty() {
            if options.dry_run {
                return Ok(self.with_unprotected_notes(Outcome::default()));
            }
            return self.close(PlanStatus::Applied, Outcome::default(), None).await;
        }
        let mut selected = self.select(&options.paths)?;
        if !options.paths.is_empty() {
            let named = self.members.iter().zip(&selected).filter(|(_, paths)| paths.is_some());
            require_ability(
                named.map(|(member, _)| member),
                |can| !can.transaction,
                "be applied apart from its plan",
            )?;
        }
        let work = self.save_sandboxes().await?;
        self.require_confirmed_work(&work).await?;
        self.require_checked_work(checked.as_ref(), &work).await?;
        if self.in_place() && self.outside().is_none() {
            return self.accept_in_place(work, options.dry_run).await;
        }
        for (member, paths) in self.members.iter().zip(&mut selected) {
            if member.record.in_place {
                *paths = None;
            }
        }
        self.merge_into_originals(work, selected, options, checked).await
    }

    /// Applies the `selected` parts of the `work`, which are all in isolated sandboxes.
    async fn merge_into_originals(
        mut self,
        mut work: Vec<SavedState>,
        selected: Selected,
        options: ApplyOptions,
        checked: Option<Outcome>,
    ) -> Result<Outcome> {
        // Writing work to the original reads its saved copy, which shows any damage. Work that
        // loses a conflict is not written, so it must be checked here.
        if options.prefer == Some(Prefer::Original) && !options.dry_run {
            self.mend(&mut work).await?;
        }
        self.lock_for(Side::Original).await?;
        let base = self.merge_base().await?;
        let originals = self.save_originals([&base, &work]).await?;
        self.require_checked_target(checked.as_ref(), &originals).await?;
        let goals = merges(base.clone(), work.clone(), options.prefer);
        let message = options.commit_message.as_deref();
        let mut write_set =
            self.prepare(Side::Original, originals, goals, selected.clone(), message).await?;
        write_set.require_clean(conflict_hint(&self.plan.id, None, options.prefer))?;
        let is_whole = options.paths.is_empty();
        let unsaved = if is_whole { self.unsaved(&work).await? } else { Vec::new() };
        self.require_confirmed(None, &write_set.diff.changes)?;
        let first = self.base().await?;
        let mut replaced = write_set.present();
        if is_whole {
            self.include_work_in_place(&first.states(), &work, &mut replaced, &mut write_set)
                .await?;
        }
        if options.dry_run {
            write_set.diff.notes.extend(unsaved);
            let inputs = Some(MergeInputs { base, present: write_set.present(), selected });
            return Ok(Outcome { work: Some(work), inputs, ..write_set.outcome(None, None) });
        }

        let applied = self.ensure_checkpoint(work.clone(), Trigger::BeforeApply).await?;
        let (saved, _) =
            self.draft(Some(&first), Side::Original, replaced, Trigger::BeforeApply).await?;
        self.add(&saved);
        let pending = self.commit("apply", &mut write_set).await?;
        let next_base =
            if is_whole && self.in_place() { work } else { write_set.next_base(&base, &work) };
        self.plan.applies.push(Applied {
            before: saved.id.clone(),
            after: pending.produced.clone(),
            next_base,
            update_time: applied.bases.update_time(),
        });
        let mut outcome = write_set.outcome(Some(applied.id), Some(saved.id));
        if is_whole {
            outcome.notes.extend(unsaved);
            return self.close(PlanStatus::Applied, outcome, Some(pending)).await;
        }
        let _interrupt_guard = self.finish(pending).await?;
        Ok(outcome)
    }

    /// Counts the work that was done in place as part of an apply, which has then `replaced` the
    /// `base` of those members. A revert takes that back too.
    async fn include_work_in_place(
        &self,
        base: &[SavedState],
        work: &[SavedState],
        replaced: &mut [SavedState],
        write_set: &mut WriteSet,
    ) -> Result<()> {
        let mut diff = Diff::default();
        for (index, member) in self.members.iter().enumerate() {
            if member.record.in_place {
                diff.absorb(member.sandbox.diff(&base[index], &work[index], &[]).await?);
                replaced[index] = base[index].clone();
            }
        }
        diff.absorb(std::mem::take(&mut write_set.diff));
        write_set.diff = diff;
        Ok(())
    }

    fn check_apply(&self, options: &ApplyOptions) -> Result<()> {
        let unsupported =
            |message: &str, hint| Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
        let is_in_place = |path: &ResourcePath| {
            let mut members = self.members.iter();
            members.any(|it| it.record.resource.name == path.resource && it.record.in_place)
        };
        if options.paths.iter().any(is_in_place) {
            return unsupported(
                "an in-place plan cannot be applied in part: its changes are in the original already",
                "Take back what you do not want with `retake rollback base -- PATH`, then apply.",
            );
        }
        match options.commit_message.as_deref().map(str::trim) {
            Some(_) if options.into.is_some() => unsupported(
                "an apply into another plan cannot commit",
                "Use `--commit` when you apply that plan to the originals.",
            ),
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

    /// Applies an in-place plan, whose `work` is in the originals already.
    async fn accept_in_place(mut self, work: Vec<SavedState>, dry_run: bool) -> Result<Outcome> {
        let base = self.base().await?;
        let diff = self.compare(&base.states(), &work, &[]).await?;
        let mut outcome =
            Outcome { changes: diff.changes, notes: diff.notes, ..Outcome::default() };
        if dry_run {
            outcome.work = Some(work);
            return Ok(self.with_unprotected_notes(outcome));
        }
        let applied = self.ensure_checkpoint(work.clone(), Trigger::BeforeApply).await?;
        outcome.checkpoint_id = Some(applied.id);
        outcome.saved_checkpoint_id = Some(base.id.clone());
        self.plan.applies.push(Applied {
            before: base.id,
            after: work.clone(),
            next_base: work,
            update_time: None,
        });
        self.close(PlanStatus::Applied, outcome, None).await
    }

    pub(crate) async fn revert_apply(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_outside()?;
        let id = self.plan.id.clone();
        let base = self.base().await?;
        if let Some(AppliedInto { plan, checkpoint }) = &self.plan.applied_into {
            let message = format!("plan {id} was applied into plan {plan}, where that is a step");
            return Err(Error::new(ErrorKind::Closed, message)
                .with_hint(format!("`retake plan revert {plan} {checkpoint}` takes it back.")));
        }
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
        let originals = self.save_originals([&applied.after, &before.states()]).await?;
        let mut write_set =
            self.prepare(Side::Original, originals, goals, self.select(&[])?, None).await?;
        write_set.require_clean(format!(
            "Those paths changed again after the apply. `retake plan export {id} {} DIR` writes out the state from before it.",
            before.id
        ))?;
        self.explain_revert(&before.states(), &applied.after, &mut write_set).await?;
        if options.dry_run {
            return Ok(write_set.outcome(Some(before.id), None));
        }
        self.require_confirmed(Some(&before.id), &write_set.diff.changes)?;

        let (saved, _) = self
            .draft(Some(&base), Side::Original, write_set.present(), Trigger::BeforeRevert)
            .await?;
        self.add(&saved);
        let pending = self.commit("revert", &mut write_set).await?;
        self.plan.applies.pop();
        if self.plan.status == Some(PlanStatus::Applied) {
            self.plan.status = Some(PlanStatus::Reverted);
        }
        let _interrupt_guard = self.finish(pending).await?;
        let mut outcome = write_set.outcome(Some(before.id), Some(saved.id));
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

/// What to do about the conflicts of an apply of `plan`, to the originals or `into` its parent.
pub(super) fn conflict_hint(
    plan: &PlanId,
    into: Option<&PlanId>,
    prefer: Option<Prefer>,
) -> String {
    let with_parent = |option| into.map(|it| format!(" {option} {it}")).unwrap_or_default();
    let advice = match prefer {
        None => format!(
            "Settle them with `retake plan resolve {plan}{}` and apply again, \
             or run `retake plan apply {plan}{}` with `--prefer sandbox` or `--prefer original`",
            with_parent("--from"),
            with_parent("--into")
        ),
        Some(_) => "Make the two sides agree and apply again: preferring one does not settle this"
            .to_owned(),
    };
    format!("The plan is still active. {advice}.")
}
