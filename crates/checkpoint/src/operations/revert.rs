//! Taking back one step of work, and keeping all that came after it.

use retake_sandbox_core::{
    Change, ChangeKind, Difference, Error, ErrorKind, Result, SavedState, Side, text,
};

use crate::{
    catalog::resolve,
    journal::{WriteSet, merges},
    model::{Outcome, Trigger, WriteOptions},
    session::Session,
};

impl Session {
    pub(crate) async fn revert_step(
        mut self,
        checkpoint: String,
        options: WriteOptions,
    ) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_open()?;
        self.require_checkpoints().await?;
        let step = resolve::checkpoint(&self.context.catalog, &self.plan, &checkpoint).await?;
        let plan = self.plan.id.clone();
        let (Some(parent), Side::Sandbox) = (&step.parent_id, step.side) else {
            let message =
                format!("checkpoint {} is not a step of work, so it cannot be reverted", step.id);
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint(format!("`retake plan rollback {plan} {}` goes back to it.", step.id)));
        };
        if step.follows_gap {
            let message = format!(
                "retention has dropped the state before the step {}, so it cannot be reverted",
                step.id
            );
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                "`retake plan rollback {plan} {parent} -- PATH` takes a path further back."
            )));
        }
        let before = self.context.catalog.checkpoint(parent).await?;
        if before.bases != step.bases {
            // The next apply would take the others' changes out of their side too.
            let message = format!("the step {} is one that later merges start from", step.id);
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                "`retake plan rollback {plan} {parent}` goes back to before it."
            )));
        }
        let before = before.states();
        let goals = merges(step.states(), before.clone(), None);
        let present = self.begin_rewrite().await?;
        let mut write_set =
            self.prepare(Side::Sandbox, present, goals, self.select(&[])?, None).await?;
        write_set.require_clean(format!(
            "Later work builds on that step. `retake plan rollback {plan} {parent} -- PATH` takes a path back whole."
        ))?;
        self.explain_revert(&before, &step.states(), &mut write_set).await?;
        if write_set.diff.difference != Difference::Real {
            write_set.diff.changes.clear();
            return Ok(write_set.outcome(Some(step.id), None));
        }
        if options.dry_run {
            return Ok(write_set.outcome(Some(step.id), None));
        }
        self.require_confirmed(Some(&step.id), &write_set.diff.changes)?;
        let saved = self.ensure_checkpoint(write_set.present(), Trigger::BeforeRevert).await?;
        let pending = self.commit("revert", &mut write_set).await?;
        let (result, difference) = self
            .draft(Some(&saved), Side::Sandbox, pending.produced.clone(), Trigger::AfterRevert)
            .await?;
        self.add_work(&result, difference);
        let _interrupt_guard = self.finish(pending).await?;
        Ok(write_set.outcome(Some(step.id), Some(saved.id)))
    }

    /// Notes what `write_set` does not take back of the step from `before` to `after`, and why.
    pub(super) async fn explain_revert(
        &self,
        before: &[SavedState],
        after: &[SavedState],
        write_set: &mut WriteSet,
    ) -> Result<()> {
        let step = self.compare(before, after, &[]).await?;
        let is_in_git = |change: &&Change| change.path.iter().any(|part| part == ".git");
        let is_among = |changes: &[Change], change: &Change| {
            changes
                .iter()
                .any(|other| other.resource == change.resource && other.path == change.path)
        };
        let mut staying: Vec<&Change> = step.changes.iter().filter(is_in_git).collect();
        // A repository that goes is one change, and one that is saved in part is compared as one.
        let takes_back = |written: &Change, change: &Change| {
            let goes_whole =
                written.kind == ChangeKind::Deleted && change.path.starts_with(&written.path);
            let is_detail = change.path.is_absolute() && written.path.starts_with(&change.path);
            written.resource == change.resource
                && (written.path == change.path || goes_whole || is_detail)
        };
        staying.retain(|change| !write_set.diff.changes.iter().any(|it| takes_back(it, change)));
        if !staying.is_empty() {
            let since = self.compare(before, &write_set.present(), &[]).await?.changes;
            staying.retain(|change| is_among(&since, change));
        }
        let notes = &mut write_set.diff.notes;
        for change in &staying {
            let is_branch = change.path.ancestors().any(|above| above.ends_with("refs/heads"));
            let reason = if is_branch {
                "later commits build on what that step did there. `git revert` takes an older commit back"
            } else {
                "it has changed again since that step"
            };
            notes.push(format!("{} stays as it is: {reason}.", text::path(&change.path)));
        }
        if write_set.diff.difference != Difference::Real && notes.is_empty() {
            let reason = match step.difference {
                Difference::Real => "What that step changed has been taken back or replaced since.",
                _ => "That step changed nothing, apart from any derived files and bookkeeping.",
            };
            notes.push(reason.to_owned());
        }
        Ok(())
    }
}
