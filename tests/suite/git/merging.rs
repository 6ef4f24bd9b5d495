//! Commits, refs and the index in checkpoints, and on their way home.

use super::{REPOSITORY, checkout, made_by, state, work};
use crate::{
    conformance::{Case, Subject, cases},
    support::{changes, text},
};

pub(super) fn cases() -> Vec<Case> {
    let every = cases![|_| true =>
        staged_and_unstaged_hunks_are_restored,
        a_rolled_back_commit_comes_back_after_gc,
        git_works_under_strict,
        a_tracked_file_is_a_source_whatever_is_ignored,
        undo_does_not_stop_for_a_refreshed_index,
    ];
    let isolated = cases![|subject| subject.isolated =>
        only_the_new_file_changes_on_a_dirty_branch,
        a_commit_comes_home_past_status_fetch_and_gc,
        when_both_commit_the_sandboxs_are_kept_on_a_branch,
        the_index_merges_by_entry,
        switching_away_never_rewinds_the_branch,
        switching_away_never_strands_the_users_commit,
        a_commit_that_the_user_dropped_stays_dropped,
        an_unfinished_rebase_is_mentioned,
        eight_plans_at_once_leave_the_repository_as_it_was,
    ];
    let private = cases![|subject| subject.isolated && !subject.shares_git => refs_config_and_hooks_merge_one_by_one, branches_in_use_stay_and_every_stash_is_kept];
    [every, isolated, private].concat()
}

fn staged_and_unstaged_hunks_are_restored(subject: &Subject) {
    let testbed = checkout(
        subject,
        "sed -i s/1/one/ a; git add a; sed -i s/9/nine/ a; touch ignored.o untracked",
    );
    let show = "git diff --cached; git diff; git status --short --ignored";
    let before = testbed.sh(show);
    assert_eq!(work(&testbed, show), before);
    work(&testbed, "echo more >> a; git add -A; git rm -q --cached b");
    testbed.plan("rollback", "base");
    assert_eq!(work(&testbed, show), before);
}

fn a_rolled_back_commit_comes_back_after_gc(subject: &Subject) {
    let testbed = checkout(subject, "");
    work(&testbed, "echo new > c; git add c; git commit -qm second");
    assert_eq!(testbed.diff(), ["modified .git/refs/heads/main", "added c"]);
    testbed.run("retake plan rollback p base").exits(0).says("HEAD moved");
    let saved = text(&testbed.plan("log", "")["checkpoints"][1]["id"]);
    assert_eq!(
        work(
            &testbed,
            "git reflog expire --expire=now --all; git gc -q --prune=now; git log --format=%s"
        ),
        "first"
    );
    testbed.plan("rollback", &saved);
    assert_eq!(
        work(&testbed, "git fsck --no-dangling; git log --format=%s; git status --short"),
        "second\nfirst"
    );
}

fn a_tracked_file_is_a_source_whatever_is_ignored(subject: &Subject) {
    let testbed = checkout(subject, "echo '/*' > .gitignore; echo v1 > built");
    work(&testbed, "echo edit | tee -a a built; touch $ROOT/output");
    testbed.plan("rollback", "base");
    work(&testbed, "[ a -nt $ROOT/output ]; [ built -ot $ROOT/output ]");
}

fn git_works_under_strict(subject: &Subject) {
    let testbed = checkout(subject, "");
    let said = testbed.exec("--strict", "echo x >> a; git status --short; git commit -qam second; git rev-parse --show-toplevel").exits(0);
    assert_eq!(said.stdout, format!(" M a\n{}\n", testbed.project.display()));
    testbed.plan("apply", "");
    assert_eq!(state(&testbed), "second first");
    testbed.plan("revert", "");
    assert_eq!(state(&testbed), "first");
}

fn undo_does_not_stop_for_a_refreshed_index(subject: &Subject) {
    let testbed = checkout(subject, "");
    work(&testbed, "echo one >> b");
    work(&testbed, "git add b");
    let undo = "RETAKE_PLAN=p retake undo";
    let status = "touch -d '1 hour ago' a; git status --short";
    testbed.run(undo).exits(0).says("The staged changes in .git differ");
    assert_eq!(work(&testbed, status), " M b");
    testbed.sh(undo);
    assert_eq!(work(&testbed, status), "");
}

fn only_the_new_file_changes_on_a_dirty_branch(subject: &Subject) {
    let testbed = checkout(
        subject,
        "git switch -qc feature; git commit -q --allow-empty -m ahead; echo dirty >> a; git rm -q --cached b",
    );
    work(&testbed, "git status; touch new");
    // A worktree's own branch goes with it.
    let git = testbed.sh("cd .git/refs; oracle | grep -v retake-sandbox-")
        + &testbed.sh("cksum .git/index");
    assert_eq!(changes(&testbed.plan("apply", "")), ["added new"]);
    assert_eq!(testbed.tree(".git/refs") + &testbed.sh("cksum .git/index"), git);
    assert_eq!(state(&testbed), "ahead first\n M a\nD  b\n?? b\n?? new");
}

fn a_commit_comes_home_past_status_fetch_and_gc(subject: &Subject) {
    let testbed = made_by(
        subject,
        &format!(
            "mkdir $ROOT/remote; (cd $ROOT/remote; {REPOSITORY}); git clone -q $ROOT/remote ."
        ),
    );
    work(&testbed, "git fetch -q; git mv b moved; echo x >> a; git commit -qam second; git gc -q");
    testbed.sh("git -C $ROOT/remote commit -q --allow-empty -m theirs; touch a; git status; git fetch -q; git gc -q --prune=now");
    let fetched = testbed.sh("git rev-parse origin/main");
    testbed.plan("apply", "");
    assert_eq!(state(&testbed), "second first");
    assert_eq!(
        testbed.sh("git branch --format='%(refname)'; git rev-parse origin/main"),
        format!("refs/heads/main\n{fetched}")
    );
}

fn when_both_commit_the_sandboxs_are_kept_on_a_branch(subject: &Subject) {
    let testbed = checkout(subject, "");
    work(&testbed, "sed -i s/2/two/ a; git commit -qam sandbox");
    testbed.sh("sed -i s/8/eight/ a; git commit -qam user");
    let branch = format!("retake/{}", text(&testbed.plan("show", "")["id"]));
    testbed.run("retake plan apply p").exits(0).says(&format!("kept on {branch}"));
    assert_eq!(state(&testbed), "user first\n M a");
    assert_eq!(
        testbed.sh(&format!("echo $(cat a) $(git log --format=%s {branch})")),
        "1 two 3 4 5 6 7 eight 9 sandbox first"
    );
    testbed.plan("revert", "");
    assert_eq!(testbed.sh("git status --short; git branch"), "* main");
}

fn the_index_merges_by_entry(subject: &Subject) {
    let testbed = checkout(subject, "");
    work(
        &testbed,
        "git rm -q --cached b; mkdir d; touch d/new; git add d; touch planned; git add -N planned",
    );
    testbed.sh("echo mine >> a; git add a");
    testbed.plan("apply", "");
    assert_eq!(state(&testbed), "first\nM  a\nD  b\nA  d/new\n A planned\n?? b");
}

fn refs_config_and_hooks_merge_one_by_one(subject: &Subject) {
    let testbed = checkout(subject, "git branch old; git tag -am note packed; git pack-refs --all");
    work(&testbed, "git branch -D old; git tag -d packed; git switch -qc topic; echo x >> b; git commit -qam topic; git tag both
                  echo y >> a; git stash -q; git config alias.st status; echo true > .git/hooks/pre-push");
    let expected = [
        "modified .git/HEAD",
        "modified .git/config",
        "added .git/hooks/pre-push",
        "deleted .git/refs/heads/old",
        "added .git/refs/heads/topic",
        "added .git/refs/stash",
        "added .git/refs/tags/both",
        "deleted .git/refs/tags/packed",
        "modified b",
    ];
    assert_eq!(testbed.diff(), expected);
    testbed.sh("git branch mine; git tag both");
    testbed.run("retake plan apply p").exits(0).says("refs/tags/both stays as it is");
    assert_eq!(testbed.sh("echo $(git branch --format='%(refname:short)') $(git tag) $(git stash list | wc -l); git st -sb"), "main mine topic both 1\n## topic");
    assert_eq!(state(&testbed), "topic first");
}

fn eight_plans_at_once_leave_the_repository_as_it_was(subject: &Subject) {
    let testbed = checkout(subject, "");
    testbed.plan("discard", "");
    let before = testbed.tree(".git");
    let each =
        format!("retake run --discard {} -- git commit -q --allow-empty -m work", subject.flags());
    testbed.sh(&format!("for n in 1 2 3 4 5 6 7 8; do {each} & all=\"$all $!\"; done; for p in $all; do wait $p; done"));
    let without_objects = |tree: String| {
        tree.lines().filter(|line| !line.contains("/objects/")).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(without_objects(testbed.tree(".git")), without_objects(before));
}

fn switching_away_never_rewinds_the_branch(subject: &Subject) {
    for (switch, head) in [("old", "old"), ("--detach old", "HEAD")] {
        let testbed = checkout(subject, "git branch old; echo x >> a; git commit -qam ahead");
        work(&testbed, &format!("git switch -q {switch}; echo y >> b; git commit -qam fix"));
        testbed.plan("apply", "");
        assert_eq!(state(&testbed), "fix first");
        assert_eq!(
            testbed.sh("git log -1 --format=%s main; git rev-parse --abbrev-ref HEAD"),
            format!("ahead\n{head}")
        );
    }
}

fn a_commit_that_the_user_dropped_stays_dropped(subject: &Subject) {
    let testbed = checkout(subject, "touch secret; git add secret; git commit -qm secret");
    work(&testbed, "echo x >> a; git commit -qam work");
    testbed.run("git reset -q --hard HEAD~; retake plan apply p").exits(0).says("kept on retake/");
    assert_eq!(state(&testbed), "first\n M a");
}

fn an_unfinished_rebase_is_mentioned(subject: &Subject) {
    let testbed = checkout(
        subject,
        "git switch -qc other; echo o > b; git commit -qam other; git switch -q main",
    );
    work(&testbed, "echo s > b; git commit -qam work; ! git rebase other");
    testbed.run("retake plan apply p --dry-run").exits(0).says("in the middle of something");
}

fn branches_in_use_stay_and_every_stash_is_kept(subject: &Subject) {
    let testbed = checkout(subject, "git branch doomed; git worktree add -q $ROOT/side");
    work(&testbed, "git branch -qD doomed; git update-ref refs/heads/side $(git commit-tree -p HEAD -m moved HEAD^{tree})
                  for n in 1 2; do echo $n >> b; git stash -qm stash$n; done");
    testbed
        .run("git switch -q doomed; echo u >> a; git stash -q; retake plan apply p")
        .exits(0)
        .says("since it is in use");
    assert_eq!(
        (state(&testbed), testbed.sh("git log --format=%s side")),
        ("first".into(), "first".into())
    );
    assert_eq!(
        testbed.sh("git for-each-ref --format='%(subject)' refs/retake | sort"),
        "On main: stash1\nOn main: stash2"
    );
}

fn switching_away_never_strands_the_users_commit(subject: &Subject) {
    let testbed = checkout(subject, "");
    work(&testbed, "git switch -qc topic; echo new > c; git add c; git commit -qm sandbox");
    testbed.sh("echo mine > b; git commit -qam mine");
    testbed.plan("apply", "");
    assert_eq!(state(&testbed), "mine first\n?? c");
    assert_eq!(
        testbed.sh("git branch --show-current; git log -1 --format=%s topic"),
        "main\nsandbox"
    );
}
