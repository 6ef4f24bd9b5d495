//! The oldest and the newest PostgreSQL, each with its own pg_dump, beside Debian's.

use libtest_mimic::Trial;

use super::{Engine, Mode, Subject, Testbed, postgres, postgres_restoring, transactions};
use crate::support::{
    Disk, User, World,
    postgres::{Server, Version, on_version},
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
    let name = "databases::versions::postgres18::a_server_that_can_clone_shares_its_files";
    tests.push(test(name, || {
        on_version(Version::Postgres18, a_server_that_can_clone_shares_its_files)
    }));
    tests
}

fn a_server_that_can_clone_shares_its_files() {
    let disk = World::new(User::Root, Some(Disk::Xfs));
    let server = Server::start("-c autovacuum=off", "host all all 127.0.0.1/32 trust");
    disk.sh("mkdir space; chown 65534 space");
    server.administer(
        "postgres",
        &format!("CREATE TABLESPACE space LOCATION '{}/space'", disk.project.display()),
    );
    server.administer(
        "postgres",
        "CREATE ROLE shop LOGIN CREATEDB; GRANT CREATE ON TABLESPACE space TO shop",
    );
    server.administer("postgres", "CREATE DATABASE shop OWNER shop TABLESPACE space");
    let testbed = Testbed::on(format!("postgres://shop@127.0.0.1:{}/shop", server.port));
    testbed
        .original("CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(1, 150000) a");
    server.administer("shop", "VACUUM FREEZE");
    server.administer("shop", "CHECKPOINT");
    let used =
        || disk.sh("sync -f .; df -m --output=used . | tail -n 1").trim().parse::<i64>().unwrap();
    let before = used();
    testbed.sh("retake plan new \"$DB\" --name p");
    // Whether a server can clone is settled when it is built.
    let can_clone =
        "SELECT 'clone' = ANY (enumvals) FROM pg_settings WHERE name = 'file_copy_method'";
    assert_eq!(
        used() - before < 10,
        testbed.original(can_clone) == "t",
        "{} MiB more",
        used() - before
    );
    assert_eq!(testbed.inside("DELETE FROM t WHERE a > 5; SELECT count(*) FROM t"), "5");
    assert_eq!(testbed.original("SELECT count(*) FROM t"), "150000");
}
