//! The whole life cycle on repositories of unusual shapes.

use super::{REPOSITORY, checkout, made_by, state, work};
use crate::{
    conformance::{Case, Subject, Testbed, cases},
    support::{World, require},
};

pub(super) fn cases() -> Vec<Case> {
    let every = cases![|_| true =>
        no_commits,
        shallow_clone,
        detached_head,
        sparse_checkout_with_a_sparse_index,
        split_index,
        sha256,
        a_configured_work_tree,
        a_submodule,
        a_submodule_added_in_the_sandbox,
    ];
    [every, cases![|subject| !subject.shares_git => reftable]].concat()
}

/// Commits, rolls that back, commits something else, and applies it past a staged file.
fn live(testbed: &Testbed, log: &str) {
    assert!(testbed.diff().is_empty());
    work(testbed, "touch dropped; git add dropped; git commit -qm dropped");
    testbed.plan("rollback", "base");
    assert_eq!(
        work(testbed, "touch kept; git add kept; git commit -qm kept; git status --short"),
        ""
    );
    let files: Vec<String> =
        testbed.diff().into_iter().filter(|change| !change.contains(".git/")).collect();
    assert_eq!(files, ["added kept"]);
    // Without `write-tree`, git's own fsck misses a tree that a sparse index has cached.
    testbed.sh("touch mine; git add mine; git -c index.sparse=false write-tree");
    testbed.plan("apply", "");
    assert_eq!(state(testbed), format!("{log}\nA  mine"));
    assert_eq!(
        testbed.sh("git for-each-ref | grep retake | wc -l; git worktree list | wc -l"),
        "0\n1"
    );
}

fn no_commits(subject: &Subject) {
    live(&made_by(subject, "git init -q"), "kept");
}

fn shallow_clone(subject: &Subject) {
    let remote = format!(
        "mkdir $ROOT/remote; (cd $ROOT/remote; {REPOSITORY}; git commit -q --allow-empty -m second)"
    );
    live(
        &made_by(subject, &format!("{remote}; git clone -q --depth 1 file://$ROOT/remote .")),
        "kept second",
    );
}

fn detached_head(subject: &Subject) {
    let testbed = checkout(subject, "git switch -q --detach");
    live(&testbed, "kept first");
    assert_eq!(testbed.sh("git log --format=%s main"), "first");
}

fn sparse_checkout_with_a_sparse_index(subject: &Subject) {
    let testbed = checkout(
        subject,
        "mkdir in out; touch in/f out/f; git add .; git commit -qm dirs; git sparse-checkout set --sparse-index in",
    );
    live(&testbed, "kept dirs first");
    assert_eq!(testbed.sh("git ls-files out; ls -d */"), "out/f\nin/");
}

fn split_index(subject: &Subject) {
    live(
        &checkout(subject, "git config core.splitIndex true; git update-index --split-index"),
        "kept first",
    );
}

fn sha256(subject: &Subject) {
    live(
        &made_by(subject, &format!("git init -q --object-format=sha256; {REPOSITORY}")),
        "kept first",
    );
}

fn reftable(subject: &Subject) {
    require(World::with("").run("git init -q --ref-format=reftable").code == Some(0), "git 2.45");
    let testbed = made_by(subject, &format!("git init -q --ref-format=reftable; {REPOSITORY}"));
    live(&testbed, "kept first");
}

fn a_configured_work_tree(subject: &Subject) {
    for extension in ["true", "git config extensions.worktreeConfig true"] {
        let testbed = checkout(subject, &format!("git config core.worktree $PROJECT; {extension}"));
        testbed.require("confinement");
        live(&testbed, "kept first");
    }
}

fn a_submodule(subject: &Subject) {
    let setup = format!(
        "mkdir $ROOT/library; (cd $ROOT/library; {REPOSITORY}); git submodule -q add $ROOT/library libs/one; git commit -qm added"
    );
    let testbed = checkout(subject, &setup);
    let inner = "cd libs/one; git log --format=%s; git status --short";
    let edit = "cd libs/one; echo x >> a; git commit -qam inner; cd ../..; git commit -qam outer";
    work(&testbed, edit);
    assert_eq!(testbed.sh(inner) == "first", subject.isolated);
    testbed.plan("rollback", "base");
    assert_eq!(work(&testbed, inner), "first");

    work(&testbed, edit);
    let saved = crate::support::text(&testbed.plan("discard", "")["saved_checkpoint_id"]);
    assert_eq!((state(&testbed), testbed.sh(inner)), ("added first".into(), "first".into()));
    testbed.plan("fork", &format!("{saved} --name p"));
    assert_eq!(work(&testbed, inner), "inner\nfirst");
    testbed.plan("apply", "");
    assert_eq!(
        (state(&testbed), testbed.sh(inner)),
        ("outer added first".into(), "inner\nfirst".into())
    );
}

fn a_submodule_added_in_the_sandbox(subject: &Subject) {
    let testbed = checkout(subject, "git clone -q . $ROOT/library");
    work(&testbed, "git submodule -q add $ROOT/library libs/new; git commit -qm added");
    assert_eq!(work(&testbed, "git status --short; git -C libs/new log --format=%s"), "first");
    testbed.plan("apply", "");
    assert_eq!(
        (state(&testbed), testbed.sh("git -C libs/new log --format=%s")),
        ("added first".into(), "first".into())
    );
}
