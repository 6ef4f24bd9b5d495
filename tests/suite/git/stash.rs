//! The stash merges as a list, whichever way the refs are kept.

use libtest_mimic::Trial;

use super::{
    REPOSITORY,
    reftable::{COPY, STASHES, in_every_format},
};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_new_stash_arrives_where_an_older_one_was_dropped,
        dropping_an_older_stash_is_applied_and_reverted,
        dropping_an_older_stash_is_a_step,
        reverting_a_pop_puts_the_stash_in_its_place,
        reverting_a_pop_leaves_dropped_what_was_dropped_since,
        applying_a_worktree_keeps_the_stashes,
    ]
}

const THREE: &str = "for name in one two three; do echo $name > a; git stash -qm $name; done
    step() { retake hook pre -m step; \"$@\"; retake hook post -m step; }";

fn a_new_stash_arrives_where_an_older_one_was_dropped() {
    let setup = format!("{THREE}; {COPY}; git stash drop 'stash@{{1}}'; cd $SANDBOX; stash new");
    in_every_format(&setup, |world| {
        world.plan("apply", "");
        assert_eq!(world.sh(STASHES), "new three one");
        assert_eq!(world.sh("git stash pop -q 2>&1; cat a"), "new");
        assert_eq!(world.sh(STASHES), "three one");
    });
}

fn dropping_an_older_stash_is_applied_and_reverted() {
    in_every_format(&format!("{THREE}; {COPY}; cd $SANDBOX; git stash drop 1"), |world| {
        world.attempt("diff", "").exits(0).says("3 stashes -> 2");
        world.plan("apply", "");
        assert_eq!(world.sh(STASHES), "three one");
        world.plan("revert", "");
        assert_eq!(world.sh(STASHES), "three two one");
    });
}

fn dropping_an_older_stash_is_a_step() {
    let setup = format!("{THREE}; retake checkpoint; echo work > w; step git stash drop 1");
    in_every_format(&setup, |world| {
        assert_eq!(world.sh("retake undo >&2; cat w"), "work");
        assert_eq!(world.sh(STASHES), "three two one");
    });
}

fn reverting_a_pop_puts_the_stash_in_its_place() {
    in_every_format(&format!("{THREE}; retake checkpoint; step git stash pop 1"), |world| {
        assert_eq!(world.sh("retake revert step >&2; git status --short"), "");
        assert_eq!(world.sh(STASHES), "three two one");
        assert_eq!(world.sh("git show 'stash@{1}:a'"), "two");
    });
}

fn reverting_a_pop_leaves_dropped_what_was_dropped_since() {
    let setup = format!("{THREE}; retake checkpoint; step git stash pop; git stash drop 1");
    in_every_format(&setup, |world| {
        world.sh("retake revert step");
        assert_eq!(world.sh(STASHES), "three two");
    });
}

fn applying_a_worktree_keeps_the_stashes() {
    let world = World::with("");
    world.configure_git();
    world.sh(&format!(
        "{REPOSITORY}\n{THREE}; retake plan new --name p --strategy git_worktree
         cd $(retake plan path p); echo work > b; git commit -qam work"
    ));
    world.plan("apply", "");
    assert_eq!((world.sh("cat b"), world.sh(STASHES)), ("work".into(), "three two one".into()));
    world.plan("revert", "");
    assert_eq!(world.sh(STASHES), "three two one");
}
