//! What a program needs that runs an agent itself, as the Python package does.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use libtest_mimic::Trial;
use retake::{CheckpointOptions, GcOptions, Policy, Result, RollbackOptions, SandboxFactory};
use retake_project::{OpenOptions, ProjectContext, SelectedPlan, step_label};

use super::{labels, plan_on, run, shell};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_turn_that_a_program_marks_is_undone_by_the_command,
        a_program_s_prompt_is_left_out_if_config_asks_for_that,
        a_held_checkpoint_outlives_retention,
        plumbing_has_no_checkpoints_around_it,
        unsaved_work_gets_the_handle_s_metadata,
    ]
}

async fn open_context(home: PathBuf) -> Result<ProjectContext> {
    ProjectContext::open(OpenOptions {
        home,
        binary: env!("CARGO_BIN_EXE_retake-under-test").into(),
        rehash: false,
        on_progress: Box::new(drop),
        on_notice: Arc::new(|_| ()),
    })
    .await
}

/// One turn of an agent that writes the file `agents`, after the user has written `mine`.
fn record_turn(world: &World, prompt: &'static str) {
    world.sh("retake checkpoint; echo mine > mine");
    let id = crate::support::text(&world.json("retake plan list --json")["plans"][0]["id"]);
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let context = open_context(home).await?;
        let selected = SelectedPlan::named(context.factory.plan(&id).await?).await?;
        let mut step = CheckpointOptions::labelled(step_label("write\nthe file"));
        step.metadata = context.begin_turn(&selected, "session", prompt).await?;
        std::fs::write(project.join("agents"), "").unwrap();
        selected.plan.checkpoints().create_checkpoint(step).await.map(drop)
    });
}

fn a_turn_that_a_program_marks_is_undone_by_the_command() {
    let world = World::with("");
    record_turn(&world, "add a file");
    world.run("retake log").exits(0).says("add a file").says("write the file");
    world.sh("retake undo --turn --yes");
    assert_eq!(world.sh("ls"), "mine");
}

fn a_program_s_prompt_is_left_out_if_config_asks_for_that() {
    let world = World::with(r"printf '[hooks]\nprompts = false' > retake.toml");
    record_turn(&world, "a private thought");
    let log = world.run("retake log --json").exits(0).says("write the file");
    assert!(!log.stdout.contains("private"), "{log}");
}

fn a_held_checkpoint_outlives_retention() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let mut policy = Policy::default();
        policy.checkpoints = 1;
        let factory = SandboxFactory::builder(&home).policy(move |_| Ok(policy)).open().await?;
        let plan = plan_on(&factory, &project).await?;
        for name in ["held", "loose", "last"] {
            let mut options = CheckpointOptions::labelled(name);
            options.automatic = true;
            plan.run(shell(&format!("touch {name}")).checkpoint(options)).await?;
            if name == "held" {
                plan.checkpoints().hold(name, "start").await?;
            }
        }
        factory.gc(GcOptions::default()).await?;
        assert_eq!(labels(&plan).await?, ["held", "last"]);
        let held = plan.checkpoints().get("held").await?;
        assert_eq!(plan.info().await?.metadata["start"], held.id.to_string());
        Ok(())
    });
}

fn plumbing_has_no_checkpoints_around_it() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        assert_eq!(plan.run(shell("touch a").plumbing()).await?.exit_code, 0);
        assert_eq!(plan.checkpoints().list(&[]).await?.len(), 1);
        assert_eq!(plan.run(shell("test -f a").plumbing()).await?.exit_code, 0);
        Ok(())
    });
    assert_eq!(world.sh("ls"), "");
}

fn unsaved_work_gets_the_handle_s_metadata() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let metadata = BTreeMap::from([("author".to_owned(), "agent".to_owned())]);
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        let plan = plan.with_work_metadata(metadata);
        plan.run(shell("touch a").plumbing()).await?;
        plan.checkpoints().rollback_to("base", RollbackOptions::default()).await?;
        let all = plan.checkpoints().list(&[]).await?;
        let marked = all.iter().filter(|checkpoint| checkpoint.metadata.contains_key("author"));
        assert_eq!(marked.count(), 1, "{all:#?}");
        Ok(())
    });
}
