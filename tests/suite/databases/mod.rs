//! The databases: one conformance suite for every engine and strategy, and each one's own cases.
//!
//! What a database holds is always read with `sqlite3` or `psql`, and the oracle is a second
//! database that gets the same statements.

mod bench;
mod conformance;
mod edges;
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
mod postgres_restoring;
#[cfg(feature = "postgres")]
mod postgres_schemas;
#[cfg(feature = "postgres")]
mod postgres_versions;
mod random;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_files;
#[cfg(feature = "sqlite")]
mod sqlite_schemas;
#[cfg(all(feature = "sqlite", feature = "fs"))]
mod together;
mod transactions;

use bench::{Bench, Engine, Mode, Subject};
use libtest_mimic::Trial;

use crate::support::test;

type Case = (&'static str, fn(Subject), fn(Subject) -> bool);

/// The cases among `functions`, for the subjects that pass `applies`.
macro_rules! cases {
    ($applies:expr => $($function:ident),* $(,)?) => {
        vec![$((stringify!($function), $function as fn(Subject), $applies as fn(Subject) -> bool)),*]
    };
}
use cases;

pub(crate) fn tests() -> Vec<Trial> {
    let cases: Vec<Case> = [
        conformance::cases(),
        edges::cases(),
        interference::cases(),
        keepers::cases(),
        library::cases(),
        merging::cases(),
        random::cases(),
        transactions::cases(),
        #[cfg(feature = "postgres")]
        postgres::cases(),
    ]
    .concat();
    let mut tests = Vec::new();
    for subject in Subject::all() {
        for (name, case, _) in cases.iter().copied().filter(|(.., applies)| applies(subject)) {
            tests.push(test(&format!("databases::{subject}::{name}"), move || case(subject)));
        }
    }
    #[cfg(feature = "postgres")]
    tests.extend(
        [
            postgres_access::tests(),
            postgres_failures::tests(),
            postgres_poolers::tests(),
            postgres_schemas::tests(),
            postgres_versions::tests(),
        ]
        .into_iter()
        .flatten(),
    );
    #[cfg(feature = "sqlite")]
    tests.extend(
        [sqlite::tests(), sqlite_files::tests(), sqlite_schemas::tests()].into_iter().flatten(),
    );
    #[cfg(all(feature = "sqlite", feature = "fs"))]
    tests.extend(together::tests());
    tests
}
