//! An operation is paused at one step after another, and something happens meanwhile.

use std::fs;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{World, paused_at, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        an_edit_during_an_apply_is_never_lost,
        an_edit_during_a_rollback_is_never_lost,
        a_write_through_an_open_file_is_never_lost,
        an_edit_that_a_crash_has_set_aside_is_rescued,
        what_is_made_in_the_place_of_a_removed_entry_is_kept,
        a_recovery_that_is_killed_again_and_again_still_takes_all_back,
        git_may_be_used_between_a_crash_and_its_recovery,
        ctrl_c_takes_an_apply_back_at_once,
        ctrl_c_leaves_no_half_made_plan,
    ]
}

const START: &str = "mkdir gone; echo old | tee f gone/f removed";
const WORK: &str = "echo new > f; echo new > added; rm -r gone removed";
/// It writes to what is replaced, added and removed, in whichever state they are.
const MEDDLE: &str = "for path in f added removed gone/f gone/more; do
    if (echo mine-$path >> $path) 2>/dev/null; then echo mine-$path; fi; done";

/// The lines that are in the project, or in a checkpoint.
fn all_lines(world: &World) -> String {
    let log = world.plan("log", "");
    for checkpoint in log["checkpoints"].as_array().unwrap() {
        world.plan("export", &format!("{0} $ROOT/saved/{0}", text(&checkpoint["id"])));
    }
    world.sh("grep -rh . . $ROOT/saved")
}

fn edit_at_every_step(set_up: &str, arguments: &str) {
    let mut codes = Vec::new();
    for step in 1.. {
        let (world, mut written) = (World::with(set_up), String::new());
        let Some(output) = paused_at(&world, step, arguments, |_| written = world.sh(MEDDLE))
        else {
            break;
        };
        let lines = all_lines(&world);
        for line in written.lines() {
            assert!(lines.lines().any(|found| found == line), "{line} is lost by {output}");
        }
        assert_eq!(world.sh("find . -name '.retake-tmp-*'"), "");
        codes.push(output.code.unwrap());
    }
    codes.sort();
    codes.dedup();
    codes.retain(|code| *code != 3);
    assert_eq!(codes, [0, 4]);
}

fn an_edit_during_an_apply_is_never_lost() {
    edit_at_every_step(&format!("{START}; retake run --name p -- sh -c '{WORK}'"), "plan apply p");
}

fn an_edit_during_a_rollback_is_never_lost() {
    let set_up = format!(
        "{START}; retake plan new --name p --in-place; {WORK}; retake checkpoint -m worked; retake undo"
    );
    edit_at_every_step(&set_up, "rollback worked");
}

/// The point at which every entry is in place, and the old ones are still there.
const LAST_LOOK: &str = "1:look";

const ONE_FILE: &str =
    "echo old > f; retake plan new --name p --in-place; echo new > f; retake checkpoint";

fn a_write_through_an_open_file_is_never_lost() {
    let world = World::with(ONE_FILE);
    world
        .run("exec 3>>f; retake undo; retake redo")
        .exits(0)
        .says("has the former")
        .says("restart it");
    let world = World::with(ONE_FILE);
    let mut file = fs::File::options().append(true).open(world.project.join("f")).unwrap();
    let write = |_| std::io::Write::write_all(&mut file, b"late\n").unwrap();
    paused_at(&world, LAST_LOOK, "undo", write)
        .unwrap()
        .exits(4)
        .says("changed after it was saved");
    assert_eq!(world.sh("grep -r . ."), "./f:new\n./f:late");
}

fn an_edit_that_a_crash_has_set_aside_is_rescued() {
    let world = World::with(ONE_FILE);
    world.run(&format!("exec 3>>f; RETAKE_FAULT=kill:{LAST_LOOK} retake undo || echo late >&3"));
    world.run("retake log").exits(0).says("That version is beside it");
    assert_eq!(world.sh("cat f; echo; cat f.rescued-*"), "new\n\nnew\nlate");
}

fn what_is_made_in_the_place_of_a_removed_entry_is_kept() {
    let set_up = "echo old > f; retake plan new --name p --in-place
        mkdir folder; echo new | tee f file link folder/a; retake checkpoint";
    let world = World::with(set_up);
    // The write to the former `f` is what makes the undo turn back.
    let mut former = fs::File::options().append(true).open(world.project.join("f")).unwrap();
    let meddle = |_| {
        std::io::Write::write_all(&mut former, b"late\n").unwrap();
        world.sh("mkdir folder; echo mine | tee file folder/b; ln -s mine link");
    };
    paused_at(&world, LAST_LOOK, "undo", meddle)
        .unwrap()
        .exits(4)
        .says("That version is beside it");
    assert_eq!(world.sh("cat file link folder/a"), "new\nnew\nnew");
    assert_eq!(
        world.sh("cat file.rescued-* folder/b; readlink link.rescued-*"),
        "mine\nmine\nmine"
    );
}

fn a_recovery_that_is_killed_again_and_again_still_takes_all_back() {
    let set_up = format!("{START}; retake run --name p -- sh -c '{WORK}'");
    for first in 1.. {
        let world = World::with(&set_up);
        let (before, recover) = (world.tree("."), |step| {
            world.run(&format!("RETAKE_FAULT=kill:{step} exec retake plan show p")).code == Some(0)
        });
        world.run(&format!("RETAKE_FAULT=kill:{LAST_LOOK} retake plan apply p"));
        let is_past_the_end = recover(first);
        (1..).find(|step| recover(*step));
        assert_eq!(world.tree("."), before, "first killed at {first}");
        if is_past_the_end {
            break;
        }
    }
}

fn git_may_be_used_between_a_crash_and_its_recovery() {
    const COMMITTED: &str =
        "git config --global user.name T; git config --global user.email t@example.com
        git init -q; echo old | tee f g; git add .; git commit -qm start
        retake run --name p -- sh -c 'echo new > f; git commit -qam work'";
    for (meanwhile, expected) in
        [("git add g", "start\nM  g"), ("git commit -qm mine g", "mine\nwork\nstart\nM  f")]
    {
        let world = World::with(COMMITTED);
        world.sh(&format!(
            "RETAKE_FAULT=kill:{LAST_LOOK} retake plan apply p || true; echo mine > g; {meanwhile}"
        ));
        world.attempt("show", "").exits(0).says("has been taken back");
        assert_eq!(
            world.sh("git fsck --no-dangling 2>&1; git log --format=%s; git status --short"),
            expected
        );
    }
}

fn interrupt(pid: Pid) {
    kill_process(pid, Signal::INT).unwrap();
}

fn ctrl_c_takes_an_apply_back_at_once() {
    let mut taken_back = 0;
    for step in (1..).step_by(2) {
        let world = World::with(&format!(
            "mkdir one two; cd one; {START}; cd ..; retake run one two --name p -- sh -c '{WORK}; touch $RETAKE_RESOURCE_TWO/new'"
        ));
        let before = world.tree(".");
        let Some(output) = paused_at(&world, step, "plan apply p", interrupt) else { break };
        let after = world.tree(".");
        let shown = world.attempt("show", "");
        assert_eq!((output.code, shown.stderr.as_str()), (None, ""), "{output}");
        assert_eq!(after == before, shown.json()["status"] == "active", "{output}");
        assert_eq!(world.sh("find . -name '.retake-tmp-*'"), "");
        taken_back +=
            u32::from(output.stderr.contains("the apply changed nothing: it was interrupted"));
    }
    assert!(taken_back > 2);
}

fn ctrl_c_leaves_no_half_made_plan() {
    let world = World::with("seq 200 | xargs touch");
    paused_at(&world, 20, "plan new", interrupt).unwrap().says("it was interrupted");
    assert_eq!(world.sh("ls $RETAKE_HOME/plans"), "");
}
