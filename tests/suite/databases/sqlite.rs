//! What is special about SQLite.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{changes, disk_usage};

const ISOLATED: Subject = Subject::new(Engine::Sqlite, Mode::Isolated);
const IN_PLACE: Subject = Subject::new(Engine::Sqlite, Mode::InPlace);
const TRANSACTION: Subject = Subject::new(Engine::Sqlite, Mode::Transaction);

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_killed_command_and_a_live_application_each_keep_their_own_rows,
        a_migration_merges_with_others_rows_in_other_tables,
        type_case_and_null_keys_count,
        a_virtual_table_is_one_unit,
        an_index_by_rowid_stays_true,
        a_new_index_conflicts_with_others_rows,
        a_new_unique_index_conflicts_with_others_duplicates,
        a_table_that_both_redefined_goes_to_the_preferred_side,
        a_rebuilt_table_s_triggers_keep_their_order,
        an_old_orphan_does_not_hide_a_new_one,
        what_depends_on_a_dropped_column_is_a_conflict,
        user_version_merges_three_ways,
        a_removed_sandbox_and_a_changed_original_conflict,
        a_transaction_keeps_autoincrement_counters,
        orphans_that_a_side_had_already_are_no_conflict,
        what_needs_the_application_is_taken_whole_or_conflicts,
        a_removed_or_overwritten_file_is_rolled_back,
        another_page_size_is_rolled_back,
        a_bad_or_locked_file_is_a_clear_error,
        a_locked_original_keeps_an_apply_from_writing,
        ten_changed_rows_store_little,
        a_rollback_in_the_schema_ends_the_transaction_and_no_more,
        strict_commands_reach_the_sandbox,
    ]
}

fn a_killed_command_and_a_live_application_each_keep_their_own_rows() {
    let testbed = Testbed::without_plan(ISOLATED, &format!("PRAGMA journal_mode = WAL; {SHOP}"));
    testbed.require("confinement");
    let mut application = testbed.connect("$DB");
    application.ask("INSERT INTO item VALUES (4, 'before')");
    testbed.make_plan("");
    testbed.run(r#"retake plan exec p -- sqlite3 app.db "INSERT INTO item VALUES (5, 'sandbox')" '.system kill -9 $PPID'"#).exits(137);
    application.ask("INSERT INTO item VALUES (6, 'after')");
    assert_eq!(testbed.inside(ITEMS), format!("{BASE}\n4|before\n5|sandbox"));
    assert_eq!(testbed.original(ITEMS), format!("{BASE}\n4|before\n6|after"));
    testbed.run("retake plan exec p -- retake plan apply p").exits(1).says("is hidden here");
    testbed.plan("apply", "");
    assert_eq!(application.ask("SELECT count(*) FROM item; PRAGMA integrity_check"), "6\nok");
}

fn a_migration_merges_with_others_rows_in_other_tables() {
    for subject in [ISOLATED, TRANSACTION] {
        let testbed = Testbed::new(
            subject,
            &format!(
                "{SHOP}; CREATE INDEX by_name ON item (name); CREATE TABLE visit (n); CREATE TABLE old (a); CREATE VIEW names AS SELECT name FROM item"
            ),
        );
        testbed.inside(
            "DROP VIEW names; CREATE TABLE new (id int PRIMARY KEY, name text, price int DEFAULT 1) WITHOUT ROWID; INSERT INTO new (id, name) SELECT * FROM item;
             DROP TABLE item; ALTER TABLE new RENAME TO item; CREATE INDEX by_name ON item (name); CREATE VIEW names AS SELECT name, price FROM item;
             DROP TABLE old; CREATE TRIGGER count AFTER DELETE ON item BEGIN INSERT INTO visit VALUES (old.id); END; PRAGMA user_version = 2",
        );
        let schema = testbed.inside("SELECT sql FROM sqlite_schema ORDER BY name");
        if subject.mode == Mode::Isolated {
            testbed.original("INSERT INTO visit VALUES (1)");
        }
        assert_eq!(
            changes(&testbed.plan("apply", "")),
            ["modified PRAGMA user_version", "modified item", "modified names", "deleted old"]
        );
        assert_eq!(testbed.original("SELECT sql FROM sqlite_schema ORDER BY name"), schema);
        assert_eq!(
            testbed.original("SELECT * FROM names; PRAGMA user_version; PRAGMA integrity_check"),
            "a|1\nb|1\nc|1\n2\nok"
        );
        assert_eq!(
            testbed.original("SELECT count(*) FROM visit"),
            if subject.mode == Mode::Isolated { "1" } else { "0" }
        );
    }
}

fn type_case_and_null_keys_count() {
    let testbed = Testbed::new(
        ISOLATED,
        "CREATE TABLE loose (id integer PRIMARY KEY, v); INSERT INTO loose VALUES (1, 1), (2, 'a'), (3, '3');
         CREATE TABLE cased (k text COLLATE NOCASE PRIMARY KEY, v COLLATE NOCASE); INSERT INTO cased VALUES ('a', 'x'), ('b', 'y');
         CREATE TABLE nulls (a text, b int, v, PRIMARY KEY (a, b)); INSERT INTO nulls VALUES (NULL, 1, 'one'), (NULL, 1, 'two');
         CREATE TABLE shadowed (rowid, v); INSERT INTO shadowed VALUES (1, 1), (1, 2)",
    );
    testbed.inside(
        "UPDATE loose SET v = CASE id WHEN 1 THEN 1.0 WHEN 2 THEN x'61' ELSE 3 END; UPDATE cased SET k = 'A' WHERE k = 'a'; UPDATE cased SET v = 'Y' WHERE k = 'b';
         DELETE FROM nulls WHERE v = 'one'; DELETE FROM shadowed WHERE v = 2",
    );
    testbed.original("INSERT INTO nulls VALUES (NULL, 1, 'user')");
    testbed.plan("apply", "");
    assert_eq!(
        testbed.original("SELECT typeof(v) FROM loose; SELECT * FROM cased ORDER BY k; SELECT v FROM nulls ORDER BY v; SELECT v FROM shadowed"),
        "real\nblob\ninteger\nA|x\nb|Y\ntwo\nuser\n1"
    );
}

fn a_virtual_table_is_one_unit() {
    let setup = format!(
        "{SHOP}; CREATE VIRTUAL TABLE search USING fts5 (body); INSERT INTO search VALUES ('red fox'); CREATE VIRTUAL TABLE gone USING fts4 (a)"
    );
    let work = "INSERT INTO search VALUES ('red hen'); DROP TABLE gone; CREATE VIRTUAL TABLE box USING rtree (id, x0, x1); INSERT INTO box VALUES (7, 1, 2)";
    let check = "SELECT * FROM search('red'); SELECT id FROM box WHERE x0 < 2; INSERT INTO search (search) VALUES ('integrity-check'); PRAGMA integrity_check; CREATE TABLE gone_content (a)";
    for subject in [ISOLATED, TRANSACTION] {
        let testbed = Testbed::new(subject, &setup);
        let mut application = testbed.connect("$DB");
        application.ask("SELECT * FROM search('red')");
        testbed.inside(work);
        assert_eq!(
            changes(&testbed.plan("apply", "")),
            ["added box", "deleted gone", "modified search"]
        );
        assert_eq!(application.ask(check), "red fox\nred hen\n7\nok");
    }
    let testbed = Testbed::new(ISOLATED, &setup);
    testbed.inside(work);
    testbed.original("INSERT INTO search VALUES ('blue jay')");
    assert_eq!(
        testbed.conflicts(),
        "search: both sides changed this virtual table, which cannot be merged by row"
    );
}

fn an_index_by_rowid_stays_true() {
    for options in ["content = item", "content='item', content_rowid='rowid'"] {
        let rebuild = "INSERT INTO search (search) VALUES ('rebuild')";
        let testbed = Testbed::new(ISOLATED, &format!(
            "{SHOP}; CREATE VIRTUAL TABLE search USING fts5 (name, {options}); {rebuild};
             CREATE TABLE tag (name text PRIMARY KEY); CREATE VIRTUAL TABLE unrelated USING fts5 (content, tag)"
        ));
        testbed.inside(&format!(
            "REPLACE INTO item VALUES (1, 'a'); {rebuild}; INSERT INTO tag VALUES ('ours')"
        ));
        testbed.original("INSERT INTO tag VALUES ('theirs')");
        testbed.plan("apply", "");
        assert_eq!(testbed.original("SELECT id FROM search('a') JOIN item ON item.rowid = search.rowid; SELECT count(*) FROM tag"), "1\n2");
    }
}

fn a_new_index_conflicts_with_others_rows() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside(
        "CREATE VIRTUAL TABLE search USING fts5 (name, content = item, content_rowid = id)",
    );
    testbed.original("INSERT INTO item VALUES (4, 'user')");
    assert_eq!(
        testbed.conflicts(),
        "search: one side made this index of a table whose rows the other side changed"
    );
}

fn a_new_unique_index_conflicts_with_others_duplicates() {
    let testbed = Testbed::new(
        ISOLATED,
        "CREATE TABLE t (id integer PRIMARY KEY, v); INSERT INTO t VALUES (1, 'a')",
    );
    testbed.inside("CREATE UNIQUE INDEX once ON t (v)");
    testbed.original("INSERT INTO t VALUES (2, 'a')");
    testbed.attempt("apply", "").exits(3).says("do not fit the index once");
    assert_eq!(testbed.original("SELECT name FROM sqlite_schema; SELECT id FROM t"), "t\n1\n2");
}

fn a_table_that_both_redefined_goes_to_the_preferred_side() {
    for side in ["sandbox", "original"] {
        let testbed = Testbed::new(
            ISOLATED,
            "CREATE TABLE t (a); INSERT INTO t VALUES (1); CREATE TABLE other (a)",
        );
        testbed.inside("ALTER TABLE t ADD b DEFAULT 'sandbox'; INSERT INTO other VALUES ('kept')");
        testbed.original("ALTER TABLE t ADD c DEFAULT 'original'");
        assert_eq!(testbed.conflicts(), "t: both sides changed its definition");
        testbed.plan("apply", &format!("--prefer {side}"));
        assert_eq!(
            testbed.original("SELECT * FROM t; SELECT * FROM other"),
            format!("1|{side}\nkept")
        );
    }
}

fn a_rebuilt_table_s_triggers_keep_their_order() {
    let trigger = |name| {
        format!(
            "CREATE TRIGGER {name} AFTER DELETE ON item BEGIN INSERT INTO log VALUES ('{name}'); END;"
        )
    };
    let testbed = Testbed::new(
        ISOLATED,
        &format!("{SHOP}; CREATE TABLE log (name); {}", ["z", "a", "m"].map(trigger).concat()),
    );
    let fire = "BEGIN; DELETE FROM item WHERE id = 1; SELECT * FROM log; ROLLBACK";
    let order = testbed.inside(&format!("ALTER TABLE item ADD price; {fire}"));
    testbed.plan("apply", "");
    assert_eq!(testbed.original(fire), order);
}

fn an_old_orphan_does_not_hide_a_new_one() {
    for storage in ["", "WITHOUT ROWID"] {
        let testbed = Testbed::new(
            ISOLATED,
            &format!(
                "{SHOP}; CREATE TABLE part (id integer PRIMARY KEY, item REFERENCES item) {storage}; INSERT INTO part VALUES (1, 99)"
            ),
        );
        testbed.inside("DELETE FROM item WHERE id = 1");
        testbed.original("UPDATE part SET item = 1");
        assert_eq!(testbed.conflicts(), "part: the row id=1, item=1 would lose its parent in item");
    }
}

fn what_depends_on_a_dropped_column_is_a_conflict() {
    for dependent in
        [r#"CREATE INDEX mine ON item ("name")"#, "CREATE VIEW mine AS SELECT name FROM item"]
    {
        let testbed = Testbed::new(ISOLATED, SHOP);
        testbed.inside("ALTER TABLE item ADD price");
        let wider = testbed.checkpoint();
        testbed.inside("ALTER TABLE item DROP name");
        testbed.original(dependent);
        assert_eq!(
            testbed.conflicts(),
            "item: one side redefined or dropped it, and the other's mine depends on it"
        );
        testbed.plan("rollback", &wider);
        testbed.plan("apply", "");
        assert_eq!(testbed.original("SELECT count(*) FROM sqlite_schema WHERE name = 'mine'; SELECT count(price) FROM item"), "1\n0");
    }
}

fn user_version_merges_three_ways() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside("PRAGMA user_version = 2");
    testbed.original("PRAGMA user_version = 3; PRAGMA application_id = 9");
    assert_eq!(testbed.conflicts(), "PRAGMA user_version: the sides set it to 3 and 2");
    testbed.plan("apply", "--prefer sandbox");
    assert_eq!(testbed.original("PRAGMA user_version; PRAGMA application_id"), "2\n9");
}

fn orphans_that_a_side_had_already_are_no_conflict() {
    let testbed = Testbed::new(
        ISOLATED,
        &format!(
            "{SHOP}; CREATE TABLE part (item REFERENCES item); INSERT INTO part VALUES (1), (99)"
        ),
    );
    testbed.inside("DELETE FROM item WHERE id = 1; INSERT INTO part VALUES (97)");
    testbed.original("INSERT INTO part VALUES (98)");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("SELECT count(*) FROM item; SELECT count(*) FROM part"), "2\n4");
}

/// The `sqlite3` program has the collation `uint`, and the library does not.
fn what_needs_the_application_is_taken_whole_or_conflicts() {
    let testbed = Testbed::new(
        ISOLATED,
        &format!("{SHOP}; CREATE INDEX by_name ON item (name COLLATE uint)"),
    );
    testbed.inside("INSERT INTO item VALUES (4, 'a10')");
    testbed.original("INSERT INTO item VALUES (5, 'user')");
    assert!(testbed.conflicts().contains("no such collation sequence: uint"));
    testbed.original("DELETE FROM item WHERE id = 5");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("SELECT count(*) FROM item; PRAGMA integrity_check"), "4\nok");
}

fn a_removed_or_overwritten_file_is_rolled_back() {
    for subject in [ISOLATED, IN_PLACE] {
        let testbed = Testbed::without_plan(subject, SHOP);
        testbed.sh("chmod 640 app.db");
        testbed.make_plan("");
        for accident in ["rm $file", "echo precious text > $file", ": > $file"] {
            testbed.sh(&format!("file=$(retake plan path p); {accident}"));
            let saved = testbed.checkpoint();
            testbed.plan("rollback", "base");
            assert_eq!(
                (testbed.inside(ITEMS), testbed.sh("stat -c %a $(retake plan path p)")),
                (BASE.to_owned(), "640".to_owned())
            );
            if accident.contains("precious") {
                testbed.plan("export", &format!("{saved} $ROOT/out"));
                assert_eq!(testbed.sh("cat $ROOT/out/app.db"), "precious text");
            }
        }
    }
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.sh("echo garbage > $(retake plan path p)");
    assert_eq!(testbed.conflicts(), ".: SQLite cannot open the file that would replace it");
}

fn another_page_size_is_rolled_back() {
    let testbed = Testbed::new(IN_PLACE, SHOP);
    testbed.inside("DELETE FROM item; PRAGMA page_size = 512; VACUUM; PRAGMA journal_mode = WAL");
    testbed.plan("rollback", "base");
    assert_eq!(testbed.original(&format!("{ITEMS}; PRAGMA page_size")), format!("{BASE}\n4096"));
}

fn a_bad_or_locked_file_is_a_clear_error() {
    let testbed = Testbed::without_plan(ISOLATED, SHOP);
    testbed.sh("echo 'plain text' > text.db; head -c 5000 app.db > short.db; cp app.db torn.db; yes | dd of=torn.db bs=4096 seek=1 count=1 conv=notrunc iflag=fullblock");
    testbed
        .run("retake plan new text.db")
        .exits(2)
        .says("neither a directory nor a SQLite database");
    testbed.run("retake plan new sqlite:text.db").exits(2).says("is not a SQLite database");
    for flags in
        ["short.db", "torn.db", "torn.db --in-place", "torn.db --strategy transaction_rollback"]
    {
        testbed.run(&format!("retake plan new {flags}")).exits(1).says("is corrupt");
    }
    let mut application = testbed.connect("$DB");
    application.ask("BEGIN EXCLUSIVE");
    testbed.run("retake plan new app.db").exits(4).says("is locked");
    assert_eq!(testbed.json("retake plan list --json")["plans"], serde_json::json!([]));
}

fn a_locked_original_keeps_an_apply_from_writing() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside("DELETE FROM item WHERE id > 1");
    let mut application = testbed.connect("$DB");
    application.ask("BEGIN; SELECT * FROM item");
    testbed.attempt("apply", "").exits(4).says("changed nothing");
    application.ask("COMMIT");
    assert_eq!(testbed.original(ITEMS), BASE);
    testbed.plan("apply", "");
    assert_eq!(application.ask(ITEMS), "1|a");
}

fn ten_changed_rows_store_little() {
    let testbed = Testbed::new(
        IN_PLACE,
        "CREATE TABLE t (id integer PRIMARY KEY, v); INSERT INTO t SELECT value, randomblob(400) FROM generate_series(1, 50000)",
    );
    let size = || disk_usage(&testbed.home.join("store/packs"));
    let before = size();
    testbed.inside("UPDATE t SET v = randomblob(400) WHERE id % 5000 = 0");
    testbed.checkpoint();
    assert!(before > 20_000_000 && size() - before < 500_000, "{before} grew to {}", size());
}

fn a_rollback_in_the_schema_ends_the_transaction_and_no_more() {
    let testbed = Testbed::new(TRANSACTION, &SHOP.replace("KEY", "KEY ON CONFLICT ROLLBACK"));
    testbed
        .sql("INSERT INTO item VALUES (1, 'again'); DELETE FROM item")
        .exits(1)
        .says("the transaction has ended");
    assert_eq!(
        (testbed.plan("show", "")["status"].as_str(), testbed.original(ITEMS).as_str()),
        (Some("errored"), BASE)
    );
}

fn strict_commands_reach_the_sandbox() {
    let delete = "-- sqlite3 app.db 'DELETE FROM item'";
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.require("--strict");
    testbed.sh(&format!("retake plan exec p --strict {delete}"));
    assert_eq!((testbed.inside(ITEMS), testbed.original(ITEMS)), (String::new(), BASE.to_owned()));
    let testbed = Testbed::new(IN_PLACE, SHOP);
    testbed.run(&format!("retake plan exec p --strict {delete}")).exits(125).says("--allow-write");
}

fn a_removed_sandbox_and_a_changed_original_conflict() {
    for (side, files) in [("original", "app.db"), ("sandbox", "")] {
        let testbed = Testbed::new(ISOLATED, SHOP);
        testbed.sh("rm $(retake plan path p)");
        testbed.original("DELETE FROM item");
        assert!(testbed.conflicts().ends_with("the other removed or replaced the file"));
        testbed.plan("apply", &format!("--prefer {side}"));
        assert_eq!(testbed.sh("ls"), files);
    }
}

fn a_transaction_keeps_autoincrement_counters() {
    let testbed = Testbed::new(
        TRANSACTION,
        "CREATE TABLE t (id integer PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES (1)",
    );
    testbed.inside("INSERT INTO t VALUES (7), (8); DELETE FROM t WHERE id = 8");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("INSERT INTO t VALUES (NULL); SELECT id FROM t"), "1\n7\n9");
}
