//! The databases: one conformance suite for every engine and strategy, and each one's own cases.
//!
//! What a database holds is always read with `sqlite3` or `psql`, and the oracle is a second
//! database that gets the same statements.

mod conformance;
mod interference;
mod keepers;
mod library;
mod merging;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_access;
#[cfg(feature = "postgres")]
mod postgres_failures;
#[cfg(feature = "postgres")]
mod postgres_poolers;
#[cfg(feature = "postgres")]
mod postgres_quick_saves;
#[cfg(feature = "postgres")]
mod postgres_rebuilding;
#[cfg(feature = "postgres")]
mod postgres_redirect;
#[cfg(feature = "postgres")]
mod postgres_relay;
#[cfg(feature = "postgres")]
mod postgres_restoring;
#[cfg(feature = "postgres")]
mod postgres_schemas;
#[cfg(feature = "postgres")]
mod postgres_versions;
mod quick_saves;
mod random;
mod scripts;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_files;
#[cfg(feature = "sqlite")]
mod sqlite_quick_saves;
#[cfg(feature = "sqlite")]
mod sqlite_schemas;
mod testbed;
#[cfg(all(feature = "sqlite", feature = "fs"))]
mod together;
mod transactions;

use libtest_mimic::Trial;
use testbed::{Engine, Mode, Subject, Testbed};

use crate::support::test;

/// A test that runs once for each subject that it applies to.
#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    run: fn(Subject),
    applies: fn(Subject) -> bool,
}

/// The cases among `functions`, for the subjects that pass `applies`.
macro_rules! cases {
    ($applies:expr => $($function:ident),* $(,)?) => {
        vec![$(Case { name: stringify!($function), run: $function, applies: $applies }),*]
    };
}
use cases;

pub(crate) fn tests() -> Vec<Trial> {
    let cases: Vec<Case> = [
        conformance::cases(),
        interference::cases(),
        keepers::cases(),
        library::cases(),
        merging::cases(),
        random::cases(),
        scripts::cases(),
        transactions::cases(),
        #[cfg(feature = "postgres")]
        postgres::cases(),
    ]
    .concat();
    let mut tests = Vec::new();
    for subject in Subject::all() {
        for &Case { name, run, applies } in &cases {
            if applies(subject) {
                tests.push(test(&format!("databases::{subject}::{name}"), move || run(subject)));
            }
        }
    }
    #[cfg(feature = "postgres")]
    tests.extend(
        [
            postgres_access::tests(),
            postgres_failures::tests(),
            postgres_poolers::tests(),
            postgres_quick_saves::tests(),
            postgres_rebuilding::tests(),
            postgres_redirect::tests(),
            postgres_relay::tests(),
            postgres_schemas::tests(),
            postgres_versions::tests(),
        ]
        .into_iter()
        .flatten(),
    );
    #[cfg(feature = "sqlite")]
    tests.extend(
        [
            sqlite::tests(),
            sqlite_files::tests(),
            sqlite_quick_saves::tests(),
            sqlite_schemas::tests(),
        ]
        .into_iter()
        .flatten(),
    );
    #[cfg(all(feature = "sqlite", feature = "fs"))]
    tests.extend(together::tests());
    tests
}
