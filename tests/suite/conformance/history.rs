//! Moving through checkpoints, and the life of a plan.

use super::{Case, Subject, Testbed, cases};
use crate::support::{changes, text};

pub(super) fn cases() -> Vec<Case> {
    cases![|_| true =>
        a_dry_run_changes_nothing,
        some_paths_are_rolled_back_alone,
        one_step_is_reverted_and_later_work_kept,
        missing_content_is_an_error_that_touches_nothing,
        a_discarded_plan_can_be_exported_and_forked,
        closing_leaves_nothing_behind,
    ]
}

fn a_dry_run_changes_nothing(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo 0 > f");
    let step = text(&testbed.exec("--json", "echo 1 > f").exits(0).json()["checkpoint_id"]);
    testbed.sh("echo 1 > $ROOT/mirror/f");
    let (log, original) = (testbed.plan("log", ""), testbed.tree("."));
    for (verb, arguments) in
        [("rollback", "base"), ("revert", &step), ("apply", ""), ("discard", "")]
    {
        assert_eq!(
            changes(&testbed.plan(verb, &format!("{arguments} --dry-run"))),
            ["modified f"],
            "{verb}"
        );
    }
    assert_eq!((testbed.plan("log", ""), testbed.tree(".")), (log, original));
    testbed.check();
}

fn some_paths_are_rolled_back_alone(subject: &Subject) {
    let testbed = Testbed::new(subject, "mkdir d gone; echo 0 | tee a d/b d/c gone/x gone/y");
    testbed.inside("echo 1 | tee a d/b d/c d/new; rm -r gone");
    let outcome = testbed.plan("rollback", "base -- d/b d/new gone/x");
    assert_eq!(changes(&outcome), ["modified d/b", "deleted d/new", "added gone/x"]);
    assert_eq!(testbed.inside("grep -r . a d gone | sort"), "a:1\nd/b:0\nd/c:1\ngone/x:0");
    testbed
        .run("retake plan rollback p base -- typo")
        .exits(1)
        .says("typo is in none of the states");
}

fn one_step_is_reverted_and_later_work_kept(subject: &Subject) {
    let testbed = Testbed::new(subject, "seq 9 > f");
    let step = text(
        &testbed.exec("--json", "sed -i s/2/two/ f; touch added").exits(0).json()["checkpoint_id"],
    );
    testbed.inside("sed -i s/8/eight/ f");
    testbed.plan("revert", &step);
    assert_eq!(testbed.inside("ls; echo $(cat f)"), "f\n1 2 3 4 5 6 7 eight 9");

    testbed.inside("sed -i s/2/zwei/ f");
    testbed
        .run(&format!("retake plan revert p {step}"))
        .exits(3)
        .says("f: both sides changed the same lines");
}

fn missing_content_is_an_error_that_touches_nothing(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo a > a; echo b > b");
    // What the original still has, an overlay would store again.
    testbed.edit("echo precious > a");
    let lost = testbed.checkpoint();
    testbed.edit("echo edited > a; echo new > c");
    testbed.sh("rm $RETAKE_HOME/store/packs/*");
    assert_eq!(
        testbed.run(&format!("retake plan rollback p {lost} --json")).exits(1).json()["error"]["kind"],
        "damaged"
    );
    // The others build their states on the base.
    if !subject.layered && !subject.shares_git {
        testbed.check();
        // What is still on disk is stored afresh, though it looks unchanged.
        let fresh = testbed.checkpoint();
        testbed.edit("rm a b c");
        testbed.rollback(&fresh);
    }
}

fn a_discarded_plan_can_be_exported_and_forked(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo 0 > f; ln -s f link");
    let original = testbed.tree(".");
    testbed.edit("echo 1 > f; mkdir new");
    let saved = text(&testbed.plan("discard", "")["saved_checkpoint_id"]);
    assert_eq!(testbed.tree("."), original);

    testbed.plan("export", &format!("{saved} $ROOT/export"));
    if subject.captured {
        assert_eq!(testbed.sh("cd $ROOT/export/outside$PROJECT; ls; cat f"), "f\nnew\n1");
    } else {
        assert_eq!(testbed.tree("$ROOT/export"), testbed.tree("$ROOT/mirror"));
    }
    let fork = testbed.plan("fork", &format!("{saved} --name p"));
    assert_eq!(text(&fork["sandboxes"][0]["strategy"]), subject.strategy.to_string());
    testbed.check();
    assert_eq!(testbed.diff(), ["modified f", "added new"]);
    testbed.apply();
}

fn closing_leaves_nothing_behind(subject: &Subject) {
    for verb in ["apply", "discard", "purge"] {
        let testbed = Testbed::new(subject, "echo 0 > f");
        testbed.inside("echo 1 > f");
        testbed.plan(verb, "");
        let leftovers = "cd $ROOT; find . -name '.retake-*' -o -path './state/plans/*' -o -path './project/.git/worktrees/*'";
        assert_eq!(testbed.sh(leftovers), "", "{verb}");
    }
}
