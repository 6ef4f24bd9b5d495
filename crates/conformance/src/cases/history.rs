//! Saving, comparing and restoring the states of a sandbox.

use retake::{
    ApplyOptions, Checkpoint, CheckpointId, CheckpointOptions, DiffOptions, Patch, Plan,
    RollbackOptions,
    Side::{Original, Sandbox},
    WriteOptions,
};

use super::{LATER, WORK};
use crate::{
    Key,
    fixture::{Fixture, START},
    stop::{Checked, Stop, applies_if, expect, expect_equal},
};

pub(super) async fn a_diff_lists_what_changed(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    let untouched = plan.diff(DiffOptions::default()).await?;
    expect_equal("the diff of a new plan", untouched.changes(), &[])?;

    fixture.write(&plan, Sandbox, WORK).await?;
    let unsaved = plan.diff(DiffOptions::default()).await?;
    expect(!unsaved.changes().is_empty(), "the diff does not list the work")?;
    for change in unsaved.changes() {
        expect_equal("a change's resource", &change.resource, &fixture.original.name)?;
    }

    let checkpoint = fixture.checkpoint_of(&plan, WORK).await?;
    plan.checkpoints().rollback_to("base", RollbackOptions::default()).await?;
    let restored = plan.diff(DiffOptions::default()).await?;
    expect_equal("the diff after a rollback to the base", restored.changes(), &[])?;

    let mut options = DiffOptions::default();
    options.to = Some(checkpoint);
    let saved = plan.diff(options).await?;
    expect_equal("the diff up to a checkpoint of the work", saved.changes(), unsaved.changes())
}

pub(super) async fn a_patch_shows_each_change(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    let diff = plan.diff(DiffOptions::default()).await?;
    let mut has_content = false;
    for change in diff.changes() {
        has_content |= match diff.patch(change).await? {
            Patch::Text(hunks) => !hunks.is_empty(),
            Patch::Table(lines) => !lines.is_empty(),
            _ => true,
        };
    }
    expect(has_content, "no patch shows the work")
}

pub(super) async fn a_rollback_restores_a_checkpoint(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    let checkpoint = fixture.checkpoint_of(&plan, WORK).await?;
    // A checkpoint is not used up by going back to it.
    for _ in 0..2 {
        fixture.write(&plan, Sandbox, LATER).await?;
        let outcome =
            plan.checkpoints().rollback_to(&checkpoint.id, RollbackOptions::default()).await?;
        fixture.expect(&plan, Sandbox, WORK, "after a rollback").await?;
        expect(!outcome.changes.is_empty(), "the rollback does not list what it changed")?;
    }
    Ok(())
}

pub(super) async fn a_rollback_saves_what_it_replaces(fixture: &Fixture<'_>) -> Checked {
    fixture.needs_going_forward()?;
    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, LATER).await?;
    let outcome = plan.checkpoints().rollback_to("base", RollbackOptions::default()).await?;
    fixture.expect(&plan, Sandbox, START, "after a rollback").await?;

    let Some(saved) = outcome.saved_checkpoint_id else {
        return Err(Stop::Failed("the rollback did not save what it replaced".into()));
    };
    plan.checkpoints().rollback_to(&saved, RollbackOptions::default()).await?;
    fixture.expect(&plan, Sandbox, LATER, "after a rollback to what was replaced").await
}

pub(super) async fn history_is_a_tree(fixture: &Fixture<'_>) -> Checked {
    fixture.needs_going_forward()?;
    let plan = fixture.plan().await?;
    let checkpoints = plan.checkpoints();
    let trunk = fixture.checkpoint_of(&plan, "trunk").await?;
    let left = fixture.checkpoint_of(&plan, "left").await?;
    checkpoints.rollback_to(&trunk.id, RollbackOptions::default()).await?;
    fixture.expect(&plan, Sandbox, "trunk", "after a rollback").await?;
    let right = fixture.checkpoint_of(&plan, "right").await?;

    checkpoints.rollback_to(&left.id, RollbackOptions::default()).await?;
    fixture.expect(&plan, Sandbox, "left", "after a rollback to the first branch").await?;
    checkpoints.rollback_to(&right.id, RollbackOptions::default()).await?;
    fixture.expect(&plan, Sandbox, "right", "after a rollback to the second branch").await?;

    let ancestors = ancestors(&plan, right).await?;
    expect(ancestors.contains(&trunk.id), "a branch does not descend from where it began")?;
    expect(!ancestors.contains(&left.id), "one branch descends from the other")
}

async fn ancestors(plan: &Plan, mut checkpoint: Checkpoint) -> Checked<Vec<CheckpointId>> {
    let mut ancestors = Vec::new();
    while let Some(parent) = checkpoint.parent_id {
        checkpoint = plan.checkpoints().get(&parent).await?;
        ancestors.push(parent);
    }
    Ok(ancestors)
}

/// An undo stops only at a state whose difference is `Difference::Real`.
pub(super) async fn undo_steps_back_through_the_checkpoints(fixture: &Fixture<'_>) -> Checked {
    plan_with_two_steps_undone(fixture).await?;
    Ok(())
}

async fn plan_with_two_steps_undone(fixture: &Fixture<'_>) -> Checked<Plan> {
    let plan = fixture.plan().await?;
    fixture.checkpoint_of(&plan, WORK).await?;
    fixture.checkpoint_of(&plan, LATER).await?;
    for expected in [WORK, START] {
        plan.checkpoints().undo(WriteOptions::default()).await?;
        fixture.expect(&plan, Sandbox, expected, "after an undo").await?;
    }
    Ok(plan)
}

pub(super) async fn redo_takes_back_each_undo(fixture: &Fixture<'_>) -> Checked {
    fixture.needs_going_forward()?;
    let plan = plan_with_two_steps_undone(fixture).await?;
    for expected in [WORK, LATER] {
        plan.checkpoints().redo(WriteOptions::default()).await?;
        fixture.expect(&plan, Sandbox, expected, "after a redo").await?;
    }
    Ok(())
}

pub(super) async fn a_dry_run_changes_nothing(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    let checkpoints = plan.checkpoints();
    fixture.checkpoint_of(&plan, WORK).await?;
    let count = checkpoints.list(&[]).await?.len();

    let mut rollback = RollbackOptions::default();
    rollback.dry_run = true;
    let mut apply = ApplyOptions::default();
    apply.dry_run = true;
    let mut write = WriteOptions::default();
    write.dry_run = true;
    for (operation, outcome) in [
        ("rollback", checkpoints.rollback_to("base", rollback).await?),
        ("undo", checkpoints.undo(write).await?),
        ("apply", plan.apply(apply).await?),
        ("discard", plan.discard(write).await?),
    ] {
        expect(!outcome.changes.is_empty(), &format!("the dry {operation} lists no change"))?;
    }

    expect_equal("the number of checkpoints", checkpoints.list(&[]).await?.len(), count)?;
    fixture.expect(&plan, Sandbox, WORK, "after the dry runs").await?;
    let original = if fixture.subject.in_place() { WORK } else { START };
    fixture.expect(&plan, Original, original, "after the dry runs").await
}

pub(super) async fn one_step_is_reverted_and_later_work_kept(fixture: &Fixture<'_>) -> Checked {
    fixture.needs_second_key()?;
    let is_transaction = fixture.subject.capabilities().transaction;
    applies_if(!is_transaction, "a transaction can only return to a saved state")?;
    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    let step = checkpoint_of_last_change(&plan).await?;
    fixture.write_key(&plan, Sandbox, Key::Second, LATER).await?;

    plan.checkpoints().revert(&step, WriteOptions::default()).await?;
    fixture.expect(&plan, Sandbox, START, "after reverting the step").await?;
    fixture.expect_key(&plan, Sandbox, Key::Second, LATER, "after reverting the step").await
}

/// A write through the plan may have made that checkpoint already. An automatic one is then not
/// made again.
async fn checkpoint_of_last_change(plan: &Plan) -> Checked<CheckpointId> {
    let mut options = CheckpointOptions::default();
    options.automatic = true;
    Ok(plan.checkpoints().create_checkpoint(options).await?.id)
}
