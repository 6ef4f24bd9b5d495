//! The optional abilities.
//!
//! Where the subject says that one is lacking, retake must refuse it too. Otherwise a subject that
//! understates its backend would turn cases off unnoticed.

use retake::{
    ApplyOptions, DiffOptions, ErrorKind, ForkOptions, Plan, ResourcePath, RollbackOptions,
    Side::{Original, Sandbox},
    WriteOptions,
};

use super::{LATER, WORK};
use crate::{
    Key,
    fixture::{Fixture, START},
    stop::{Checked, Stop, applies_if, expect, expect_equal, expect_error},
};

/// Ends the case as not applying, provided that retake has refused the `attempt`.
fn ruled_out<T>(attempt: retake::Result<T>, reason: &'static str) -> Checked {
    let what = format!("the subject says that {reason}, yet an attempt");
    expect_error(&what, attempt, ErrorKind::Unsupported)?;
    Err(Stop::NotApplicable(reason))
}

async fn plan_with_lasting_states(fixture: &Fixture<'_>) -> Checked<Plan> {
    let plan = fixture.plan().await?;
    if !fixture.subject.capabilities().lasting_states {
        ruled_out(plan.fork(ForkOptions::default()).await, "its states end with the sandbox")?;
    }
    Ok(plan)
}

async fn fork_at(plan: &Plan, checkpoint: &str) -> Checked<Plan> {
    let mut options = ForkOptions::default();
    options.checkpoint = Some(checkpoint.to_owned());
    Ok(plan.fork(options).await?)
}

pub(super) async fn a_fork_starts_from_a_checkpoint(fixture: &Fixture<'_>) -> Checked {
    let plan = plan_with_lasting_states(fixture).await?;
    let checkpoint = fixture.checkpoint_of(&plan, WORK).await?;
    fixture.checkpoint_of(&plan, LATER).await?;

    let fork = fork_at(&plan, checkpoint.id.as_str()).await?;
    fixture.expect(&fork, Sandbox, WORK, "in a new fork").await?;
    fixture.write(&fork, Sandbox, "forked").await?;
    fixture.expect(&plan, Sandbox, LATER, "after work in a fork").await?;
    let original = if fixture.subject.in_place() { LATER } else { START };
    fixture.expect(&plan, Original, original, "after work in a fork").await?;

    fork.apply(ApplyOptions::default()).await?;
    fixture.expect_original("forked", "after applying the fork").await
}

pub(super) async fn an_export_holds_a_checkpoint(fixture: &Fixture<'_>) -> Checked {
    let plan = plan_with_lasting_states(fixture).await?;
    let checkpoint = fixture.checkpoint_of(&plan, WORK).await?;
    fixture.write(&plan, Sandbox, LATER).await?;
    fixture.expect_export(&plan, checkpoint.id.as_str(), WORK).await?;
    fixture.expect_export(&plan, "base", START).await?;
    fixture.expect(&plan, Sandbox, LATER, "after an export").await
}

pub(super) async fn saved_states_outlive_the_sandbox(fixture: &Fixture<'_>) -> Checked {
    let plan = plan_with_lasting_states(fixture).await?;
    let checkpoint = fixture.checkpoint_of(&plan, WORK).await?;
    plan.discard(WriteOptions::default()).await?;

    let plan = fixture.reopen(plan).await?;
    let mut options = DiffOptions::default();
    options.to = Some(checkpoint.clone());
    let diff = plan.diff(options).await?;
    expect(!diff.changes().is_empty(), "the diff of the discarded plan does not list its work")?;
    fixture.expect_export(&plan, checkpoint.id.as_str(), WORK).await?;
    fork_at(&plan, checkpoint.id.as_str()).await?.apply(ApplyOptions::default()).await?;
    fixture.expect_original(WORK, "after applying a fork of the discarded plan").await
}

pub(super) async fn some_paths_are_rolled_back_alone(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    let mut options = RollbackOptions::default();
    if !fixture.subject.capabilities().paths {
        options.paths = vec![ResourcePath::new(&fixture.original.name, "some-path")];
        let attempt = plan.checkpoints().rollback_to("base", options).await;
        return ruled_out(attempt, "a transition cannot be limited to some paths");
    }
    fixture.needs_second_key()?;

    fixture.write(&plan, Sandbox, WORK).await?;
    let first = plan.diff(DiffOptions::default()).await?.changes().to_vec();
    fixture.write_key(&plan, Sandbox, Key::Second, LATER).await?;
    let both = plan.diff(DiffOptions::default()).await?.changes().to_vec();
    applies_if(both.len() > first.len(), "the two values are at the same path")?;
    options.paths =
        first.iter().map(|change| ResourcePath::new(&change.resource, &change.path)).collect();

    let mut limited = DiffOptions::default();
    limited.paths = options.paths.clone();
    expect_equal(
        "the diff of the first value's path",
        plan.diff(limited).await?.changes(),
        &first,
    )?;

    plan.checkpoints().rollback_to("base", options).await?;
    let when = "after a rollback of the first value's path";
    fixture.expect(&plan, Sandbox, START, when).await?;
    fixture.expect_key(&plan, Sandbox, Key::Second, LATER, when).await
}

pub(super) async fn sql_gives_a_result_for_each_statement(fixture: &Fixture<'_>) -> Checked {
    let plan = fixture.plan().await?;
    let attempt = plan.database(None).script("SELECT 1; SELECT 2").await;
    if !fixture.subject.capabilities().sql {
        return ruled_out(attempt, "it takes no SQL");
    }
    let row_counts: Vec<usize> = attempt?.iter().map(|result| result.rows.len()).collect();
    expect_equal("the number of rows in each result", row_counts, vec![1, 1])
}
