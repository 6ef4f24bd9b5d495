//! What is special about `git_worktree`.

use libtest_mimic::Trial;

use super::{REPOSITORY, WORKTREE, repository, state};
use crate::support::{World, changes};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        what_is_shared_is_named_when_it_moves,
        a_linked_worktree_gets_one_by_default,
        a_submodule_gets_one_by_default,
        its_own_branch_and_link_are_rolled_back,
        part_of_a_checkout_names_the_repository_as_not_covered,
        a_failed_creation_leaves_no_registration,
        an_undo_in_the_original_keeps_the_registration,
        a_killed_checkpoint_leaves_a_nested_repository_as_it_was,
        a_worktree_goes_back_to_the_branch_that_it_was_on,
        a_worktree_that_cannot_be_made_says_why,
        an_undo_in_place_keeps_the_objects_of_another_plan_s_worktree,
        an_undo_names_the_linked_worktrees_that_it_touches,
    ]
}

const NEW: &str = "retake plan new --name p --strategy git_worktree";

fn what_is_shared_is_named_when_it_moves() {
    let world = repository(NEW);
    assert!(world.sh("git worktree list").contains(&world.sh("retake plan path p")));
    world.sh("cd $(retake plan path p); git branch side; echo x >> a; git stash -q; git config alias.st status");
    for verb in ["diff", "discard"] {
        world
            .run(&format!("retake plan {verb} p"))
            .exits(0)
            .says("refs/heads/side changed")
            .says("refs/stash changed")
            .says("config changed");
    }
    assert_eq!(world.sh("git worktree list | wc -l; git branch --list side"), "1\n  side");
}

fn commits_come_home(world: &World, directory: &str) {
    let at = |script: &str| format!("cd {directory}; {script}");
    world.run(&at("retake plan new --strategy filesystem_copy")).exits(1).says("git_worktree");
    assert_eq!(
        world.json(&at("echo dirty >> b; retake plan new --name p --json"))["sandboxes"][0]["strategy"],
        "git_worktree"
    );
    world.sh(&at("retake plan exec p -- git commit -qam dropped; retake plan rollback p base
                  retake plan exec p -- sh -c 'echo x >> a; git commit -qm work a; touch new'"));
    assert_eq!(world.sh(&at("git log --format=%s")), "first");
    world.sh(&at("retake plan apply p --commit rest"));
    assert_eq!(
        world.sh(&at("git fsck --no-dangling; echo $(git log --format=%s); git status --short")),
        "rest work first\n M b"
    );
    assert_eq!(
        world.sh(&at("retake plan revert p >&2; git log --format=%s; git status --short")),
        "first\n M b"
    );
}

fn a_linked_worktree_gets_one_by_default() {
    let world = repository("git worktree add -q $ROOT/linked -b topic");
    commits_come_home(&world, "$ROOT/linked");
    assert_eq!(state(&world), "first");
}

fn a_submodule_gets_one_by_default() {
    commits_come_home(
        &repository("git clone -q . $ROOT/library; git submodule -q add $ROOT/library sub"),
        "sub",
    );
}

fn its_own_branch_and_link_are_rolled_back() {
    let world = repository(NEW);
    let inside = |script: &str| world.sh(&format!("cd $(retake plan path p); {script}"));
    inside(
        "git switch -qc topic; git commit -q --allow-empty -m one; retake checkpoint -m one; git commit -q --allow-empty -m two; rm .git",
    );
    world.sh("git commit -q --allow-empty -m user; retake plan rollback p one");
    assert_eq!(inside("git branch --show-current; git log --format=%s"), "topic\none\nfirst");
    world.sh("retake plan rollback p base");
    assert_eq!(
        inside("git branch --show-current | cut -c-14; git log --format=%s"),
        "retake-sandbox\nfirst"
    );
    assert_eq!(world.sh("git log -1 --format=%s main; git log -1 --format=%s topic"), "user\none");
}

fn a_failed_creation_leaves_no_registration() {
    let world = World::new(crate::support::User::Ordinary, None);
    world.configure_git();
    world.sh(&format!(
        "{REPOSITORY}; mkdir $ROOT/second; cd $ROOT/second; touch secret; chmod 0 secret"
    ));
    let before = world.tree(".git");
    world
        .run("retake plan new . $ROOT/second --strategy project=git_worktree")
        .exits(1)
        .says("secret");
    assert_eq!((world.tree(".git"), world.sh("ls $RETAKE_HOME/plans")), (before, String::new()));
}

fn an_undo_in_the_original_keeps_the_registration() {
    let world = repository(&format!("retake checkpoint; {NEW}; echo edit >> a"));
    assert_eq!(changes(&world.json("retake undo --json")), ["modified a"]);
    world.sh("retake plan exec p -- git status");
}

fn a_killed_checkpoint_leaves_a_nested_repository_as_it_was() {
    let world =
        repository("retake checkpoint; git clone -q . nested; seq 3000 | (cd nested; xargs touch)");
    let before = world.tree("$ROOT/project/nested/.git") + &world.tree(".git") + &world.tree(".");
    world.sh(
        "for delay in 0.01 0.03 0.1; do timeout -s KILL $delay retake checkpoint || true; done",
    );
    assert_eq!(
        world.tree("$ROOT/project/nested/.git") + &world.tree(".git") + &world.tree("."),
        before
    );
}

fn part_of_a_checkout_names_the_repository_as_not_covered() {
    repository("mkdir part")
        .run("cd part; retake run -- true")
        .exits(0)
        .says("git works on the real repository");
}

fn a_worktree_goes_back_to_the_branch_that_it_was_on() {
    let world = repository(WORKTREE);
    let git = |words: &str| world.sh(&format!("git -C $(retake plan path p) {words}"));
    git("switch -qc one");
    let on_one = world.checkpoint();
    git("switch -qc two");
    world.plan("rollback", &on_one);
    assert_eq!(git("branch --show-current"), "one");

    // git lets only one worktree have a branch.
    git("switch -q two");
    world.sh("git switch -q one");
    world.plan("rollback", &on_one);
    assert_eq!(
        (git("branch --show-current"), git("log --format=%s")),
        (String::new(), "first".into())
    );
}

fn a_worktree_that_cannot_be_made_says_why() {
    let world = repository("");
    world
        .run(&format!("PATH=$(dirname $(command -v retake)) {WORKTREE}"))
        .exits(1)
        .says("Install git");
    world.run(&format!("{WORKTREE} --exclude .git")).exits(1).says("no pattern excludes `.git`");
    assert_eq!(world.sh("git worktree list | wc -l; git branch"), "1\n* main");
    world.sh("rm -rf .git; echo gitdir: /nowhere > .git");
    world.run(WORKTREE).exits(1).says("cannot be found");
    world
        .run("retake plan new")
        .exits(1)
        .says("no strategy can protect `project`")
        .says("project=none");
}

fn an_undo_in_place_keeps_the_objects_of_another_plan_s_worktree() {
    let world = repository(&format!(
        "retake checkpoint; echo one > a; retake checkpoint; {WORKTREE}
         retake plan exec p -- sh -c 'echo x > b; git commit -qm work b'; echo junk > a"
    ));
    assert_eq!(world.sh("retake undo >&2; cat a; retake undo >&2; head -n 1 a"), "one\n1");
    world.sh("git fsck; retake plan apply p; git fsck");
    assert_eq!(state(&world), "work first");
}

fn an_undo_names_the_linked_worktrees_that_it_touches() {
    let world = repository("git worktree add -q --detach ../old; retake checkpoint");
    world.sh(
        "git worktree add -q --detach ../new; git -C ../old commit -qm more --allow-empty; touch f",
    );
    let undone = world.run("retake undo").exits(0);
    undone.says("`new` of .git is no longer registered").says("`old` of .git has its earlier HEAD");

    let world =
        repository("git worktree add -q ../busy; git worktree add -q ../staged; retake checkpoint");
    world.sh("git -C ../busy commit -qm more --allow-empty; cd ../staged; touch f; git add f");
    let undone = world.run("retake undo").exits(0);
    undone
        .says("`busy` of .git has its earlier HEAD")
        .says("`staged` of .git has its earlier index");
}
