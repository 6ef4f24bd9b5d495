//! Bringing work home while others change the original.

use serde_json::json;

use super::{Case, Subject, Testbed, cases, files::build};
use crate::support::changes;

pub(super) fn cases() -> Vec<Case> {
    let isolated = cases![|subject| subject.isolated =>
        the_original_is_untouched_until_apply,
        changes_to_different_lines_and_attributes_merge,
        a_conflict_writes_nothing,
        every_kind_of_conflict_is_named_and_can_be_settled,
        a_file_added_to_a_deleted_directory_survives,
        a_directory_made_again_loses_its_old_files,
        some_paths_are_applied_alone,
    ];
    // A capture knows nothing of the sources that it did not change.
    let whole = cases![|subject| subject.isolated && !subject.captured =>
        applied_output_is_older_than_the_users_source,
    ];
    [isolated, whole, cases![|_| true => the_work_of_two_commands_is_applied_and_reverted]].concat()
}

fn the_original_is_untouched_until_apply(subject: &Subject) {
    let testbed = Testbed::new(subject, "mkdir d; echo a > d/a; echo b > b");
    let original = testbed.tree(".");
    testbed.edit("echo more >> b; chmod 600 b; rm -r d; touch new");
    testbed.checkpoint();
    assert_eq!(testbed.tree("."), original);
    testbed.apply();
}

fn changes_to_different_lines_and_attributes_merge(subject: &Subject) {
    let testbed = Testbed::new(subject, "seq 9 > a; echo b > b; echo c > c");
    testbed.inside("sed -i s/2/two/ a; chmod 755 b; echo same > both; rm c");
    testbed.sh("sed -i s/8/eight/ a; echo mine > b; echo same > both; rm c; echo mine > new");
    assert_eq!(changes(&testbed.plan("apply", "")), ["modified a", "modified b"]);
    assert_eq!(
        testbed.sh("echo $(cat a b both new) $(stat -c %a b)"),
        "1 two 3 4 5 6 7 eight 9 mine same mine 755"
    );
}

fn a_conflict_writes_nothing(subject: &Subject) {
    let testbed = Testbed::new(subject, "seq 9 > a; echo b > b");
    testbed.inside("sed -i s/2/two/ a; echo changed > b");
    testbed.sh("sed -i 's/2/zwei/; s/8/acht/' a");
    let original = testbed.tree(".");
    let refusal = testbed.run("retake plan apply p --json").exits(3).json();
    let resource = if subject.captured { "outside" } else { "project" };
    assert_eq!(
        refusal["conflicts"],
        json!([{"resource": resource, "path": "a", "reason": "both sides changed the same lines (line 2)"}])
    );
    assert_eq!(testbed.tree("."), original);
    assert_eq!(testbed.plan("show", "")["status"], "active");

    testbed.plan("apply", "--prefer sandbox");
    assert_eq!(testbed.sh("echo $(cat a b)"), "1 two 3 4 5 6 7 acht 9 changed");
}

fn every_kind_of_conflict_is_named_and_can_be_settled(subject: &Subject) {
    let setup = r"mkdir dir; echo 0 | tee deleted edited mode type dir/f; printf '\0' > binary; ln -s 0 link";
    let sandbox = r"echo s | tee added edited; rm -r deleted type dir; chmod 600 mode; printf '\0s' > binary
                    ln -sf s link; mkdir type; touch type/f; echo s > dir";
    let user = r"echo u | tee added deleted type dir/f; rm edited; chmod 755 mode; printf '\0u' > binary; ln -sf u link";
    for (side, script) in [("sandbox", sandbox), ("original", user)] {
        let testbed = Testbed::new(subject, setup);
        testbed.inside(sandbox);
        testbed.sh(user);
        let refusal = testbed.run("retake plan apply p --json").exits(3).json();
        let paths: Vec<_> = refusal["conflicts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|conflict| &conflict["path"])
            .collect();
        assert_eq!(paths, ["added", "binary", "deleted", "dir", "edited", "link", "mode", "type"]);
        testbed.sh(&format!("cd $ROOT/mirror; {script}"));
        testbed.plan("apply", &format!("--prefer {side}"));
        assert_eq!(testbed.tree("."), testbed.tree("$ROOT/mirror"), "{side}");
    }
}

fn a_file_added_to_a_deleted_directory_survives(subject: &Subject) {
    let testbed = Testbed::new(subject, "mkdir d; touch d/old");
    testbed.inside("rm -r d");
    testbed.sh("touch d/new");
    testbed.plan("apply", "");
    assert_eq!(testbed.sh("ls d"), "new");
}

fn a_directory_made_again_loses_its_old_files(subject: &Subject) {
    let testbed = Testbed::new(subject, "mkdir -p d/sub; touch d/old d/sub/old");
    testbed.edit("rm -r d; mkdir -p d/sub; touch d/new");
    testbed.apply();
}

fn some_paths_are_applied_alone(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo 0 | tee a b");
    testbed.inside("echo 1 | tee a b");
    assert_eq!(testbed.plan("apply", "-- a")["status"], "active");
    assert_eq!(testbed.sh("cat a b"), "1\n0");
    // The same line again, which must not clash with its own first version.
    testbed.inside("echo 2 > a");
    assert_eq!(testbed.plan("apply", "")["status"], "applied");
    assert_eq!(testbed.sh("cat a b"), "2\n1");
}

fn applied_output_is_older_than_the_users_source(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo output > .gitignore; echo v1 > source");
    testbed.inside("touch source");
    testbed.sh("echo v2 > source");
    testbed.inside(&build("output"));
    testbed.plan("apply", "");
    assert_eq!(testbed.sh(&build("output")), "v2");
}

fn the_work_of_two_commands_is_applied_and_reverted(subject: &Subject) {
    let testbed = Testbed::new(subject, "seq 9 > a");
    testbed.exec("", "sed -i s/2/two/ a").exits(0);
    assert_eq!(
        changes(&testbed.exec("--json", "echo second > b; exit 7").exits(7).json()),
        ["added b"]
    );
    testbed.plan("apply", "");
    assert_eq!(testbed.sh("echo $(cat a b)"), "1 two 3 4 5 6 7 8 9 second");

    testbed.sh("sed -i s/8/eight/ a");
    assert_eq!(testbed.plan("revert", "")["status"], "reverted");
    assert_eq!(testbed.sh("ls; echo $(cat a)"), "a\n1 2 3 4 5 6 7 eight 9");
}
