//! Moving the sandboxes through their history: rollback, undo, redo, and reverting a step.

use retake_sandbox_core::{
    Change, Difference, Error, ErrorKind, Goal, Result, SavedState, Side, text,
};

use retake_tree_store::is_missing;

use super::transaction::{Transaction, merges};
use crate::{
    Checkpoint, Outcome, ResourcePath, RollbackOptions, Trigger, WriteOptions, catalog::Journal,
    resolve, session::Session,
};

const OBSTACLE_HINT: &str = "Move those paths out of the way, then try again.";

impl Session {
    /// Checks that the sandboxes can be written, and saves them.
    pub(crate) async fn begin_rewrite(&mut self) -> Result<Vec<SavedState>> {
        self.require_active().await?;
        self.head().await?;
        self.lock_for(Side::Sandbox).await?;
        self.save(Side::Sandbox).await
    }

    pub(crate) async fn prepare_restore(
        &self,
        present: Vec<SavedState>,
        target: &Checkpoint,
        paths: &[ResourcePath],
    ) -> Result<Transaction> {
        let goals = target.states().into_iter().map(Goal::Restore).collect();
        self.prepare(Side::Sandbox, present, goals, self.select(paths)?, None).await
    }

    pub(crate) async fn rollback(
        mut self,
        checkpoint: String,
        options: RollbackOptions,
    ) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_open()?;
        self.head().await?;
        let target = resolve::checkpoint(&self.context.catalog, &self.plan, &checkpoint).await?;
        let present = self.begin_rewrite().await?;
        let transaction = self.prepare_restore(present, &target, &options.paths).await?;
        let motion = if options.paths.is_empty() { Motion::Back } else { Motion::SomePaths };
        self.restore(transaction, target, motion, options.dry_run).await
    }

    /// The nearest checkpoint, from the head back, that restoring would change something for.
    pub(crate) async fn find_undo(
        &self,
        present: Vec<SavedState>,
    ) -> Result<Option<(Checkpoint, Transaction)>> {
        let mut next = self.plan.head.clone();
        while let Some(id) = next {
            let candidate = self.context.catalog.checkpoint(&id).await?;
            // Nobody means to delete a whole project by going one step back.
            let removes_root = |(then, now)| is_missing(then) && !is_missing(now);
            let states = candidate.states();
            if states != present && !states.iter().zip(&present).any(removes_root) {
                let transaction = self.prepare_restore(present.clone(), &candidate, &[]).await?;
                if transaction.diff.difference == Difference::Real || transaction.has_conflicts() {
                    return Ok(Some((candidate, transaction)));
                }
            }
            next = candidate.parent_id;
        }
        Ok(None)
    }

    pub(crate) async fn undo(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        let present = self.begin_rewrite().await?;
        let Some((target, transaction)) = self.find_undo(present).await? else {
            return Err(
                self.nothing_to("undo: no earlier checkpoint differs from the present state")
            );
        };
        self.restore(transaction, target, Motion::Back, options.dry_run).await
    }

    pub(crate) async fn redo(mut self, options: WriteOptions) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        let present = self.begin_rewrite().await?;
        let Some(id) = self.plan.redo.last() else {
            return Err(self
                .nothing_to("redo: there was no undo or rollback since the last new checkpoint"));
        };
        let target = self.context.catalog.checkpoint(id).await?;
        let transaction = self.prepare_restore(present, &target, &[]).await?;
        self.restore(transaction, target, Motion::Forward, options.dry_run).await
    }

    fn nothing_to(&self, what: &str) -> Error {
        Error::new(ErrorKind::NotFound, format!("nothing to {what}")).with_hint(format!(
            "`retake plan log {}` shows the checkpoints, and `rollback` goes to any of them.",
            self.plan.id
        ))
    }

    async fn restore(
        mut self,
        transaction: Transaction,
        target: Checkpoint,
        motion: Motion,
        dry_run: bool,
    ) -> Result<Outcome> {
        let mut transaction = transaction.require_clean(OBSTACLE_HINT)?;
        if dry_run {
            return Ok(transaction.outcome(Some(target.id), None));
        }
        self.require_confirmed(Some(&target.id), &transaction.diff.changes)?;
        let redo = self.plan.redo.clone();
        let saved = self.keep(transaction.present.clone(), Trigger::BeforeRollback).await?;
        let produced = self.commit("rollback", &mut transaction).await?;
        match motion {
            Motion::Forward => {
                self.plan.redo = redo.split_last().map_or(Vec::new(), |(_, rest)| rest.to_vec())
            }
            _ if transaction.diff.difference == Difference::None => {}
            Motion::Back | Motion::SomePaths => self.plan.redo.push(saved.id.clone()),
        }
        if motion == Motion::SomePaths {
            let (result, _) =
                self.draft(Some(&saved), Side::Sandbox, produced, Trigger::AfterRollback).await?;
            self.add(&result);
        } else {
            self.plan.head = Some(target.id.clone());
        }
        self.store(Journal::End).await?;
        Ok(transaction.outcome(Some(target.id), Some(saved.id)))
    }

    pub(crate) async fn revert_step(
        mut self,
        checkpoint: String,
        options: WriteOptions,
    ) -> Result<Outcome> {
        self.disconnect = options.disconnect && !options.dry_run;
        self.require_open()?;
        self.head().await?;
        let step = resolve::checkpoint(&self.context.catalog, &self.plan, &checkpoint).await?;
        let plan = self.plan.id.clone();
        let Some(parent) = step.parent_id.as_ref().filter(|_| step.side == Side::Sandbox) else {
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
        let before = self.context.catalog.checkpoint(parent).await?.states();
        let goals = merges(step.states(), before.clone(), None);
        let present = self.begin_rewrite().await?;
        let mut transaction = self.prepare(Side::Sandbox, present, goals, self.select(&[])?, None).await?.require_clean(format!(
            "Later work builds on that step. `retake plan rollback {plan} {parent} -- PATH` takes a path back whole."
        ))?;
        self.explain_revert(&before, &step.states(), &mut transaction).await?;
        if transaction.diff.difference != Difference::Real {
            transaction.diff.changes.clear();
            return Ok(transaction.outcome(Some(step.id), None));
        }
        if options.dry_run {
            return Ok(transaction.outcome(Some(step.id), None));
        }
        self.require_confirmed(Some(&step.id), &transaction.diff.changes)?;
        let saved = self.keep(transaction.present.clone(), Trigger::BeforeRevert).await?;
        let produced = self.commit("revert", &mut transaction).await?;
        let (result, difference) =
            self.draft(Some(&saved), Side::Sandbox, produced, Trigger::AfterRevert).await?;
        self.add_work(&result, difference);
        self.store(Journal::End).await?;
        Ok(transaction.outcome(Some(step.id), Some(saved.id)))
    }

    /// Notes what `transaction` does not take back of the step from `before` to `after`, and why.
    pub(super) async fn explain_revert(
        &self,
        before: &[SavedState],
        after: &[SavedState],
        transaction: &mut Transaction,
    ) -> Result<()> {
        let step = self.compare(before, after, &[]).await?;
        let is_in_git = |change: &&Change| change.path.iter().any(|part| part == ".git");
        let is_among = |changes: &[Change], change: &Change| {
            changes
                .iter()
                .any(|other| other.resource == change.resource && other.path == change.path)
        };
        let mut staying: Vec<&Change> = step.changes.iter().filter(is_in_git).collect();
        staying.retain(|change| !is_among(&transaction.diff.changes, change));
        if !staying.is_empty() {
            let since = self.compare(before, &transaction.present, &[]).await?.changes;
            staying.retain(|change| is_among(&since, change));
        }
        let notes = &mut transaction.diff.notes;
        for change in &staying {
            let is_branch = change.path.ancestors().any(|above| above.ends_with("refs/heads"));
            let reason = if is_branch {
                "later commits build on what that step did there. `git revert` takes an older commit back"
            } else {
                "it has changed again since that step"
            };
            notes.push(format!("{} stays as it is: {reason}.", text::path(&change.path)));
        }
        if transaction.diff.difference != Difference::Real && notes.is_empty() {
            let reason = match step.difference {
                Difference::Real => "What that step changed has been taken back or replaced since.",
                _ => "That step changed nothing, apart from any derived files and bookkeeping.",
            };
            notes.push(reason.to_owned());
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Motion {
    Back,
    /// A redo.
    Forward,
    /// Back for some paths only, which leads to a state that no checkpoint has yet.
    SomePaths,
}
