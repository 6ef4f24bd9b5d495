//! Operations that fail or are killed midway lose nothing.

use std::{fs, process::Stdio};

use libtest_mimic::Trial;

use crate::support::{Disk, User, World, disk_usage, require_program, text, wait_until};

pub(crate) fn tests() -> Vec<Trial> {
    tests![
        an_apply_that_fails_on_the_second_resource_undoes_the_first,
        a_rollback_that_fails_on_the_second_resource_undoes_the_first,
        a_full_disk_leaves_the_old_state,
        a_failed_export_leaves_nothing,
        a_killed_apply_is_taken_back_and_later_edits_survive,
        a_killed_apply_is_taken_back_before_another_plan_builds_on_it,
        recovery_keeps_an_edit_that_the_killed_apply_would_have_made,
        a_killed_creation_is_cleared_away,
        killed_checkpoints_store_about_one_copy,
        corrupt_content_is_never_restored,
        an_unreadable_file_is_named_and_can_be_excluded,
        a_file_that_a_command_makes_unreadable_in_a_sandbox_is_saved,
        an_open_sqlite_database_is_busy,
        a_file_changed_through_a_mapping_is_seen,
        a_mount_below_the_root_is_left_alone,
        a_newer_format_is_refused,
        a_tree_past_the_depth_limit_is_refused,
        many_processes_share_one_store,
    ]
}

const TWO_RESOURCES: &str = "mkdir one two; echo old | tee one/f one/gone two/f";

/// Makes `two` a small filesystem of its own.
fn with_small_second_resource() -> World {
    let world = World::new(User::Root, None);
    world.mount(Disk::Memory(2), &world.project.join("two"));
    world.sh("mkdir one; echo old | tee one/f one/gone two/f");
    world
}

fn an_apply_that_fails_on_the_second_resource_undoes_the_first() {
    let world = with_small_second_resource();
    world.sh("retake run one two --name p -- sh -c 'echo new > f; rm gone; mkdir d; seq 900000 > $RETAKE_RESOURCE_TWO/f'");
    let before = world.tree(".");
    world
        .run("retake plan apply p")
        .exits(1)
        .says("the apply changed nothing")
        .says("No space left");
    assert_eq!(world.tree("."), before);
    world.sh("retake plan exec p --in two -- sh -c 'echo new > f'; retake plan apply p");
    assert_eq!(world.sh("cat one/f two/f"), "new\nnew");
}

fn a_rollback_that_fails_on_the_second_resource_undoes_the_first() {
    let world = with_small_second_resource();
    world.sh("seq 200000 > two/large; retake plan new one two --name p --in-place
              echo new > one/f; rm one/gone; seq 2 200001 > two/large");
    let before = world.tree(".");
    world.run("retake plan rollback p base").exits(1).says("the rollback changed nothing");
    assert_eq!(world.tree("."), before);
}

fn a_full_disk_leaves_the_old_state() {
    let world = World::new(User::Root, None);
    world.mount(Disk::Memory(4), &world.home);
    world.sh("echo old > f; retake checkpoint; echo new > f; head -c 6000000 /dev/urandom > large");
    let before = world.tree(".");
    for command in ["checkpoint", "undo", "plan new"] {
        world.run(&format!("retake {command}")).exits(1).says("Error:").says("space");
    }
    assert_eq!(world.tree("."), before);
    assert_eq!(world.sh("rm large; retake undo >&2; cat f"), "old");
}

/// Starts `retake ARGUMENTS`, and kills it as soon as `moment` has come.
fn kill_when(world: &World, arguments: &str, moment: impl Fn() -> bool) {
    let mut process =
        world.command(&format!("exec retake {arguments}")).stdout(Stdio::null()).spawn().unwrap();
    wait_until("it is time to kill", || moment() || process.try_wait().unwrap().is_some());
    process.kill().unwrap();
    process.wait().unwrap();
}

fn a_killed_apply_is_taken_back_and_later_edits_survive() {
    let world = World::with(TWO_RESOURCES);
    world.sh("seq 9 > one/lines; retake run one two --name p -- sh -c '
              echo new > f; rm gone; sed -i s/2/two/ lines; cd $RETAKE_RESOURCE_TWO; seq 8000 | xargs touch'");
    world.sh("cp -a . $ROOT/expected; sed -i s/8/eight/ $ROOT/expected/one/lines");
    kill_when(&world, "plan apply p", || {
        fs::read_dir(world.project.join("two")).unwrap().count() > 1
    });
    assert_eq!(world.sh("cat one/f"), "new");

    world.sh("sed -i s/8/eight/ one/lines");
    world
        .run("retake plan show p")
        .exits(0)
        .says("was interrupted, and has been taken back")
        .says("active");
    assert_eq!(world.tree("."), world.tree("$ROOT/expected"));
}

fn a_killed_apply_is_taken_back_before_another_plan_builds_on_it() {
    let world = World::with(TWO_RESOURCES);
    world.sh("retake run one two --name p -- sh -c 'echo new > f; cd $RETAKE_RESOURCE_TWO; seq 8000 | xargs touch'");
    kill_when(&world, "plan apply p", || {
        fs::read_dir(world.project.join("two")).unwrap().count() > 1
    });
    let said = world.run("retake run one --discard -- cat f").exits(0).says("was interrupted");
    assert_eq!(said.stdout, "old\n");
}

fn recovery_keeps_an_edit_that_the_killed_apply_would_have_made() {
    let world = World::with("echo old | tee f gone");
    world.sh("retake run --name p -- sh -c 'echo new > f; rm gone; seq 8000 | xargs touch'");
    kill_when(&world, "plan apply p", || fs::read_dir(&world.project).unwrap().count() > 2);
    assert_eq!(world.sh("echo new > f; rm gone; retake plan show p >&2; ls -A; cat f"), "f\nnew");
}

fn a_killed_creation_is_cleared_away() {
    let world = World::with("seq 5000 | xargs touch; mkdir $ROOT/other");
    kill_when(&world, "plan new --name p --strategy snapshot", || {
        world.home.join("plans").exists()
    });
    let id = text(&world.json("retake plan new $ROOT/other --name p --json")["id"]);
    assert_eq!(world.sh("ls $RETAKE_HOME/plans"), id);
}

fn killed_checkpoints_store_about_one_copy() {
    let world = World::with("retake checkpoint; head -c 30000000 /dev/urandom > large");
    let stored = || disk_usage(&world.home.join("store/packs"));
    for round in 1..=4 {
        kill_when(&world, "checkpoint", || stored() > round * 4_000_000);
    }
    world.sh("for round in $(seq 46); do retake checkpoint; done; retake gc");
    assert!((30_000_000..31_000_000).contains(&stored()), "{}", stored());
    assert_eq!(world.sh("cksum large; rm large; retake undo >&2"), world.sh("cksum large"));
}

fn corrupt_content_is_never_restored() {
    let world =
        World::with("echo precious-a > a; echo precious-b > b; retake checkpoint; echo edit > a");
    let corrupt = |text| {
        world.sh(&format!("sed -i s/precious-{text}/corrupts-{text}/ $RETAKE_HOME/store/packs/*"))
    };
    corrupt("a");
    world.run("retake undo").exits(1).says("does not match its hash");
    assert_eq!(world.sh("cat a"), "edit");

    // A file whose only saved copy is corrupt is not replaced until it has been saved again.
    world.sh("mv b $ROOT; retake checkpoint -m without; mv $ROOT/b .; retake checkpoint -m with");
    corrupt("b");
    world.run("retake rollback without").exits(1).says("the saved copy of");
    assert_eq!(world.sh("retake rollback without >&2; retake redo >&2; cat b"), "precious-b");
}

fn an_unreadable_file_is_named_and_can_be_excluded() {
    let world = World::new(User::Ordinary, None);
    world.sh("echo one > f; retake checkpoint; echo hidden > secret; chmod 0 secret");
    world.run("retake checkpoint").exits(1).says("project/secret").says("--exclude");
    world.run("retake plan new").exits(1).says("project/secret");
    world.run("retake checkpoint --exclude secret").exits(0).says("not covered: secret (excluded)");
    assert_eq!(world.sh("echo two > f; retake undo >&2; cat f; ls"), "one\nf\nsecret");
}

fn a_file_that_a_command_makes_unreadable_in_a_sandbox_is_saved() {
    for strategy in ["filesystem_copy", "overlay"] {
        let world = World::new(User::Ordinary, None);
        world.require("confinement");
        world.require(strategy);
        world.sh(&format!(
            "echo old > f; chmod 644 f; retake plan new --name p --strategy {strategy}"
        ));
        let inside = |plan: &str, script: &str| {
            world.sh(&format!("retake plan exec {plan} -- sh -c '{script}'"))
        };
        world.sh("retake plan exec p -m locked -- sh -c 'echo new | tee f g; chmod 0 f g'");
        assert_eq!(inside("p", "stat -c %a f g"), "0\n0");
        world.sh("retake plan rollback p base");
        assert_eq!(inside("p", "stat -c %a *; cat f"), "644\nold");
        world.sh("retake plan rollback p locked; retake plan fork p --name q");
        assert_eq!(inside("q", "stat -c %a f; chmod 600 f; cat f"), "0\nnew");
        world.sh("retake plan discard q; retake plan apply p");
        assert_eq!(world.sh("stat -c %a f g; chmod 600 f g; cat f g"), "0\n0\nnew\nnew");
    }
}

fn an_open_sqlite_database_is_busy() {
    let world = World::with("");
    let database = rusqlite::Connection::open(world.project.join("app.db")).unwrap();
    database
        .execute_batch(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (a); PRAGMA wal_checkpoint(TRUNCATE)",
        )
        .unwrap();
    world.run("retake checkpoint").exits(0).says("app.db (a SQLite database");
    // Only the log changes.
    database.execute_batch("INSERT INTO t VALUES (1)").unwrap();
    // A child that another test has just forked has the file too, under this name with its own id.
    let name = std::fs::read_to_string("/proc/self/comm").unwrap();
    world.run("retake undo").exits(4).says(&format!("that {} (process ", name.trim_end()));
    drop(database);
    world.sh("retake undo");
}

fn a_file_changed_through_a_mapping_is_seen() {
    require_program("python3");
    let world = World::with("echo aaaa > f");
    world.sh(r#"python3 -c '
import mmap, subprocess, time
with open("f", "r+b") as file:
    mapping = mmap.mmap(file.fileno(), 0)
for letter in b"bc":
    mapping[0] = letter
    time.sleep(0.05)
    subprocess.run(["retake", "checkpoint", "-m", chr(letter)], check=True)'"#);
    world.run("retake diff b c").exits(0).says("-baaa\n+caaa");
}

fn a_mount_below_the_root_is_left_alone() {
    let world = World::with("mkdir -p d/mount; touch d/f");
    world.mount(Disk::Memory(1), &world.project.join("d/mount"));
    world.sh("echo data > d/mount/x");
    world
        .run("retake run --apply -- rm -r d")
        .exits(0)
        .says("not covered: d/mount (another mount)");
    assert_eq!(world.sh("find d"), "d\nd/mount\nd/mount/x");
    world
        .run("retake run --apply -- sh -c 'mkdir d/mount; touch d/mount/y'")
        .exits(125)
        .says("in the way (another mount)");
}

fn a_newer_format_is_refused() {
    let world = World::with("retake checkpoint");
    rusqlite::Connection::open(world.home.join("catalog.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    world.run("retake log").exits(1).says("format version 99").says("Upgrade retake");
}

fn many_processes_share_one_store() {
    let world = World::with("seq 40 > lines");
    let at_once = |command| {
        world.sh(&format!("for n in 1 2 3 4 5 6 7 8; do {command} >&2 & all=\"$all $!\"; done; for p in $all; do wait $p; done"))
    };
    at_once("retake checkpoint");
    assert_eq!(world.json("retake log --json")["checkpoints"].as_array().unwrap().len(), 8);
    at_once("retake run --apply -- sed -i \"$((n * 4))s/.*/edit/\" lines");
    assert_eq!(world.sh("grep -c edit lines"), "8");
}

fn a_failed_export_leaves_nothing() {
    let world = with_small_second_resource();
    world.sh("rm two/f; seq 900000 > one/large; retake plan new one --name p --in-place");
    for target in ["two/new", "two"] {
        world.attempt("export", &format!("base {target}")).exits(1).says("No space left");
        assert_eq!(world.sh("ls -A two"), "");
    }
}

fn a_tree_past_the_depth_limit_is_refused() {
    let world = World::with("mkdir -p $(yes d/ | head -n 1000 | tr -d '\\n'); retake checkpoint");
    world.sh("mkdir -p $(yes d/ | head -n 1030 | tr -d '\\n')");
    world.run("retake checkpoint").says("nested over 1024 deep").says("--exclude");
    world.sh("rm -r d; retake undo");
    assert_eq!(world.sh("find d | wc -l; rm -r d"), "1000");
}
