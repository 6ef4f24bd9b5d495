//! Where a command starts, what it inherits, and the checkpoint after it.

use libtest_mimic::Trial;
use retake::{CheckpointOptions, ErrorKind, GcOptions, Policy, SandboxFactory};

use super::{labels, plan_on, run, shell};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_command_starts_in_its_directory_or_not_at_all,
        a_command_inherits_only_what_is_named,
        an_automatic_checkpoint_after_a_command_needs_a_change_and_expires,
    ]
}

fn a_command_starts_in_its_directory_or_not_at_all() {
    let world = World::with("mkdir -p a/b");
    let home = world.home.clone();
    let project = world.project.clone();
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        let relative = shell("touch relative").near(project.join("a")).current_dir("b");
        assert_eq!(plan.run(relative).await?.changes[0].path, *"a/b/relative");
        let absolute = shell("touch absolute").current_dir(project.join("a"));
        assert_eq!(plan.run(absolute).await?.changes[0].path, *"a/absolute");
        assert_eq!(plan.run(shell("test $(pwd) = /").current_dir("/")).await?.exit_code, 0);

        let error = plan.run(shell("touch astray").current_dir("a/missing")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert_eq!(error.to_string(), "cannot start a command in a/missing");
        Ok(())
    });
    assert_eq!(world.sh("find . -type f"), "");
}

fn a_command_inherits_only_what_is_named() {
    let world = World::with("");
    let home = world.home.clone();
    let project = world.project.clone();
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        let script = r#"test "$RETAKE_PLAN" && test "$OWN" && test "$HOME""#;
        let with = |name: &str| shell(script).env("OWN", "1").inherit_only(["PATH", name]);
        assert_eq!(plan.run(with("HOME")).await?.exit_code, 0);
        assert_eq!(plan.run(with("OTHER")).await?.exit_code, 1);
        Ok(())
    });
}

fn an_automatic_checkpoint_after_a_command_needs_a_change_and_expires() {
    let world = World::with("");
    let home = world.home.clone();
    let project = world.project.clone();
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        for script in ["true", "touch a"] {
            let mut options = CheckpointOptions::labelled(script);
            options.automatic = true;
            plan.run(shell(script).checkpoint(options)).await?;
        }
        plan.run(shell("touch b").checkpoint(CheckpointOptions::labelled("kept"))).await?;
        plan.run(shell("touch c")).await?;
        assert_eq!(labels(&plan).await?, ["touch a", "kept"]);

        let mut policy = Policy::default();
        policy.checkpoints = 1;
        let strict = SandboxFactory::builder(&home).policy(move |_| Ok(policy)).open().await?;
        strict.gc(GcOptions::default()).await?;
        assert_eq!(labels(&plan).await?, ["kept"]);
        Ok(())
    });
}
