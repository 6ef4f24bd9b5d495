//! Taking back some steps of work, and keeping all the rest.

use retake_sandbox_core::{
    Change, ChangeKind, CheckpointId, Difference, Error, ErrorKind, Prefer, Result, SavedState,
    Side, text,
};

use super::{settled::notes_on, spans::Work};
use crate::{
    journal::{WriteSet, merges},
    model::{Checkpoint, Outcome, Reversal, RevertOptions, Trigger, WriteOptions},
    session::Session,
};

fn conflict_hint(prefer: Option<Prefer>) -> &'static str {
    match prefer {
        None => {
            "Later work builds on that. With `--prefer original` the later work stays wherever they \
             meet, and with `--prefer sandbox` it is taken back there too."
        }
        Some(_) => "Preferring a side does not settle this. Take back more, or roll back instead.",
    }
}

impl Session {
    pub(crate) async fn revert_step(self, step: String, options: WriteOptions) -> Result<Outcome> {
        self.require_open()?;
        self.require_checkpoints().await?;
        let reversal = Reversal::of([self.span(&step).await?]);
        self.revert(vec![reversal], options.into()).await
    }

    pub(crate) async fn revert(
        mut self,
        reversals: Vec<Reversal>,
        options: RevertOptions,
    ) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_open()?;
        self.require_checkpoints().await?;
        let present = self.begin_rewrite().await?;
        let redo = match self.revert_to_redo().await? {
            Some(_) => self.plan.redo.clone(),
            None => Vec::new(),
        };
        let push = |saved| [redo, vec![saved]].concat();
        self.take_back_work(present, &reversals, options, push).await
    }

    /// The revert that the next redo would take back, if that is what it would do.
    pub(super) async fn revert_to_redo(&self) -> Result<Option<Checkpoint>> {
        let Some(saved) = self.plan.redo.last() else { return Ok(None) };
        let saved = self.context.catalog.checkpoint(saved).await?;
        let mut candidate = self.head().await?;
        while candidate.created_at >= saved.created_at
            && let Some(parent) = &candidate.parent_id
        {
            if *parent == saved.id {
                return Ok(Some(candidate).filter(|it| it.trigger == Trigger::AfterRevert));
            }
            candidate = self.context.catalog.checkpoint(parent).await?;
        }
        Ok(None)
    }

    /// `redo_stack` gives the stack to go on with, from the checkpoint of what is replaced.
    pub(super) async fn take_back_work(
        mut self,
        present: Vec<SavedState>,
        reversals: &[Reversal],
        options: RevertOptions,
        redo_stack: impl FnOnce(CheckpointId) -> Vec<CheckpointId>,
    ) -> Result<Outcome> {
        let newest = self.require_revertible(reversals).await?;
        let settled = match options.prefer {
            Some(_) => self.conflicts_of_revert(present.clone(), reversals).await?,
            None => Vec::new(),
        };
        let Work { before, after, mut conflicts, notes } =
            self.work_to_revert(reversals, options.prefer).await?;
        let goals = merges(after.clone(), before.clone(), options.prefer);
        let mut write_set =
            self.prepare(Side::Sandbox, present, goals, self.select(&[])?, None).await?;
        conflicts.extend(write_set.conflicts().cloned());
        if !conflicts.is_empty() {
            return Err(Error::conflict(conflicts).with_hint(conflict_hint(options.prefer)));
        }
        if options.prefer == Some(Prefer::Original) && !settled.is_empty() {
            self.require_whole_migrations(&before, &after, &settled, &write_set).await?;
        }
        write_set.diff.notes.extend(notes);
        write_set
            .diff
            .notes
            .extend(options.prefer.iter().flat_map(|side| notes_on(&settled, *side)));
        self.explain_revert(&before, &after, &mut write_set).await?;
        let changes_nothing = write_set.diff.difference != Difference::Real;
        if changes_nothing {
            write_set.diff.changes.clear();
        }
        // If other work has won everywhere, the steps still count as taken back.
        if options.dry_run || (changes_nothing && options.prefer != Some(Prefer::Original)) {
            return Ok(write_set.outcome(newest, None));
        }
        self.require_confirmed(newest.as_ref(), &write_set.diff.changes)?;
        let saved = self.ensure_checkpoint(write_set.present(), Trigger::BeforeRevert).await?;
        let pending = self.commit("revert", &mut write_set).await?;
        let (mut result, _) = self
            .draft(Some(&saved), Side::Sandbox, pending.produced.clone(), Trigger::AfterRevert)
            .await?;
        let whole = reversals.iter().filter(|reversal| reversal.is_whole());
        result.reverts = whole.flat_map(|reversal| reversal.spans.clone()).collect();
        self.add(&result);
        self.plan.redo = redo_stack(saved.id.clone());
        let _interrupt_guard = self.finish(pending).await?;
        Ok(write_set.outcome(newest, Some(saved.id)))
    }

    /// Returns the newest of the steps.
    async fn require_revertible(&self, reversals: &[Reversal]) -> Result<Option<CheckpointId>> {
        let mut steps = Vec::new();
        for span in reversals.iter().flat_map(|reversal| &reversal.spans) {
            let step = self.own_checkpoint(&span.to).await?;
            if let Some(from) = &span.from
                && self.own_checkpoint(from).await?.bases != step.bases
            {
                // The next apply would take the others' changes out of their side too.
                let message = format!(
                    "the step {} is one that later merges start from, or follows one",
                    step.id
                );
                return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                    "`retake plan rollback {} {from}` goes back to before it.",
                    self.plan.id
                )));
            }
            steps.push(step);
        }
        Ok(steps.into_iter().max_by_key(|step| step.created_at).map(|step| step.id))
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
