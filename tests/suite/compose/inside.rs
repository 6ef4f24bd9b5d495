//! Compose itself, run by a plan's commands.

use libtest_mimic::Trial;

use super::{Compose, for_both_versions, in_real};
use crate::{containers::Testbed, support::User};

pub(super) fn tests() -> Vec<Trial> {
    for_both_versions![
        it_finds_the_clone_of_a_stack_in_the_plan,
        it_never_adopts_a_stack_outside_the_plan,
        it_spares_the_real_stack_s_images_and_external_volumes,
        a_one_off_container_writes_no_more_than_a_clone,
    ]
}

/// The real project's containers, volumes and networks, and what they hold.
fn real_stack(testbed: &Testbed) -> String {
    let listed = testbed.sh("label=label=com.docker.compose.project=$N
        docker ps -aq -f $label | xargs docker inspect -f '{{.Name}} {{.Id}} {{.State.StartedAt}} {{.State.Running}}' | sort
        docker volume ls -q -f $label; docker network ls -q -f $label; cat f");
    listed + &in_real(testbed, "app", "wget -qO- http://store/seed")
}

fn it_finds_the_clone_of_a_stack_in_the_plan(compose: Compose) {
    let testbed = compose.pair();
    let (before, plan) =
        (real_stack(&testbed), testbed.json("retake plan new . compose:. --name p --json"));
    let script = r#"
        ids=$($COMPOSE ps -q); $COMPOSE up -d; test "$($COMPOSE ps -q)" = "$ids"
        $COMPOSE exec -T app rm /app/f; $COMPOSE exec -T store sh -c 'echo clone > /data/seed'
        $COMPOSE run --rm -T app sh -c 'wget -qO- http://store/seed; touch /app/new'
        $COMPOSE restart app; $COMPOSE logs app >/dev/null"#;
    assert_eq!(testbed.exec(script), "clone");
    assert_eq!(testbed.diff(), ["deleted f", "added new", "modified volumes/data/seed"]);

    testbed.attempt_inside("$COMPOSE up -d --force-recreate").says("part of the sandbox of plan");
    testbed.attempt_inside("$COMPOSE down -v").says("part of the sandbox of plan");
    assert_eq!(testbed.exec("$COMPOSE up -d; $COMPOSE exec -T store cat /data/seed"), "clone");
    assert_eq!(real_stack(&testbed), before);
    testbed.plan("purge", "");
    assert_eq!(testbed.leftovers(&plan), "");
}

fn it_never_adopts_a_stack_outside_the_plan(compose: Compose) {
    let testbed = compose.pair();
    in_real(&testbed, "store", "echo precious > /data/seed");
    let (before, plan) = (real_stack(&testbed), testbed.json("retake plan new --name p --json"));
    testbed
        .attempt_inside("$COMPOSE exec -T app rm /app/f")
        .exits(1)
        .says("runs only in the real compose project");
    testbed.exec("$COMPOSE down -v");
    assert_eq!(real_stack(&testbed), before);

    let up = "export PORT=; $COMPOSE up -d; $COMPOSE exec -T app wget -qO- http://store/seed";
    assert_eq!(testbed.exec(&format!("{up}; $COMPOSE exec -T app rm /app/f")), "seed");
    assert_eq!(testbed.diff(), ["deleted f"]);
    assert_eq!(testbed.plan("ps", "")["containers"].as_array().unwrap().len(), 2);
    let again = "export PORT=; $COMPOSE exec -T store sh -c 'echo own > /data/seed'; $COMPOSE up -d --force-recreate";
    assert_eq!(testbed.exec(&format!("{again}; {up}")), "own");
    assert_eq!(testbed.exec(&format!("$COMPOSE down -v; {up}")), "seed");
    assert_eq!(real_stack(&testbed), before);

    testbed
        .run("retake plan discard p")
        .exits(0)
        .says("Stopped the containers")
        .says("until `retake plan purge");
    testbed.plan("purge", "");
    assert_eq!([real_stack(&testbed), testbed.leftovers(&plan)], [before, String::new()]);
}

fn it_spares_the_real_stack_s_images_and_external_volumes(compose: Compose) {
    let project = r#"echo "FROM $IMAGE" > Dockerfile; docker volume create $N-kept
        echo "services: {app: {build: ., image: $N-app, stop_signal: SIGKILL, volumes: ['kept:/kept']}}
volumes: {kept: {external: true, name: $N-kept}}" > docker-compose.yml
        docker tag $IMAGE $N-app; $COMPOSE up -d; retake plan new --name p"#;
    let testbed = compose.testbed(User::current(), Vec::new(), project);
    let image = "docker image inspect -f '{{.Id}}' $N-app";
    let real = testbed.sh(image);
    testbed.exec("echo ENV V=$N >> Dockerfile; $COMPOSE build");
    assert_ne!(testbed.exec(image), real);
    testbed.attempt_inside("$COMPOSE up -d").exits(1).says("is that of the real compose project");
    testbed.exec("$COMPOSE down --rmi all; $COMPOSE down --rmi all");
    assert_eq!([testbed.exec(image), testbed.sh(image)], [real.clone(), real]);
}

fn a_one_off_container_writes_no_more_than_a_clone(compose: Compose) {
    let testbed = compose.pair();
    testbed.sh("retake plan new compose:. --name p");
    let refused = testbed.attempt_inside("$COMPOSE run --rm -T app rm /app/f");
    refused.exits(1).says("Read-only file system");
    testbed.run("retake plan sql p 'SELECT 1'").exits(1).says("--in db -- psql");
}
