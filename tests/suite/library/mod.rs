//! The library, as a program uses it.

mod cancellation;
mod commands;
mod front_ends;
mod hosting;
mod misuse;

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use libtest_mimic::Trial;
use retake::{backend::*, *};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::{World, wait_until};

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        a_plan_outlives_its_handles,
        retention_runs_in_a_task_of_the_caller_s,
        a_command_can_be_piped_timed_out_and_killed_with_its_children,
        a_dropped_apply_still_ends_whole,
        a_downstream_backend_joins_the_same_apply,
    ];
    tests.extend(cancellation::tests());
    tests.extend(commands::tests());
    tests.extend(front_ends::tests());
    tests.extend(hosting::tests());
    tests.extend(misuse::tests());
    tests
}

/// Runs a test's body as a spawned task, which also shows that every future is `Send`.
fn run(body: impl Future<Output = Result<()>> + Send + 'static) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(body)).unwrap().unwrap();
}

async fn plan_on(factory: &SandboxFactory, project: &Path) -> Result<Plan> {
    factory.create_plan(PlanRequest::new([detect(project).await?])).await
}

async fn labels(plan: &Plan) -> Result<Vec<String>> {
    let all = plan.checkpoints().list(&[]).await?;
    Ok(all.into_iter().filter_map(|checkpoint| checkpoint.label).collect())
}

fn shell(script: &str) -> Command {
    Command::new("sh").args(["-c", script])
}

fn a_plan_outlives_its_handles() {
    let world = World::with("echo one > f; mkdir -m 755 $RETAKE_HOME");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let bytes = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&bytes);
        let factory = SandboxFactory::builder(&home).on_progress(move |step| {
            counter.fetch_add(step.bytes, Ordering::Relaxed);
        });
        let plan = plan_on(&factory.open().await?, &project).await?;
        assert!(bytes.load(Ordering::Relaxed) >= 4);
        plan.run(shell("echo two > f")).await?;
        let checkpoint = plan.checkpoints().create_checkpoint(CheckpointOptions::default()).await?;
        drop(plan);

        let plan = SandboxFactory::open(&home).await?.plan(&checkpoint.plan_id).await?;
        assert_eq!(plan.run(shell("rm f; exit 3")).await?.exit_code, 3);
        let outcome =
            plan.checkpoints().rollback_to(&checkpoint.id, RollbackOptions::default()).await?;
        assert_eq!(outcome.changes, [Change::new("project", "f", ChangeKind::Added)]);
        plan.apply(ApplyOptions::default()).await?;
        assert_eq!(
            plan.discard(WriteOptions::default()).await.unwrap_err().kind(),
            ErrorKind::Closed
        );
        Ok(())
    });
    assert_eq!(world.sh("cat f; stat -c %a $RETAKE_HOME"), "two\n700");
}

fn retention_runs_in_a_task_of_the_caller_s() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let mut policy = Policy::default();
        policy.checkpoints = 1;
        let factory = SandboxFactory::builder(&home).policy(move |_| Ok(policy)).open().await?;
        let checkpoints = plan_on(&factory, &project).await?.checkpoints();
        let first = checkpoints.create_checkpoint(CheckpointOptions::default()).await?;
        for _ in 0..1000 {
            checkpoints.create_checkpoint(CheckpointOptions::default()).await?;
            if checkpoints.get(&first.id).await.is_err() {
                return checkpoints.get("base").await.map(drop);
            }
        }
        panic!("no checkpoint was dropped")
    });
}

fn a_command_can_be_piped_timed_out_and_killed_with_its_children() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        let command = shell("read name; touch $name; (setsid sleep 600 & echo $!); sleep 600");
        let mut running = plan.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped())).await?;
        running.take_stdin().unwrap().write_all(b"piped\n").await.unwrap();
        let child = BufReader::new(running.take_stdout().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .unwrap();
        assert!(tokio::time::timeout(Duration::from_millis(50), running.ended()).await.is_err());

        running.kill().await?;
        let finished = running.wait().await?;
        assert_eq!(
            (finished.exit_code, finished.changes),
            (137, vec![Change::new("project", "piped", ChangeKind::Added)])
        );
        wait_until("the child is gone", || {
            std::fs::read(format!("/proc/{child}/cmdline")).unwrap_or_default().is_empty()
        });
        Ok(())
    });
}

fn a_dropped_apply_still_ends_whole() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        plan.run(shell("seq 500 | xargs touch")).await?;
        tokio::time::timeout(Duration::from_millis(5), plan.apply(ApplyOptions::default()))
            .await
            .ok();
        // This waits for the plan's lock.
        plan.diff(DiffOptions::default()).await?;
        assert_eq!(plan.info().await?.status, PlanStatus::Applied);
        Ok(())
    });
    assert_eq!(world.sh("ls -A | wc -l"), "500");
}

/// A strategy for one number, kept as the original's and the sandbox's value. It refuses
/// to write a negative one.
#[derive(Clone, Default)]
struct Counter(Arc<Mutex<[i64; 2]>>);

impl Counter {
    fn state(value: &Value) -> SavedState {
        let mut state = SavedState::default();
        state.data = value.clone();
        state
    }

    fn set(&self, staged: &Value, key: &str) {
        self.0.lock().unwrap()[usize::from(staged["side"] == "sandbox")] =
            staged[key].as_i64().unwrap();
    }
}

#[async_trait]
impl Backend for Counter {
    fn strategy(&self) -> SandboxStrategy {
        SandboxStrategy::Custom("twin".into())
    }

    fn resource_types(&self) -> Vec<ResourceType> {
        vec![ResourceType::Custom("counter".into())]
    }

    async fn probe(&self, _: &SandboxRequest) -> Result<()> {
        Ok(())
    }

    async fn reserve(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        Ok(SandboxRecord::new(request, self.strategy(), Location::Address("twin".into())))
    }

    async fn create(&self, _: &SandboxRecord, _: Option<&SavedState>) -> Result<SavedState> {
        self.save(Side::Original).await
    }

    async fn open(&self, _: &SandboxRecord) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(self.clone()))
    }

    async fn destroy(&self, _: &SandboxRecord) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Sandbox for Counter {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn exists(&self) -> Result<bool> {
        Ok(true)
    }

    async fn save(&self, side: Side) -> Result<SavedState> {
        Ok(Self::state(&json!(self.0.lock().unwrap()[usize::from(side == Side::Sandbox)])))
    }

    async fn diff(&self, _: &SavedState, _: &SavedState, _: &[PathBuf]) -> Result<Diff> {
        let mut diff = Diff::default();
        (diff.changes, diff.difference) =
            (vec![Change::new("count", "value", ChangeKind::Modified)], Difference::Real);
        Ok(diff)
    }

    async fn patch(&self, _: &SavedState, _: &SavedState, _: &Change) -> Result<Patch> {
        Ok(Patch::Text(Vec::new()))
    }

    async fn prepare(&self, transition: Transition) -> Result<Prepared> {
        let (Goal::Restore(target) | Goal::Merge { incoming: target, .. }) = transition.goal;
        let mut prepared = Prepared::default();
        prepared.staged =
            json!({"side": transition.side, "from": transition.present.data, "to": target.data});
        Ok(prepared)
    }

    async fn commit(&self, staged: &Value) -> Result<Committed> {
        if staged["to"].as_i64() < Some(0) {
            return Err(Error::new(ErrorKind::Io, "negative"));
        }
        self.set(staged, "to");
        Ok(Self::state(&staged["to"]).into())
    }

    async fn undo(&self, staged: &Value) -> Result<()> {
        self.set(staged, "from");
        Ok(())
    }

    async fn export(&self, _: &SavedState, _: &Path) -> Result<()> {
        panic!("the capabilities rule this out")
    }
}

fn a_downstream_backend_joins_the_same_apply() {
    let world = World::with("echo old > f");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let counter = Counter::default();
        let factory = SandboxFactory::builder(&home).backend(counter.clone()).open().await?;
        let number = Resource::new(
            ResourceType::Custom("counter".into()),
            Location::Address("count".into()),
        );
        let plan = factory.create_plan(PlanRequest::new([detect(&project).await?, number])).await?;
        assert_eq!(plan.info().await?.sandboxes[1].strategy.to_string(), "custom:twin");
        assert_eq!(
            plan.export("base", home.join("out")).await.unwrap_err().kind(),
            ErrorKind::Unsupported
        );

        plan.run(shell("echo new > f")).await?;
        counter.0.lock().unwrap()[1] = -1;
        assert_eq!(
            plan.apply(ApplyOptions::default()).await.unwrap_err().to_string(),
            "the apply changed nothing: negative"
        );
        assert_eq!(std::fs::read(project.join("f")).unwrap(), b"old\n");

        counter.0.lock().unwrap()[1] = 5;
        plan.apply(ApplyOptions::default()).await?;
        assert_eq!(counter.0.lock().unwrap()[0], 5);
        Ok(())
    });
    assert_eq!(world.sh("cat f"), "new");
    world.run("retake plan list").exits(0).says("custom:twin");
}
