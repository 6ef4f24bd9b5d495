//! `plan apply --commit`.

use libtest_mimic::Trial;

use super::{COPY, checkout, made_by, prefer_tool, repository, state, work};
use crate::{
    conformance::{Case, Subject, cases},
    support::{World, killed_at},
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_blobless_sparse_clone_needs_no_remote,
        a_commit_says_what_it_left_out,
        a_first_commit_that_was_cut_short_is_taken_back,
    ]
}

pub(super) fn cases() -> Vec<Case> {
    cases![|subject| subject.isolated =>
        only_the_plans_changes_are_committed,
        filters_hold,
        the_users_lines_stay_out_after_a_partial_commit,
        a_refusing_hook_undoes_the_apply,
        it_goes_on_top_of_the_sandboxs_commits,
        what_cannot_be_committed_is_refused_whole,
        ignored_changes_make_no_commit,
    ]
}

fn only_the_plans_changes_are_committed(subject: &Subject) {
    let testbed = checkout(subject, "sed -i s/1/one/ a; touch staged untracked; git add staged");
    work(
        &testbed,
        "echo more >> untracked; sed -i s/5/five/ a; rm b; mkdir b; touch b/new built.o ':(odd) *'; ln -s a link",
    );
    testbed.sh("sed -i s/9/nine/ a");
    testbed.run("retake plan apply p --commit '-the work'").exits(0).says("Committed as");
    assert_eq!(state(&testbed), "-the work first\n M a\nA  staged\n?? untracked");
    assert_eq!(
        testbed.sh("git show --format= --name-status --no-renames"),
        "A\t:(odd) *\nM\ta\nD\tb\nA\tb/new\nA\tlink"
    );
    assert_eq!(
        testbed.sh("echo $(git show HEAD:a); echo $(cat a)"),
        "1 2 3 4 five 6 7 8 9\none 2 3 4 five 6 7 8 nine"
    );
    testbed.plan("revert", "");
    assert_eq!(state(&testbed), "first\n M a\nA  staged\n?? untracked");
}

fn a_blobless_sparse_clone_needs_no_remote() {
    for (patterns, strategy) in [
        ("in", "filesystem_copy"),
        ("in", "git_worktree"),
        ("--sparse-index in", "filesystem_copy"),
        ("--no-cone /in/", "snapshot"),
    ] {
        let mut world = World::with("");
        prefer_tool(&mut world, "git");
        world.configure_git();
        world.sh(&format!(
            "git init -q $ROOT/remote; cd $ROOT/remote; git config uploadpack.allowFilter true
             mkdir in out; seq 9 > in/a; echo b > in/b; echo c > out/c; echo '*.o' > out/.gitignore
             git add .; git commit -qm first; cd $PROJECT
             git clone -q --filter=blob:none --sparse file://$ROOT/remote .; git sparse-checkout set {patterns}
             mv $ROOT/remote $ROOT/away; sed -i s/1/one/ in/a
             retake plan new --name p --strategy {strategy}; cd $(retake plan path p)
             echo staged > in/staged; git add in/staged; sed -i s/9/nine/ in/a; rm in/b; echo new > in/new"
        ));
        world.attempt("apply", "--commit work").exits(0).says("Committed as");
        assert_eq!(
            world.sh("git ls-tree -r --name-only HEAD; git show HEAD:in/a | grep e; git status --short; ls"),
            "in/a\nin/new\nin/staged\nout/.gitignore\nout/c\nnine\n M in/a\nin",
            "{patterns}"
        );
    }
}

fn filters_hold(subject: &Subject) {
    let testbed = made_by(
        subject,
        "git init -q; git config filter.upper.clean 'tr a-z A-Z'; git config filter.upper.smudge 'tr A-Z a-z'
         echo '*.bin filter=upper' > .gitattributes; echo old > f.bin; git add .; git commit -qm first",
    );
    assert_eq!(work(&testbed, "cat f.bin; echo new > f.bin"), "old");
    testbed.plan("apply", "--commit second");
    assert_eq!(
        (testbed.sh("git show HEAD:f.bin; cat f.bin"), state(&testbed)),
        ("NEW\nnew".into(), "second first".into())
    );
}

fn a_refusing_hook_undoes_the_apply(subject: &Subject) {
    let testbed = checkout(
        subject,
        "printf '#!/bin/sh\\necho no thanks | tee a new; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    );
    work(&testbed, "echo x >> a; git commit -qanm sandbox; touch new");
    let before = testbed.tree(".");
    testbed
        .run("retake plan apply p --commit second")
        .exits(1)
        .says("the apply changed nothing")
        .says("no thanks");
    assert_eq!((testbed.tree("."), state(&testbed)), (before, "first".into()));
    // Nothing but a commit needs an identity.
    testbed.sh("rm ~/.gitconfig; retake plan apply p");
    assert_eq!(state(&testbed), "sandbox first\n?? new");
}

fn it_goes_on_top_of_the_sandboxs_commits(subject: &Subject) {
    let testbed = checkout(subject, "echo dirty >> b");
    work(&testbed, "echo v1 | tee -a a b; git commit -qam sandbox; sed -i s/v1/v2/ a b");
    testbed.plan("apply", "--commit rest");
    assert_eq!(state(&testbed), "rest sandbox first");
}

fn the_users_lines_stay_out_after_a_partial_commit(subject: &Subject) {
    let testbed = checkout(subject, "sed -i s/1/one/ a");
    work(
        &testbed,
        "cp a $ROOT/a; git checkout -q a; sed -i s/5/five/ a; git commit -qam part; sed 's/5/five/; s/9/nine/' $ROOT/a > a",
    );
    testbed.plan("apply", "--commit rest");
    assert_eq!(
        (state(&testbed), testbed.sh("echo $(git show HEAD:a)")),
        ("rest part first\n M a".into(), "1 2 3 4 five 6 7 8 nine".into())
    );
}

fn what_cannot_be_committed_is_refused_whole(subject: &Subject) {
    let testbed = checkout(subject, "sed -i s/5/mine/ a");
    work(&testbed, "sed -i s/mine/ours/ a; touch new");
    let before = testbed.tree(".");
    testbed.attempt("apply", "--commit ''").exits(2).says("the commit message is empty");
    testbed.attempt("apply", "--commit work").exits(3).says("cannot be told from");
    testbed.sh("git rev-parse HEAD > .git/MERGE_HEAD");
    testbed.attempt("apply", "--commit work").exits(4).says("MERGE_HEAD exists");
    testbed.sh("rm .git/MERGE_HEAD");
    assert_eq!((testbed.tree("."), state(&testbed)), (before, "first\n M a".into()));
}

fn ignored_changes_make_no_commit(subject: &Subject) {
    let testbed = checkout(subject, "");
    work(&testbed, "echo built > a.o");
    testbed.attempt("apply", "--commit work").exits(0).says("No commit was made");
    assert_eq!((testbed.sh("cat a.o"), state(&testbed)), ("built".into(), "first".into()));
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
