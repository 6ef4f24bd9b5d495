//! Repositories in states that are rare, and broken ones.

use libtest_mimic::Trial;

use super::{repository, state};
use crate::support::{AFTER_WRITING, World, killed_at, require};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_branch_that_both_moved_goes_to_the_side_that_has_all,
        a_switch_that_has_the_user_s_commit_is_followed,
        a_file_that_both_staged_is_named,
        an_undo_in_place_keeps_the_objects_of_another_plan_s_worktree,
        an_undo_names_the_linked_worktrees_that_it_touches,
        a_ref_is_not_taken_without_its_objects,
        a_rebase_that_the_sandbox_finishes_is_finished_by_the_apply,
        a_repository_that_is_made_or_removed_is_one_unit,
        a_repository_that_git_cannot_read_is_still_rolled_back,
        what_was_staged_after_a_killed_apply_stays_staged,
        a_commit_says_what_it_left_out,
        a_first_commit_that_was_cut_short_is_taken_back,
        a_worktree_goes_back_to_the_branch_that_it_was_on,
        a_worktree_that_cannot_be_made_says_why,
        reftables_take_a_switch_and_a_deletion,
        a_git_directory_behind_a_symlink_is_named,
        a_bare_repository_that_both_changed_merges_by_meaning,
        objects_that_the_sandbox_borrows_stay_within_reach,
    ]
}

const COPY: &str =
    "retake plan new --name p --strategy filesystem_copy; SANDBOX=$(retake plan path p)";
const WORKTREE: &str = "retake plan new --name p --strategy git_worktree";

fn a_branch_that_both_moved_goes_to_the_side_that_has_all() {
    let world = repository(&format!(
        "commit() {{ git commit-tree -p $1 -m $2 HEAD^{{tree}}; }}
         two=$(commit HEAD two); three=$(commit $two three)
         git branch ahead; git branch behind; git branch back $two; git branch keep $three; {COPY}
         git branch -f ahead $two; git branch -f behind $three; git branch -f back $three
         cd $SANDBOX; git branch -f ahead $three; git branch -f behind $two; git branch -f back HEAD"
    ));
    world.attempt("apply", "").exits(0).says("back moved meanwhile, so it was not set back");
    assert_eq!(
        world.sh("git branch --format='%(refname:short) %(subject)'"),
        "ahead three\nback three\nbehind three\nkeep three\nmain first"
    );
}

fn a_switch_that_has_the_user_s_commit_is_followed() {
    let world = repository(&format!(
        "{COPY}; git commit -q --allow-empty -m mine
         cd $SANDBOX; git switch -qc topic; git pull -q $PROJECT main; git commit -q --allow-empty -m work"
    ));
    world.plan("apply", "");
    assert_eq!(
        (world.sh("git branch --show-current"), state(&world)),
        ("topic".into(), "work mine first".into())
    );
}

fn a_file_that_both_staged_is_named() {
    let world = repository(&format!(
        "{COPY}; sed -i s/1/one/ a; git add a; cd $SANDBOX; sed -i s/9/nine/ a; git add a"
    ));
    world.attempt("apply", "").exits(0).says("Both sides staged a");
    assert_eq!(world.sh("git show :a | grep e; grep e a"), "one\none\nnine");
}

fn a_repository_that_is_made_or_removed_is_one_unit() {
    let world =
        repository(&format!("{COPY}; rm -rf $SANDBOX/.git; git commit -q --allow-empty -m mine"));
    world.attempt("apply", "").exits(3).says("both sides changed the git repository");
    world.plan("apply", "--prefer original");
    assert_eq!(state(&world), "mine first");
    assert_eq!(
        world.sh("retake run --apply --strategy snapshot -- sh -c 'rm -rf .git' >&2; ls -A"),
        ".gitignore\na\nb"
    );
}

fn a_repository_that_git_cannot_read_is_still_rolled_back() {
    let world = repository("retake plan new --name p --in-place");
    for (damage, words) in [
        ("echo junk > .git/index", "The staged changes in .git differ"),
        ("truncate -s 300M .git/packed-refs", "too large to read"),
    ] {
        world.sh(damage);
        world.attempt("diff", "").exits(0).says(words);
        world.plan("rollback", "base");
        assert_eq!(state(&world), "first");
    }
}

fn what_was_staged_after_a_killed_apply_stays_staged() {
    let world = repository(&format!("{COPY}; cd $SANDBOX; touch theirs; git add theirs"));
    killed_at(&world, AFTER_WRITING, "plan apply p");
    world.sh("touch mine; git add mine; retake plan show p");
    assert_eq!(state(&world), "first\nA  mine");
}

fn a_commit_says_what_it_left_out() {
    let world = repository(&format!(
        "git init -q inner; sed -i s/1/one/ a; git add a; {COPY}; sed -i s/9/nine/ $SANDBOX/a; touch $SANDBOX/inner/new"
    ));
    world
        .attempt("apply", "--commit work")
        .exits(0)
        .says("What was staged of a is unstaged now")
        .says("nested repositories");
    assert_eq!(state(&world), "work first\n M a\n?? inner/");

    world.sh(&format!("{COPY}; touch $SANDBOX/c; printf '#!/bin/sh\\ntouch .git/index.lock' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit"));
    world.attempt("apply", "--commit more").exits(0).says("The index is behind the commit");
    world.sh("rm .git/index.lock; git reset -q");
    assert_eq!(state(&world), "more work first\n M a\n?? inner/");
}

fn a_first_commit_that_was_cut_short_is_taken_back() {
    let world =
        repository(&format!("rm -rf .git .gitignore a b; git init -q; {COPY}; touch $SANDBOX/new"));
    killed_at(&world, "1:bring the index up", "plan apply p --commit work");
    assert_eq!(world.sh("retake plan show p >&2; git for-each-ref; git status --short; ls"), "");
    world.plan("apply", "--commit work");
    assert_eq!(state(&world), "work");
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

fn reftables_take_a_switch_and_a_deletion() {
    let world = World::with("");
    world.configure_git();
    require(world.run("git init -q --ref-format=reftable").code == Some(0), "git 2.45");
    world.sh(&format!("{}; git branch old", super::REPOSITORY));
    world.run(WORKTREE).exits(1).says("with reftables");
    world.sh(&format!("{COPY}; cd $SANDBOX; git branch -qD old; git switch -qc new; cd $PROJECT; retake plan apply p"));
    assert_eq!((world.sh("git branch"), state(&world)), ("  main\n* new".into(), "first".into()));
}

fn a_bare_repository_that_both_changed_merges_by_meaning() {
    let world = repository(&format!(
        "echo hub > .git/info/exclude; git init -q --bare hub; git push -q hub main main:old; {COPY}
         git commit -q --allow-empty -m mine; git push -q hub main
         cd $SANDBOX/hub; git branch -m old new; git gc -q --prune=now"
    ));
    world.plan("apply", "");
    assert_eq!(
        world.sh("cd hub; git fsck >&2; git branch --format='%(refname:short) %(subject)'"),
        "main mine\nnew first"
    );
}

fn objects_that_the_sandbox_borrows_stay_within_reach() {
    let world = repository(&format!(
        "git clone -q . $ROOT/lender; git -C $ROOT/lender commit -q --allow-empty -m lent; {COPY}; cd $SANDBOX
         echo $ROOT/lender/.git/objects > .git/objects/info/alternates; git merge -q $(git -C $ROOT/lender rev-parse HEAD)"
    ));
    world.plan("apply", "");
    assert_eq!(state(&world), "lent first");
}

fn a_git_directory_behind_a_symlink_is_named() {
    let world = repository("mv .git $ROOT/elsewhere; ln -s $ROOT/elsewhere .git");
    world.run("retake checkpoint").exits(0).says("the git directory, which lies outside");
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

fn a_ref_is_not_taken_without_its_objects() {
    let world = repository(&format!(
        "{COPY}; cd $SANDBOX; git commit -qm work --allow-empty; git config a.b c"
    ));
    for command in ["apply p -- .git/refs/heads/main", "rollback p base -- .git/objects"] {
        world
            .run(&format!("retake plan {command}"))
            .exits(2)
            .says("without the rest of its repository");
    }
    assert_eq!(world.sh("retake plan apply p -- .git/config >&2; git config a.b"), "c");
    world.sh("retake plan apply p -- .git; git fsck");
    assert_eq!(state(&world), "work first");
}

fn a_rebase_that_the_sandbox_finishes_is_finished_by_the_apply() {
    let world = repository(&format!(
        "git switch -qc f; echo f > b; git commit -qam f; git switch -q main; echo m > b; git commit -qam m
         git switch -q f; git rebase main || true; {COPY}
         cd $SANDBOX; echo both > b; git add b; GIT_EDITOR=true git rebase --continue"
    ));
    world.plan("apply", "");
    assert_eq!(
        (world.sh("git branch --show-current"), state(&world)),
        ("f".into(), "f m first".into())
    );
}
