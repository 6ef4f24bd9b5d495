//! Merging SQLite schemas that are rare.

use libtest_mimic::Trial;

use super::{Engine, Mode, Subject, Testbed, conformance::SHOP};

const ISOLATED: Subject = Subject::new(Engine::Sqlite, Mode::Isolated);

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_preferred_side_s_virtual_tables_are_to_be_rebuilt,
        a_row_without_a_key_that_does_not_fit_is_shown,
        a_table_that_hides_its_rowid_is_taken_whole_or_conflicts,
        a_foreign_key_may_name_its_column_or_a_missing_table,
        a_dropped_index_and_trigger_go,
        a_transaction_can_switch_foreign_keys,
    ]
}

fn a_preferred_side_s_virtual_tables_are_to_be_rebuilt() {
    let testbed =
        Testbed::new(ISOLATED, &format!("{SHOP}; CREATE VIRTUAL TABLE notes USING fts5 (text)"));
    testbed.inside("INSERT INTO notes VALUES ('sandbox'); CREATE VIRTUAL TABLE search USING fts5 (name, content = item)");
    testbed.original("INSERT INTO notes VALUES ('original'); INSERT INTO item VALUES (4, 'd')");
    let applied = testbed.attempt("apply", "--prefer sandbox").exits(0);
    applied.says("notes is one side's alone").says("search lacks the other side's rows");
    assert_eq!(testbed.original("SELECT * FROM notes; SELECT count(*) FROM item"), "sandbox\n4");
}

fn a_row_without_a_key_that_does_not_fit_is_shown() {
    let testbed =
        Testbed::new(ISOLATED, "CREATE TABLE t (a, b); CREATE UNIQUE INDEX once ON t (a + 0)");
    testbed.inside("INSERT INTO t VALUES (1, 'sandbox')");
    testbed.original("INSERT INTO t VALUES (1, 'original')");
    let conflicts = testbed.conflicts();
    assert!(conflicts.contains("sandbox") && conflicts.contains("does not fit"), "{conflicts}");
}

fn a_table_that_hides_its_rowid_is_taken_whole_or_conflicts() {
    let testbed = Testbed::new(ISOLATED, "CREATE TABLE t (rowid, oid, _rowid_)");
    testbed.inside("INSERT INTO t VALUES (1, 1, 1)");
    testbed.original("INSERT INTO t VALUES (2, 2, 2)");
    assert!(testbed.conflicts().contains("nothing identifies the rows of t"));
    testbed.plan("apply", "--prefer original");
    assert_eq!(testbed.original("SELECT * FROM t"), "2|2|2");
}

fn a_foreign_key_may_name_its_column_or_a_missing_table() {
    let testbed = Testbed::new(
        ISOLATED,
        &format!("{SHOP}; CREATE TABLE part (item REFERENCES item (ID), maker REFERENCES missing)"),
    );
    testbed.inside("INSERT INTO part VALUES (1, NULL)");
    testbed.original("DELETE FROM item WHERE id = 1");
    assert!(testbed.conflicts().starts_with("part: "));
    testbed.inside("UPDATE part SET item = 2");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("SELECT * FROM part"), "2|");
}

fn a_dropped_index_and_trigger_go() {
    let testbed = Testbed::new(
        ISOLATED,
        &format!(
            "{SHOP}; CREATE INDEX by_name ON item (name); CREATE TRIGGER idle AFTER DELETE ON item BEGIN SELECT 1; END"
        ),
    );
    testbed.inside("DROP INDEX by_name; DROP TRIGGER idle");
    testbed.original("INSERT INTO item VALUES (4, 'd')");
    testbed.plan("apply", "");
    assert_eq!(
        testbed.original(
            "SELECT name FROM sqlite_schema WHERE sql NOTNULL; SELECT count(*) FROM item"
        ),
        "item\n4"
    );
}

fn a_transaction_can_switch_foreign_keys() {
    let subject = Subject::new(Engine::Sqlite, Mode::Transaction);
    let testbed =
        Testbed::new(subject, &format!("{SHOP}; CREATE TABLE part (item REFERENCES item)"));
    testbed.inside("PRAGMA foreign_keys = OFF; INSERT INTO part VALUES (8)");
    testbed
        .sql("PRAGMA foreign_keys = ON; INSERT INTO part VALUES (9)")
        .exits(1)
        .says("FOREIGN KEY");
    assert_eq!(testbed.inside("SELECT * FROM part"), "8");
}
