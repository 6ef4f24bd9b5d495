//! Retention and `gc`.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::{
    conformance::{Subject, Testbed, cases, for_every_subject},
    support::{World, disk_usage, text, wait_until},
};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        old_checkpoints_go_and_the_protected_stay,
        a_checkpoint_that_served_as_a_safety_save_stays_a_day,
        closed_plans_go_after_two_weeks_unless_labelled,
        the_budget_drops_the_oldest_first,
        a_project_over_the_budget_keeps_some_history,
        a_project_s_config_reaches_only_its_own_plans,
        retention_runs_by_itself,
        retention_that_falls_due_during_a_round_is_done,
        a_lower_limit_does_not_outlast_its_source,
        a_variable_does_not_cut_the_plans_of_other_projects,
        a_plan_remembers_its_variables_and_the_config_of_a_project_that_is_away,
        a_failure_in_the_background_is_told,
        purged_content_is_gone_from_disk,
        a_file_with_the_bytes_of_a_tree_hides_nothing,
        content_that_was_collected_is_stored_again,
        wrong_retention_settings_are_refused,
    ];
    tests.extend(for_every_subject(
        "store::retention",
        cases![|_| true => a_plan_works_on_after_gc].as_slice(),
    ));
    tests
}

/// Moves every time in the catalog back.
fn age(world: &World, hours: u32) {
    let catalog = rusqlite::Connection::open(world.home.join("catalog.db")).unwrap();
    for table in ["plans", "checkpoints", "upkeep"] {
        let sql = format!("SELECT rowid, record FROM {table}");
        let rows: Vec<(i64, String)> = catalog
            .prepare(&sql)
            .unwrap()
            .query_map([], |row| row.try_into())
            .unwrap()
            .map(Result::unwrap)
            .collect();
        for (row, record) in rows {
            let mut record = serde_json::from_str(&record).unwrap();
            move_back(&mut record, u64::from(hours) * 3600);
            catalog
                .execute(
                    &format!("UPDATE {table} SET record = ? WHERE rowid = ?"),
                    (record.to_string(), row),
                )
                .unwrap();
        }
    }
}

fn move_back(value: &mut Value, seconds: u64) {
    match value {
        Value::Object(fields) if fields.contains_key("secs_since_epoch") => {
            fields["secs_since_epoch"] =
                (fields["secs_since_epoch"].as_u64().unwrap() - seconds).into();
        }
        // An original is recognised by when it was made, which the filesystem still knows.
        Value::Object(fields) if fields.contains_key("inode") => {}
        Value::Object(fields) => fields.values_mut().for_each(|field| move_back(field, seconds)),
        Value::Array(items) => items.iter_mut().for_each(|item| move_back(item, seconds)),
        _ => {}
    }
}

/// What the file `f` has in each checkpoint.
fn history(world: &World) -> String {
    let log = world.plan("log", "");
    let ids: Vec<_> = log["checkpoints"]
        .as_array()
        .unwrap()
        .iter()
        .map(|checkpoint| text(&checkpoint["id"]))
        .collect();
    world.sh(&format!("for id in {}; do retake plan export p $id $ROOT/out >&2; head -n 1 $ROOT/out/f; rm -r $ROOT/out; done | xargs", ids.join(" ")))
}

const IN_PLACE: &str = "echo 0 > f; retake plan new --name p --in-place";
const KEEP_TWO: &str = "RETAKE_RETENTION_CHECKPOINTS=2 retake gc --json";

fn old_checkpoints_go_and_the_protected_stay() {
    let world = World::with(&format!(
        "{IN_PLACE}; save() {{ echo $1 > f; shift; retake checkpoint $@; }}
         save 1; save 2 -m named; save 3; echo 4 > f; retake undo; save 5; save 6; save 7; save 8"
    ));
    let planned = world.json(&format!("{KEEP_TWO} --dry-run"));
    assert_eq!(history(&world), "0 1 2 3 4 5 6 7 8");
    let done = world.json(KEEP_TWO);
    assert_eq!(history(&world), "0 2 4 7 8");
    assert_eq!(
        (&planned["freed_bytes"], planned["dropped_checkpoints"].as_array().unwrap().len()),
        (&done["freed_bytes"], 4)
    );
    let after_gap = text(&world.plan("log", "")["checkpoints"][3]["id"]);
    world.attempt("revert", &after_gap).exits(1).says("retention has dropped");
    world.run("retake log").says("earlier steps were dropped");
    age(&world, 25);
    world.json(KEEP_TWO);
    assert_eq!(history(&world), "0 2 7 8");
    assert_eq!(world.sh("for n in 1 2 3; do retake undo >&2; cat f; done | xargs"), "7 2 0");
}

fn a_checkpoint_that_served_as_a_safety_save_stays_a_day() {
    let world =
        World::with(&format!("{IN_PLACE}; for n in 1 2; do echo $n > f; retake checkpoint; done"));
    age(&world, 100);
    world.sh("retake gc; retake rollback base; RETAKE_RETENTION_CHECKPOINTS=0 retake gc");
    assert_eq!(history(&world), "0 2");
    age(&world, 25);
    world
        .run("RETAKE_RETENTION_CHECKPOINTS=0 retake gc; retake redo")
        .exits(1)
        .says("nothing to redo");
    assert_eq!(history(&world), "0");
}

fn closed_plans_go_after_two_weeks_unless_labelled() {
    let world = World::with(
        "echo 0 > f; retake plan new --name open; retake run --name closed --discard -- touch new
         retake plan new --name p; for n in 1 2 3; do echo $n > $(retake plan path p)/f; retake plan checkpoint p $([ $n != 2 ] || echo -m good); done
         retake plan discard p",
    );
    let names = || world.sh("retake gc >&2; retake plan list | awk 'NR > 1 { print $2 }' | xargs");
    age(&world, 13 * 24);
    assert_eq!((names(), history(&world)), ("open closed p".into(), "0 1 2 3".into()));
    age(&world, 25);
    world.run("retake gc --dry-run").exits(0).says("Would remove the closed plan");
    assert_eq!((names(), history(&world)), ("open p".into(), "0 2 3".into()));
}

const GROW: &str = "for n in 1 2 3 4 5 6; do { echo $n; head -c $SIZE /dev/urandom; } > f; retake checkpoint; done";

fn the_budget_drops_the_oldest_first() {
    let world = World::with(&format!(
        "echo 0 > f; retake run --discard -- sh -c 'head -c 1000000 /dev/urandom > f'; {IN_PLACE}"
    ));
    age(&world, 25);
    world.sh(&format!("retake gc; SIZE=1000000; {GROW}"));
    let size = |index: usize| {
        world.json("retake plan list --json")["plans"][index]["size_bytes"].as_u64().unwrap()
            / 100_000
    };
    assert_eq!((size(0), size(1)), (10, 60));
    let collected = world.json("RETAKE_RETENTION_BUDGET='3.5 MB' retake gc --json");
    assert_eq!(
        (history(&world), collected["removed_plans"].as_array().unwrap().len(), size(0)),
        ("0 4 5 6".into(), 1, 30)
    );
    assert!(disk_usage(&world.home.join("store/packs")) < 3_100_000);
}

fn a_project_over_the_budget_keeps_some_history() {
    let world = World::with(&format!(
        "head -c 2000000 /dev/urandom > large; {IN_PLACE}; SIZE=40000; {GROW}"
    ));
    world.run("RETAKE_RETENTION_BUDGET=1MB retake gc").exits(0).says("over the budget");
    assert_eq!(history(&world), "0 4 5 6");
}

fn a_project_s_config_reaches_only_its_own_plans() {
    let world = World::with(
        "for d in one two; do mkdir $d; cd $d; for n in 1 2 3 4; do retake checkpoint; done; cd ..; done",
    );
    let counts = "cd one; retake gc >&2; retake log | wc -l; cd ../two; retake log | wc -l";
    world
        .run(&format!("echo 'retention = 7' > one/retake.toml; {counts}"))
        .exits(0)
        .says("keeps all its checkpoints")
        .says("4\n4");
    assert_eq!(
        world.sh(&format!(
            "printf '[retention]\ncheckpoints = 1\nclosed_days = 0.5' > one/retake.toml; {counts}"
        )),
        "2\n4"
    );
}

/// Until no retention is running.
fn await_quiet(world: &World) {
    world.sh("flock $RETAKE_HOME/locks/gc true");
}

fn retention_runs_by_itself() {
    let world = World::with(&format!("{IN_PLACE}; SIZE=100000; {GROW}"));
    world.sh("printf '[retention]\ncheckpoints = 2' > retake.toml; echo 7 > f; retake checkpoint");
    wait_until("old checkpoints have gone", || world.sh("retake log | wc -l") == "3");
    await_quiet(&world);
    assert_eq!(history(&world), "0 6 7");
    age(&world, 2);
    world.sh("retake checkpoint");
    wait_until("their content has gone", || {
        world.sh("cat $RETAKE_HOME/store/packs/* | wc -c").parse::<u32>().unwrap() < 150_000
    });
    await_quiet(&world);
}

fn retention_that_falls_due_during_a_round_is_done() {
    let world = World::with(&format!(
        "{IN_PLACE}; lock=$(echo $RETAKE_HOME/locks/plan-*); retake plan new --name q --in-place
         for n in 1 2 3 4; do echo $n > f; retake plan checkpoint p; retake plan checkpoint q; done
         printf '[retention]\ncheckpoints = 2' > retake.toml
         # The round judges both plans, and then waits for the first.
         flock -o $lock sh -ec 'retake plan checkpoint q; sleep 1; retake plan checkpoint q; sleep 1'"
    ));
    wait_until("the later round is done", || world.sh("retake plan log q | wc -l") == "3");
    await_quiet(&world);
}

fn a_failure_in_the_background_is_told() {
    let world = World::with(&format!("{IN_PLACE}; rm $RETAKE_HOME/store/packs/*; echo 1 > f"));
    wait_until("it is told", || {
        age(&world, 2);
        world
            .run("retake checkpoint; sleep 0.1")
            .exits(0)
            .stderr
            .contains("Retention failed when it last ran: the store is damaged")
    });
    await_quiet(&world);
}

fn purged_content_is_gone_from_disk() {
    // The second size makes a pack that is punched rather than rewritten.
    for size in [1000, 40_000_000] {
        let world = World::with(&format!(
            "head -c {size} /dev/urandom > large; echo shared-text > shared; retake plan new --name q --in-place
             echo secret-text > secret; retake plan new --name p; retake plan checkpoint p -m secret-label; rm secret
             echo later > later; retake plan checkpoint q -m later"
        ));
        let holders = "grep -rl 'secret-' $RETAKE_HOME || true";
        assert_ne!(world.sh(holders), "");
        world.sh("retake plan purge p --yes; retake gc; retake verify");
        assert_eq!(world.sh(holders), "");
        world.sh("retake plan export q later $ROOT/out; diff -r . $ROOT/out");
        assert_eq!(world.json("retake gc --json")["freed_bytes"], 0);
    }
}

fn a_file_with_the_bytes_of_a_tree_hides_nothing() {
    let world = World::with("mkdir d; echo inside > d/f; retake plan new --name p --in-place");
    let index = rusqlite::Connection::open(world.home.join("store/index.db")).unwrap();
    let mut places = index
        .prepare("SELECT offset + 1, stored_length FROM objects WHERE stored_length = length")
        .unwrap();
    for (offset, length) in
        places.query_map([], |row| <(u32, u32)>::try_from(row)).unwrap().map(Result::unwrap)
    {
        world.sh(&format!("tail -c +{offset} $RETAKE_HOME/store/packs/* | head -c {length} | tee a{offset} > z{offset}"));
    }
    world.sh("retake plan new --name q --in-place; retake plan purge p --yes; retake gc; retake plan export q base $ROOT/out; diff -r . $ROOT/out");
}

fn content_that_was_collected_is_stored_again() {
    let world = World::with(
        "mkdir d; echo 0 > f; retake plan new --name p --in-place; echo unsaved > d/f; sleep 0.02; retake plan diff p",
    );
    assert!(world.json("retake gc --json")["freed_bytes"].as_u64() > Some(0));
    assert_eq!(world.sh("retake checkpoint >&2; rm -r d; retake undo >&2; cat d/f"), "unsaved");
}

fn wrong_retention_settings_are_refused() {
    let world = World::with("");
    for (line, words) in [
        ("budget = 20", "with its unit"),
        ("budget = '5 apples'", "with its unit"),
        ("checkpoints = -1", "whole number"),
        ("checkpoints = true", "wrong type"),
        ("closed_days = 'soon'", "number of days"),
        ("closed = 3", "Did you mean `closed_days`?"),
    ] {
        world
            .run(&format!("printf \"[retention]\\n{line}\" > retake.toml; retake checkpoint"))
            .exits(2)
            .says("line 2")
            .says(words);
    }
}

fn a_plan_works_on_after_gc(subject: &Subject) {
    let testbed = Testbed::new(subject, "mkdir d; seq 9 | tee f d/f");
    testbed.exec("", "echo first > d/f").exits(0);
    testbed.sh(
        "retake plan exec p -- sh -c 'echo second > f'; RETAKE_RETENTION_CHECKPOINTS=0 retake gc",
    );
    testbed.exec("", "echo third > new").exits(0);
    let last = testbed.checkpoint();
    testbed.plan("rollback", "base");
    testbed.sh("retake gc");
    testbed.plan("rollback", &last);
    testbed.plan("apply", "");
    assert_eq!(testbed.sh("retake gc >&2; cat d/f f new"), "first\nsecond\nthird");
    assert_eq!(
        testbed.sh("retake plan revert p >&2; retake verify >&2; ls; cat f d/f | wc -l"),
        "d\nf\n18"
    );
}

fn a_variable_does_not_cut_the_plans_of_other_projects() {
    let world = World::with(&format!("mkdir $ROOT/other; {IN_PLACE}"));
    world.sh("for n in 1 2 3; do echo $n > f; retake checkpoint; done");
    world.sh("cd $ROOT/other; export RETAKE_RETENTION_CHECKPOINTS=1; for n in 1 2 3 4 5; do echo $n > f; retake checkpoint; done");
    wait_until("retention has run by itself", || {
        world.json("cd $ROOT/other; retake log --json")["checkpoints"].as_array().unwrap().len() < 4
    });
    world.sh("cd $ROOT/other; RETAKE_RETENTION_CHECKPOINTS=1 retake gc");
    assert_eq!(history(&world), "0 1 2 3");
}

fn a_plan_remembers_its_variables_and_the_config_of_a_project_that_is_away() {
    for keep in [
        "export RETAKE_RETENTION_CHECKPOINTS=3",
        "printf '[retention]\ncheckpoints = 3' > retake.toml",
    ] {
        let world = World::with(IN_PLACE);
        world.sh(&format!("{keep}; for n in 1 2 3 4; do echo $n > f; retake checkpoint; done"));
        world.sh("mkdir -p ~/.config/retake; printf '[retention]\ncheckpoints = 1' > ~/.config/retake/config.toml
                  cd /; mv $PROJECT $ROOT/away; retake gc; mv $ROOT/away $PROJECT");
        assert_eq!(history(&world), "0 2 3 4");
    }
}

fn a_lower_limit_does_not_outlast_its_source() {
    let world = World::with(&format!(
        "printf '[retention]\ncheckpoints = 1' > retake.toml; export RETAKE_RETENTION_CHECKPOINTS=1; {IN_PLACE}; rm retake.toml"
    ));
    world.sh("for n in 1 2 3; do retake plan exec p -- sh -c \"echo $n > f\"; done
              mkdir $ROOT/other; cd $ROOT/other; RETAKE_RETENTION_CHECKPOINTS=1 retake plan checkpoint p; cd $PROJECT; retake gc");
    assert_eq!(history(&world), "0 0 1 2 3 3");
}
