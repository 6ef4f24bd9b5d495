//! Databases that cannot be read, or built again as they were saved.

use libtest_mimic::Trial;

use super::{Engine, Mode, Subject, Testbed};
use crate::support::postgres::administer;

const OWNER: Subject = Subject::new(Engine::Postgres, Mode::Isolated);
const IN_PLACE: Subject = Subject::new(Engine::Postgres, Mode::InPlace);

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_superusers_extension_in_a_database_in_use_gets_a_hint,
        rows_that_load_otherwise_are_refused,
        forced_row_security_waits_for_a_reader_and_then_names_it,
        a_database_without_its_public_schema_comes_back_without_it,
    ]
}

fn a_superusers_extension_in_a_database_in_use_gets_a_hint() {
    let testbed = Testbed::without_plan(OWNER, "CREATE TABLE item (id int)");
    administer(testbed.name(), "CREATE EXTENSION pageinspect");
    let application = testbed.connect("$DB");
    testbed
        .run("retake plan new $DB")
        .exits(1)
        .says("cannot be rebuilt from its saved state")
        .says("While nothing is connected");
    drop(application);
    testbed.make_plan("");
}

fn rows_that_load_otherwise_are_refused() {
    let testbed = Testbed::without_plan(OWNER, "CREATE TABLE item AS SELECT 1.25 AS price");
    // This makes it `numeric(5, 1)` and leaves the rows as they are, as people do to spare a rewrite.
    let narrow = "UPDATE pg_attribute SET atttypmod = (5 << 16) + 1 + 4 WHERE attname = 'price'";
    administer(testbed.name(), narrow);
    let _application = testbed.connect("$DB");
    testbed
        .run("retake plan new $DB")
        .exits(1)
        .says("the rows of item do not load as they were saved");
}

fn forced_row_security_waits_for_a_reader_and_then_names_it() {
    let testbed = Testbed::new(
        IN_PLACE,
        "CREATE TABLE item (id int PRIMARY KEY); CREATE POLICY own ON item USING (true);
         ALTER TABLE item ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    testbed.original("INSERT INTO item VALUES (1)");
    let mut application = testbed.connect("$DB");
    application.ask("BEGIN; TABLE item");
    testbed.attempt("checkpoint", "").exits(4).says("forced row security");
    application.ask("COMMIT");
    assert_eq!(testbed.diff(), ["modified item"]);
}

fn a_database_without_its_public_schema_comes_back_without_it() {
    let testbed = Testbed::new(
        IN_PLACE,
        "CREATE SCHEMA own; CREATE TABLE own.item (id int); DROP SCHEMA public",
    );
    administer("postgres", &format!("DROP DATABASE {}", testbed.name()));
    testbed.run("retake plan export p @ $ROOT/out").exits(0);
    testbed.plan("rollback", "base");
    assert_eq!(
        testbed.original("SELECT nspname FROM pg_namespace WHERE nspname IN ('own', 'public')"),
        "own"
    );
}
