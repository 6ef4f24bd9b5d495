//! A sandbox's life: `probe`, `reserve`, `create`, `open` and `destroy`.

use retake::{
    ApplyOptions, PlanStatus, ResourceRequest, RollbackOptions,
    Side::{Original, Sandbox},
    WriteOptions,
};

use super::{LATER, WORK};
use crate::{
    fixture::{Fixture, START},
    partner::{self, Partner, Step},
    stop::{Checked, applies_if, expect, expect_equal, expect_error},
};

pub(super) async fn a_probe_leaves_nothing_behind(fixture: &Fixture<'_>) -> Checked {
    let before = fixture.inventory().await?;
    fixture.factory.probe(&fixture.original, &fixture.subject.strategy()).await?;
    fixture.expect_inventory(&before, "after a probe").await?;
    fixture.expect_original(START, "after a probe").await
}

/// The partner is probed after the original is reserved. Nothing is destroyed when that fails.
pub(super) async fn reserving_makes_nothing(fixture: &Fixture<'_>) -> Checked {
    let resources = vec![fixture.original_request(), Partner::resource().into()];
    fail_creation(fixture, resources, Step::Probe).await
}

pub(super) async fn a_sandbox_starts_as_the_original_stands(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    expect_equal("a new plan's status", plan.info().await?.status, PlanStatus::Active)?;
    let strategy = fixture.sandbox(&plan).await?.strategy;
    expect_equal("the sandbox's strategy", strategy, fixture.subject.strategy())?;
    fixture.expect(&plan, Sandbox, START, "in a new plan").await?;
    fixture.expect(&plan, Original, START, "in a new plan").await
}

pub(super) async fn a_failed_creation_is_destroyed(fixture: &Fixture<'_>) -> Checked {
    let resources = vec![fixture.original_request(), Partner::resource().into()];
    fail_creation(fixture, resources, Step::Create).await
}

/// The partner comes first, so `destroy` gets a record that `create` never saw.
pub(super) async fn a_sandbox_that_was_never_created_is_destroyed(
    fixture: &Fixture<'_>,
) -> Checked {
    let is_directory = fixture.original.resource_type.is_directory();
    applies_if(!is_directory, "a directory's sandbox is created before any other")?;
    let resources = vec![Partner::resource().into(), fixture.original_request()];
    fail_creation(fixture, resources, Step::Create).await
}

/// Asks for a plan whose partner fails at `step`, and checks that nothing has come of it.
async fn fail_creation(
    fixture: &Fixture<'_>,
    resources: Vec<ResourceRequest>,
    step: Step,
) -> Checked {
    let before = fixture.inventory().await?;
    fixture.partner.fail_at(step);
    expect_error("making the plan", fixture.create_plan(resources).await, partner::FAILURE)?;
    fixture.expect_inventory(&before, "after a plan could not be made").await?;
    fixture.expect_original(START, "after a plan could not be made").await
}

pub(super) async fn the_original_is_untouched_until_apply(fixture: &Fixture<'_>) -> Checked {
    fixture.needs_isolation()?;
    let plan = fixture.plan().await?;
    let checkpoint = fixture.checkpoint_of(&plan, WORK).await?;
    fixture.expect(&plan, Original, START, "after work in the sandbox").await?;
    fixture.write(&plan, Sandbox, LATER).await?;
    plan.checkpoints().rollback_to(&checkpoint.id, RollbackOptions::default()).await?;
    fixture.expect(&plan, Original, START, "after a rollback").await
}

pub(super) async fn a_plan_reopens_from_a_new_factory(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    let checkpoint = fixture.checkpoint_of(&plan, WORK).await?;
    fixture.write(&plan, Sandbox, LATER).await?;

    let plan = fixture.reopen(plan).await?;
    expect_equal("the reopened plan's status", plan.info().await?.status, PlanStatus::Active)?;
    fixture.expect(&plan, Sandbox, LATER, "after reopening").await?;
    plan.checkpoints().rollback_to(&checkpoint.id, RollbackOptions::default()).await?;
    plan.apply(ApplyOptions::default()).await?;
    fixture.expect_original(WORK, "after a rollback and an apply from a new factory").await
}

pub(super) async fn a_discard_leaves_the_original_as_it_was(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    let outcome = plan.discard(WriteOptions::default()).await?;
    expect(!outcome.changes.is_empty(), "the discard does not list the work that it dropped")?;
    expect_equal("the plan's status", plan.info().await?.status, PlanStatus::Discarded)?;
    fixture.expect_original(START, "after a discard").await
}

pub(super) async fn closing_leaves_nothing_behind(fixture: &Fixture<'_>) -> Checked {
    let before = fixture.inventory().await?;

    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    plan.discard(WriteOptions::default()).await?;
    fixture.expect_inventory(&before, "after a discard").await?;

    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, WORK).await?;
    plan.apply(ApplyOptions::default()).await?;
    fixture.expect_inventory(&before, "after an apply").await?;

    let plan = fixture.plan().await?;
    fixture.write(&plan, Sandbox, LATER).await?;
    plan.purge().await?;
    fixture.expect_inventory(&before, "after a purge").await
}

/// A discard destroys the sandbox, and a purge destroys it again.
pub(super) async fn destroying_twice_is_no_error(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    plan.discard(WriteOptions::default()).await?;
    fixture.reopen(plan).await?.purge().await?;
    fixture.expect_original(START, "after a discard and a purge").await
}
