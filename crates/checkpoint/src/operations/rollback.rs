//! Moving the sandboxes through their history: rollback, undo and redo.

use retake_sandbox_core::{
    CheckpointId, Difference, Error, ErrorKind, Goal, Result, SavedState, Side,
};
use retake_tree_store::is_missing;

use crate::{
    catalog::resolve,
    journal::WriteSet,
    model::{
        Checkpoint, Outcome, ResourcePath, Reversal, RollbackOptions, Span, Trigger, WriteOptions,
    },
    session::Session,
};

const OBSTACLE_HINT: &str = "Move those paths out of the way, then try again.";

impl Session {
    /// Checks that the sandboxes can be written, and saves them.
    pub(crate) async fn begin_rewrite(&mut self) -> Result<Vec<SavedState>> {
        self.require_active().await?;
        self.require_checkpoints().await?;
        self.lock_for(Side::Sandbox).await?;
        self.save_sandboxes().await
    }

    pub(crate) async fn prepare_restore(
        &self,
        present: Vec<SavedState>,
        target: &Checkpoint,
        paths: &[ResourcePath],
    ) -> Result<WriteSet> {
        let goals = target.states().into_iter().map(Goal::Restore).collect();
        let mut write_set =
            self.prepare(Side::Sandbox, present, goals, self.select(paths)?, None).await?;
        write_set.diff.notes.extend(target.notes_on_late_resources(&write_set.diff.changes));
        Ok(write_set)
    }

    pub(crate) async fn rollback(
        mut self,
        checkpoint: String,
        options: RollbackOptions,
    ) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_open()?;
        self.require_checkpoints().await?;
        let target = resolve::checkpoint(&self.context.catalog, &self.plan, &checkpoint).await?;
        let present = self.begin_rewrite().await?;
        let write_set = self.prepare_restore(present, &target, &options.paths).await?;
        let motion = if options.paths.is_empty() { Motion::Back } else { Motion::SomePaths };
        self.restore(write_set, target, motion, options.dry_run).await
    }

    /// The nearest checkpoint, from the head back, whose restoring would change real work.
    pub(crate) async fn find_undo(
        &self,
        present: Vec<SavedState>,
    ) -> Result<Option<(Checkpoint, WriteSet)>> {
        let mut next = self.plan.head.clone();
        while let Some(id) = next {
            let candidate = self.context.catalog.checkpoint(&id).await?;
            if may_undo_to(&candidate.states(), &present) {
                let write_set = self.prepare_restore(present.clone(), &candidate, &[]).await?;
                if write_set.diff.difference == Difference::Real || write_set.has_conflicts() {
                    return Ok(Some((candidate, write_set)));
                }
            }
            next = candidate.parent_id;
        }
        Ok(None)
    }

    /// The checkpoint that an undo would go to.
    pub(crate) async fn undo_target(mut self) -> Result<Option<Checkpoint>> {
        self.require_active().await?;
        self.require_checkpoints().await?;
        self.lock_for(Side::Sandbox).await?;
        let found = self.find_undo(self.save_watched().await?).await?;
        Ok(found.map(|(target, _)| target))
    }

    pub(crate) async fn undo(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        let present = self.begin_rewrite().await?;
        let Some((target, write_set)) = self.find_undo(present).await? else {
            return Err(
                self.nothing_to("undo: no earlier checkpoint differs from the present state")
            );
        };
        self.restore(write_set, target, Motion::Back, options.dry_run).await
    }

    pub(crate) async fn redo(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        let present = self.begin_rewrite().await?;
        let Some(id) = self.plan.redo.last() else {
            return Err(self.nothing_to(
                "redo: there was no undo, rollback or revert since the last new checkpoint",
            ));
        };
        let target = self.context.catalog.checkpoint(id).await?;
        // A revert has kept other work, so its redo keeps what was done since, too.
        if let Some(revert) = self.revert_to_redo().await?
            && self.compare(&revert.states(), &present, &[]).await?.difference == Difference::Real
        {
            let hint = format!(
                "Later work builds on what that revert did. `retake revert {}` takes `--prefer`.",
                revert.id
            );
            let reversal = Reversal::of([Span { from: Some(target.id), to: revert.id }]);
            let mut stack = self.plan.redo.clone();
            stack.pop();
            let redone = self.take_back_work(present, &[reversal], options.into(), |_| stack).await;
            return redone.map_err(|error| match error.kind() {
                ErrorKind::Conflict => error.with_hint(hint),
                _ => error,
            });
        }
        let write_set = self.prepare_restore(present, &target, &[]).await?;
        self.restore(write_set, target, Motion::Forward, options.dry_run).await
    }

    fn nothing_to(&self, what: &str) -> Error {
        Error::new(ErrorKind::NotFound, format!("nothing to {what}")).with_hint(format!(
            "`retake plan log {}` shows the checkpoints, and `rollback` goes to any of them.",
            self.plan.id
        ))
    }

    async fn restore(
        mut self,
        mut write_set: WriteSet,
        target: Checkpoint,
        motion: Motion,
        dry_run: bool,
    ) -> Result<Outcome> {
        write_set.require_clean(OBSTACLE_HINT)?;
        if dry_run {
            return Ok(write_set.outcome(Some(target.id), None));
        }
        self.require_confirmed(Some(&target.id), &write_set.diff.changes)?;
        // Saving new work empties the redo stack, and a redo must go on from the stack as it was.
        let redo_at_start = self.plan.redo.clone();
        let saved = self.ensure_checkpoint(write_set.present(), Trigger::BeforeRollback).await?;
        let pending = self.commit("rollback", &mut write_set).await?;
        if motion == Motion::Forward {
            self.plan.redo = redo_at_start;
        }
        update_redo_stack(&mut self.plan.redo, motion, write_set.diff.difference, &saved.id);
        if motion == Motion::SomePaths {
            let (result, _) = self
                .draft(
                    Some(&saved),
                    Side::Sandbox,
                    pending.produced.clone(),
                    Trigger::AfterRollback,
                )
                .await?;
            self.add(&result);
        } else {
            self.plan.head = Some(target.id.clone());
        }
        let _interrupt_guard = self.finish(pending).await?;
        Ok(write_set.outcome(Some(target.id), Some(saved.id)))
    }
}

/// How a restore moves through the history.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Motion {
    /// A rollback or an undo.
    Back,
    /// A redo.
    Forward,
    /// Back for some paths only, which leads to a state that no checkpoint has yet.
    SomePaths,
}

/// Whether an undo may go from `present` to the states of an earlier checkpoint.
fn may_undo_to(earlier: &[SavedState], present: &[SavedState]) -> bool {
    // Nobody means to delete a whole project by going one step back.
    let removes_root =
        earlier.iter().zip(present).any(|(then, now)| is_missing(then) && !is_missing(now));
    earlier != present && !removes_root
}

/// Records a restore that made this `difference`, and whose replaced state is in `saved`. The next
/// redo goes to the last checkpoint of `stack`.
fn update_redo_stack(
    stack: &mut Vec<CheckpointId>,
    motion: Motion,
    difference: Difference,
    saved: &CheckpointId,
) {
    if motion == Motion::Forward {
        stack.pop();
    } else if difference != Difference::None {
        stack.push(saved.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{id, state};

    fn missing() -> SavedState {
        let mut state = SavedState::default();
        state.data = serde_json::json!({ "root_is_missing": true });
        assert!(is_missing(&state));
        state
    }

    #[test]
    fn undo_passes_over_a_checkpoint_of_the_present_states() {
        assert!(!may_undo_to(&[state(1), state(2)], &[state(1), state(2)]));
        assert!(may_undo_to(&[state(1), state(2)], &[state(1), state(3)]));
    }

    #[test]
    fn undo_brings_a_directory_back_and_never_removes_one() {
        assert!(may_undo_to(&[state(1)], &[missing()]));
        assert!(!may_undo_to(&[state(1), missing()], &[state(2), state(3)]));
        assert!(may_undo_to(&[state(1), missing()], &[state(2), missing()]));
    }

    #[test]
    fn redo_retraces_undos_from_the_latest() {
        let mut stack = Vec::new();
        update_redo_stack(&mut stack, Motion::Back, Difference::Real, &id(3));
        update_redo_stack(&mut stack, Motion::SomePaths, Difference::Incidental, &id(2));
        assert_eq!(stack, [id(3), id(2)]);
        update_redo_stack(&mut stack, Motion::Forward, Difference::Real, &id(1));
        assert_eq!(stack, [id(3)]);
    }

    #[test]
    fn a_restore_that_changes_nothing_leaves_nothing_to_redo() {
        let mut stack = vec![id(3)];
        update_redo_stack(&mut stack, Motion::Back, Difference::None, &id(2));
        assert_eq!(stack, [id(3)]);
        update_redo_stack(&mut stack, Motion::Forward, Difference::None, &id(2));
        assert_eq!(stack, []);
    }
}
