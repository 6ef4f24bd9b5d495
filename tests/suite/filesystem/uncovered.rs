//! Entries that are excluded, or are caches.

use libtest_mimic::Trial;

use crate::support::{Disk, User, World};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_directory_with_uncovered_entries_does_not_become_a_file,
        a_directory_that_cannot_be_searched_is_named_and_can_be_excluded,
        many_paths_that_are_left_alone_are_counted,
        a_cache_is_cloned_with_its_symlinks_from_a_read_only_project
    ]
}

fn a_directory_with_uncovered_entries_does_not_become_a_file() {
    let world = World::with("mkdir d; echo precious > d/kept.log");
    world.sh("retake run --name p --exclude '*.log' -- sh -c 'rm -r d; touch d'");
    world.attempt("apply", "").exits(3).says("a file on one side and a directory on the other");
    world.attempt("apply", "--prefer sandbox").exits(3).says("holds entries that are not covered");
    assert_eq!(world.sh("cat d/kept.log"), "precious");
}

fn a_directory_that_cannot_be_searched_is_named_and_can_be_excluded() {
    let world = World::new(User::Ordinary, None);
    world.sh("mkdir d; touch d/f; chmod 444 d");
    world.run("retake checkpoint").exits(1).says("project/d");
    world.run("retake checkpoint --exclude d").exits(0).says("d (excluded)");
}

fn many_paths_that_are_left_alone_are_counted() {
    let world =
        World::with("for n in $(seq 15); do echo old > $n.log; done; retake checkpoint -m all");
    world
        .run("sed -i s/old/new/ *.log; retake checkpoint --exclude '*.log'")
        .exits(0)
        .says("10 more");
    world.run("retake rollback all").exits(0).says("More paths are left as they are");
    assert_eq!(world.sh("sort -u *.log"), "new");
}

fn a_cache_is_cloned_with_its_symlinks_from_a_read_only_project() {
    let world = World::new(User::Ordinary, Some(Disk::Btrfs));
    world.sh("mkdir cache; echo Signature: 8a477f597d28d172789f06886806bc55 > cache/CACHEDIR.TAG; echo old > f
              ln -s ../f cache/link; mkfifo cache/pipe; touch cache/shut; chmod 0 cache/shut; chmod 555 .");
    let new = "retake plan new --name p --strategy copy_on_write";
    world.run(new).exits(1).says("cache/shut").says("Leave this cache out");
    world.sh(&format!("rm -f cache/shut; {new}"));
    assert_eq!(world.sh("cd $(retake plan path p)/cache; ls; cat link"), "CACHEDIR.TAG\nlink\nold");
}
