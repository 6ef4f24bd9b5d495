//! What a plan's commands make through its socket: volumes, images, and containers beside clones.

use libtest_mimic::Trial;
use retake::{Command, SandboxFactory};

use super::socket::with_plan;
use crate::support::{block_on, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_new_volume_is_named_and_that_of_the_plan_is_its_clone,
        a_commit_is_of_the_clone_and_a_real_image_is_not_pushed,
        a_new_container_shares_the_network_of_the_clone,
        no_network_is_refused_in_place,
        other_ways_to_an_original_are_refused,
        a_network_of_compose_is_the_plans_own,
        a_command_that_is_left_in_a_clone_is_killed,
        events_name_a_clone_as_its_original,
        a_command_in_a_container_takes_a_directory_and_no_hiding,
    ]
}

fn a_new_volume_is_named_and_that_of_the_plan_is_its_clone() {
    let testbed = with_plan(
        "docker run --rm -v $N-store:/data $IMAGE true; docker volume create $N-other",
        ". volume:$N-store",
    );
    let made = testbed.exec(
        "for name in store other new; do docker volume create $N-$name; done | sed s/$N-// | xargs
         docker volume create --label com.docker.compose.project=$N $N-private >&2
         docker run --rm -v $N-store:/data $IMAGE rm /data/seed",
    );
    assert_eq!(made, "store other new");
    assert_eq!(testbed.sh("docker run --rm -v $N-store:/data $IMAGE ls /data"), "seed");
    testbed.run("docker volume inspect $N-private").exits(1);
    let closed = testbed.run("retake plan discard p --yes").exits(0).says("-new");
    assert!(!closed.to_string().contains("-other"), "{closed}");
    testbed.plan("purge", "");
    assert_eq!(
        testbed.sh("docker volume ls -q | grep $N- | sed s/$N-// | xargs"),
        "new other store"
    );
}

fn a_commit_is_of_the_clone_and_a_real_image_is_not_pushed() {
    let testbed =
        with_plan("docker tag $IMAGE $N-app; $RUN --name $N-it $N-app", ". container:$N-it");
    let inside = |script: &str| {
        testbed.run(&format!("retake plan exec p --in project -- sh -ec '{script}'"))
    };
    let committed = inside(
        "docker exec $N-it touch /etc/clone; docker commit $N-it $N-app >&2
         docker save $N-app | wc -c >&2; docker run --rm $N-app ls /etc/clone",
    );
    assert_eq!(committed.exits(0).stdout, "/etc/clone\n");
    testbed.run("docker run --rm $N-app ls /etc/clone").exits(1);
    inside("docker push $N-app:latest").exits(1).says("would push the real image");
    testbed.plan("purge", "");
}

fn a_new_container_shares_the_network_of_the_clone() {
    let testbed = with_plan("$RUN --name $N-it $IMAGE httpd -f -h /data", ". container:$N-it");
    let script = r#"docker exec $N-it sh -c "echo clone > /data/seed"
        docker run --rm --network container:$N-it $IMAGE wget -qO- http://127.0.0.1/seed
        docker run --rm --link $N-it:it $IMAGE wget -qO- http://it/seed
        docker run --rm --pid container:$N-it $IMAGE cat /proc/1/root/data/seed"#;
    let seen = testbed.sh(&format!("retake plan exec p --in project -- sh -ec '{script}'"));
    assert_eq!(seen, "clone\nclone\nclone");
}

fn no_network_is_refused_in_place() {
    let testbed = with_plan("$RUN --name $N-it $IMAGE", "container:$N-it --in-place");
    testbed
        .run("retake plan exec p --no-network -- touch /ran")
        .exits(125)
        .says("would take the real container");
    testbed.run("docker exec $N-it ls /ran").exits(1);
}

fn other_ways_to_an_original_are_refused() {
    let testbed =
        with_plan("docker run --name $N-user -v $N-store:/data $IMAGE true", ". volume:$N-store");
    let service = r#"{"TaskTemplate": {"ContainerSpec": {"Mounts": [{}]}}}"#;
    let post = "curl -sS --unix-socket /var/run/docker.sock -H 'Content-Type: application/json'";
    for (request, phrase) in [
        ("docker rm --volumes $N-user", "-store"),
        ("docker start $N-user", "would write the real volume"),
        (
            "docker run --rm -v $(docker info -f '{{.DockerRootDir}}'):/all $IMAGE true",
            "holds the files of",
        ),
        (
            &format!("{post} http://engine/services/create -d '{service}' --fail-with-body"),
            "a swarm service",
        ),
    ] {
        let output = testbed.attempt_inside(request).says(phrase);
        assert_ne!(output.code, Some(0), "{output}");
    }
    assert_eq!(testbed.sh("docker run --rm --volumes-from $N-user $IMAGE ls /data"), "seed");
}

fn a_network_of_compose_is_the_plans_own() {
    let testbed = with_plan(
        "docker network create $N-net; $RUN --name $N-it --network $N-net $IMAGE",
        ". container:$N-it",
    );
    let plan = testbed.plan("show", "");
    let script = "! docker network create $N-net 2>/dev/null
        docker network create --label com.docker.compose.project=$N $N-made >&2
        docker network inspect -f {{.Name}} $N-made; docker ps -n 1 -f name=$N-it --format {{.Names}}";
    let seen = testbed.sh(&format!("retake plan exec p --in project -- sh -ec '{script}'"));
    assert_eq!(seen, testbed.sh("echo $N-made; echo $N-it"));
    testbed.run("docker network inspect $N-made").exits(1);
    testbed.plan("purge", "");
    assert_eq!(testbed.leftovers(&plan), "");
}

fn a_command_that_is_left_in_a_clone_is_killed() {
    let testbed = with_plan("$RUN --name $N-it $IMAGE", "container:$N-it");
    let is_running = || testbed.sh("docker top $(retake plan path p)").contains("sleep 987");
    let mut command = testbed.command("exec retake plan exec p -- sleep 987 2>/dev/null");
    let mut running = command.spawn().unwrap();
    wait_until("the command runs", is_running);
    testbed
        .run("retake plan exec p --no-network -- true")
        .exits(125)
        .says("another command is running with the network");
    testbed.sh("retake plan kill p");
    assert!(!running.wait().unwrap().success());
    assert!(!is_running());
}

fn events_name_a_clone_as_its_original() {
    let testbed = with_plan("$RUN --name $N-it $IMAGE", ". container:$N-it");
    let seen = testbed.exec(
        "since=$(date +%s); docker exec $N-it true; sleep 1
         docker events --since $since --until $(date +%s) -f event=exec_die -f name=$N-it \
             --format '{{.Actor.Attributes.name}}'",
    );
    assert_eq!(seen, testbed.sh("echo $N-it"));
}

fn a_command_in_a_container_takes_a_directory_and_no_hiding() {
    let testbed = with_plan("$RUN --name $N-it $IMAGE", ". container:$N-it --hide f");
    testbed
        .run("retake plan exec p --in $N-it -- true")
        .exits(125)
        .says("`--hide` does not reach into a container");

    testbed.sh("retake plan new container:$N-it --name q");
    let finished = block_on(async {
        let plan = SandboxFactory::open(&testbed.home).await?.plan("q").await?;
        plan.run(Command::new("touch").arg("new").current_dir("etc/conf.d")).await
    });
    assert_eq!(finished.unwrap().changes[0].path, *"etc/conf.d/new");
}
