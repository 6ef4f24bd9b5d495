//! The oldest and the newest PostgreSQL, each with its own pg_dump, beside Debian's.

use libtest_mimic::Trial;

use super::{Engine, Mode, Subject, postgres, postgres_restoring, transactions};
use crate::support::{
    postgres::{Version, on_version},
    test,
};

/// The cases of other files that the two run too. They read the most of the catalog and the dump.
const SHARED: [&str; 5] = [
    "a_clone_made_beside_an_application_is_swapped_in",
    "a_diff_counts_rows_and_outlines_the_schema",
    "a_swap_keeps_the_database_s_identity",
    "every_kind_of_table_is_merged_and_its_definition_kept",
    "rows_that_break_a_constraint_come_back",
];

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = Vec::new();
    for version in [Version::Debian, Version::Postgres13, Version::Postgres18] {
        let group = format!("databases::versions::{version:?}").to_lowercase();
        for (name, case) in postgres_restoring::cases(version) {
            tests.push(test(&format!("{group}::{name}"), move || on_version(version, case)));
        }
        if version == Version::Debian {
            continue;
        }
        let cases = [postgres::cases(), transactions::cases()].concat();
        for shared in SHARED {
            let case = *cases.iter().find(|case| case.name == shared).unwrap();
            let subjects = [Mode::Isolated, Mode::InPlace, Mode::Transaction]
                .map(|mode| Subject::new(Engine::Postgres, mode));
            let subject = subjects.into_iter().find(|subject| (case.applies)(*subject)).unwrap();
            let run = move || on_version(version, || (case.run)(subject));
            tests.push(test(&format!("{group}::{shared}"), run));
        }
    }
    tests
}
