//! What the user has staged stays staged.

use libtest_mimic::Trial;

use super::{COPY, repository, state};
use crate::support::{AFTER_WRITING, killed_at};

pub(super) fn tests() -> Vec<Trial> {
    tests![a_file_that_both_staged_is_named, what_was_staged_after_a_killed_apply_stays_staged]
}

fn a_file_that_both_staged_is_named() {
    let world = repository(&format!(
        "{COPY}; sed -i s/1/one/ a; git add a; cd $SANDBOX; sed -i s/9/nine/ a; git add a"
    ));
    world.attempt("apply", "").exits(0).says("Both sides staged a");
    assert_eq!(world.sh("git show :a | grep e; grep e a"), "one\none\nnine");
}

fn what_was_staged_after_a_killed_apply_stays_staged() {
    let world = repository(&format!("{COPY}; cd $SANDBOX; touch theirs; git add theirs"));
    killed_at(&world, AFTER_WRITING, "plan apply p");
    world.sh("touch mine; git add mine; retake plan show p");
    assert_eq!(state(&world), "first\nA  mine");
}
