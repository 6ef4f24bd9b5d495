//! Applying to an original that others have written meanwhile.

use super::{
    Case, Engine, Mode, Subject, Testbed, cases,
    conformance::{ITEMS, SHOP},
};

const FAMILY: &str = "
    CREATE TABLE parent (id int PRIMARY KEY, name text UNIQUE);
    CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
    INSERT INTO parent VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO child VALUES (10, 1), (20, 2)";

pub(super) fn cases() -> Vec<Case> {
    let for_every_role = cases![|subject| subject.mode == Mode::Isolated =>
        others_rows_are_kept_and_their_connection_too,
        a_conflict_names_table_and_key_and_writes_nothing,
        a_preference_settles_only_the_clashing_rows,
        a_parent_is_not_deleted_from_under_a_new_child,
        a_child_is_not_added_to_a_deleted_parent,
        a_changed_parent_keeps_its_children,
        rows_may_trade_unique_values_but_not_share_them,
        a_trigger_does_not_fire_again,
        a_table_without_a_key_is_a_multiset,
        generated_columns_and_counters_come_out_right,
        a_new_definition_conflicts_with_others_rows_in_that_table,
    ];
    let for_the_owner = cases![
        |subject| subject.mode == Mode::Isolated && subject.engine != Engine::PostgresSuperuser =>
        many_conflicts_are_counted,
        rows_without_a_key_that_both_replaced_are_both_kept,
    ];
    [for_every_role, for_the_owner].concat()
}

fn others_rows_are_kept_and_their_connection_too(subject: Subject) {
    let testbed = Testbed::without_plan(subject, SHOP);
    let mut application = testbed.connect("$DB");
    testbed.make_plan("");
    testbed.inside(
        "DELETE FROM item WHERE id = 1; INSERT INTO item VALUES (4, 'sandbox'), (6, 'both')",
    );
    application.ask("UPDATE item SET name = 'user' WHERE id = 2; INSERT INTO item VALUES (5, 'user'), (6, 'both')");
    testbed.plan("apply", "");
    assert_eq!(application.ask(ITEMS), "2|user\n3|c\n4|sandbox\n5|user\n6|both");
}

fn clash(subject: Subject) -> Testbed {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside(
        "UPDATE item SET name = 's' WHERE id < 3; INSERT INTO item VALUES (4, 's'), (5, 's')",
    );
    testbed.original("UPDATE item SET name = 'o' WHERE id = 1; DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (4, 'o'), (6, 'o')");
    testbed
}

fn a_conflict_names_table_and_key_and_writes_nothing(subject: Subject) {
    let testbed = clash(subject);
    assert_eq!(
        testbed.conflicts(),
        "item: both sides changed the row id=1\nitem: one side changed the row id=2, and the other deleted it\nitem: both sides added the row id=4, differently"
    );
    assert_eq!(testbed.original(ITEMS), "1|o\n3|c\n4|o\n6|o");
    assert_eq!(testbed.plan("show", "")["status"], "active");
}

fn a_preference_settles_only_the_clashing_rows(subject: Subject) {
    for (side, expected) in
        [("sandbox", "1|s\n2|s\n3|c\n4|s\n5|s\n6|o"), ("original", "1|o\n3|c\n4|o\n5|s\n6|o")]
    {
        let testbed = clash(subject);
        testbed.plan("apply", &format!("--prefer {side}"));
        assert_eq!(testbed.original(ITEMS), expected);
    }
}

fn a_parent_is_not_deleted_from_under_a_new_child(subject: Subject) {
    let testbed = Testbed::new(subject, FAMILY);
    testbed.sql("DELETE FROM parent WHERE id = 1").exits(0);
    testbed.original("INSERT INTO child VALUES (11, 1)");
    let conflicts = testbed.conflicts();
    assert!(
        conflicts.starts_with("child: ")
            && conflicts.contains(subject.either("id=11", "(parent)=(1)")),
        "{conflicts}"
    );
    assert_eq!(testbed.original("SELECT * FROM child ORDER BY id"), "10|1\n11|1\n20|2");
}

fn a_child_is_not_added_to_a_deleted_parent(subject: Subject) {
    let testbed = Testbed::new(subject, FAMILY);
    testbed.inside("INSERT INTO child VALUES (30, 3)");
    testbed.original("DELETE FROM parent WHERE id = 3");
    assert!(testbed.conflicts().starts_with("child: "));
    testbed.attempt("apply", "--prefer sandbox").exits(3).says("does not settle");
}

fn a_changed_parent_keeps_its_children(subject: Subject) {
    let testbed = Testbed::new(subject, FAMILY);
    testbed.inside("UPDATE parent SET name = 'new' WHERE id = 1; INSERT INTO parent VALUES (4, 'd'); INSERT INTO child VALUES (40, 4)");
    testbed.original("INSERT INTO child VALUES (11, 1)");
    testbed.plan("apply", "");
    assert_eq!(
        testbed.original(
            "SELECT child.id, name FROM child JOIN parent ON parent.id = child.parent ORDER BY 1"
        ),
        "10|new\n11|new\n20|b\n40|d"
    );
    let cascade = format!(
        "{}DELETE FROM parent; SELECT count(*) FROM child",
        subject.either("PRAGMA foreign_keys = ON;", "")
    );
    assert_eq!(testbed.original(&cascade), "0");
}

fn rows_may_trade_unique_values_but_not_share_them(subject: Subject) {
    let testbed = Testbed::new(
        subject,
        &FAMILY.replace(
            "UNIQUE",
            subject.either("UNIQUE ON CONFLICT REPLACE", "UNIQUE DEFERRABLE INITIALLY DEFERRED"),
        ),
    );
    testbed.inside("UPDATE parent SET name = NULL WHERE id = 1; UPDATE parent SET name = 'a' WHERE id = 2; UPDATE parent SET name = 'b' WHERE id = 1; INSERT INTO parent VALUES (4, 'same')");
    testbed.original("INSERT INTO parent VALUES (5, 'same')");
    let conflicts = testbed.conflicts();
    assert!(
        conflicts.starts_with("parent: ")
            && conflicts.contains(subject.either("id=4", "(name)=(same)")),
        "{conflicts}"
    );
    testbed.original("UPDATE parent SET name = 'other' WHERE id = 5");
    testbed.plan("apply", "");
    assert_eq!(
        testbed.original("SELECT * FROM parent ORDER BY id"),
        "1|b\n2|a\n3|c\n4|same\n5|other"
    );
}

fn a_trigger_does_not_fire_again(subject: Subject) {
    let trigger = subject.either(
        "CREATE TRIGGER note AFTER INSERT ON item BEGIN INSERT INTO audit VALUES (new.name); END",
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (new.name); RETURN new; END';
         CREATE TRIGGER note AFTER INSERT ON item FOR EACH ROW EXECUTE FUNCTION note()",
    );
    let testbed =
        Testbed::new(subject, &format!("{SHOP}; CREATE TABLE audit (name text); {trigger}"));
    testbed.inside("INSERT INTO item VALUES (4, 'sandbox')");
    testbed.original("INSERT INTO item VALUES (5, 'before')");
    testbed.plan("apply", "");
    assert_eq!(
        testbed.original("INSERT INTO item VALUES (6, 'after'); SELECT * FROM audit ORDER BY 1"),
        "after\nbefore\nsandbox"
    );
}

fn a_table_without_a_key_is_a_multiset(subject: Subject) {
    let testbed = Testbed::new(
        subject,
        "CREATE TABLE log (line text, n int); INSERT INTO log VALUES ('a', 1), ('twice', NULL), ('twice', NULL), ('z', 1)",
    );
    let id = subject.either("rowid", "ctid");
    testbed.inside(&format!("DELETE FROM log WHERE {id} IN (SELECT {id} FROM log WHERE line = 'twice' LIMIT 1); INSERT INTO log VALUES ('both', 1); UPDATE log SET n = 2 WHERE line = 'z'"));
    testbed.original("DELETE FROM log WHERE line = 'a'; VACUUM; INSERT INTO log VALUES ('both', 1); UPDATE log SET n = 3 WHERE line = 'z'");
    assert!(testbed.conflicts().starts_with("log: it has no key"));
    testbed.original("UPDATE log SET n = 1 WHERE line = 'z'");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("SELECT * FROM log ORDER BY 1"), "both|1\nboth|1\ntwice|\nz|2");
}

fn generated_columns_and_counters_come_out_right(subject: Subject) {
    let key = subject.either(
        "integer PRIMARY KEY AUTOINCREMENT",
        "int GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    );
    let table = |name| {
        format!(
            "CREATE TABLE {name} (id {key}, n int, twice int GENERATED ALWAYS AS (n * 2) STORED); INSERT INTO {name} (n) VALUES (1);"
        )
    };
    let testbed = Testbed::new(subject, &(table("a") + &table("b")));
    let use_up = |name| {
        format!("INSERT INTO {name} (n) VALUES (0), (0), (0); DELETE FROM {name} WHERE n = 0;")
    };
    testbed.inside(&format!("UPDATE a SET n = 4; {} INSERT INTO b (n) VALUES (5)", use_up("a")));
    testbed.original(&use_up("b"));
    testbed.plan("apply", "");
    let rows = testbed.original("INSERT INTO a (n) VALUES (9); INSERT INTO b (n) VALUES (9); SELECT * FROM a ORDER BY 1; SELECT * FROM b ORDER BY 1");
    assert_eq!(rows, "1|4|8\n5|9|18\n1|1|2\n2|5|10\n5|9|18");
}

fn a_new_definition_conflicts_with_others_rows_in_that_table(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("ALTER TABLE item ADD price int");
    testbed.original("INSERT INTO item VALUES (4, 'user')");
    assert!(testbed.conflicts().starts_with("item: "));
    assert_eq!(testbed.original(ITEMS), "1|a\n2|b\n3|c\n4|user");
    testbed.plan("apply", "--prefer sandbox");
    assert_eq!(testbed.original(ITEMS), "1|a|\n2|b|\n3|c|");
    testbed.plan("revert", "");
    assert_eq!(testbed.original(ITEMS), "1|a\n2|b\n3|c\n4|user");
}

fn many_conflicts_are_counted(subject: Subject) {
    let fill = "WITH RECURSIVE n (id) AS (SELECT 4 UNION ALL SELECT id + 1 FROM n WHERE id < 50) INSERT INTO item SELECT id, '' FROM n";
    let testbed = Testbed::new(subject, &format!("{SHOP}; {fill}"));
    testbed.inside("UPDATE item SET name = 'sandbox'");
    testbed.original("UPDATE item SET name = 'original'");
    testbed.run("retake plan diff p").exits(0).says("@@ some of the rows @@");
    let conflicts = testbed.conflicts();
    assert_eq!(
        (conflicts.lines().count(), conflicts.contains("item: 30 more rows conflict")),
        (21, true)
    );
}

fn rows_without_a_key_that_both_replaced_are_both_kept(subject: Subject) {
    let testbed = Testbed::new(
        subject,
        "CREATE TABLE alike (a text); CREATE TABLE apart (a text); INSERT INTO alike VALUES ('old'); INSERT INTO apart VALUES ('old')",
    );
    testbed.inside("UPDATE alike SET a = 'new'; UPDATE apart SET a = 'sandbox'");
    testbed.original("UPDATE alike SET a = 'new'; UPDATE apart SET a = 'original'");
    testbed.attempt("apply", "--prefer sandbox").exits(0).says("both new rows are kept");
    assert_eq!(
        testbed.original("SELECT * FROM alike; SELECT * FROM apart ORDER BY 1"),
        "new\noriginal\nsandbox"
    );
}
