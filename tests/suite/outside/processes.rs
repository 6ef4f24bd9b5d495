//! `plan ps`, `plan kill`, and the options of `exec`.

use libtest_mimic::Trial;

use super::{for_both_users, inside, world_with_plan};
use crate::support::{User, World, text, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = for_both_users![
        daemons_are_listed_named_at_the_close_and_killed,
        a_timeout_ends_grandchildren_and_no_other_command,
    ];
    tests.extend(tests![
        after_a_kill_the_plan_can_be_closed,
        exec_labels_its_checkpoint,
        a_wrong_timeout_or_label_runs_nothing,
        of_many_processes_only_the_first_are_named,
    ]);
    tests
}

/// The command lines of the plan's processes, sorted.
fn running(world: &World, plan: &str) -> Vec<String> {
    let reply = world.json(&format!("retake plan ps {plan} --json"));
    let line = |process: &serde_json::Value| {
        process["command"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" ")
    };
    let mut lines: Vec<String> = reply["processes"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

fn daemons_are_listed_named_at_the_close_and_killed(user: User) {
    let world = world_with_plan(user, "retake plan new --name other", "");
    inside(&world, "exec >/dev/null 2>&1; sleep 101 & setsid -f env -i sleep 102");
    world.sh("retake plan exec other -- sh -c 'sleep 103 >/dev/null 2>&1 &'");
    wait_until("both sleep", || running(&world, "p") == ["sleep 101", "sleep 102"]);
    world
        .run("retake plan discard p")
        .exits(0)
        .says("Still running: `sleep 101`")
        .says("retake plan kill");
    world.run("retake plan kill p").exits(0).says("sleep 102");
    assert_eq!(
        (running(&world, "p"), running(&world, "other")),
        (vec![], vec!["sleep 103".to_owned()])
    );
    world.sh("retake plan kill other");
}

fn a_timeout_ends_grandchildren_and_no_other_command(user: User) {
    let world = world_with_plan(user, "", "");
    inside(&world, "sleep 101 >/dev/null 2>&1 &");
    let script = "touch work; setsid -f env -i sleep 102; (sleep 103 &); sleep 104";
    let reply = world.attempt("exec", &format!("--timeout 1s -- sh -c '{script}'")).exits(124);
    assert_eq!(reply.says("ran out of time").json()["exit_code"], 124);
    wait_until("they have ended", || running(&world, "p") == ["sleep 101"]);
    assert_eq!(world.diff(), ["added work"]);
    world.attempt("exec", "--timeout 60 -- sh -c 'exit 3'").exits(3);
    world.sh("retake plan kill p");
}

fn after_a_kill_the_plan_can_be_closed() {
    let world = World::with("retake plan new --name p --in-place; retake plan fork p --name fork");
    for plan in ["p", "fork"] {
        let mut command =
            world.command(&format!("exec retake plan exec {plan} -- sleep 100")).spawn().unwrap();
        wait_until("it runs", || running(&world, plan) == ["sleep 100"]);
        world.sh(&format!("retake plan kill {plan}; retake plan discard {plan} --yes"));
        assert_eq!(command.wait().unwrap().code(), Some(137));
    }
}

fn exec_labels_its_checkpoint() {
    let world = World::with("retake plan new --name p");
    let id = world.plan("exec", "-m built --meta step=2 -- touch f")["checkpoint_id"].clone();
    let log = world.plan("log", "");
    let last = log["checkpoints"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&last["id"], &last["label"], &last["metadata"]["step"]),
        (&id, &"built".into(), &"2".into())
    );
}

fn a_wrong_timeout_or_label_runs_nothing() {
    let world = World::with("retake plan new --name p");
    for (flags, code, words) in [
        ("--timeout soon", 2, "such as 30s"),
        ("--timeout 0", 2, "above zero"),
        ("-m base", 125, "first checkpoint"),
        ("--allow-write .", 2, "--strict"),
    ] {
        world.run(&format!("retake plan exec p {flags} -- touch ~/ran")).exits(code).says(words);
    }
    assert!(!world.root.join("ran").exists());
}

fn of_many_processes_only_the_first_are_named() {
    let world = world_with_plan(User::Ordinary, "", "");
    inside(&world, "for n in $(seq 7); do sleep 60$n >/dev/null 2>&1 & done");
    let closed = world.run("retake plan discard p --yes");
    world.sh("retake plan kill p");
    closed.exits(0).says("and 2 more");
}
