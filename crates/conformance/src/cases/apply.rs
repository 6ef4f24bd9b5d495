//! Bringing the work to an original that others may have changed, and taking it back.

use retake::{
    ApplyOptions, ErrorKind, Plan, PlanStatus, Prefer,
    Side::{Original, Sandbox},
    WriteOptions,
};

use super::{LATER, THEIRS, WORK};
use crate::{
    Key,
    fixture::{Fixture, START},
    stop::{Checked, Stop, expect, expect_equal, expect_error},
};

pub(super) async fn an_apply_brings_the_work_to_the_original(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    fixture.checkpoint_of(&plan, WORK).await?;
    fixture.write(&plan, Sandbox, LATER).await?;
    let outcome = plan.apply(ApplyOptions::default()).await?;
    fixture.expect_original(LATER, "after an apply").await?;
    expect(!outcome.changes.is_empty(), "the apply does not list what it changed")?;
    expect_equal("the plan's status", plan.info().await?.status, PlanStatus::Applied)
}

pub(super) async fn an_apply_without_work_keeps_others_changes(fixture: &Fixture<'_>) -> Checked {
    fixture.needs_other_writers()?;
    let plan = fixture.plan().await?;
    fixture.write(&plan, Original, THEIRS).await?;
    let outcome = plan.apply(ApplyOptions::default()).await?;
    fixture.expect_original(THEIRS, "after an apply without work").await?;
    expect_equal("what the apply lists", outcome.changes, Vec::new())
}

pub(super) async fn changes_to_different_values_merge(fixture: &Fixture<'_>) -> Checked {
    fixture.needs_other_writers()?;
    fixture.needs_second_key()?;
    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    fixture.write_key(&plan, Original, Key::Second, THEIRS).await?;
    plan.apply(ApplyOptions::default()).await?;
    fixture.expect_original(WORK, "after a merge").await?;
    fixture.expect_key(&plan, Original, Key::Second, THEIRS, "after a merge").await
}

pub(super) async fn the_same_change_on_both_sides_is_no_conflict(fixture: &Fixture<'_>) -> Checked {
    let plan = plan_changed_on_both_sides(fixture, WORK).await?;
    plan.apply(ApplyOptions::default()).await?;
    fixture.expect_original(WORK, "after an apply").await
}

pub(super) async fn a_conflict_writes_nothing(fixture: &Fixture<'_>) -> Checked {
    let plan = plan_changed_on_both_sides(fixture, THEIRS).await?;
    for dry_run in [true, false] {
        let mut options = ApplyOptions::default();
        options.dry_run = dry_run;
        let refusal = expect_error("the apply", plan.apply(options).await, ErrorKind::Conflict)?;
        expect(!refusal.conflicts().is_empty(), "the refusal names no conflict")?;
        for conflict in refusal.conflicts() {
            expect_equal("a conflict's resource", &conflict.resource, &fixture.original.name)?;
        }
    }
    expect_equal("the plan's status", plan.info().await?.status, PlanStatus::Active)?;
    fixture.expect(&plan, Original, THEIRS, "after a conflict").await?;
    fixture.expect(&plan, Sandbox, WORK, "after a conflict").await
}

pub(super) async fn a_preferred_side_settles_a_conflict(fixture: &Fixture<'_>) -> Checked {
    for (prefer, theirs, expected) in
        [(Prefer::Original, THEIRS, THEIRS), (Prefer::Sandbox, LATER, WORK)]
    {
        let plan = plan_changed_on_both_sides(fixture, theirs).await?;
        let mut options = ApplyOptions::default();
        options.prefer = Some(prefer);
        plan.apply(options).await?;
        fixture.expect_original(expected, &format!("after preferring the {prefer:?}")).await?;
    }
    Ok(())
}

/// A plan whose sandbox has [`WORK`], and whose original has been changed to `theirs`.
async fn plan_changed_on_both_sides(fixture: &Fixture<'_>, theirs: &str) -> Checked<Plan> {
    fixture.needs_other_writers()?;
    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    fixture.write(&plan, Original, theirs).await?;
    Ok(plan)
}

/// The sandbox is destroyed by then, so this also shows that `open` succeeds without it.
pub(super) async fn a_revert_takes_back_the_apply(fixture: &Fixture<'_>) -> Checked {
    let plan = revertible_apply(fixture).await?;
    let has_second_key = fixture.subject.has_second_key();
    if has_second_key {
        fixture.write_key(&plan, Original, Key::Second, THEIRS).await?;
    }
    plan.revert(WriteOptions::default()).await?;
    fixture.expect_original(START, "after a revert").await?;
    if has_second_key {
        fixture.expect_key(&plan, Original, Key::Second, THEIRS, "after a revert").await?;
    }
    expect_equal("the plan's status", plan.info().await?.status, PlanStatus::Reverted)
}

pub(super) async fn a_revert_does_not_overwrite_later_changes(fixture: &Fixture<'_>) -> Checked {
    let plan = revertible_apply(fixture).await?;
    fixture.write(&plan, Original, THEIRS).await?;
    expect_error("the revert", plan.revert(WriteOptions::default()).await, ErrorKind::Conflict)?;
    fixture.expect_original(THEIRS, "after a revert that conflicts").await
}

/// A plan that has applied [`WORK`]. Only a transaction may refuse to take that back.
async fn revertible_apply(fixture: &Fixture<'_>) -> Checked<Plan> {
    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    plan.apply(ApplyOptions::default()).await?;

    let mut options = WriteOptions::default();
    options.dry_run = true;
    let is_transaction = fixture.subject.capabilities().transaction;
    match plan.revert(options).await {
        Ok(_) => fixture.expect_original(WORK, "after the dry run of a revert").await?,
        Err(error) if is_transaction && error.kind() == ErrorKind::Unsupported => {
            return Err(Stop::NotApplicable("the transaction's commit cannot be taken back"));
        }
        Err(error) => return Err(error.into()),
    }
    Ok(plan)
}
