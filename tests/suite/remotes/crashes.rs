//! A first push, a collection and a pull that makes its originals, each cut short at every step.
//! `torture` has the push and the pull of a plan that is there already.

use libtest_mimic::Trial;

use super::{ON_B, own_file, pulled_file, world_with};
use crate::support::{World, killed_at, test};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![a_killed_push_resumes];
    for action in ["kill", "fail"] {
        let name = |operation| format!("remotes::crashes::{operation}::{action}");
        tests.push(test(&name("first_push"), move || first_push(action)));
        tests.push(test(&name("gc"), move || collection(action)));
        tests.push(test(&name("pull"), move || pull(action)));
    }
    tests
}

/// Runs `prepare`, then `command` with a fault at its next step, then `check`, until no step is left.
fn sweep(world: &World, action: &str, prepare: &str, command: &str, check: impl Fn(bool)) {
    for step in 1.. {
        let output =
            world.run(&format!("{prepare}; RETAKE_FAULT={action}:{step} exec retake {command}"));
        assert!(!output.stderr.contains("panicked"), "{output}");
        check(output.code == Some(0));
        if !output.stderr.contains("fault point ") {
            output.exits(0);
            return assert!(step > 3);
        }
    }
}

fn first_push(action: &str) {
    let world = world_with("echo one > f; retake plan new --name p");
    sweep(&world, action, "rm -rf $ROOT/remote", "plan push p", |has_succeeded| {
        let found = world.run("retake remote verify --json");
        if found.code != Some(0) {
            assert_eq!(found.json()["error"]["kind"], "not_found");
        }
        if !has_succeeded {
            world.sh("retake plan push p");
        }
        assert_eq!(pulled_file(&world, "p"), own_file(&world, "p"));
    });
}

fn collection(action: &str) {
    let world = world_with(
        "echo one > f; retake plan new --name p; head -c 9000 /dev/urandom > waste; retake plan new --name old
         retake plan push old; retake plan push p; mv $ROOT/remote $ROOT/start",
    );
    let prepare = "rm -rf $ROOT/remote; cp -a $ROOT/start $ROOT/remote";
    sweep(&world, action, prepare, "remote gc --forget old --yes", |_| {
        world.sh(
            "retake remote verify; retake plan push old; retake remote gc; retake remote verify",
        );
        assert_eq!(pulled_file(&world, "p"), own_file(&world, "p"));
    });
}

fn pull(action: &str) {
    let world = world_with(
        "echo one > f; mkdir d; sqlite3 d/app.db 'CREATE TABLE t (a)'; retake plan new . d/app.db --in-place --name p
         echo two > f; retake plan push p",
    );
    let describe = "oracle | grep -v app.db; sqlite3 d/app.db .tables";
    let expected = world.sh(describe);
    let prepare = format!("{ON_B}; rm -rf $RETAKE_HOME there");
    sweep(&world, action, &prepare, "plan pull p --at there", |has_succeeded| {
        if !has_succeeded {
            world.sh(&format!("{ON_B}; retake plan show p || retake plan pull p --at there"));
        }
        assert_eq!(world.sh(&format!("{ON_B}; retake verify >&2; cd there; {describe}")), expected);
        assert_eq!(world.sh(&format!("{ON_B}; retake plan undo p >&2; cat there/f")), "one");
    });
}

fn a_killed_push_resumes() {
    let world =
        world_with("head -c 12000000 /dev/urandom > f; retake plan new --in-place --name p");
    // The key, the claim and two bundles are written, and the manifest is next.
    killed_at(&world, "5:write to a remote", "plan push p");
    assert_eq!(
        world.sh("retake remote list"),
        format!("file://{}/remote has no plans.", world.root.display())
    );
    world.sh("rm $(ls -S $ROOT/remote/bundles/* | tail -n 1)");
    let sent = world.json("retake plan push p --json")["sent_bytes"].as_u64().unwrap();
    assert!((3_000_000..4_500_000).contains(&sent), "{sent}");
    assert_eq!(pulled_file(&world, "p"), own_file(&world, "p"));
}
