//! Sandboxes with the result that an apply would have, for a check to run in.

use std::sync::Arc;

use retake_sandbox_core::{
    Difference, Error, ErrorKind, MergeKind, PlanId, Result, SavedState, Side, text,
};

use super::create::{Inheritance, create};
use crate::{
    journal::merges,
    model::{ApplyOptions, MergeInputs, Outcome},
    session::{Session, require_ability},
};

impl Session {
    /// Makes a plan that has the merged result. Returns it, and the dry run that leads there.
    pub(crate) async fn stage_check(self, options: ApplyOptions) -> Result<(PlanId, Outcome)> {
        self.require_checkpoints().await?;
        require_ability(&self.members, |can| can.lasting_states, "be copied for a check")?;
        if options.paths.is_empty() && !options.dry_run {
            // Otherwise this would come out only after the check.
            self.require_idle().await?;
        }
        let context = Arc::clone(&self.context);
        let reader = Self::read(&context, self.plan.clone()).await?;
        let dry_run = self.apply(ApplyOptions { dry_run: true, ..options.clone() }, None).await?;
        let work = dry_run.work.clone().unwrap_or_default();
        let mut start = work.clone();
        let mut to_merge = vec![None; work.len()];
        if let Some(MergeInputs { base, present, selected }) = &dry_run.inputs {
            for (index, member) in reader.members.iter().enumerate() {
                // A layer lies over the machine as it is now.
                let is_layer = member.record.resource.is_outside() && options.into.is_none();
                let present = if is_layer { &base[index] } else { &present[index] };
                let is_whole = selected[index].as_ref().is_some_and(Vec::is_empty);
                let moved = member.sandbox.diff(&base[index], present, &[]).await?.difference;
                if !is_whole || moved == Difference::Real {
                    start[index] = present.clone();
                    to_merge[index] = selected[index].clone();
                }
            }
        }
        let inheritance = Inheritance::for_check(reader.plan.clone(), start);
        let id = create(&context, reader.request_for_fork(), inheritance).await?;
        if let Some(inputs) =
            dry_run.inputs.as_ref().filter(|_| to_merge.iter().any(Option::is_some))
        {
            let mut copy = Self::lock(&context, &id).await?;
            copy.disconnect = true;
            copy.merge_kind = MergeKind::Apply;
            let present = copy.begin_rewrite().await?;
            let goals = merges(inputs.base.clone(), work, options.prefer);
            let mut write_set = copy.prepare(Side::Sandbox, present, goals, to_merge, None).await?;
            write_set.require_clean("Run it again, to see what the apply would do now.")?;
            let pending = copy.commit("merge", &mut write_set).await?;
            drop(copy.finish(pending).await?);
        }
        Ok((id, dry_run))
    }

    /// Fails if the sandboxes have other `work` than was `checked`.
    pub(super) async fn require_checked_work(
        &self,
        checked: Option<&Outcome>,
        work: &[SavedState],
    ) -> Result<()> {
        let seen = checked.and_then(|it| it.work.as_deref());
        self.require_unmoved(seen, work, &format!("plan {}", self.plan.id)).await
    }

    /// Fails if what is to be written is no longer as it was `checked`.
    pub(super) async fn require_checked_target(
        &self,
        checked: Option<&Outcome>,
        present: &[SavedState],
    ) -> Result<()> {
        let seen = checked.and_then(|it| Some(it.inputs.as_ref()?.present.as_slice()));
        self.require_unmoved(seen, present, "what it is applied to").await
    }

    async fn require_unmoved(
        &self,
        seen: Option<&[SavedState]>,
        now: &[SavedState],
        place: &str,
    ) -> Result<()> {
        let Some(seen) = seen else { return Ok(()) };
        let diff = self.compare(seen, now, &[]).await?;
        if diff.difference != Difference::Real {
            return Ok(());
        }
        let first = diff.changes.iter().find(|change| !change.derived);
        let what = first.map_or("something".to_owned(), |change| text::path(&change.path));
        let message =
            format!("nothing was written: {what} has changed in {place} while the check ran");
        Err(Error::new(ErrorKind::Busy, message)
            .with_hint("Run it again, to check what is there now."))
    }
}
