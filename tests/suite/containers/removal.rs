//! A container or a volume that is removed while an in-place plan protects it.

use libtest_mimic::Trial;

use super::{
    Testbed,
    replacement::{assert_looks_like, visible},
};
use crate::support::{AFTER_WRITING, changes, killed_at, require_program, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_removed_container_is_a_state_to_leave_and_to_return_to,
        what_compose_took_down_comes_back_with_its_network_and_volume,
        a_removed_volume_is_a_state_to_leave_and_to_return_to,
        a_killed_return_is_taken_back,
        a_volume_that_comes_back_into_use_has_its_losses_listed,
        a_checkpoint_restores_a_volume_that_was_gained_before_it,
        a_renamed_container_gets_no_twin,
        a_killed_return_takes_its_network_away_again,
        no_fork_starts_from_a_state_without_the_container,
        an_isolated_plan_says_that_its_original_is_gone,
        what_was_saved_without_a_description_comes_back,
    ]
}

fn a_removed_container_is_a_state_to_leave_and_to_return_to() {
    let testbed = Testbed::new(
        "echo 1 > f; $RUN --name $N-it -e MODE=real -l mine=yes --restart unless-stopped -v $N-named:/named $IMAGE
         docker exec $N-it sh -c 'echo own | tee /own /data/own /named/own; rm /etc/motd'
         retake plan new . container:$N-it --name p --in-place",
    );
    let before = visible(&testbed);
    testbed
        .sh("echo 2 > f; docker exec $N-it sh -c 'echo late > /named/late'; docker rm -fv $N-it");
    let gone = testbed.checkpoint();
    assert_eq!(testbed.plan("show", "")["status"], "active");
    assert_eq!(
        testbed.diff(),
        ["modified f", "deleted .", "deleted data/own", "deleted data/seed", "added named/late"]
    );
    testbed.run("retake plan diff p").exits(0).says("the container itself");
    testbed.run("retake plan exec p --in $N-it -- true").exits(125).says("brings it back");

    let listing = "cat /own /data/own /named/*; ls /etc/motd 2>/dev/null || echo none";
    testbed.attempt("rollback", "base").exits(0).says("is made again");
    assert_eq!(testbed.within("$N-it", listing), "own\nown\nown\nnone");
    assert_looks_like(&testbed, &before);
    assert_eq!((testbed.sh("cat f"), testbed.diff()), ("1".into(), vec![]));

    let anonymous = testbed.inspect(
        "$N-it",
        r#"{{range .Mounts}}{{if eq .Destination "/data"}}{{.Name}}{{end}}{{end}}"#,
    );
    testbed.attempt("rollback", &gone).exits(0).says("is removed");
    testbed.run("docker container inspect $N-it").exits(1);
    testbed.run(&format!("docker volume inspect {anonymous}")).exits(1);
    assert_eq!(
        testbed.sh("docker run --rm --network none -v $N-named:/v $IMAGE cat /v/late"),
        "late"
    );
    assert!(changes(&testbed.plan("rollback", &format!("{gone} --dry-run"))).is_empty());

    let plan = testbed.plan("show", "");
    testbed.plan("discard", "");
    assert_eq!(testbed.within("$N-it", listing), "own\nown\nown\nnone");
    assert_looks_like(&testbed, &before);
    assert_eq!(testbed.leftovers(&plan), "");
}

fn what_compose_took_down_comes_back_with_its_network_and_volume() {
    require_program("docker-compose");
    let testbed = Testbed::new(
        r#"cat > compose.yml <<END
version: "3.7"
services:
  web: {image: $IMAGE, container_name: $N-it, stop_grace_period: 0s, volumes: ["data:/data"]}
volumes:
  data: {name: $N-data}
networks:
  default: {name: $N-net, internal: true}
END
        docker-compose -f compose.yml -p $N up -d; docker exec $N-it touch /data/own
        retake plan new . container:$N-it --name p --in-place"#,
    );
    let (compose, before) = ("docker-compose -f compose.yml -p $N", visible(&testbed));
    testbed.sh(&format!("retake plan exec p -- {compose} down -v"));
    testbed.run("RETAKE_PLAN=p retake undo --yes").exits(0).says("network").says("made again");
    assert_eq!(testbed.within("$N-it", "ls /data"), "own\nseed");
    assert_looks_like(&testbed, &before);
    assert_eq!(testbed.sh("docker network inspect -f '{{.Internal}}' $N-net"), "true");
    assert_eq!(testbed.sh(&format!("{compose} ps -q")), testbed.inspect("$N-it", "{{.Id}}"));
}

fn a_removed_volume_is_a_state_to_leave_and_to_return_to() {
    let inside = "docker run --rm --network none -v $N-it:/v -w /v $IMAGE";
    let testbed = Testbed::new(&format!(
        "docker volume create --label mine=yes $N-it; {inside} sh -c 'echo own > f; ln f g; chown 7 .'
         retake plan new volume:$N-it --name p --in-place; docker volume rm $N-it"
    ));
    let assert_back = || {
        assert_eq!(testbed.sh("docker volume inspect -f '{{.Labels.mine}}' $N-it"), "yes");
        assert_eq!(
            testbed.sh(&format!("{inside} sh -c 'cat f; stat -c %h g; stat -c %u .'")),
            "own\n2\n7"
        );
    };
    assert_eq!(testbed.diff(), ["deleted .", "deleted f", "deleted g"]);
    testbed.attempt("rollback", "base -- f").exits(1).says("does not exist in one of the states");
    let gone = text(&testbed.plan("rollback", "base")["saved_checkpoint_id"]);
    assert_back();

    testbed.sh("docker create --name $N-user -v $N-it:/data $IMAGE");
    testbed.attempt("rollback", &gone).exits(4).says("-user has it");
    testbed.sh("docker rm $N-user");
    testbed.plan("rollback", &gone);
    testbed.run("docker volume inspect $N-it").exits(1);
    testbed.plan("apply", "");
    testbed.plan("revert", "");
    assert_back();
}

fn a_killed_return_is_taken_back() {
    let testbed = Testbed::new(
        "$RUN --name $N-it -v $N-kept:/data -v $N-lost:/lost $IMAGE; docker exec $N-it touch /lost/own
         retake plan new container:$N-it --name p --in-place
         docker exec $N-it mv /data/seed /data/moved; docker rm -f $N-it; docker volume rm $N-lost",
    );
    killed_at(&testbed, AFTER_WRITING, "plan rollback p base");
    testbed.attempt("checkpoint", "").exits(0).says("has been taken back");
    testbed.run("docker container inspect $N-it").exits(1);
    testbed.run("docker volume inspect $N-lost").exits(1);
    assert_eq!(testbed.sh("docker run --rm --network none -v $N-kept:/v $IMAGE ls /v"), "moved");
    testbed.plan("rollback", "base");
    assert_eq!(testbed.within("$N-it", "find /data /lost -type f"), "/data/seed\n/lost/own");
}

fn a_volume_that_comes_back_into_use_has_its_losses_listed() {
    let in_volume = |name| format!("docker run --rm --network none -v $N-{name}:/data $IMAGE");
    let testbed = Testbed::new(&format!(
        "$RUN --name $N-it -v $N-first:/data $IMAGE; retake plan new container:$N-it --name p --in-place
         docker rm -f $N-it; $RUN --name $N-it -v $N-second:/data $IMAGE; docker exec $N-it touch /data/stays
         retake plan checkpoint p; docker rm -f $N-it; {} touch /data/goes",
        in_volume("first")
    ));
    let foreseen = testbed.plan("rollback", "base --dry-run");
    assert_eq!(changes(&foreseen), ["added .", "deleted data/goes"]);
    let done = testbed.attempt("rollback", "base");
    done.exits(0).says("-first is written too").says("-second is left as it is");
    assert_eq!(testbed.within("$N-it", "ls /data"), "seed");
    assert_eq!(testbed.sh(&format!("{} ls /data", in_volume("second"))), "seed\nstays");
    testbed
        .sh("kept=$(retake plan log p | grep 'once stopped' | grep -oE '[0-9a-f]{12}' | head -n 1)
         retake plan export p $kept out; test -n \"$(find out -name goes)\"");
}

fn a_checkpoint_restores_a_volume_that_was_gained_before_it() {
    let testbed = Testbed::new(
        "$RUN --name $N-it -v $N-data:/data $IMAGE; retake plan new . container:$N-it --name p --in-place
         docker rm -f $N-it; $RUN --name $N-it -v $N-data:/data -v $N-more:/more $IMAGE
         docker exec $N-it touch /more/a /more/b",
    );
    let good = testbed.checkpoint();
    testbed.within("$N-it", "rm /more/a /more/b");
    testbed.plan("rollback", &format!("{good} -- $N-it:/more/a"));
    assert_eq!(testbed.within("$N-it", "ls /more"), "a");
    testbed.plan("rollback", &good);
    assert_eq!(testbed.within("$N-it", "ls /more"), "a\nb");

    testbed.attempt("rollback", "base").exits(1).says("remove the container");
    testbed.sh("docker rm -f $N-it");
    testbed.plan("rollback", "base");
    testbed.run("docker exec $N-it ls /more/a").exits(1);
    assert_eq!(testbed.sh("docker run --rm --network none -v $N-more:/v $IMAGE ls /v"), "a\nb");
}

fn a_renamed_container_gets_no_twin() {
    let testbed = Testbed::new(
        "$RUN --name $N-it -v $N-data:/data $IMAGE; retake plan new container:$N-it --name p --in-place
         docker exec $N-it touch /new; docker rename $N-it $N-renamed",
    );
    testbed.attempt("rollback", "base").exits(1).says("-renamed now").says("docker rename");
    testbed.run("docker container inspect $N-it").exits(1);
    testbed.sh("docker rename $N-renamed $N-it");
    testbed.plan("rollback", "base");
    testbed.run("docker exec $N-it ls /new").exits(1);
}

fn a_killed_return_takes_its_network_away_again() {
    let testbed = Testbed::new(
        "docker network create $N-net; $RUN --name $N-it --network $N-net $IMAGE
         retake plan new container:$N-it --name p --in-place
         docker rm -fv $N-it; docker network rm $N-net",
    );
    killed_at(&testbed, AFTER_WRITING, "plan rollback p base");
    testbed.sh("docker network inspect $N-net");
    testbed.attempt("checkpoint", "").exits(0).says("has been taken back");
    testbed.run("docker network inspect $N-net").exits(1);
}

fn no_fork_starts_from_a_state_without_the_container() {
    let testbed = Testbed::new(
        "$RUN --name $N-it $IMAGE; retake plan new container:$N-it --name p --in-place; docker rm -fv $N-it
         retake plan checkpoint p -m gone; retake plan rollback p base",
    );
    testbed.attempt("fork", "gone").exits(1).says("does not exist in the state to start from");
}

fn an_isolated_plan_says_that_its_original_is_gone() {
    let testbed = Testbed::new(
        "$RUN --name $N-it $IMAGE; retake plan new container:$N-it --name p
         retake plan exec p -- touch /work; docker rm -fv $N-it",
    );
    testbed.attempt("apply", "").exits(1).says("retake plan export");
    assert_eq!(testbed.exec("ls /work"), "/work");
}

/// Makes the plan's checkpoints look like those of retake 0.1, which describe no container or volume.
const FORGET_DESCRIPTIONS: &str = r#"sqlite3 $RETAKE_HOME/catalog.db \
    "UPDATE checkpoints SET record = json_remove(record, '\$.sandboxes[0].state.content[1]')""#;

fn what_was_saved_without_a_description_comes_back() {
    require_program("sqlite3");
    let inside = "docker run --rm --network none -v $N-volume:/v $IMAGE";
    let testbed = Testbed::new(&format!(
        "$RUN --name $N-it -e MODE=real $IMAGE; docker exec $N-it touch /own; {inside} touch /v/own
         retake plan new container:$N-it --name p --in-place; retake plan new volume:$N-volume --name v --in-place
         {FORGET_DESCRIPTIONS}; retake plan checkpoint p; docker rm -fv $N-it; docker volume rm $N-volume"
    ));
    testbed.sh("retake plan rollback p base; retake plan rollback v base");
    assert_eq!(testbed.within("$N-it", "echo $MODE; ls /own"), "real\n/own");
    assert_eq!(testbed.sh(&format!("{inside} ls /v")), "own");
}
