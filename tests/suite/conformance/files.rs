//! Everything that a file can be is saved and restored, and nothing else is touched.

use super::{Case, Subject, Testbed, cases};
use crate::support::{User, changes, disk_usage, require_program, text};

pub(super) fn cases() -> Vec<Case> {
    let every = cases![|_| true =>
        a_new_sandbox_equals_the_original,
        every_kind_of_entry_is_restored,
        an_untracked_file_is_removed_listed_and_recoverable,
        a_nested_repository_without_commits_is_covered,
        a_rewrite_that_keeps_size_and_mtime_is_seen,
        a_new_mtime_alone_is_no_change,
        odd_names_stay_distinct,
        a_sparse_file_stays_sparse,
        a_path_changes_type_and_back,
        nothing_is_written_through_a_symlink,
        read_only_directories_are_rewritten,
        an_unchanged_large_file_is_stored_once,
        an_excluded_directory_is_never_entered,
        a_restored_source_is_newer_than_its_output,
        restored_output_is_older_than_its_source,
        a_same_size_file_gets_another_second,
    ];
    // A capture takes no patterns, and cannot find the other names of a file without a scan.
    let scanned = cases![|subject| !subject.captured =>
        hard_links_are_linked_again_and_to_nothing_else,
        what_is_not_covered_is_named_and_never_deleted,
    ];
    [
        every,
        scanned,
        cases![|subject| subject.user == User::Root => owners_and_setuid_bits_are_restored],
    ]
    .concat()
}

const EVERY_KIND: &str = "
    mkdir -p empty deep/er; echo text > deep/er/file; : > nothing; echo secret > .env; chmod 600 .env
    printf '#!/bin/sh' > tool; chmod 755 tool; ln -s deep/er link; ln -s /nowhere dangling
    echo .env > .gitignore; echo tagged > tagged; oracle xattr tagged user.colour red
    oracle xattr deep user.colour blue; chmod 2750 deep; seq 200000 > large";

fn a_new_sandbox_equals_the_original(subject: &Subject) {
    let testbed = Testbed::new(
        subject,
        &format!("{EVERY_KIND}; ln tool twin; touch -d 2001-02-03 tool deep"),
    );
    testbed.check();
    assert_eq!(testbed.inside("date -r tool +%F; date -r deep +%F"), "2001-02-03\n2001-02-03");
    assert!(testbed.diff().is_empty());
}

fn every_kind_of_entry_is_restored(subject: &Subject) {
    require_program("setfacl");
    let testbed = Testbed::new(
        subject,
        &format!("{EVERY_KIND}; setfacl -m u:$(id -u):r large; setfacl -dm u:$(id -u):rx empty"),
    );
    testbed.edit("chmod 644 tool; oracle xattr tagged user.colour green; ln -sfn empty link; echo >> large; touch empty/heir");
    let edited = testbed.checkpoint();
    testbed.edit("rm -r .env deep empty nothing tool link dangling tagged large; chmod 700 .");
    testbed.rollback("base");
    testbed.rollback(&edited);
    testbed.apply();
}

fn an_untracked_file_is_removed_listed_and_recoverable(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo a > a; echo b > b");
    let before = testbed.checkpoint();
    testbed.edit("mkdir out; echo '{}' > out/run.jsonl; rm a; echo other > b");
    let outcome = testbed.rollback(&before);
    assert_eq!(changes(&outcome), ["added a", "modified b", "deleted out/run.jsonl"]);
    testbed.rollback(&text(&outcome["saved_checkpoint_id"]));
    assert_eq!(testbed.inside("cat out/run.jsonl"), "{}");
}

fn a_nested_repository_without_commits_is_covered(subject: &Subject) {
    require_program("git");
    let testbed = Testbed::new(subject, "");
    testbed.edit("echo one > f; git init -q sub; echo one > sub/g");
    let before = testbed.checkpoint();
    testbed.edit("echo two > f; rm -rf sub");
    testbed.rollback(&before);
}

fn a_rewrite_that_keeps_size_and_mtime_is_seen(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo aaa > f; touch -d 2020-01-01 f");
    testbed.edit("echo bbb > f; touch -d 2020-01-01 f");
    assert_eq!(testbed.diff(), ["modified f"]);
    let second = testbed.checkpoint();
    testbed.edit("echo ccc > f; touch -d 2020-01-01 f");
    assert_eq!(
        testbed.plan("diff", &format!("{second} --patch"))["changes"][0]["patch"],
        "@@ -1 +1 @@\n-bbb\n+ccc\n"
    );
    testbed.rollback(&second);
}

fn a_new_mtime_alone_is_no_change(subject: &Subject) {
    let testbed = Testbed::new(subject, "mkdir d; echo a > d/f");
    testbed.edit("touch -d 2030-01-01 d/f d");
    assert!(testbed.diff().is_empty());
}

fn odd_names_stay_distinct(subject: &Subject) {
    let testbed = Testbed::new(subject, "");
    testbed.edit(
        r#"echo 1 > "$(printf '\376')"; echo 2 > "$(printf '\377')"; echo 3 > "$(printf 'a\nb')""#,
    );
    let diff = testbed.plan("diff", "");
    assert_eq!(diff["changes"][0]["path"], "a\nb");
    let [second, third] = [1, 2].map(|index| text(&diff["changes"][index]["path_base64"]));
    assert_ne!(second, third);
    if !subject.captured {
        assert_eq!([second, third], ["/g==", "/w=="]);
    }
    let named = testbed.checkpoint();
    testbed.edit("rm -- *");
    testbed.rollback(&named);
    testbed.apply();
}

fn hard_links_are_linked_again_and_to_nothing_else(subject: &Subject) {
    let testbed = Testbed::new(
        subject,
        "mkdir d; echo same > a; ln a d/b; echo same > c; ln c $ROOT/outside",
    );
    testbed.edit("rm a d/b c; echo other > c");
    testbed.rollback("base");
    assert_eq!(testbed.inside("stat -c %h a d/b c"), "2\n2\n1");
    testbed.edit("rm a; cp d/b a; ln -f c d/b");
    assert_eq!(testbed.diff(), ["modified a", "modified c", "modified d/b"]);
    let relinked = testbed.checkpoint();
    testbed.rollback("base");
    testbed.rollback(&relinked);
    testbed.edit("echo more >> c");
    testbed.apply();
    assert_eq!(testbed.sh("cat $ROOT/outside"), "same");
}

fn a_sparse_file_stays_sparse(subject: &Subject) {
    let testbed = Testbed::new(subject, "");
    testbed.inside("truncate -s 10G holes; seq 2000 | dd of=holes bs=4096 count=1 seek=1000001 conv=notrunc 2>&1");
    let probe = "stat -c %s holes; dd if=holes bs=4096 skip=1000000 count=3 2>/dev/null | cksum";
    let expected = testbed.inside(probe);
    let before = testbed.checkpoint();
    testbed.inside("rm holes");
    testbed.plan("rollback", &before);
    assert_eq!(testbed.inside(probe), expected);
    assert!(testbed.inside("stat -c %b holes").parse::<u64>().unwrap() <= 64);
}

fn a_path_changes_type_and_back(subject: &Subject) {
    let forms = ["echo file > x", "mkdir -p x/sub; echo inner > x/sub/f", "ln -s elsewhere x"];
    for (index, first) in forms.iter().enumerate() {
        let testbed = Testbed::new(subject, first);
        let steps: Vec<String> = (1..=3)
            .map(|step| {
                testbed.edit(&format!("rm -r x; {}", forms[(index + step) % 3]));
                testbed.checkpoint()
            })
            .collect();
        for checkpoint in [&steps[1], &steps[0], "base", &steps[1], &steps[2], &steps[index % 2]] {
            testbed.rollback(checkpoint);
        }
        testbed.apply();
    }
}

fn nothing_is_written_through_a_symlink(subject: &Subject) {
    let testbed = Testbed::new(
        subject,
        "mkdir d $ROOT/outside; echo in > d/f; echo in > g; echo out > $ROOT/outside/f",
    );
    let outside = testbed.tree("$ROOT/outside");
    testbed.edit("rm -r d g; ln -s $ROOT/outside d; ln -s $ROOT/outside/f g");
    testbed.rollback("base");
    assert_eq!(testbed.tree("$ROOT/outside"), outside);
}

fn read_only_directories_are_rewritten(subject: &Subject) {
    let testbed = Testbed::new(
        subject,
        "mkdir -p locked/in; echo a > locked/in/f; chmod 444 locked/in/f; chmod 555 locked/in locked",
    );
    testbed.edit("chmod -R u+w locked; echo b > locked/in/f; mkdir locked/new; touch locked/new/g; chmod -R a-w locked");
    let edited = testbed.checkpoint();
    testbed.rollback("base");
    testbed.rollback(&edited);
    testbed.apply();
}

fn owners_and_setuid_bits_are_restored(subject: &Subject) {
    let testbed =
        Testbed::new(subject, "mkdir d; touch d/f; ln -s f d/l; chown -hR 12:34 d; chmod 6755 d/f");
    testbed.edit("chown -hR 56:78 d");
    assert_eq!(testbed.diff(), ["modified d", "modified d/f", "modified d/l"]);
    testbed.rollback("base");
}

fn an_unchanged_large_file_is_stored_once(subject: &Subject) {
    let testbed = Testbed::new(subject, "head -c 3000000 /dev/urandom > large");
    let stored = || disk_usage(&testbed.home.join("store/packs"));
    if subject.captured {
        // That saves its base.
        testbed.inside("touch large");
    }
    let before = stored();
    for _ in 0..5 {
        testbed.inside("touch large");
        testbed.plan("checkpoint", "");
    }
    assert!(stored() - before < 100_000);
    testbed.inside("printf edit | dd of=large bs=1 seek=1500000 conv=notrunc 2>&1");
    testbed.plan("checkpoint", "");
    assert!(stored() - before < 700_000);
}

fn what_is_not_covered_is_named_and_never_deleted(subject: &Subject) {
    let tag = "echo 'Signature: 8a477f597d28d172789f06886806bc55'";
    let setup = format!(
        "mkdir -p d/cache venv kept false; for d in d/cache venv kept; do {tag} > $d/CACHEDIR.TAG; done
         echo no > false/CACHEDIR.TAG; touch d/cache/x venv/pyvenv.cfg d/f d/run.log d/keep.log; mkfifo d/pipe"
    );
    let testbed =
        Testbed::with_flags(subject, &setup, "--exclude '*.log' --include keep.log --include kept");
    let named = testbed.plan("show", "")["sandboxes"][0]["not_covered"].to_string();
    for line in
        ["d/run.log (excluded)", "d/cache (a cache directory)", "d/pipe (a socket, FIFO or device)"]
    {
        assert!(named.contains(line), "{named}");
    }
    testbed.inside(
        "rm d/f d/keep.log venv/pyvenv.cfg false/*; rm -r kept; echo new > new.log; rm venv/*",
    );
    let deleted = [
        "d/f",
        "d/keep.log",
        "false/CACHEDIR.TAG",
        "kept/CACHEDIR.TAG",
        "venv/CACHEDIR.TAG",
        "venv/pyvenv.cfg",
    ];
    assert_eq!(testbed.diff(), deleted.map(|path| format!("deleted {path}")));
    testbed.plan("rollback", "base");
    assert_eq!(testbed.inside("cat new.log"), "new");
    if subject.isolated {
        testbed.inside("rm -r d");
        testbed.plan("apply", "");
        assert_eq!(
            testbed.sh("find d new.log 2>/dev/null | sort"),
            "d\nd/cache\nd/cache/CACHEDIR.TAG\nd/cache/x\nd/pipe\nd/run.log"
        );
    }
}

fn an_excluded_directory_is_never_entered(subject: &Subject) {
    // Listing a directory updates an access time that is older than its last change.
    let world = subject.world();
    world.sh("mkdir huge; touch huge/file f; touch -a -d 2001-01-01 huge");
    if subject.shares_git {
        world.configure_git();
        world.sh("git init -q");
    }
    let testbed = Testbed::on(world, subject, "--exclude huge/");
    testbed.inside("echo edit > f");
    for (verb, arguments) in [("checkpoint", ""), ("rollback", "base"), ("apply", "")] {
        testbed.plan(verb, arguments);
    }
    assert_eq!(testbed.sh("stat -c %X huge"), "978307200");
}

/// What `make` does for one rule.
pub(super) fn build(output: &str) -> String {
    format!(
        "if [ ! -e {output} ] || [ source -nt {output} ]; then cp source {output}; fi; cat {output}"
    )
}

fn a_restored_source_is_newer_than_its_output(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo v1 > source");
    assert_eq!(
        testbed.inside(&format!("echo version2 > source; {}", build("$ROOT/output"))),
        "version2"
    );
    testbed.plan("rollback", "base");
    assert_eq!(testbed.inside(&build("$ROOT/output")), "v1");
}

fn restored_output_is_older_than_its_source(subject: &Subject) {
    let testbed = Testbed::new(
        subject,
        "echo output > .gitignore; echo v1 > source; cp source output; touch -d '1 min ago' *",
    );
    testbed.inside("echo v2 > source");
    let before = testbed.checkpoint();
    assert_eq!(testbed.inside(&build("output")), "v2");
    testbed.plan("rollback", &before);
    assert_eq!(testbed.inside(&format!("cat output; {}", build("output"))), "v1\nv2");
}

fn a_same_size_file_gets_another_second(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo 'x = 1' > module.py");
    let replaced = testbed.inside("echo 'x = 2' > module.py; stat -c %Y module.py");
    testbed.plan("rollback", "base");
    assert!(testbed.inside("stat -c %Y module.py") > replaced);
}
