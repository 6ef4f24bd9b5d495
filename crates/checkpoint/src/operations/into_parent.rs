//! Applying a fork into the plan that it was forked from.

use retake_sandbox_core::{Error, ErrorKind, MergeKind, PlanId, Prefer, Result, SavedState, Side};

use super::apply::conflict_hint;
use crate::{
    catalog::{Journal, resolve},
    journal::merges,
    model::{ApplyOptions, MergeInputs, Outcome, ParentBase, Trigger},
    session::Session,
};

impl Session {
    /// Locks the plan that `name` stands for, which must be this one's parent. Forks are always
    /// locked before their parents.
    pub(super) async fn lock_parent(&self, name: &str) -> Result<Self> {
        let named = resolve::plan(&self.context.catalog, name).await?.id;
        let id = &self.plan.id;
        let parent = self.open_parent().await?;
        if parent.as_ref() != Some(&named) {
            let hint = match parent {
                Some(parent) => {
                    format!("Its parent is plan {parent}. `retake plan list` shows forks.")
                }
                None => "It is no fork. `retake plan fork` makes one.".to_owned(),
            };
            let message = format!("plan {named} is not the parent of plan {id}");
            return Err(Error::new(ErrorKind::InvalidInput, message).with_hint(hint));
        }
        let mut parent = Self::lock(&self.context, &named).await?;
        parent.require_open().map_err(|error| {
            error.with_hint(format!(
                "Leave the parent out: `retake plan apply {id}` goes straight to the originals."
            ))
        })?;
        if parent.members.len() != self.members.len() {
            let message =
                format!("plan {named} has gained a resource since plan {id} was forked from it");
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                "Leave the parent out: `retake plan apply {id}` goes straight to the originals."
            )));
        }
        parent.disconnect = self.disconnect;
        parent.may_retry = self.may_retry.clone();
        parent.watch = self.watch;
        Ok(parent)
    }

    /// The plan that this was forked from or, if that was applied into its own parent, that one.
    async fn open_parent(&self) -> Result<Option<PlanId>> {
        let Some(origin) = &self.plan.forked_from else { return Ok(None) };
        let mut parent = origin.plan.clone();
        while let Some(record) = self.context.catalog.find_plan(&parent).await?
            && let Some(into) = record.applied_into
        {
            parent = into.plan;
        }
        Ok(Some(parent))
    }

    /// Merges this plan's work into the sandboxes of `parent`, as one step of that plan.
    pub(super) async fn apply_into(
        mut self,
        mut parent: Self,
        options: ApplyOptions,
        checked: Option<Outcome>,
    ) -> Result<Outcome> {
        let is_whole = options.paths.is_empty();
        let selected = self.select(&options.paths)?;
        let mut work = self.save_sandboxes().await?;
        self.require_confirmed_work(&work).await?;
        self.require_checked_work(checked.as_ref(), &work).await?;
        // Work that loses a conflict is not written, so nothing else shows damage to its copy.
        if options.prefer == Some(Prefer::Original) && !options.dry_run {
            self.mend(&mut work).await?;
        }
        let present = parent.begin_rewrite().await?;
        parent.require_checked_target(checked.as_ref(), &present).await?;
        let base = self.base_with(&parent).await?;
        let goals = merges(base.clone(), work.clone(), options.prefer);
        parent.merge_kind = MergeKind::Apply;
        let mut write_set =
            parent.prepare(Side::Sandbox, present.clone(), goals, selected.clone(), None).await?;
        write_set.require_clean(conflict_hint(
            &self.plan.id,
            Some(&parent.plan.id),
            options.prefer,
        ))?;
        self.require_confirmed(None, &write_set.diff.changes)?;
        if is_whole {
            write_set.diff.notes.extend(self.unsaved(&work).await?);
        }
        if options.dry_run {
            let inputs = Some(MergeInputs { base, present, selected });
            return Ok(Outcome { work: Some(work), inputs, ..write_set.outcome(None, None) });
        }

        let applied = self.ensure_checkpoint(work.clone(), Trigger::BeforeApply).await?;
        self.store(Journal::Keep).await?;
        let saved = parent.ensure_checkpoint(present, Trigger::BeforeMerge).await?;
        let pending = parent.commit("merge", &mut write_set).await?;
        let (mut result, difference) = parent
            .draft(Some(&saved), Side::Sandbox, pending.produced.clone(), Trigger::AfterMerge)
            .await?;
        result.metadata.insert("fork".to_owned(), self.plan.id.to_string());
        if is_whole {
            result.applied_fork = Some(self.plan.id.clone());
            if parent.plan.applies.is_empty() && !parent.in_place() {
                result.bases.adopt_later_update(&applied.bases);
            }
        }
        parent.add_work(&result, difference);
        let _interrupt_guard = parent.finish(pending).await?;
        drop(parent);

        let states = write_set.next_base(&base, &work);
        let mut outcome = write_set.outcome(Some(result.id.clone()), Some(saved.id));
        if !is_whole {
            self.note_shared(work, ParentBase { checkpoint: result.id, states }).await?;
            return Ok(outcome);
        }
        outcome.notes.extend(self.wind_up().await);
        Ok(self.with_unprotected_notes(outcome))
    }

    /// Records that the parent has part of `work` now.
    async fn note_shared(&mut self, work: Vec<SavedState>, base: ParentBase) -> Result<()> {
        let head = self.head().await?;
        let (mut checkpoint, _) =
            self.draft(Some(&head), Side::Sandbox, work, Trigger::AfterMerge).await?;
        checkpoint.bases.parent = Some(base);
        self.add(&checkpoint);
        self.store(Journal::Keep).await
    }
}
