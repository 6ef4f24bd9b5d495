//! Looking at several plans, and discarding them.

use libtest_mimic::Trial;

use crate::support::{Disk, User, World, changes};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        two_plans_are_compared_as_they_are_now,
        forks_are_listed_under_their_parents,
        a_clone_takes_only_the_room_of_what_it_has_written,
        several_plans_are_discarded_unless_one_is_mistyped,
    ]
}

const FAMILY: &str = "retake plan new --name p; retake plan new --name other
    retake plan fork p --name a; retake plan fork p --name b; retake plan fork a --name deep";

fn two_plans_are_compared_as_they_are_now() {
    let world = World::with(&format!(
        "{FAMILY}; echo 1 | tee $(retake plan path a)/f $(retake plan path a)/only; echo 2 > $(retake plan path b)/f"
    ));
    assert_eq!(changes(&world.json("retake plan diff a b --json")), ["modified f", "deleted only"]);
    world.run("retake plan diff a b -- f").exits(0).says("-1\n+2\n");
    world.run("retake plan diff a nothing").exits(1).says("nothing");
    // A plan's name wins over the start of a checkpoint's id.
    let base = world.json("retake plan show a base --json")["checkpoint"]["id"].clone();
    let start = &base.as_str().unwrap()[..4];
    world.sh(&format!("retake plan fork b --name {start}"));
    let diff = world.json(&format!("retake plan diff a {start} --json"));
    assert_eq!(changes(&diff), ["modified f", "deleted only"]);
    // A checkpoint's label still wins.
    world.sh("retake plan checkpoint a -m b");
    assert_eq!(changes(&world.json("retake plan diff a b --json")), [""; 0]);
}

fn forks_are_listed_under_their_parents() {
    let world =
        World::with(&format!("{FAMILY}; head -c 3000000 /dev/urandom > $(retake plan path b)/big"));
    let outline = world.sh(r"retake plan list | sed -E '1d; s/[0-9a-f]+ +([a-z]+) .*/\1/'");
    assert_eq!(outline, "p\n  a\n    deep\n  b\nother");
    let plans = world.json("retake plan list --json")["plans"].clone();
    assert_eq!(plans[3]["parent_id"], plans[0]["id"]);
    assert!(plans[0].get("parent_id").is_none());
    let megabytes = |index: usize| plans[index]["sandbox_bytes"].as_u64().unwrap() / 1_000_000;
    assert_eq!((megabytes(2), megabytes(3)), (0, 3));
}

fn a_clone_takes_only_the_room_of_what_it_has_written() {
    let world = World::new(User::current(), Some(Disk::Btrfs));
    world
        .sh("head -c 5000000 /dev/urandom > old; retake plan new --name p --strategy copy_on_write
         retake plan exec p -- sh -c 'head -c 2000000 /dev/urandom > new; sync new'");
    let bytes = world.json("retake plan list --json")["plans"][0]["sandbox_bytes"].as_u64();
    assert_eq!(bytes.unwrap() / 1_000_000, 2);
}

fn several_plans_are_discarded_unless_one_is_mistyped() {
    let world = World::with(FAMILY);
    let active = "retake plan list | awk '$3 == \"active\" { print $2 }' | xargs";
    world.run("retake plan discard a bb").exits(1).says("there is no plan `bb`");
    assert_eq!(world.sh(active), "p a deep b other");
    let reply = world.json("retake plan discard a b a --json");
    assert_eq!(reply["plans"].as_array().unwrap().len(), 2);
    assert_eq!(reply["plans"][1]["status"], "discarded");
    assert_eq!(world.sh(active), "p deep other");
}
