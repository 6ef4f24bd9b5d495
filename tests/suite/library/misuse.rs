//! Calls that are wrong, or come at a bad time.

use libtest_mimic::Trial;
use retake::*;

use super::{plan_on, run, shell};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_wrong_argument_is_an_error_of_its_kind,
        an_error_names_its_resource_and_path,
        handles_print_what_they_stand_for,
        an_interrupted_factory_saves_nothing_more,
        requests_that_make_no_sense_are_refused,
    ]
}

fn a_wrong_argument_is_an_error_of_its_kind() {
    let world = World::with("echo old > f");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let factory = SandboxFactory::open(&home).await?;
        let empty = factory.create_plan(PlanRequest::new(Vec::<Resource>::new())).await;
        assert_eq!(empty.unwrap_err().to_string(), "a plan needs at least one resource");

        let plan = plan_on(&factory, &project).await?;
        let running = plan.spawn(shell("exec sleep 600")).await?;
        assert_eq!(running.signal(9999).unwrap_err().kind(), ErrorKind::InvalidInput);
        running.signal(15)?;
        assert_eq!(running.wait().await?.exit_code, 143);

        for (resource, path, kind) in
            [("projekt", "f", ErrorKind::NotFound), ("project", "../f", ErrorKind::InvalidInput)]
        {
            let mut options = RollbackOptions::default();
            options.paths.push(ResourcePath::new(resource, path));
            let refused = plan.checkpoints().rollback_to("base", options).await;
            assert_eq!(refused.unwrap_err().kind(), kind);
        }
        let diff = plan.diff(DiffOptions::default()).await?;
        let stranger = Change::new("other", "f", ChangeKind::Added);
        assert_eq!(diff.patch(&stranger).await.unwrap_err().kind(), ErrorKind::InvalidInput);

        plan.purge().await?;
        assert_eq!(
            plan.info().await.unwrap_err().to_string(),
            format!("plan {} was purged", plan.id())
        );
        Ok(())
    });
}

fn an_error_names_its_resource_and_path() {
    let world = World::with("echo old > f");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let plan = plan_on(&SandboxFactory::open(&home).await?, &project).await?;
        let deep = shell("mkdir -p $(yes d/ | head -n 1030 | tr -d '\\n')");
        let error = plan.run(deep).await.unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with("the command ended with code 0, but its work is not saved")
        );
        assert_eq!(error.resource(), Some("project"));
        assert!(error.path().unwrap().ends_with("project/d/d/d"));
        plan.purge().await
    });
}

fn handles_print_what_they_stand_for() {
    let world = World::with("");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let builder = SandboxFactory::builder(&home);
        assert_eq!(format!("{builder:?}"), format!("FactoryBuilder {{ home: {home:?}, .. }}"));
        let factory = builder.open().await?;
        assert_eq!(format!("{factory:?}"), format!("SandboxFactory({home:?})"));
        let plan = plan_on(&factory, &project).await?;
        assert!(format!("{plan:?}").contains(plan.id().as_str()));
        let diff = plan.diff(DiffOptions::default()).await?;
        assert_eq!(format!("{diff:?}"), "PlanDiff { changes: [], .. }");
        let content = plan.checkpoints().get("base").await?.sandboxes[0].state.content[0];
        assert_eq!(format!("{content:?}"), content.to_string());
        Ok(())
    });
}

fn an_interrupted_factory_saves_nothing_more() {
    let world = World::with("echo old > f");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let factory = SandboxFactory::open(&home).await?;
        let checkpoints = plan_on(&factory, &project).await?.checkpoints();
        assert!(!factory.interrupt());
        let error = checkpoints.create_checkpoint(CheckpointOptions::default()).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.hint()),
            (ErrorKind::Interrupted, "Run it again when you are ready.")
        );
        assert_eq!(checkpoints.list(&[]).await?.len(), 1);
        Ok(())
    });
}

fn requests_that_make_no_sense_are_refused() {
    let world = World::with("mkdir a b");
    let (home, project) = (world.home.clone(), world.project.clone());
    run(async move {
        let factory = SandboxFactory::open(&home).await?;
        let plan = plan_on(&factory, &project.join("a")).await?;
        let other = detect(project.join("b")).await?;
        let error = plan.add_resource(other.clone().into()).await.unwrap_err();
        assert!(error.to_string().ends_with("can gain a resource"), "{error}");

        let mut request = PlanRequest::new([other.clone()]);
        request.surroundings.network = Network::Private;
        request.surroundings.publish = vec![0];
        assert_eq!(
            factory.create_plan(request).await.unwrap_err().to_string(),
            "there is no port 0"
        );

        let both = PlanRequest::new([detect(project.join("a")).await?, other]);
        let mut dry_run = ApplyOptions::default();
        dry_run.dry_run = true;
        let shown = factory.create_plan(both).await?.apply(dry_run).await?;
        let error = plan.as_confirmed(&shown).apply(ApplyOptions::default()).await.unwrap_err();
        assert!(error.to_string().contains("the confirmation is of another plan"), "{error}");
        Ok(())
    });
}
