//! What is special about PostgreSQL's snapshots.

use super::{
    Case, Engine, Mode, Subject, Testbed, cases,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{changes, postgres::administer, text, wait_until};

/// Much of what a dump and a merge can get wrong.
const ZOO: &str = r"
    CREATE EXTENSION citext; CREATE SCHEMA other; CREATE TYPE mood AS ENUM ('sad', 'ok');
    CREATE TABLE other.kinds (name citext PRIMARY KEY, m mood, j json, a int[], f float8, t timestamptz, b bytea, p point, c char(3),
        state varchar(9) CHECK (state IN ('new', 'done')));
    INSERT INTO other.kinds VALUES ('Ab', 'ok', '{ }', '{1,NULL}', 0.1, '2001-02-03 04:05+06', '\x00ff', '(1,2)', 'x', 'new');
    CREATE TABLE tree (id serial PRIMARY KEY, parent int REFERENCES tree ON DELETE CASCADE, favourite int); INSERT INTO tree VALUES (DEFAULT, NULL);
    CREATE TABLE part (id int PRIMARY KEY, tree int REFERENCES tree) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF part DEFAULT; INSERT INTO part VALUES (1, 1);
    ALTER TABLE tree ADD FOREIGN KEY (favourite) REFERENCES part; COMMENT ON CONSTRAINT tree_parent_fkey ON tree IS 'kept';
    CREATE TABLE base (a int); CREATE TABLE heir (b int) INHERITS (base); ALTER TABLE base ADD c int; INSERT INTO heir VALUES (1, 2, 3);
    CREATE RULE keep AS ON DELETE TO heir DO INSTEAD NOTHING;
    CREATE TABLE nothing (); INSERT INTO nothing DEFAULT VALUES; CREATE VIEW states AS SELECT state FROM other.kinds WHERE state IN ('new', 'done');
    CREATE MATERIALIZED VIEW frozen AS SELECT 1 one; SELECT lo_from_bytea(77, 'large')";
const ZOO_WORK: &str = "
    UPDATE other.kinds SET name = 'AB', m = 'sad'; INSERT INTO other.kinds (name) VALUES ('c'); INSERT INTO tree VALUES (DEFAULT, 1); INSERT INTO part VALUES (11, 2);
    UPDATE tree SET favourite = 11; UPDATE part SET id = 12 WHERE id = 1; UPDATE heir SET b = 9; INSERT INTO nothing DEFAULT VALUES";
const ZOO_ROWS: &str = "
    SELECT * FROM other.kinds ORDER BY 1; SELECT * FROM tree ORDER BY 1; SELECT tableoid::regclass, * FROM part ORDER BY 2; SELECT a, b, c FROM heir;
    SELECT count(*) FROM nothing; SELECT * FROM frozen; SELECT lo_get(77); SELECT last_value FROM tree_id_seq";

pub(super) fn cases() -> Vec<Case> {
    [
        cases![|subject| !subject.is_sqlite() && subject.mode == Mode::Isolated =>
            every_kind_of_table_is_merged_and_its_definition_kept,
            a_clone_made_beside_an_application_is_swapped_in,
            a_swap_keeps_the_database_s_identity,
            an_extension_keeps_its_version,
            a_lock_in_the_way_is_busy_until_disconnected,
            a_clone_is_closed_to_strangers_and_goes_with_its_plan,
        ],
        cases![|subject| subject.engine == Engine::Postgres && subject.mode == Mode::Isolated =>
            what_the_role_cannot_make_is_named_and_carried_over,
            a_passing_process_of_the_server_s_does_not_keep_a_clone,
        ],
        cases![|subject| !subject.is_sqlite() && subject.mode == Mode::InPlace => a_dropped_database_is_rolled_back, rows_that_break_a_constraint_come_back, a_writer_is_named_or_ended, a_setting_beyond_the_role_is_named],
    ]
    .concat()
}

fn definition(testbed: &Testbed) -> String {
    testbed.sh("pg_dump --schema-only $DB | grep -v 'restrict '")
}

pub(super) fn databases(testbed: &Testbed) -> String {
    administer(
        "postgres",
        &format!(
            "SELECT count(*) FROM pg_database WHERE pg_get_userbyid(datdba) = '{}'",
            testbed.name()
        ),
    )
}

fn every_kind_of_table_is_merged_and_its_definition_kept(subject: Subject) {
    let testbed = Testbed::new(subject, &format!("{ZOO}; {SHOP}"));
    let (before, rows) = (definition(&testbed), testbed.original(ZOO_ROWS));
    testbed.inside(ZOO_WORK);
    let expected = testbed.inside(ZOO_ROWS);
    testbed.original("DELETE FROM item");
    let tables = ["heir", "high", "low", "nothing", "other.kinds", "tree"];
    assert_eq!(
        changes(&testbed.plan("apply", "")),
        tables.map(|table| format!("modified {table}"))
    );
    assert_eq!((testbed.original(ZOO_ROWS), definition(&testbed)), (expected, before));
    testbed.plan("revert", "");
    assert_eq!(testbed.original(ZOO_ROWS), rows);
}

fn a_clone_made_beside_an_application_is_swapped_in(subject: Subject) {
    let testbed = Testbed::without_plan(subject, ZOO);
    let mut application = testbed.connect("$DB?application_name=till");
    testbed.make_plan("");
    let rows = testbed.original(ZOO_ROWS);
    assert_eq!((testbed.inside(ZOO_ROWS), testbed.diff()), (rows.clone(), Vec::new()));
    testbed.inside("DROP VIEW states; ALTER TABLE tree ADD name text; SELECT lo_put(77, 0, 'L')");
    testbed.plan("rollback", "base");
    assert_eq!((testbed.inside(ZOO_ROWS), testbed.diff()), (rows.clone(), Vec::new()));

    testbed.inside(
        "CREATE TABLE added (id serial PRIMARY KEY); COMMENT ON COLUMN tree.id IS 'the key'",
    );
    assert_eq!(testbed.diff(), ["added added", "modified tree"]);
    testbed.attempt("apply", "").exits(4).says("till").says("--disconnect");
    assert_eq!(application.ask("SELECT to_regclass('added')"), "");
    testbed.plan("apply", "--disconnect");
    assert!(application.ask("SELECT 1").contains("terminating connection"));
    assert_eq!(
        (testbed.original(&format!("SELECT * FROM added; {ZOO_ROWS}")), databases(&testbed)),
        (rows, "1".to_owned())
    );
}

fn a_swap_keeps_the_database_s_identity(subject: Subject) {
    let testbed = Testbed::without_plan(subject, &format!("{SHOP}; CREATE SEQUENCE tickets"));
    let name = testbed.name();
    administer("postgres", &format!("CREATE ROLE {name}_reader"));
    testbed.original(&format!(
        r#"REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC; GRANT CONNECT ON DATABASE {name} TO {name}_reader WITH GRANT OPTION; GRANT SELECT ON item TO {name}_reader;
           ALTER DATABASE {name} SET search_path = "$user", "a b", public; ALTER ROLE {name} IN DATABASE {name} SET work_mem = '5MB';
           ALTER DATABASE {name} CONNECTION LIMIT 40; COMMENT ON DATABASE {name} IS 'it''s ours'"#
    ));
    let identity = format!(
        "SELECT datdba::regrole, ARRAY(SELECT unnest(datacl)::text ORDER BY 1), datconnlimit, datallowconn, shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = '{name}';
         SHOW search_path; SHOW work_mem; SELECT relacl FROM pg_class WHERE relname = 'item'"
    );
    let before = testbed.original(&identity);
    testbed.make_plan("");
    assert_eq!(testbed.inside("ALTER TABLE item ADD price int; SHOW work_mem"), "5MB");
    testbed.original("SELECT nextval('tickets'), nextval('tickets')");
    testbed.plan("apply", "");
    assert_eq!(
        (
            testbed.original(&identity),
            testbed.original("SELECT nextval('tickets'), count(price) FROM item")
        ),
        (before, "3|0".to_owned())
    );
}

fn a_lock_in_the_way_is_busy_until_disconnected(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id = 1");
    let (mut idle, mut writer) =
        (testbed.connect("$DB"), testbed.connect("$DB?application_name=stuck"));
    writer.ask("BEGIN; DELETE FROM item WHERE id = 2");
    testbed.attempt("apply", "").exits(4).says("stuck");
    testbed.plan("apply", "--disconnect");
    assert_eq!(idle.ask(ITEMS), "2|b\n3|c");
}

fn a_clone_is_closed_to_strangers_and_goes_with_its_plan(subject: Subject) {
    let testbed = Testbed::without_plan(subject, SHOP);
    for verb in ["apply", "discard", "purge"] {
        let location = text(&testbed.make_plan("")["sandboxes"][0]["location"]);
        let clone = location.rsplit('/').next().unwrap();
        assert_eq!(
            administer(
                "postgres",
                &format!("SELECT has_database_privilege('public', '{clone}', 'CONNECT')")
            ),
            "f"
        );
        testbed.checkpoint();
        assert_eq!(databases(&testbed), "2");
        testbed.plan(verb, "");
        assert_eq!(databases(&testbed), "1");
    }
    testbed.make_plan("");
    testbed.sh("clone=$(retake plan path p); echo DROP DATABASE ${clone##*/} | $SQL $DB");
    assert_eq!(testbed.plan("show", "")["status"], "errored");
    testbed.plan("fork", "--name q");
    assert_eq!(testbed.query("$(retake plan path q)", ITEMS), BASE);
}

fn what_the_role_cannot_make_is_named_and_carried_over(subject: Subject) {
    let testbed = Testbed::without_plan(subject, SHOP);
    administer(testbed.name(), "CREATE EXTENSION pg_buffercache");
    assert!(
        testbed
            .make_plan("")
            .to_string()
            .contains("cannot make the extension pg_buffercache again")
    );
    testbed.inside("ALTER TABLE item ADD price int");
    testbed.plan("rollback", "base");
    assert_eq!(testbed.diff(), [""; 0]);
    let before = definition(&testbed);
    testbed.inside("DROP TABLE item");
    testbed.plan("apply", "");
    testbed.plan("revert", "");
    assert_eq!((testbed.original(ITEMS), definition(&testbed)), (BASE.to_owned(), before));
    assert_eq!(databases(&testbed), "1");
}

/// The visitor, like autovacuum, is a process that the role may not end. It leaves once a drop waits for it.
fn a_passing_process_of_the_server_s_does_not_keep_a_clone(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    let clone = testbed.inside("SELECT current_database()");
    let visit = format!(
        "DO $$ BEGIN FOR n IN 1..1200 LOOP
            EXIT WHEN EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'DROP DATABASE%{clone}_');
            PERFORM pg_sleep(0.05), pg_stat_clear_snapshot();
         END LOOP; END $$"
    );
    let visitors = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = '{clone}' AND query LIKE 'DO%'"
    );
    std::thread::scope(|scope| {
        scope.spawn(|| administer(&clone, &visit));
        wait_until("the visitor is there", || administer("postgres", &visitors) == "1");
        testbed.plan("discard", "");
    });
    assert_eq!(databases(&testbed), "1");
}

fn a_dropped_database_is_rolled_back(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    administer("postgres", &format!("DROP DATABASE {}", testbed.name()));
    assert_eq!(changes(&testbed.plan("rollback", "base")), ["added ."]);
    assert_eq!((testbed.original(ITEMS), databases(&testbed)), (BASE.to_owned(), "1".to_owned()));
}

fn an_extension_keeps_its_version(subject: Subject) {
    let testbed = Testbed::without_plan(subject, "CREATE EXTENSION hstore VERSION '1.4'");
    let (_application, version) =
        (testbed.connect("$DB"), "SELECT extversion FROM pg_extension WHERE extname = 'hstore'");
    testbed.make_plan("");
    assert_eq!(
        testbed.inside(&format!("{version}; ALTER EXTENSION hstore UPDATE TO '1.5'")),
        "1.4"
    );
    assert_eq!(changes(&testbed.plan("apply", "--disconnect")), ["modified hstore"]);
    assert_eq!(testbed.original(version), "1.5");
}

fn rows_that_break_a_constraint_come_back(subject: Subject) {
    let testbed = Testbed::new(subject, &format!(
        "{SHOP}; CREATE TABLE part (id int PRIMARY KEY, item int); INSERT INTO part VALUES (1, -1);
         ALTER TABLE part ADD CHECK (item > 0) NOT VALID, ADD FOREIGN KEY (item) REFERENCES item NOT VALID"
    ));
    let before = definition(&testbed);
    testbed.inside("DELETE FROM part");
    testbed.plan("rollback", "base");
    assert_eq!(
        (testbed.original("SELECT * FROM part"), definition(&testbed)),
        ("1|-1".to_owned(), before)
    );
}

fn a_writer_is_named_or_ended(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    let mut holder = testbed.connect("$DB?application_name=holder");
    holder.ask("DELETE FROM item; BEGIN; LOCK item");
    testbed.attempt("rollback", "base").exits(4).says("holder");
    testbed.plan("rollback", "base --disconnect");
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn a_setting_beyond_the_role_is_named(subject: Subject) {
    let testbed = Testbed::without_plan(subject, SHOP);
    administer("postgres", &format!("ALTER DATABASE {} SET log_statement = ddl", testbed.name()));
    assert!(
        testbed.make_plan("").to_string().contains("cannot make the setting log_statement again")
    );
}
