//! What a plan's commands make through its socket: volumes, images, and containers beside clones.

use libtest_mimic::Trial;

use super::socket::with_plan;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_new_volume_is_named_and_that_of_the_plan_is_its_clone,
        a_commit_is_of_the_clone_and_a_real_image_is_not_pushed,
        a_new_container_shares_the_network_of_the_clone,
        no_network_is_refused_in_place,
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
