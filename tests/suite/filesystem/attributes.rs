//! Modes, owners, extended attributes, and which blocks of a file are allocated.

use libtest_mimic::Trial;

use crate::support::{Disk, User, World, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        attributes_that_both_sides_changed_conflict,
        written_zeros_stay_written,
        a_large_extended_attribute_comes_back
    ]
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
