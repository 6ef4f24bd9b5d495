//! `copy_on_write` of a btrfs subvolume.

use libtest_mimic::Trial;

use super::TAG;
use crate::support::{Disk, User, World, paused_at, require_program, test};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        an_edit_just_before_the_snapshot_is_in_the_base,
        what_a_snapshot_would_miss_or_keep_is_reflinked,
        a_kill_leaves_no_subvolume,
    ];
    for user in [User::Root, User::Ordinary] {
        let name = format!("copies::btrfs::{user:?}::a_subvolume_gets_a_snapshot").to_lowercase();
        tests.push(test(&name, move || a_subvolume_gets_a_snapshot(user)));
    }
    tests
}

const NEW: &str = "retake plan new --strategy copy_on_write --name p";

fn subvolume(user: User) -> World {
    require_program("btrfs");
    let world = World::new(user, Some(Disk::Btrfs));
    world.sh("cd ..; rmdir project; btrfs subvolume create project; cd project; mkdir a; echo one > a/f; echo two > g; sleep 0.05");
    world
}

fn snapshots(world: &World) -> usize {
    world.sh_as_root("btrfs subvolume list -s $ROOT").lines().count()
}

fn a_subvolume_gets_a_snapshot(user: User) {
    let world = subvolume(user);
    world.sh(NEW);
    assert_eq!((snapshots(&world), world.tree("$(retake plan path p)")), (1, world.tree(".")));
    world.sh("echo ONE > $(retake plan path p)/a/f; echo mine > g");
    assert_eq!(world.diff(), ["modified a/f"]);
    world.plan("apply", "");
    assert_eq!((snapshots(&world), world.sh("cat a/f g")), (0, "ONE\nmine".to_owned()));

    world.sh(&format!("{TAG}; touch target/out a/x.log; mkfifo fifo; mkdir .git; touch .git/index.lock .git/HEAD; {NEW} --exclude '*.log'"));
    assert_eq!(snapshots(&world), 1);
    assert_eq!(
        world.sh("cd $(retake plan path p); find . ! -type d | LC_ALL=C sort | xargs"),
        "./.git/HEAD ./a/f ./g ./target/CACHEDIR.TAG ./target/out"
    );
    assert_eq!(world.sh("stat -c %y $(retake plan path p)/a"), world.sh("stat -c %y a"));
    assert_eq!(world.diff(), [""; 0]);
    world.plan("apply", "");
    assert_eq!(snapshots(&world), 0);
    world.sh("test -e a/x.log -a -e .git/index.lock -a -p fifo");
}

fn an_edit_just_before_the_snapshot_is_in_the_base() {
    let world = subvolume(User::Ordinary);
    let arguments = NEW.trim_start_matches("retake ");
    paused_at(&world, "1:take a snapshot", arguments, |_| drop(world.sh("echo late > a/f")))
        .unwrap()
        .exits(0);
    assert_eq!(world.sh("retake plan cat p base a/f"), "late");
    assert_eq!(world.diff(), [""; 0]);
}

fn what_a_snapshot_would_miss_or_keep_is_reflinked() {
    for obstacle in [
        "btrfs subvolume create nested; echo inner > nested/f; chown -R --reference . nested",
        "mkdir theirs; echo inner > theirs/f",
    ] {
        let world = subvolume(User::Ordinary);
        world.sh_as_root(obstacle);
        world.sh(NEW);
        assert_eq!((snapshots(&world), world.tree("$(retake plan path p)")), (0, world.tree(".")));
        world.plan("discard", "");
        assert_eq!(world.sh("ls $RETAKE_HOME/plans"), "");
    }
}

fn a_kill_leaves_no_subvolume() {
    let world = subvolume(User::Root);
    for step in 1.. {
        let output = world.run(&format!("RETAKE_FAULT=kill:{step} exec retake run --strategy copy_on_write --discard -- touch new"));
        world.sh(&format!(
            "{NEW}; for plan in $(ls $RETAKE_HOME/plans); do retake plan purge $plan --yes; done"
        ));
        assert_eq!(snapshots(&world), 0, "step {step}");
        if output.code.is_some() {
            assert!(step > 5);
            break;
        }
    }
    assert_eq!(world.sh("ls | xargs"), "a g");
}
