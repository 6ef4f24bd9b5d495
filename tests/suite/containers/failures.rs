//! When the engine, or a container, does not do what is asked.

use std::{
    io::{Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use libtest_mimic::Trial;

use super::Testbed;
use crate::support::{User, World, is_root, require, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        no_engine_no_permission_and_a_wrong_name_are_clear_errors,
        an_auto_remove_container_is_not_stopped,
        one_that_others_are_tied_to_is_not_stopped,
        a_volume_that_the_plan_never_saw_is_not_emptied,
        a_replacement_that_cannot_start_leaves_the_old_one_running,
        a_lost_connection_is_an_error_and_the_next_command_mends_it,
        a_killed_checkpoint_leaves_nothing_paused,
        one_that_keeps_restarting_is_busy,
    ]
}

const CHANGED: &str = "$RUN --name $N-it $IMAGE; retake plan new container:$N-it --name p; retake plan exec p -- sh -c 'touch /new /data/new; rm /data/seed'";
const IDENTITY: &str = "{{.Id}} {{.State.Status}}";

fn no_engine_no_permission_and_a_wrong_name_are_clear_errors() {
    let testbed = Testbed::new("$RUN --name $N-it -v $N-data:/data $IMAGE");
    testbed
        .run("DOCKER_HOST=unix://$ROOT/nothing retake plan new container:$N-it")
        .exits(1)
        .says("cannot reach the Docker engine");
    testbed.run("retake plan new container:$N-typo").exits(1).says("there is no container");
    testbed.run("retake plan new volume:$N-typo").exits(1).says("there is no volume");
    testbed.run("retake plan new container:../info").exits(2).says("cannot name a container");
    testbed.run("retake plan new container:$N-it volume:$N-data").exits(2).says("overlap");
    assert_eq!(
        testbed.sh("retake plan list --json; docker volume ls -q | grep $N-typo || true"),
        r#"{"plans":[]}"#
    );

    require(is_root(), "root, to be another user");
    let stranger = World::new(User::Ordinary, None);
    let _socket = UnixListener::bind(stranger.root.join("socket")).unwrap();
    stranger
        .run("DOCKER_HOST=unix://$ROOT/socket retake plan new volume:any")
        .exits(1)
        .says("permission is lacking")
        .says("group `docker`")
        .says("/socket\nCaused by: Permission denied (os error 13)\nHint:");
}

fn an_auto_remove_container_is_not_stopped() {
    let testbed = Testbed::new(&CHANGED.replace("$RUN", "$RUN --rm"));
    let before = testbed.inspect("$N-it", "{{.Id}} {{.State.StartedAt}}");
    testbed.plan("rollback", "base -- /new");
    testbed.attempt("apply", "").exits(1).says("`--rm`");
    testbed.run("retake plan new container:$N-it --in-place").exits(1).says("`--rm`");
    assert_eq!(testbed.inspect("$N-it", "{{.Id}} {{.State.StartedAt}}"), before);
}

fn one_that_others_are_tied_to_is_not_stopped() {
    let testbed = Testbed::new(CHANGED);
    let before = testbed.inspect("$N-it", IDENTITY);
    for tie in ["--link $N-it:db", "--pid container:$N-it", "--network container:$N-it"] {
        testbed.sh(&format!("docker create --name $N-other --tmpfs /data {tie} $IMAGE"));
        testbed.attempt("apply", "").exits(1).says("-other is tied to");
        testbed.sh("docker rm -v $N-other");
    }
    assert_untouched(&testbed, &before);
}

fn a_volume_that_the_plan_never_saw_is_not_emptied() {
    let testbed = Testbed::new(
        "$RUN --name $N-it -v $N-data:/data $IMAGE; retake plan new container:$N-it --in-place --name p; docker rm -f $N-it
         $RUN --name $N-it -v $N-data:/data -v $N-other:/precious $IMAGE; docker exec $N-it touch /precious/kept",
    );
    testbed.attempt("rollback", "base").exits(1).says("which this plan does not cover");
    assert_eq!(testbed.within("$N-it", "ls /precious"), "kept");
}

fn assert_untouched(testbed: &Testbed, before: &str) {
    assert_eq!(
        (
            testbed.inspect("$N-it", IDENTITY).as_str(),
            testbed.within("$N-it", "ls /data; ls /new 2>/dev/null || true").as_str()
        ),
        (before, "seed")
    );
    let plan = testbed.plan("show", "");
    assert_eq!(plan["status"], "active");
    assert_eq!(
        testbed.sh(&format!("docker ps -aq --filter name=retake-{} | wc -l", plan["id"])),
        "1"
    );
}

fn a_replacement_that_cannot_start_leaves_the_old_one_running() {
    let testbed = Testbed::new(CHANGED);
    let before = testbed.inspect("$N-it", IDENTITY);
    for (damage, words) in [
        ("rm /bin/sleep", "cannot start the container"),
        (
            r"printf '#!/bin/sh\ntouch /data/litter; exit 3' > /bin/sleep; chmod +x /bin/sleep",
            "ended at once, with code 3",
        ),
    ] {
        testbed.exec(damage);
        testbed.attempt("apply", "").exits(1).says("changed nothing").says(words);
        assert_untouched(&testbed, &before);
    }
}

/// Stands between retake and the engine, until a request has some words.
struct Proxy {
    has_come: Arc<AtomicBool>,
}

impl Proxy {
    /// From that request on, every connection is cut or, if `stalls`, gets no answer.
    fn start(testbed: &Testbed, words: &'static str, stalls: bool) -> Self {
        let (path, has_come) = (testbed.root.join("proxy"), Arc::new(AtomicBool::new(false)));
        std::fs::remove_file(&path).unwrap_or_default();
        let (listener, shared) = (UnixListener::bind(path).unwrap(), Arc::clone(&has_come));
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (mut engine, has_come) =
                    (UnixStream::connect("/var/run/docker.sock").unwrap(), Arc::clone(&shared));
                let (mut answers, mut back) =
                    (engine.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || {
                    std::io::copy(&mut answers, &mut back)
                        .and_then(|_| back.shutdown(Shutdown::Both))
                });
                thread::spawn(move || {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(count @ 1..) = client.read(&mut buffer) {
                        let is_the_one = String::from_utf8_lossy(&buffer[..count]).contains(words);
                        if is_the_one && !has_come.swap(true, Ordering::SeqCst) && stalls {
                            continue;
                        }
                        if (has_come.load(Ordering::SeqCst) && !stalls)
                            || engine.write_all(&buffer[..count]).is_err()
                        {
                            break;
                        }
                    }
                    engine.shutdown(Shutdown::Both).and(client.shutdown(Shutdown::Both))
                });
            }
        });
        Self { has_come }
    }
}

fn a_lost_connection_is_an_error_and_the_next_command_mends_it() {
    let testbed = Testbed::new(CHANGED);
    let before = testbed.inspect("$N-it", IDENTITY);
    for words in [
        "/archive?path=%2Fdata",
        "-new",
        "PUT /containers",
        "retake-nothing-",
        "/rename?name=retake-test",
        "/start",
    ] {
        let proxy = Proxy::start(&testbed, words, false);
        let failed = testbed
            .run("DOCKER_HOST=unix://$ROOT/proxy retake plan apply p")
            .exits(1)
            .says("connection to Docker was lost");
        assert!(proxy.has_come.load(Ordering::SeqCst), "{failed}");
        testbed.plan("show", "");
        assert_untouched(&testbed, &before);
    }
    testbed.plan("apply", "");
    assert_eq!(testbed.within("$N-it", "ls /data /new"), "/new\n\n/data:\nnew");
}

fn a_killed_checkpoint_leaves_nothing_paused() {
    let testbed = Testbed::new(
        "$RUN --name $N-it $IMAGE; retake plan new container:$N-it --name p --in-place",
    );
    testbed.within("$N-it", "touch /etc/changed");
    let proxy = Proxy::start(&testbed, "/export", true);
    let mut checkpoint = testbed
        .command("DOCKER_HOST=unix://$ROOT/proxy exec retake plan checkpoint p")
        .spawn()
        .unwrap();
    wait_until("it reads the container", || proxy.has_come.load(Ordering::SeqCst));
    assert_eq!(testbed.inspect("$N-it", "{{.State.Status}}"), "paused");
    checkpoint.kill().unwrap();
    checkpoint.wait().unwrap();
    wait_until("the container runs again", || {
        testbed.inspect("$N-it", "{{.State.Status}}") == "running"
    });
}

fn one_that_keeps_restarting_is_busy() {
    let testbed = Testbed::new("$RUN --name $N-it -v $N-data:/data --restart always $IMAGE false");
    wait_until("it pauses between its tries", || {
        testbed.inspect("$N-it", "{{.RestartCount}}").parse::<u32>().unwrap() > 4
    });
    wait_until("it is found restarting", || {
        testbed.run("retake plan new volume:$N-data --in-place").stderr.contains("keeps restarting")
    });
}
