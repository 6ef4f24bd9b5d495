//! Stopping one operation, and no other.

use libtest_mimic::Trial;
use retake::{ApplyOptions, Cancellation, ErrorKind, Phase, PlanStatus, SandboxFactory};

use super::{plan_on, run, shell};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![a_cancelled_apply_changes_nothing_and_stops_no_other, a_wait_for_a_lock_is_cancelled]
}

fn a_wait_for_a_lock_is_cancelled() {
    let world = World::with("");
    let home = world.home.clone();
    let project = world.project.clone();
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        let lock = std::fs::File::create(home.join(format!("locks/plan-{}", plan.id()))).unwrap();
        lock.lock().unwrap();
        let cancellation = Cancellation::default();
        cancellation.cancel();
        let stopped = cancellation.run(plan.apply(ApplyOptions::default())).await;
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
        Ok(())
    });
}

fn a_cancelled_apply_changes_nothing_and_stops_no_other() {
    let world = World::with("mkdir one two; echo old | tee one/f one/g two/f");
    let home = world.home.clone();
    let one = world.project.join("one");
    let two = world.project.join("two");
    run(async move {
        let factory = SandboxFactory::open(&home).await?;
        let mut ids = Vec::new();
        for directory in [&one, &two] {
            let plan = plan_on(&factory, directory).await?;
            plan.run(shell("echo new | tee f g > /dev/null")).await?;
            ids.push(plan.id().clone());
        }

        // The request comes while the first file is being written, whichever plan's that is.
        let cancellation = Cancellation::default();
        let button = cancellation.clone();
        let builder = SandboxFactory::builder(&home).on_progress(move |progress| {
            if progress.phase == Phase::Writing {
                button.cancel();
            }
        });
        let factory = builder.open().await?;
        let cancelled = factory.plan(ids[0].as_str()).await?;
        let other = factory.plan(ids[1].as_str()).await?;
        let (stopped, applied) = tokio::join!(
            cancellation.run(cancelled.apply(ApplyOptions::default())),
            other.apply(ApplyOptions::default()),
        );

        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
        assert_eq!(applied?.changes.len(), 2);
        assert_eq!(std::fs::read_dir(&one).unwrap().count(), 2);
        for name in ["f", "g"] {
            assert_eq!(std::fs::read_to_string(one.join(name)).unwrap(), "old\n");
        }
        assert_eq!(cancelled.info().await?.status, PlanStatus::Active);
        cancelled.apply(ApplyOptions::default()).await?;
        Ok(())
    });
    assert_eq!(world.sh("cat one/f one/g two/f two/g"), "new\nnew\nnew\nnew");
}
