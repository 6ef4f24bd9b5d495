//! `commit`, `undo` and `conclude`, when something happens in the middle of an operation.
//!
//! An apply writes the original and a rollback writes the sandbox, so most cases come in pairs.

use retake::{
    ApplyOptions, DiffOptions, ErrorKind, Location, Outcome, Plan, PlanStatus, RollbackOptions,
    Side, Trigger, WriteOptions,
};

use super::{THEIRS, WORK};
use crate::{
    Key,
    fixture::{Fixture, START},
    partner::{self, Step},
    stop::{Checked, Stop, applies_if, expect_equal, expect_error},
};

/// A plan with the partner, and an operation that is about to write one of its sides.
struct PendingWrite {
    plan: Plan,
    side: Side,
    /// The side's value before the operation.
    old: &'static str,
    /// Its value if the operation succeeds.
    new: &'static str,
}

impl PendingWrite {
    async fn to(side: Side, fixture: &Fixture<'_>) -> Checked<Self> {
        let is_transaction = fixture.subject.capabilities().transaction;
        applies_if(!is_transaction, "a transaction commits last, and is never undone")?;
        if side == Side::Original {
            fixture.needs_isolation()?;
        }
        let plan = fixture.plan_with_partner().await?;
        fixture.write(&plan, Side::Sandbox, WORK).await?;
        Ok(match side {
            Side::Original => Self { plan, side, old: START, new: WORK },
            Side::Sandbox => Self { plan, side, old: WORK, new: START },
        })
    }

    async fn run(&self) -> retake::Result<Outcome> {
        match self.side {
            Side::Original => self.plan.apply(ApplyOptions::default()).await,
            Side::Sandbox => {
                self.plan.checkpoints().rollback_to("base", RollbackOptions::default()).await
            }
        }
    }

    /// Where to write the side while the operation holds the plan's lock.
    async fn location(&self, fixture: &Fixture<'_>) -> Checked<Location> {
        let location = fixture.location(&self.plan, self.side).await?;
        location.ok_or(Stop::NotApplicable("only the plan leads to the sandbox, and it is locked"))
    }
}

pub(super) async fn an_apply_does_not_overwrite_unsaved_work(fixture: &Fixture<'_>) -> Checked {
    unsaved_work_is_not_overwritten(fixture, Side::Original).await
}

pub(super) async fn a_rollback_does_not_overwrite_unsaved_work(fixture: &Fixture<'_>) -> Checked {
    unsaved_work_is_not_overwritten(fixture, Side::Sandbox).await
}

/// The side changes after it was saved. The commit must fail as busy, or save that change.
async fn unsaved_work_is_not_overwritten(fixture: &Fixture<'_>, side: Side) -> Checked {
    let write = PendingWrite::to(side, fixture).await?;
    let location = write.location(fixture).await?;
    let change = async { Ok(fixture.subject.write(&location, Key::First, THEIRS).await?) };
    let result = fixture.interleave(write.run(), Step::Prepare, change).await?;
    if result.is_err() {
        expect_error("the commit", result, ErrorKind::Busy)?;
        return fixture.expect(&write.plan, side, THEIRS, "after a busy commit").await;
    }

    let checkpoints = write.plan.checkpoints().list(&[]).await?;
    let Some(replaced) = checkpoints.iter().find(|found| found.trigger == Trigger::WhileStopping)
    else {
        let cause = "the side changed after it was saved, and the commit neither failed as busy \
                     nor returned what it replaced";
        return Err(Stop::Failed(cause.into()));
    };
    if fixture.subject.capabilities().lasting_states {
        fixture.expect_export(&write.plan, replaced.id.as_str(), THEIRS).await?;
    }
    fixture.expect(&write.plan, side, write.new, "after a commit that went ahead").await
}

pub(super) async fn an_apply_is_undone_when_another_commit_fails(fixture: &Fixture<'_>) -> Checked {
    a_commit_is_undone(fixture, Side::Original).await
}

pub(super) async fn a_rollback_is_undone_when_another_commit_fails(
    fixture: &Fixture<'_>,
) -> Checked {
    a_commit_is_undone(fixture, Side::Sandbox).await
}

async fn a_commit_is_undone(fixture: &Fixture<'_>, side: Side) -> Checked {
    let write = PendingWrite::to(side, fixture).await?;
    fixture.partner.fail_at(Step::Commit);
    expect_error("the operation", write.run().await, partner::FAILURE)?;
    fixture.expect(&write.plan, side, write.old, "after the commit was undone").await?;

    write.run().await?;
    fixture.expect(&write.plan, side, write.new, "after trying again").await
}

pub(super) async fn undoing_an_apply_keeps_edits_made_since(fixture: &Fixture<'_>) -> Checked {
    an_undo_keeps_edits_made_since(fixture, Side::Original).await
}

pub(super) async fn undoing_a_rollback_keeps_edits_made_since(fixture: &Fixture<'_>) -> Checked {
    an_undo_keeps_edits_made_since(fixture, Side::Sandbox).await
}

async fn an_undo_keeps_edits_made_since(fixture: &Fixture<'_>, side: Side) -> Checked {
    let write = PendingWrite::to(side, fixture).await?;
    let location = write.location(fixture).await?;
    let edit = async {
        let committed = fixture.subject.read(&location, Key::First).await?;
        expect_equal("the value after its commit", committed.as_str(), write.new)?;
        Ok(fixture.subject.write(&location, Key::First, THEIRS).await?)
    };
    fixture.partner.fail_at(Step::Commit);
    let result = fixture.interleave(write.run(), Step::Commit, edit).await?;
    expect_error("the operation", result, partner::FAILURE)?;
    fixture.expect(&write.plan, side, THEIRS, "after the commit was undone").await
}

pub(super) async fn an_apply_is_undone_twice(fixture: &Fixture<'_>) -> Checked {
    a_commit_is_undone_twice(fixture, Side::Original).await
}

pub(super) async fn a_rollback_is_undone_twice(fixture: &Fixture<'_>) -> Checked {
    a_commit_is_undone_twice(fixture, Side::Sandbox).await
}

/// The partner's undo fails, so the operation stays in the journal, and the next one undoes every
/// commit again.
async fn a_commit_is_undone_twice(fixture: &Fixture<'_>, side: Side) -> Checked {
    let write = PendingWrite::to(side, fixture).await?;
    fixture.partner.fail_at(Step::Commit);
    fixture.partner.fail_at(Step::Undo);
    expect_error("the operation", write.run().await, partner::FAILURE)?;

    let plan = fixture.reopen(write.plan).await?;
    recover(&plan).await?;
    fixture.expect(&plan, side, write.old, "after the commit was undone twice").await
}

/// The partner's conclusion fails, so the next operation concludes every commit again. It also
/// asks a transaction whether it was committed.
pub(super) async fn a_commit_is_concluded_twice(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan_with_partner().await?;
    fixture.write(&plan, Side::Sandbox, WORK).await?;
    fixture.partner.fail_at(Step::Conclude);
    // In place an apply commits nothing, and a discard does.
    let (result, value, status) = if fixture.subject.in_place() {
        (plan.discard(WriteOptions::default()).await, START, PlanStatus::Discarded)
    } else {
        (plan.apply(ApplyOptions::default()).await, WORK, PlanStatus::Applied)
    };
    expect_error("the operation", result, partner::FAILURE)?;

    let plan = fixture.reopen(plan).await?;
    recover(&plan).await?;
    expect_equal("the plan's status", plan.info().await?.status, status)?;
    fixture.expect_original(value, "after the commit was concluded twice").await
}

/// Has the plan settle the operation in its journal. Any call that takes the plan's lock does that
/// first, and fails if it cannot. This one has no other effect.
async fn recover(plan: &Plan) -> Checked {
    plan.diff(DiffOptions::default()).await?;
    Ok(())
}
