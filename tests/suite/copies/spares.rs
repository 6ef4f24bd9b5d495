//! A closed plan's copy serves the next plan of the same original.

use libtest_mimic::Trial;

use super::TAG;
use crate::support::{User, World, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        nothing_of_the_old_plan_survives,
        the_copy_follows_the_original_and_the_new_rules,
        a_spare_that_was_meddled_with_is_mended,
        a_copy_that_is_in_use_is_not_reused,
        purge_and_the_budget_erase_the_spare,
        a_kill_at_any_step_leaves_no_wrong_copy,
        a_spare_that_cannot_be_used_is_said_and_replaced,
    ]
}

const FILES: &str = "mkdir -p a/b c locked swapped; for f in kept edited touched gone linked a/b/deep c/x locked/f swapped/f; do echo $f > $f; done
                     echo twin > one; ln one c/two; ln -s kept link; chmod 555 locked";
/// All that a command can tell about the entries of the current directory, but for their inodes.
const DESCRIBE: &str = "oracle; find . -printf '%p %T@ %n\\n' | sort";
const NEW: &str = "retake plan new --strategy filesystem_copy --name p";

fn world() -> World {
    let world = World::new(User::Ordinary, None);
    world.sh(FILES);
    world
}

fn inside(world: &World, script: &str) -> String {
    world.sh(&format!("cd $(retake plan path p); {script}"))
}

/// Tells the sandbox's `kept` from any other file, even one with the same inode.
fn identity(world: &World) -> String {
    inside(world, "stat -c '%i %z' kept")
}

fn spares(world: &World) -> String {
    world.sh("find $RETAKE_HOME -name kept | wc -l")
}

fn nothing_of_the_old_plan_survives() {
    let world = world();
    world.sh(&format!("{NEW} --exclude '*.log'"));
    let first = identity(&world);
    inside(&world, &format!(
        "echo secret > edited; touch -d 2001-01-01 touched; rm gone; ln linked $ROOT/outside; echo secret > a/b/new.log
         oracle xattr a user.note secret; chmod 755 locked; echo secret > locked/new; chmod 555 locked; mkfifo fifo
         rm -r swapped; echo secret > swapped; rm link; ln -s secret link; echo secret >> one
         {TAG}; echo secret > target/out; mkdir -p .git; echo secret > .git/index.lock"
    ));
    world.plan("discard", "");
    assert_eq!(world.sh("grep -rls secret $RETAKE_HOME/cache/spares || true"), "");

    world.sh(NEW);
    assert_eq!(identity(&world), first);
    world.sh("echo later >> $ROOT/outside");
    assert_eq!(inside(&world, DESCRIBE), world.sh(DESCRIBE));
    assert_eq!(world.diff(), [""; 0]);
}

fn the_copy_follows_the_original_and_the_new_rules() {
    let world = world();
    world.sh(&format!("{NEW} --exclude /c"));
    let first = identity(&world);
    inside(&world, "echo applied > edited");
    world.plan("apply", "");
    world.sh("rm -r gone a/b; echo file > a/b; touch -d 2001-01-01 touched; ln linked a/again; chmod 700 swapped
              chmod 755 locked; echo new > locked/new; chmod 555 locked; oracle xattr a user.note new");
    world.sh(NEW);
    assert_eq!(identity(&world), first);
    assert_eq!(inside(&world, DESCRIBE), world.sh(DESCRIBE));
    world.plan("discard", "");

    world.sh(&format!("{NEW} --exclude /touched"));
    assert_eq!(inside(&world, "ls | xargs"), "a c edited kept link linked locked one swapped");
}

fn a_spare_that_was_meddled_with_is_mended() {
    let world = world();
    for meddling in [
        "cd tree/*; cp -p edited $ROOT/old; echo EDITED > edited; touch -r $ROOT/old edited; rm c/x; touch a/stray",
        "chmod 700 tree/*",
        "echo torn > pristine",
        "rm note",
        "chmod -R u+w tree; rm -r tree",
    ] {
        world.sh(&format!(
            "{NEW}; retake plan discard p; (cd $RETAKE_HOME/cache/spares/*; {meddling}); {NEW}"
        ));
        assert_eq!(inside(&world, DESCRIBE), world.sh(DESCRIBE), "{meddling}");
        world.plan("purge", "");
    }
}

fn a_copy_that_is_in_use_is_not_reused() {
    let world = world();
    world.require("confinement");
    let hold = "sh -c 'echo $$ > $ROOT/holder; exec sleep 60' >/dev/null 2>&1 &";
    let wait = "until [ -s $ROOT/holder ]; do sleep 0.01; done";
    for script in [
        format!("(cd $(retake plan path p)/a/b; {hold}); {wait}; retake plan discard p"),
        format!("(exec 3< $(retake plan path p)/edited; {hold}); {wait}; retake plan discard p"),
        format!(
            "echo 'cd /; {}' > $ROOT/hold; retake plan exec p -- sh $ROOT/hold; {wait}; retake plan discard p",
            hold.replace('\'', r"'\''")
        ),
        format!("retake plan discard p; (cd $RETAKE_HOME/cache/spares/*/tree/*; {hold}); {wait}"),
    ] {
        world.sh(NEW);
        let first = identity(&world);
        world.sh(&format!("{script}; {NEW}; kill $(cat $ROOT/holder); rm $ROOT/holder"));
        assert_ne!(identity(&world), first, "{script}");
        world.plan("purge", "");
    }
}

fn purge_and_the_budget_erase_the_spare() {
    let world = world();
    world.sh("yes | head -c 8M > large");
    let close = |limit: &str| {
        let id = text(&world.json(&format!("{NEW} --json"))["id"]);
        world.sh(&format!("RETAKE_RETENTION_BUDGET={limit} retake plan discard p"));
        id
    };
    let plan = close("1GiB");
    world.run("retake gc").exits(0).says("Spare copies take another 8 MiB");
    assert_eq!(spares(&world), "1");
    world.sh(&format!("retake plan purge {plan} --yes"));
    assert_eq!(spares(&world), "0");

    close("4MiB");
    assert_eq!(spares(&world), "0");

    let plan = close("1GiB");
    world.run("RETAKE_RETENTION_BUDGET=4MiB retake gc --dry-run").exits(0).says("spare copies");
    assert_eq!(spares(&world), "1");
    world.run("RETAKE_RETENTION_BUDGET=4MiB retake gc").exits(0).says("spare copies");
    assert_eq!(spares(&world), "0");
    world.sh(&format!("retake plan export {plan} base $ROOT/out"));

    close("1GiB");
    world.run("cd ..; mv project moved; retake gc").exits(0).says("spare copies go too");
    assert_eq!(spares(&world), "0");
}

fn a_kill_at_any_step_leaves_no_wrong_copy() {
    let world = world();
    let run = "retake run --strategy filesystem_copy --discard -- sh -c 'echo old >> edited; touch a/old'";
    for step in 1.. {
        world.sh(run);
        let output = world.run(&format!("RETAKE_FAULT=kill:{step} exec {run}"));
        world.sh(NEW);
        assert_eq!(inside(&world, DESCRIBE), world.sh(DESCRIBE), "step {step}");
        world.sh("for plan in $(ls $RETAKE_HOME/plans); do retake plan purge $plan --yes; done");
        assert_eq!(spares(&world), "0", "step {step}");
        if output.code.is_some() {
            assert!(step > 10);
            break;
        }
    }
}

fn a_spare_that_cannot_be_used_is_said_and_replaced() {
    let world = world();
    world.sh(&format!("{NEW}; retake plan discard p --yes"));
    world
        .run(&format!("RETAKE_FAULT='fail:1:move a spare copy' {NEW}"))
        .exits(0)
        .says("is of no use, so a new one is made");
    assert_eq!(inside(&world, DESCRIBE), world.sh(DESCRIBE));
}
