//! What every strategy does with rows and schemas, for every engine. What holds for any backend is
//! in `conformance_kit`.

use serde_json::json;

use super::{Case, Engine, Mode, Subject, Testbed, cases};
use crate::support::{changes, text};

pub(super) const SHOP: &str = "CREATE TABLE item (id int PRIMARY KEY, name text); INSERT INTO item VALUES (1, 'a'), (2, 'b'), (3, 'c')";
pub(super) const ITEMS: &str = "SELECT * FROM item ORDER BY id";
pub(super) const BASE: &str = "1|a\n2|b\n3|c";

pub(super) fn cases() -> Vec<Case> {
    [
        cases![|_| true =>
            rows_and_schema_roll_back_and_apply,
            a_discard_leaves_the_original_as_it_was,
            a_dry_run_changes_nothing,
            odd_identifiers_and_values_stay_text,
            sql_prints_a_table_or_json,
        ],
        cases![|subject| subject.is_sqlite() || subject.mode != Mode::Transaction =>
            a_diff_counts_and_shows_rows,
            a_revert_takes_back_the_apply_and_keeps_later_rows,
        ],
        cases![|subject| subject.mode != Mode::Transaction =>
            history_is_a_tree_across_schemas,
            one_step_is_reverted_and_later_work_kept,
            a_discarded_plan_can_be_exported_and_forked,
            missing_content_is_an_error_that_touches_nothing,
            a_command_gets_the_sandbox,
        ],
        cases![|subject| subject.mode == Mode::InPlace => an_open_connection_sees_a_rollback],
    ]
    .concat()
}

fn rows_and_schema_roll_back_and_apply(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("ALTER TABLE item ADD price int; UPDATE item SET price = 5 WHERE id = 1; CREATE TABLE note (line text)");
    let good = testbed.checkpoint();
    for _ in 0..2 {
        testbed.inside("DELETE FROM item; DROP TABLE note; CREATE TABLE junk (a int)");
        let outcome = testbed.plan("rollback", &good);
        assert_eq!(changes(&outcome), ["modified item", "deleted junk", "added note"]);
        assert_eq!(testbed.inside(ITEMS), "1|a|5\n2|b|\n3|c|");
    }
    if subject.mode == Mode::Isolated {
        assert_eq!(testbed.original(ITEMS), BASE);
    }
    testbed.inside("INSERT INTO note VALUES ('kept')");
    assert_eq!(changes(&testbed.plan("apply", "")), ["modified item", "added note"]);
    assert_eq!(
        testbed.original(&format!("{ITEMS}; SELECT * FROM note")),
        "1|a|5\n2|b|\n3|c|\nkept"
    );
    assert_eq!(testbed.sh("ls -A $RETAKE_HOME/plans"), "");
}

fn a_discard_leaves_the_original_as_it_was(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    assert_eq!(testbed.diff(), [""; 0]);
    testbed.inside("DROP TABLE item; CREATE TABLE other (a int)");
    assert_eq!(changes(&testbed.plan("discard", "")).len(), 2);
    assert_eq!(testbed.original(&format!("{ITEMS}; CREATE TABLE other (b int)")), BASE);
}

fn a_dry_run_changes_nothing(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id > 1");
    for (verb, arguments) in [("rollback", "base"), ("apply", ""), ("discard", "")] {
        assert_eq!(
            changes(&testbed.plan(verb, &format!("{arguments} --dry-run"))),
            ["modified item"]
        );
    }
    assert_eq!(testbed.inside(ITEMS), "1|a");
    assert_eq!(testbed.original(ITEMS), if subject.mode == Mode::InPlace { "1|a" } else { BASE });
}

fn odd_identifiers_and_values_stay_text(subject: Subject) {
    let table = r#""a ""b""; DROP TABLE item --""#;
    let testbed = Testbed::new(
        subject,
        &format!(r#"{SHOP}; CREATE TABLE {table} ("order" text PRIMARY KEY, "é'%s\" text)"#),
    );
    let values = ["tab\there", "back\\slash", "\\N", "it''s", "é", "", "\\.", "Z"];
    let rows: Vec<String> = values.iter().map(|value| format!("('{value}', '{value}')")).collect();
    testbed.inside(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")));
    let (select, full) =
        (format!(r#"SELECT * FROM {table} ORDER BY "order""#), testbed.checkpoint());
    let expected = testbed.inside(&select);
    testbed.inside(&format!(r#"DELETE FROM {table} WHERE "order" < 'j'"#));
    testbed.plan("rollback", &full);
    assert_eq!(changes(&testbed.plan("apply", "")), [r#"modified a "b"; DROP TABLE item --"#]);
    assert_eq!((testbed.original(&select), testbed.original(ITEMS)), (expected, BASE.to_owned()));
}

fn sql_prints_a_table_or_json(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    let script = "UPDATE item SET name = NULL WHERE id = 2; SELECT id, name FROM item WHERE id < 3 ORDER BY id";
    assert_eq!(
        testbed.sh(&format!("echo '{script}' | retake plan sql p -")),
        "id  name\n--  ----\n1   a\n2   NULL\n(2 rows)\n\n1 row affected."
    );
    let result = testbed.sql(script).exits(0).json();
    assert_eq!(
        [&result["columns"], &result["rows"], &result["rows_affected"]],
        [&json!(["id", "name"]), &json!([[1, "a"], [2, null]]), &json!(1)]
    );
    assert_eq!(
        testbed.sql("SELECT * FROM nothing").exits(1).says("nothing").json()["error"]["kind"],
        "database"
    );
    testbed.sql(" -- only a comment").exits(2).says("no SQL statement");
    testbed.run("retake plan sql p --in typo 'SELECT 1'").exits(1).says(testbed.name());
}

fn a_diff_counts_and_shows_rows(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id = 1; UPDATE item SET name = 'B' WHERE id = 2; INSERT INTO item VALUES (4, 'd'), (10, NULL); CREATE INDEX by_name ON item (name)");
    assert_eq!(
        testbed.plan("diff", "")["changes"][0]["rows"],
        json!({"added": 2, "changed": 1, "deleted": 1})
    );
    let index = subject.either(
        "CREATE INDEX by_name ON item (name);",
        "CREATE INDEX by_name ON public.item USING btree (name);",
    );
    assert_eq!(
        testbed.sh("retake plan diff p"),
        format!(
            "modified item (schema changed; 2 rows added, 1 changed, 1 deleted)\n@@ schema @@\n+{index}\n@@ rows @@\n\
             -id=1, name='a'\n-id=2, name='b'\n+id=2, name='B'\n+id=4, name='d'\n+id=10, name=NULL"
        )
    );
}

fn a_revert_takes_back_the_apply_and_keeps_later_rows(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id = 1; INSERT INTO item VALUES (4, 'd')");
    testbed.plan("apply", "");
    testbed.original("INSERT INTO item VALUES (5, 'later')");
    assert_eq!(testbed.plan("revert", "")["status"], "reverted");
    assert_eq!(testbed.original(ITEMS), format!("{BASE}\n5|later"));
}

fn history_is_a_tree_across_schemas(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("ALTER TABLE item DROP name");
    let narrow = testbed.checkpoint();
    testbed.plan("rollback", "base");
    assert_eq!((testbed.inside(ITEMS), testbed.diff()), (BASE.to_owned(), Vec::new()));
    testbed.inside("DELETE FROM item WHERE id = 3");
    let unsaved = text(&testbed.plan("rollback", &narrow)["saved_checkpoint_id"]);
    assert_eq!(testbed.inside(ITEMS), "1\n2\n3");
    testbed.plan("rollback", &unsaved);
    assert_eq!(testbed.inside(ITEMS), "1|a\n2|b");
}

fn one_step_is_reverted_and_later_work_kept(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id = 1");
    let step = testbed.checkpoint();
    testbed.inside("UPDATE item SET name = 'later' WHERE id = 3");
    testbed.plan("revert", &step);
    assert_eq!(testbed.inside(ITEMS), "1|a\n2|b\n3|later");
}

fn a_discarded_plan_can_be_exported_and_forked(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("ALTER TABLE item ADD price int DEFAULT 7");
    let saved = text(&testbed.plan("discard", "")["saved_checkpoint_id"]);
    let wide = "1|a|7\n2|b|7\n3|c|7";

    testbed.plan("export", &format!("{saved} $ROOT/export"));
    if subject.engine == Engine::Sqlite {
        assert_eq!(testbed.query("$ROOT/export/app.db", ITEMS), wide);
    } else {
        testbed.original(&format!("CREATE DATABASE {}_export", testbed.name()));
        testbed.sh("$SQL ${DB}_export < $ROOT/export/${DB##*/}.sql");
        assert_eq!(testbed.query("${DB}_export", ITEMS), wide);
    }
    let fork = text(&testbed.plan("fork", &format!("{saved} --name p"))["id"]);
    assert_eq!(
        (testbed.inside(ITEMS), testbed.original(ITEMS)),
        (wide.to_owned(), BASE.to_owned())
    );
    testbed.plan("apply", "");
    assert_eq!(testbed.original(ITEMS), wide);
    testbed.sh(&format!("retake plan revert {fork}"));
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn missing_content_is_an_error_that_touches_nothing(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id > 1");
    testbed.sh("rm $RETAKE_HOME/store/packs/*");
    assert_eq!(testbed.attempt("rollback", "base").exits(1).json()["error"]["kind"], "damaged");
    assert_eq!(testbed.inside(ITEMS), "1|a");
}

fn a_command_gets_the_sandbox(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.require("confinement");
    let variable = format!("$RETAKE_RESOURCE_{}", testbed.name().to_uppercase().replace('.', "_"));
    for (id, way) in
        [variable.as_str(), subject.either("app.db", "$DATABASE_URL"), subject.either("$DB", "")]
            .iter()
            .enumerate()
    {
        let ran = testbed.json(&format!("echo 'DELETE FROM item WHERE id = {id} + 1' | retake plan exec p --json -- sh -c '$SQL {way}'"));
        assert_eq!(changes(&ran), ["modified item"]);
    }
    assert_eq!(testbed.inside(ITEMS), "");
    assert_eq!(testbed.original(ITEMS), if subject.mode == Mode::InPlace { "" } else { BASE });
}

fn an_open_connection_sees_a_rollback(subject: Subject) {
    for journal in subject.either("delete wal", "").split(' ') {
        let testbed = Testbed::without_plan(subject, SHOP);
        let mut application = testbed.connect("$DB");
        if subject.is_sqlite() {
            application
                .ask(&format!("PRAGMA journal_mode = {journal}; PRAGMA wal_autocheckpoint = 0"));
        }
        application.ask("INSERT INTO item VALUES (4, 'only in the log')");
        testbed.make_plan("");
        application.ask("DELETE FROM item");
        testbed.plan("rollback", "base");
        assert_eq!(application.ask(ITEMS), format!("{BASE}\n4|only in the log"));
        assert_eq!(application.ask(subject.either("PRAGMA integrity_check", "SELECT 'ok'")), "ok");
    }
}
