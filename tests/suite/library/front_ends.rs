//! A plan keeps its limits and protected files, whichever program opens it.

use libtest_mimic::Trial;
use retake::*;

use super::{plan_on, run, shell};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        the_command_s_limits_hold_for_a_program_with_no_policy_or_a_lower_one,
        a_program_s_limits_hold_for_the_command,
        a_program_s_rollback_keeps_the_installed_hook,
        a_confirmed_apply_writes_only_what_was_shown
    ]
}

fn the_command_s_limits_hold_for_a_program_with_no_policy_or_a_lower_one() {
    let world = World::with(
        r"printf '[retention]\ncheckpoints = 1000' > retake.toml; retake plan new --name p --in-place",
    );
    let home = world.home.clone();
    run(async move {
        let factory = SandboxFactory::open(&home).await?;
        let checkpoints = factory.plan("p").await?.checkpoints();
        for _ in 0..205 {
            checkpoints.create_checkpoint(CheckpointOptions::default()).await?;
        }
        assert!(factory.gc(GcOptions::default()).await?.checkpoints.is_empty());
        let frugal = SandboxFactory::builder(&home).policy(|_| Ok(keeping(1))).open().await?;
        assert!(frugal.gc(GcOptions::default()).await?.checkpoints.is_empty());
        Ok(())
    });
    assert_eq!(world.sh("retake log | wc -l"), "206");
}

fn keeping(checkpoints: usize) -> Policy {
    let mut policy = Policy::default();
    policy.checkpoints = checkpoints;
    policy
}

fn a_program_s_limits_hold_for_the_command() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let factory = SandboxFactory::builder(&home).policy(|_| Ok(keeping(10))).open().await?;
        let checkpoints = plan_on(&factory, &project).await?.checkpoints();
        for _ in 0..5 {
            checkpoints.create_checkpoint(CheckpointOptions::default()).await?;
        }
        Ok(())
    });
    let collected = world.json("RETAKE_RETENTION_CHECKPOINTS=1 retake gc --json");
    assert_eq!(collected["dropped_checkpoints"], serde_json::json!([]));
}

fn a_program_s_rollback_keeps_the_installed_hook() {
    let world =
        World::with("retake plan new --name p --in-place; retake hook install claude; touch new");
    let home = world.home.clone();
    run(async move {
        let plan = SandboxFactory::open(&home).await?.plan("p").await?;
        plan.checkpoints().rollback_to("base", RollbackOptions::default()).await.map(drop)
    });
    assert_eq!(
        world.sh("ls -A; grep -l 'hook pre' .claude/*"),
        ".claude\n.claude/settings.local.json"
    );
}

fn a_confirmed_apply_writes_only_what_was_shown() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        let mut dry_run = ApplyOptions::default();
        dry_run.dry_run = true;
        plan.run(shell("echo seen > f")).await?;
        let shown = plan.apply(dry_run.clone()).await?;
        plan.run(shell("echo unseen > f")).await?;
        let refused = plan.as_confirmed(&shown).apply(ApplyOptions::default()).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::Busy);
        assert!(!project.join("f").exists());
        let shown = plan.apply(dry_run).await?;
        plan.run(shell("touch f m.pyc")).await?;
        plan.as_confirmed(&shown).apply(ApplyOptions::default()).await.map(drop)
    });
    assert_eq!(world.sh("cat f"), "unseen");
}
