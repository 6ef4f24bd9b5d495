//! Random edits, checkpoints and rollbacks, against the mirror.

use proptest::{prelude::*, test_runner::TestRunner};

use super::{Case, Subject, Testbed, cases};
use crate::support::seeded;

pub(super) fn cases() -> Vec<Case> {
    cases![|_| true => random_work_matches_the_mirror]
}

#[derive(Clone, Debug)]
enum Step {
    Edit(Vec<String>),
    Checkpoint,
    Rollback(prop::sample::Index),
}

/// One shell command on few enough paths that they collide. It may well fail, but then it
/// fails in the mirror too.
fn command() -> impl Strategy<Value = String> {
    let path = || {
        prop::collection::vec(prop::sample::select(&["a", "b", "c"]), 1..4)
            .prop_map(|parts| parts.join("/"))
    };
    (0..12u8, path(), path(), 0..4u32).prop_map(|(kind, path, other, number)| match kind {
        0 | 1 => format!("echo {number} > {path}"),
        2 => format!("seq {} >> {path}", number * 30000),
        3 | 4 => format!("rm -rf {path}; mkdir -p {path}"),
        5 => format!("rm -rf {path}"),
        6 => format!("rm -rf {path}; echo {number} > {path}"),
        7 => format!("[ ! -e {other} ] && mv {path} {other}"),
        8 => format!("rm -rf {path}; ln -s /nowhere/{number} {path}"),
        9 => format!("[ -f {other} ] && ln -f {other} {path}"),
        10 => format!("chmod 7{number}{number} {path}"),
        _ => format!("oracle xattr {path} user.n {number}"),
    })
}

fn random_work_matches_the_mirror(subject: &Subject) {
    let step = prop_oneof![
        3 => prop::collection::vec(command(), 1..8).prop_map(Step::Edit),
        2 => Just(Step::Checkpoint),
        2 => any::<prop::sample::Index>().prop_map(Step::Rollback),
    ];
    let setup = "mkdir -p a/a b; echo 1 > a/a/a; echo 2 > a/b; echo 3 > c";
    // A machine that lacks the strategy is a skip, which the runner would take for a failure.
    Testbed::new(subject, setup);
    let outcome = TestRunner::new(seeded(&subject.to_string(), 3)).run(
        &prop::collection::vec(step, 10..30),
        |steps| {
            let testbed = Testbed::new(subject, setup);
            let mut checkpoints = vec!["base".to_owned()];
            for step in steps {
                match step {
                    Step::Edit(commands) => testbed
                        .edit(&format!("set +e; exec 2>/dev/null\n{}\ntrue", commands.join("\n"))),
                    Step::Checkpoint => checkpoints.push(testbed.checkpoint()),
                    Step::Rollback(index) => {
                        drop(testbed.rollback(index.get::<String>(&checkpoints)))
                    }
                }
            }
            testbed.apply();
            Ok(())
        },
    );
    outcome.unwrap_or_else(|error| panic!("{error}"));
}
