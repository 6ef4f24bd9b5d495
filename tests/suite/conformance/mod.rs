//! What every directory strategy does with files and commands. The cases use the `retake` command,
//! as root and as an ordinary user. What holds for any backend is in `conformance_kit`.
//!
//! Cases are selected by what a strategy can do, never by its name. The oracle is a plain
//! directory that gets the same edits.

mod apply;
mod commands;
mod files;
mod history;
mod random;
mod testbed;

use libtest_mimic::Trial;
pub(crate) use testbed::{Subject, Testbed};

use crate::support::{User, test};

const USERS: [User; 2] = [User::Root, User::Ordinary];

/// A test that runs once for each subject that it applies to.
#[derive(Clone, Copy)]
pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) run: fn(&Subject),
    pub(crate) applies: fn(&Subject) -> bool,
}

/// The cases among `functions`, for the subjects that pass `applies`.
macro_rules! cases {
    ($applies:expr => $($function:ident),* $(,)?) => {
        vec![$($crate::conformance::Case {
            name: stringify!($function),
            run: $function,
            applies: $applies,
        }),*]
    };
}
pub(crate) use cases;

pub(crate) fn tests() -> Vec<Trial> {
    let cases =
        [files::cases(), history::cases(), apply::cases(), commands::cases(), random::cases()]
            .concat();
    let mut tests = for_every_subject("conformance", &cases);
    if cfg!(feature = "fs") {
        tests.extend(for_subjects("conformance", USERS.map(Subject::captured), &cases));
    }
    tests
}

pub(crate) fn for_every_subject(group: &str, cases: &[Case]) -> Vec<Trial> {
    for_subjects(group, USERS.into_iter().flat_map(Subject::all), cases)
}

fn for_subjects(
    group: &str,
    subjects: impl IntoIterator<Item = Subject>,
    cases: &[Case],
) -> Vec<Trial> {
    let mut tests = Vec::new();
    for subject in subjects {
        for &Case { name, run, applies } in cases {
            if !applies(&subject) {
                continue;
            }
            let subject = subject.clone();
            tests.push(test(&format!("{group}::{subject}::{name}"), move || run(&subject)));
        }
    }
    tests
}
