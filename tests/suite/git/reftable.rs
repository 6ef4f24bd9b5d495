//! Repositories with reftables merge as those with loose refs do.

use libtest_mimic::Trial;

use super::{REPOSITORY, WORKTREE, prefer_tool, state};
use crate::support::{World, require};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        the_sandbox_s_stashes_arrive_and_are_reverted,
        stashes_of_both_sides_are_kept,
        a_stash_that_was_popped_is_gone,
        a_branch_of_another_worktree_stays,
        reflogs_and_an_unfinished_cherry_pick_arrive,
        reftables_take_a_switch_and_a_deletion,
    ]
}

pub(super) const COPY: &str =
    "retake plan new --name p --strategy filesystem_copy; SANDBOX=$(retake plan path p)
    stash() { echo $1 > a; git stash -qm $1; }";
pub(super) const STASHES: &str = "git stash list --format=%gs | cut -d ' ' -f 3 | xargs";

/// Runs `check` after `setup`, for each way to keep refs.
pub(super) fn in_every_format(setup: &str, check: impl Fn(&World)) {
    for (format, hash) in [("files", "sha1"), ("reftable", "sha1"), ("reftable", "sha256")] {
        let mut world = World::with("");
        prefer_tool(&mut world, "git");
        world.configure_git();
        world.sh(&format!(
            "export GIT_DEFAULT_REF_FORMAT={format} GIT_DEFAULT_HASH={hash}; {REPOSITORY}
             test $(git rev-parse --show-ref-format) = {format}\n{setup}"
        ));
        check(&world);
    }
}

fn the_sandbox_s_stashes_arrive_and_are_reverted() {
    let setup = format!(
        "echo old > a; git stash -qm old; {COPY}; git branch mine; cd $SANDBOX; stash one; stash two"
    );
    in_every_format(&setup, |world| {
        world.plan("apply", "");
        assert_eq!(world.sh(STASHES), "two one old");
        assert_eq!(world.sh("git show stash@{1}:a; git branch"), "one\n* main\n  mine");
        world.plan("revert", "");
        assert_eq!((world.sh(STASHES), state(world)), ("old".into(), "first".into()));
    });
}

fn stashes_of_both_sides_are_kept() {
    in_every_format(&format!("{COPY}; stash mine; cd $SANDBOX; stash one; stash two"), |world| {
        world.plan("apply", "");
        assert_eq!(world.sh(STASHES), "mine");
        assert_eq!(
            world.sh("git for-each-ref --format='%(subject)' refs/retake | sort"),
            "On main: one\nOn main: two"
        );
    });
}

fn a_stash_that_was_popped_is_gone() {
    let setup = format!(
        "for n in 1 2 3; do echo $n > b; git stash -qm s$n; done; {COPY}; cd $SANDBOX; git stash pop -q"
    );
    in_every_format(&setup, |world| {
        world.plan("apply", "");
        assert_eq!((world.sh(STASHES), world.sh("cat b")), ("s2 s1".into(), "3".into()));
    });
}

fn a_branch_of_another_worktree_stays() {
    let setup = format!(
        "git branch topic; {COPY}; git worktree add -q ../other topic
         cd $SANDBOX; git switch -q topic; git commit -q --allow-empty -m work; git switch -q main"
    );
    in_every_format(&setup, |world| {
        world.attempt("apply", "").exits(0).says("topic stays as it is, since it is in use");
        assert_eq!(world.sh("git -C ../other log --format=%s"), "first");
        assert_eq!(world.sh("git for-each-ref --format='%(subject)' refs/heads/retake"), "work");
    });
}

fn reflogs_and_an_unfinished_cherry_pick_arrive() {
    let setup = format!(
        "git switch -qc side; echo side > b; git commit -qam side; git switch -q main; {COPY}; cd $SANDBOX
         echo 1 > b; git commit -qam draft; git commit -q --amend -m final; git cherry-pick side || true"
    );
    in_every_format(&setup, |world| {
        world.attempt("apply", "").exits(0).says("CHERRY_PICK_HEAD exists");
        assert_eq!(world.sh("git log -g --format=%s main | xargs"), "final draft first");
        world.sh("echo both > b; git add b; GIT_EDITOR=true git cherry-pick --continue");
        assert_eq!(state(world), "side final first");
    });
}

fn reftables_take_a_switch_and_a_deletion() {
    let world = World::with("");
    world.configure_git();
    require(world.run("git init -q --ref-format=reftable").code == Some(0), "git 2.45");
    world.sh(&format!("{REPOSITORY}; git branch old"));
    world.run(WORKTREE).exits(1).says("with reftables");
    world.sh(&format!("{COPY}; cd $SANDBOX; git branch -qD old; git switch -qc new; cd $PROJECT; retake plan apply p"));
    assert_eq!((world.sh("git branch"), state(&world)), ("  main\n* new".into(), "first".into()));
}
