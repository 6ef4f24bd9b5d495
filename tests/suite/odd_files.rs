//! Files and merges that are rare, and the same to every strategy.

mod exfat;
mod hints;
mod other_owners;
mod ties;

use libtest_mimic::Trial;

use crate::support::{Disk, Output, User, World, is_root, require, require_program};

pub(crate) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        attributes_that_both_sides_changed_conflict,
        a_directory_with_uncovered_entries_does_not_become_a_file,
        a_directory_that_cannot_be_searched_is_named_and_can_be_excluded,
        a_directory_of_someone_else_s_is_not_half_removed,
        many_paths_that_are_left_alone_are_counted,
        written_zeros_stay_written,
        a_large_extended_attribute_comes_back,
        a_cache_is_cloned_with_its_symlinks_from_a_read_only_project,
    ];
    tests.extend(exfat::tests());
    tests.extend(hints::tests());
    tests.extend(other_owners::tests());
    tests.extend(ties::tests());
    tests
}

/// What `output` gives between backticks, to be pasted, with `word` in it.
#[track_caller]
fn pasteable(output: &Output, word: &str) -> String {
    let quoted = output.stderr.split('`').skip(1).step_by(2).find(|quoted| quoted.contains(word));
    quoted.unwrap_or_else(|| panic!("no `{word}` in\n{output}")).to_owned()
}

fn attributes_that_both_sides_changed_conflict() {
    let world = World::new(User::Root, None);
    world.sh("mkdir d; touch f; retake run --name p -- sh -c 'chmod 700 d; chown 1 f'; chmod 750 d; chown 2 f");
    let refused =
        world.attempt("apply", "").exits(3).says("its mode, owner or extended attributes");
    assert_eq!(refused.json()["conflicts"].as_array().unwrap().len(), 2);
    world.plan("apply", "--prefer sandbox");
    assert_eq!(world.sh("stat -c %a d; stat -c %u f"), "700\n1");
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

fn a_directory_of_someone_else_s_is_not_half_removed() {
    require(is_root(), "root, to be two users");
    let world = World::new(User::Ordinary, None);
    world.sh("retake checkpoint; touch mine");
    std::fs::create_dir(world.project.join("theirs")).unwrap();
    std::fs::write(world.project.join("theirs/f"), "").unwrap();
    world.run("retake undo").exits(1).says("cannot empty").says("changed nothing");
    assert_eq!(world.sh("find . | sort"), ".\n./mine\n./theirs\n./theirs/f");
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

fn written_zeros_stay_written() {
    let world = World::new(User::Root, Some(Disk::Memory(16)));
    world.sh("(head -c 1M /dev/zero; echo middle; head -c 1M /dev/zero) > f; cp f $ROOT/copy; retake checkpoint");
    let blocks = world.sh("stat -c %b f");
    assert_eq!(world.sh("rm f; retake undo >&2; cmp f $ROOT/copy; stat -c %b f"), blocks);
}

fn a_large_extended_attribute_comes_back() {
    require_program("python3");
    let world = World::with(
        "touch f; python3 -c 'import os; os.setxattr(\"f\", \"user.long\", b\"x\" * 900)'",
    );
    world.sh("retake checkpoint; rm f; retake undo");
    assert_eq!(
        world.sh("python3 -c 'import os; print(os.getxattr(\"f\", \"user.long\").count(b\"x\"))'"),
        "900"
    );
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
