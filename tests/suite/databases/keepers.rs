//! A keeper is stopped, or dies while its transaction commits.

use std::{fs, process::Command};

use super::{
    Case, Mode, Subject, Testbed, cases,
    conformance::{BASE, ITEMS, SHOP},
    transactions::{keeper, keeper_in},
};
use crate::support::{
    AFTER_WRITING, is_root, paused_at, require, require_program, text, wait_until,
};

pub(super) fn cases() -> Vec<Case> {
    [
        cases![|subject| subject.mode == Mode::Transaction => the_status_is_true_wherever_it_dies, a_statement_for_a_stopped_keeper_never_runs],
        cases![|subject| subject.mode == Mode::Transaction && !subject.is_sqlite() => a_statement_whose_keeper_stops_is_taken_back],
        cases![|subject| subject.mode == Mode::Transaction && subject.is_sqlite() => the_loss_of_a_second_transaction_is_told],
    ]
    .concat()
}

/// It syncs twice for a note before the commit, and twice for one after.
fn the_status_is_true_wherever_it_dies(subject: Subject) {
    require(is_root(), "root, to trace a process");
    require_program("strace");
    for (note, expected) in [(1, BASE), (2, "1|a")] {
        let testbed = Testbed::new(subject, SHOP);
        testbed.inside("DELETE FROM item WHERE id > 1");
        testbed.checkpoint();
        let (pid, id) = (keeper(&testbed).unwrap(), text(&testbed.plan("show", "")["id"]));
        let notes = testbed.home.join(format!("plans/{id}/0"));
        // Only the second note's renaming is kept from happening.
        let fault = match note {
            1 => "fsync:error=EIO:signal=KILL",
            _ => "rename,renameat,renameat2:error=EIO:signal=KILL:when=2",
        };
        let mut tracer = Command::new("strace");
        tracer.args(["-qq", "-o", "/dev/null", "-p", &pid, "-e", &format!("inject={fault}")]);
        if note == 1 {
            tracer.arg("-P").arg(notes);
        }
        let mut tracer = tracer.spawn().unwrap();
        let status = format!("/proc/{pid}/status");
        wait_until("it is traced", || {
            !fs::read_to_string(&status).unwrap().contains("TracerPid:\t0")
        });
        let applied = testbed.attempt("apply", "");
        tracer.wait().unwrap();
        assert_eq!(testbed.original(ITEMS), expected, "{applied}");
        let status = if note == 1 { (Some(1), "errored") } else { (Some(0), "applied") };
        assert_eq!(
            (applied.code, text(&testbed.plan("show", "")["status"]).as_str()),
            status,
            "{applied}"
        );
    }
}

fn the_loss_of_a_second_transaction_is_told(subject: Subject) {
    let testbed = Testbed::without_plan(subject, SHOP);
    testbed.sh("cp app.db first.db");
    let plan = testbed.make_plan("first.db");
    assert!(plan.to_string().contains("committing as one with the plan's other transactions"));
    testbed.sql("DELETE FROM item").exits(2).says("has several databases");
    testbed.sh(
        "for name in first.db app.db; do retake plan sql p --in $name 'DELETE FROM item'; done",
    );
    let second = keeper_in(&testbed.home.join(format!("plans/{}/1", text(&plan["id"])))).unwrap();
    let kill = |_| drop(testbed.sh(&format!("kill -9 {second}")));
    paused_at(&testbed, AFTER_WRITING, "plan apply p", kill)
        .unwrap()
        .exits(1)
        .says("stands for all but `app.db`");
    assert_eq!(
        (testbed.query("first.db", ITEMS), testbed.original(ITEMS)),
        (String::new(), BASE.into())
    );
}

/// Stops the keeper until it is dropped.
struct Stopped<'a> {
    testbed: &'a Testbed,
    pid: String,
}

impl<'a> Stopped<'a> {
    fn new(testbed: &'a Testbed) -> Self {
        let pid = keeper(testbed).unwrap();
        testbed.sh(&format!("kill -STOP {pid}"));
        Self { testbed, pid }
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.testbed.run(&format!("kill -CONT {}", self.pid));
    }
}

fn a_statement_for_a_stopped_keeper_never_runs(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    let stopped = Stopped::new(&testbed);
    testbed.sql("DELETE FROM item").exits(4).says(&format!("kill -CONT {}", stopped.pid));
    testbed.run("timeout -s KILL 2 retake plan sql p 'DELETE FROM item'").exits(137);
    drop(stopped);
    assert_eq!(testbed.inside(ITEMS), BASE);
}

fn a_statement_whose_keeper_stops_is_taken_back(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    let mut gate = testbed.connect("$DB");
    gate.ask("SELECT pg_advisory_lock(1)");
    let script =
        "retake plan sql p 'DELETE FROM item WHERE pg_advisory_xact_lock(1) NOTNULL' 2>/dev/null";
    let mut client = testbed.command(script).spawn().unwrap();
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    wait_until("the statement waits", || gate.ask(waiting) == "1");
    let stopped = Stopped::new(&testbed);
    gate.ask("SELECT pg_advisory_unlock(1)");
    assert_eq!(client.wait().unwrap().code(), Some(4));
    drop(stopped);
    assert_eq!((testbed.inside(ITEMS), testbed.diff()), (BASE.to_owned(), Vec::new()));
}
