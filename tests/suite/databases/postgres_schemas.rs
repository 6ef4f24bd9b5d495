//! Showing, merging and exporting what is rare in a PostgreSQL database.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::postgres::new_database;

const ISOLATED: Subject = Subject::new(Engine::Postgres, Mode::Isolated);

pub(super) fn tests() -> Vec<Trial> {
    tests![
        the_original_s_schema_wins_if_it_is_preferred,
        a_constraint_that_is_not_valid_holds_as_far_as_it_did,
        an_export_has_large_objects_and_sequences,
        a_transaction_s_apply_is_for_good,
    ]
}

fn the_original_s_schema_wins_if_it_is_preferred() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside("DELETE FROM item");
    testbed.original("ALTER TABLE item ADD price int");
    assert!(testbed.conflicts().starts_with("item: one side changed its definition"));
    testbed.plan("apply", "--prefer original --dry-run");
    testbed.inside("CREATE SEQUENCE ticket; COMMENT ON SEQUENCE ticket IS 'next'; ALTER TABLE item ENABLE ROW LEVEL SECURITY");
    assert_eq!(testbed.diff(), ["modified item", "added ticket"]);
    testbed
        .attempt("apply", "--prefer original")
        .exits(0)
        .says("with none of the incoming changes");
    assert_eq!(testbed.original("SELECT count(*), count(price) FROM item"), "3|0");
}

fn a_constraint_that_is_not_valid_holds_as_far_as_it_did() {
    let testbed = Testbed::new(
        ISOLATED,
        &format!(
            "{SHOP}; CREATE TABLE part (id int PRIMARY KEY, item int); INSERT INTO part VALUES (-1, 3);
             ALTER TABLE part ADD CHECK (id > 0) NOT VALID, ADD FOREIGN KEY (item) REFERENCES item NOT VALID"
        ),
    );
    testbed.inside("INSERT INTO part VALUES (1, 1)");
    testbed.original("DELETE FROM item WHERE id = 1");
    assert!(testbed.conflicts().contains("Key (item)=(1) is not present"));
    testbed.inside("UPDATE part SET item = 2 WHERE id = 1");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("SELECT * FROM part ORDER BY id"), "-1|3\n1|2");
}

fn an_export_has_large_objects_and_sequences() {
    let subject = Subject::new(Engine::PostgresSuperuser, Mode::Isolated);
    let setup = format!(
        "{SHOP}; CREATE SEQUENCE ticket; SELECT setval('ticket', 41), lo_from_bytea(77, 'large')"
    );
    let (testbed, other) = (Testbed::new(subject, &setup), new_database(true));
    testbed.sh(&format!("retake plan export p base out; cat out/*.sql | $SQL {other}"));
    assert_eq!(
        testbed.query(
            &other,
            &format!("{ITEMS}; SELECT nextval('ticket'), encode(lo_get(77), 'escape')")
        ),
        format!("{BASE}\n42|large")
    );
}

fn a_transaction_s_apply_is_for_good() {
    let testbed = Testbed::new(Subject::new(Engine::Postgres, Mode::Transaction), SHOP);
    testbed.sh("retake plan new $DB --name q");
    testbed.attempt("diff", "q:base").exits(1).says("compared only with itself");
    testbed.inside("COMMENT ON SCHEMA public IS 'new'");
    testbed.attempt("diff", "").exits(0).says("other changes to the catalog");
    testbed.inside("DELETE FROM item WHERE id = 1");
    testbed.inside("TRUNCATE item");
    testbed.plan("apply", "--disconnect");
    testbed.attempt("revert", "").exits(1).says("cannot be taken back");
    assert_eq!(testbed.original(ITEMS), "");
}
