//! Commands see the sandbox where the original is, and cannot reach the original.

use std::process::Stdio;

use super::{Case, Subject, Testbed, cases};
use crate::support::{changes, require_program, wait_until};

pub(super) fn cases() -> Vec<Case> {
    [
        cases![|_| true => a_virtual_environment_works],
        cases![|subject| subject.isolated => retake_inside_can_checkpoint_and_diff_but_not_close],
        // These need a world around the project, which a capture takes in too.
        cases![|subject| !subject.captured => strict_denies_other_writes],
        cases![|subject| subject.isolated && !subject.captured =>
            the_projects_own_path_leads_to_the_sandbox,
            commands_share_one_view_and_keep_the_plan_open,
        ],
    ]
    .concat()
}

fn the_projects_own_path_leads_to_the_sandbox(subject: &Subject) {
    let testbed = Testbed::new(subject, "mkdir sub; echo original > f; ln -s $PROJECT/f absolute");
    testbed.require("confinement");
    let (original, user) = (testbed.tree("."), testbed.sh("id -u"));
    let script =
        "pwd -P; id -u; echo direct > $PROJECT/f; echo linked >> absolute; echo up >> ../project/f
                  echo named >> $RETAKE_RESOURCE_PROJECT/f; rmdir $PROJECT/sub; cat f";
    let said = testbed.exec("", script).exits(0).stdout;
    assert_eq!(said, format!("{}\n{user}\ndirect\nlinked\nup\nnamed\n", testbed.project.display()));
    assert_eq!(testbed.tree("."), original);
    assert_eq!(testbed.diff(), ["modified f", "deleted sub"]);
}

fn retake_inside_can_checkpoint_and_diff_but_not_close(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo 0 > f");
    testbed.require("confinement");
    for flags in ["", "--strict"] {
        let said = testbed
            .exec(flags, "echo edit >> f; retake checkpoint >&2; retake plan diff p --json")
            .exits(0)
            .json();
        assert_eq!(changes(&said), ["modified f"]);
    }
    assert_eq!(
        testbed
            .exec("--strict", "touch $(retake plan path p)/g; retake undo >&2; ls")
            .exits(0)
            .stdout,
        "f\n"
    );
    for command in
        ["plan apply p", "plan discard p", "plan purge p --yes", "plan fork p", "plan new"]
    {
        testbed.exec("", &format!("retake {command}")).exits(1).says("is hidden here");
    }
    assert_eq!(testbed.sh("cat f"), "0");
}

fn commands_share_one_view_and_keep_the_plan_open(subject: &Subject) {
    let testbed = Testbed::new(subject, "echo base > f; mkfifo $ROOT/go");
    let script = "cat f new 2>/dev/null; touch first $ROOT/started; cat $ROOT/go; cat f new; touch $ROOT/read; cat $ROOT/go; cat f; ls";
    let first = testbed
        .command(&format!("exec retake plan exec p -- sh -c '{script}'"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the first command runs", || testbed.root.join("started").exists());
    testbed.exec("", "rm first; echo second | tee f new").exits(0);
    for verb in ["apply", "discard"] {
        testbed.run(&format!("retake plan {verb} p")).exits(4).says("still running");
    }
    testbed.sh(": > $ROOT/go");
    wait_until("it has read", || testbed.root.join("read").exists());
    testbed.plan("rollback", "base");
    testbed.sh(": > $ROOT/go");
    assert_eq!(
        String::from_utf8(first.wait_with_output().unwrap().stdout).unwrap(),
        "base\nsecond\nsecond\nbase\nf\n"
    );
}

fn strict_denies_other_writes(subject: &Subject) {
    let testbed =
        Testbed::new(subject, "mkdir $ROOT/outside $ROOT/allowed; echo kept > $ROOT/outside/f");
    let flags = "--strict --allow-write $ROOT/allowed";
    testbed
        .exec(
            flags,
            "mkdir a b; echo in > a/f; mv a/f b; mktemp; touch $ROOT/allowed/f; echo > /dev/null",
        )
        .exits(0);
    for script in [
        "touch $ROOT/new",
        "echo > $ROOT/outside/f",
        "truncate -s0 $ROOT/outside/f",
        "rm $ROOT/outside/f",
        "rm $RETAKE_HOME/store/packs/*",
    ] {
        testbed.exec(flags, &format!("({script}) || exit 9")).exits(9).says("Permission denied");
    }
    assert_eq!(testbed.sh("cat $ROOT/outside/f $ROOT/allowed/f"), "kept");
    assert_eq!(testbed.diff(), ["added a", "added b/f"]);
}

fn a_virtual_environment_works(subject: &Subject) {
    require_program("/usr/bin/python3");
    let testbed = Testbed::new(
        subject,
        "/usr/bin/python3 -m venv --without-pip .venv; printf '#!%s\\nimport added' $PROJECT/.venv/bin/python > tool; chmod +x tool",
    );
    let script = r#". .venv/bin/activate; packages=$(python -c "import site; print(site.getsitepackages()[0])")
                    echo "print(42)" > $packages/added.py; ./tool"#;
    assert_eq!(testbed.exec("--strict", script).exits(0).stdout, "42\n");
    assert_eq!(testbed.run("./tool").code == Some(0), !subject.isolated);
    testbed.plan("apply", "");
    assert_eq!(testbed.sh("./tool"), "42");
}
