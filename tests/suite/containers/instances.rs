//! What is special about containers.

use libtest_mimic::Trial;

use super::Testbed;
use crate::support::{changes, require_program, text, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_hundred_and_thirty_rollbacks_add_no_layer,
        the_sandbox_takes_no_port_address_or_alias_and_the_result_has_all,
        a_bind_mount_is_redirected_or_read_only,
        a_paused_or_stopped_container_stays_so,
        a_change_to_the_original_is_a_conflict_unless_it_is_temporary,
        what_is_written_while_stopping_is_saved,
        a_database_server_s_files_are_not_mixed,
        a_read_only_root_still_has_its_volumes,
        what_was_emptied_stays_empty_in_the_replacement,
        a_replaced_source_is_mounted_again,
        hard_links_far_apart_survive,
        exec_passes_input_terminal_signals_and_exit_code,
        what_a_stopped_privileged_one_cannot_do_is_said,
        a_checkpoint_waits_its_turn_beside_a_running_command,
    ]
}

const PLAIN: &str = "$RUN --name $N-it $IMAGE; retake plan new container:$N-it --name p";

/// An image can have only 125 layers.
fn a_hundred_and_thirty_rollbacks_add_no_layer() {
    let testbed = Testbed::new(
        "docker create --name $N-it --tmpfs /data --network none $IMAGE; retake plan new container:$N-it --name p",
    );
    testbed.sh("box=$(retake plan path p); echo kept > f; docker cp f $box:/; retake plan checkpoint p -m good
              for round in $(seq 130); do echo $round > f; docker cp f $box:/; retake plan rollback p good; done");
    assert_eq!(testbed.exec("cat /f"), "kept");
    assert_eq!(
        testbed.inspect("$(retake plan path p)", "{{.Image}}"),
        testbed.inspect("$N-it", "{{.Image}}")
    );
}

fn the_sandbox_takes_no_port_address_or_alias_and_the_result_has_all() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let subnet = format!("10.{}.{}", 200 + port % 50, port / 256);
    let testbed = Testbed::new(&format!(
        "docker network create --subnet {subnet}.0/24 $N-front; docker network create --internal $N-back
         $RUN --name $N-it -p 127.0.0.1:{port}:80 --network $N-front --ip {subnet}.9 --network-alias shop --hostname till -e MODE=real \
             -l com.docker.compose.project=mine --restart unless-stopped -v $N-named:/named $IMAGE
         docker network connect --alias stock $N-back $N-it"
    ));
    let description = || {
        let mut found: serde_json::Value =
            serde_json::from_str(&testbed.inspect("$N-it", "{{json .}}")).unwrap();
        let (own_id, networks) =
            (text(&found["Id"])[..12].to_owned(), found["NetworkSettings"]["Networks"].take());
        let network = |(name, network): (&String, &serde_json::Value)| {
            format!(
                "{name} {} {}",
                network["IPAMConfig"]["IPv4Address"],
                network["Aliases"].to_string().replace(&format!(",\"{own_id}\""), "")
            )
        };
        let mut volumes: Vec<String> = found["Mounts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|mount| format!("{} {}", mount["Name"], mount["Destination"]))
            .collect();
        volumes.sort();
        let settings = [
            &found["Config"],
            &found["HostConfig"]["RestartPolicy"],
            &found["NetworkSettings"]["Ports"],
            &found["State"]["Status"],
        ]
        .map(ToString::to_string);
        (networks.as_object().unwrap().iter().map(network).collect::<Vec<_>>(), volumes, settings)
    };
    let (before, id) = (description(), testbed.inspect("$N-it", "{{.Id}}"));
    testbed.sh("retake plan new container:$N-it --name p");
    // Its names are on networks of the plan's own, and one label holds those of its original.
    let mut clone = testbed.json("docker inspect -f '{{json .}}' $(retake plan path p)");
    clone["Config"]["Labels"]["retake.labels"].take();
    let own = format!("retake-{}-", text(&testbed.plan("show", "")["id"]));
    assert!(
        clone["NetworkSettings"]["Networks"]
            .as_object()
            .unwrap()
            .keys()
            .all(|it| it.starts_with(&own))
    );
    let clone = clone.to_string();
    for taken in [
        format!("\"{port}\""),
        format!("\"{subnet}.9\""),
        "mine".into(),
        "built".into(),
        "-named".into(),
    ] {
        assert!(!clone.contains(&taken), "{taken} in {clone}");
    }
    assert_eq!(
        testbed.exec("echo new | tee /new /data/new /named/new >&2; rm /etc/motd; echo $MODE"),
        "real"
    );
    testbed.attempt("apply", "").exits(0).says("so it restarts");
    assert_eq!(description(), before);
    assert_eq!(
        testbed.within(
            "$N-it",
            "cat /new /data/new /named/new; ls /etc/motd 2>/dev/null || echo gone"
        ),
        "new\nnew\nnew\ngone"
    );
    testbed.run(&format!("docker inspect {id}")).exits(1);
}

fn a_bind_mount_is_redirected_or_read_only() {
    let testbed = Testbed::new(
        "mkdir src $ROOT/other; echo 0 | tee src/f $ROOT/other/f; $RUN --name $N-it -v $PWD/src:/app/src -v $ROOT/other:/var/run/other $IMAGE-large",
    );
    testbed
        .run("retake plan new . container:$N-it --name p")
        .exits(0)
        .says("other, which is mounted read-only at /var/run/other");
    let inside = "retake plan exec p --in $N-it --json -- sh -c";
    testbed.run(&format!("{inside} 'echo 1 > /var/run/other/f'")).exits(1).says("Read-only");
    let ran = testbed.json(&format!("{inside} 'echo 1 > /app/src/f; touch /app/new'"));
    assert_eq!(changes(&ran), ["modified src/f", "added app/new"]);
    testbed.plan("rollback", "base");
    assert_eq!(
        testbed.sh("docker exec $(retake plan path p $N-it) cat /app/src/f; cat src/f"),
        "0\n0"
    );
    testbed.plan("rollback", &text(&ran["checkpoint_id"]));
    testbed.plan("apply", "");
    assert_eq!(
        testbed.within("$N-it", "cat /app/src/f; echo 2 > /var/run/other/f; ls /app"),
        "1\nnew\nsrc"
    );
    assert_eq!(testbed.sh("cat src/f $ROOT/other/f"), "1\n2");
}

fn a_paused_or_stopped_container_stays_so() {
    for (verb, states) in [("pause", &["paused"][..]), ("stop", &["exited", "created"])] {
        let testbed = Testbed::new(&format!(
            "$RUN --name $N-it $IMAGE; docker {verb} $N-it; retake plan new container:$N-it --name p"
        ));
        assert_eq!(testbed.inspect("$N-it", "{{.State.Status}}"), states[0]);
        testbed.exec("echo new > /new");
        testbed.plan("apply", "");
        assert!(states.contains(&testbed.inspect("$N-it", "{{.State.Status}}").as_str()));
        assert_eq!(testbed.sh("docker cp $N-it:/new - | tar xO"), "new");
    }
}

fn a_change_to_the_original_is_a_conflict_unless_it_is_temporary() {
    let testbed = Testbed::new(PLAIN);
    testbed.exec("echo sandbox | tee /new /tmp/both /data/ours");
    testbed.within("$N-it", "echo user | tee /tmp/both /etc/hosts /data/theirs /etc/motd");
    let conflicts = testbed.attempt("apply", "").exits(3).json()["conflicts"].take();
    assert_eq!(
        conflicts
            .as_array()
            .unwrap()
            .iter()
            .map(|conflict| text(&conflict["path"]))
            .collect::<Vec<_>>(),
        ["etc/motd"]
    );
    assert_eq!(conflicts[0]["reason"], "it changed in the original container meanwhile");
    testbed.plan("apply", "--prefer sandbox");
    assert_eq!(
        testbed.within("$N-it", "cat /new /data/ours /data/theirs /etc/motd"),
        "sandbox\nsandbox\nuser\nuser"
    );
}

fn what_is_written_while_stopping_is_saved() {
    let server = r#"docker run -d --name $N-it $IMAGE sh -c 'trap "echo flushed > /data/memory; exit" TERM; sleep 3600 & wait'"#;
    let testbed = Testbed::new(&format!("{server}; retake plan new container:$N-it --name p"));
    testbed.exec("touch /data/new");
    testbed.plan("apply", "");
    assert_eq!(testbed.within("$N-it", "cat /data/new /data/memory; rm /data/memory"), "flushed");

    testbed.sh("retake plan new container:$N-it --name p --in-place");
    testbed.exec("rm /data/seed");
    let notes = testbed.plan("rollback", "base")["notes"].to_string();
    assert_eq!(testbed.within("$N-it", "ls /data"), "new\nseed");
    testbed.plan(
        "export",
        &format!("{} $ROOT/out", &notes.split("Checkpoint ").nth(1).unwrap()[..12]),
    );
    assert_eq!(testbed.sh("cat $ROOT/out/data/memory"), "flushed");
}

fn a_database_server_s_files_are_not_mixed() {
    let testbed = Testbed::new(
        "$RUN --name $N-it $IMAGE; docker exec -w /data $N-it sh -c 'mkdir pg; touch pg/PG_VERSION pg/a pg/b'; retake plan new container:$N-it --name p",
    );
    testbed.exec("echo sandbox > /data/pg/a");
    testbed.within("$N-it", "echo user | tee /data/pg/b /data/beside");
    assert_eq!(testbed.attempt("apply", "").exits(3).json()["conflicts"][0]["path"], "data/pg");
    testbed.plan("apply", "--prefer sandbox");
    assert_eq!(
        testbed.within("$N-it", "cd /data; grep -r . pg beside"),
        "pg/a:sandbox\nbeside:user"
    );
}

fn a_read_only_root_still_has_its_volumes() {
    let testbed = Testbed::new(
        "$RUN --name $N-it --read-only --network host --tmpfs /tmp -v $N-fixed:/fixed:ro $IMAGE; retake plan new container:$N-it --name p",
    );
    testbed.exec("rm /data/seed; touch /tmp/passing");
    assert_eq!(
        (
            testbed.diff().concat(),
            testbed.inspect("$(retake plan path p)", "{{.HostConfig.NetworkMode}}")
        ),
        ("deleted data/seed".into(), "none".into())
    );
    testbed.plan("apply", "");
    assert_eq!(
        (
            testbed.within("$N-it", "ls /data"),
            testbed.inspect("$N-it", "{{.HostConfig.NetworkMode}}")
        ),
        (String::new(), "host".into())
    );
}

fn exec_passes_input_terminal_signals_and_exit_code() {
    require_program("script");
    let testbed = Testbed::new(PLAIN);
    assert_eq!(
        testbed
            .run("echo input | retake plan exec p -- sh -c 'cat; [ -t 0 ] || exit 7'")
            .exits(7)
            .stdout,
        "input\n"
    );
    testbed.run("script -qec 'retake plan exec p -- tty' /dev/null").exits(0).says("/dev/pts/");
    testbed
        .run("retake plan exec p --strict -- true")
        .exits(125)
        .says("does not reach into a container");
    let mut command = testbed.command(r#"exec retake plan exec p -- sh -c 'trap "touch /ended; exit 9" TERM; touch /began; echo began; sleep 3600 & wait' > $ROOT/said"#).spawn().unwrap();
    wait_until("it has begun", || testbed.run("grep began $ROOT/said").code == Some(0));
    testbed.sh(&format!("kill {}", command.id()));
    assert_eq!(
        (command.wait().unwrap().code(), testbed.diff()),
        (Some(9), ["added began", "added ended"].map(String::from).to_vec())
    );
}

fn what_was_emptied_stays_empty_in_the_replacement() {
    let testbed = Testbed::new(
        "docker create --name $N-seed --entrypoint false $IMAGE; docker commit $N-seed $N-image
         $RUN --name $N-it --entrypoint '' -v $N-conf:/etc/conf.d $N-image sleep 3600
         docker exec $N-it sh -c 'rm /data/* /etc/conf.d/*; chown 7 /data'; retake plan new container:$N-it --name p",
    );
    testbed.exec("touch /new");
    assert_eq!(testbed.plan("apply", "")["notes"].as_array().unwrap().len(), 1);
    assert_eq!(
        testbed.within("$N-it", "find /new /data /etc/conf.d; stat -c %u /data"),
        "/new\n/data\n/etc/conf.d\n7"
    );
}

fn a_replaced_source_is_mounted_again() {
    let testbed = Testbed::new(
        "echo 1 > conf; $RUN --name $N-it -v $PWD/conf:/etc/conf $IMAGE; retake plan new container:$N-it . --name p",
    );
    // A mounted file is rewritten in place, which needs no restart.
    testbed.exec("echo 2 > /etc/conf");
    assert_eq!(testbed.plan("rollback", "base")["notes"], serde_json::json!([]));
    assert_eq!(testbed.exec("cat /etc/conf"), "1");
    // One with a second name is replaced.
    let sandbox = text(&testbed.plan("show", "")["sandboxes"][1]["location"]);
    for (index, paths) in ["", "-- conf"].into_iter().enumerate() {
        testbed.exec("echo 2 > /etc/conf");
        testbed.sh(&format!("ln {sandbox}/conf $ROOT/second-name-{index}"));
        testbed.attempt("rollback", &format!("base {paths}")).exits(0).says("has restarted");
        assert_eq!(testbed.exec("cat /etc/conf"), "1");
    }
    testbed.exec("echo 3 > /etc/conf");
    testbed.plan("apply", "");
    assert_eq!(testbed.within("$N-it", "cat /etc/conf"), "3");
}

fn hard_links_far_apart_survive() {
    let testbed = Testbed::new(
        "$RUN --name $N-it $IMAGE-large; docker exec $N-it sh -c 'mkdir /p /q; echo 1 > /p/a; ln /p/a /q/a'",
    );
    testbed.sh("retake run container:$N-it --apply -- touch /new");
    assert_eq!(testbed.within("$N-it", "stat -c %i /p/a /q/a | uniq | wc -l"), "1");
}

fn what_a_stopped_privileged_one_cannot_do_is_said() {
    let testbed = Testbed::new(
        "mkdir logs src; docker create --name $N-it --privileged -v $PWD/logs:/logs -v $PWD/src:/src:z $IMAGE",
    );
    let made = testbed.run("retake plan new . container:$N-it --name p --exclude logs").exits(0);
    made.says("since it is privileged").says("so it is mounted read-only");
    testbed.sh("docker create --name $N-idle $IMAGE; retake plan new container:$N-idle --name q --in-place");
    testbed
        .run("retake plan exec q -- true")
        .exits(125)
        .says("is not running")
        .says("docker start");
}

fn a_checkpoint_waits_its_turn_beside_a_running_command() {
    let testbed = Testbed::new(
        "$RUN --name $N-it $IMAGE; retake plan new container:$N-it --name p; docker exec -d $N-it sleep 3600
         retake plan exec p -- touch /new; docker exec $N-it sh -c 'rm /etc/conf.d/a; chmod 600 /etc/motd; mkfifo /pipe'",
    );
    let apply = "exec 3>> $RETAKE_HOME/locks/pause; flock 3; (sleep 0.5; flock -u 3) & retake plan apply p 3>&-";
    testbed
        .run(apply)
        .exits(3)
        .says("was deleted from the original container")
        .says("changed in the original container");
    assert_eq!(testbed.inspect("$N-it", "{{.State.Status}}"), "running");
}
