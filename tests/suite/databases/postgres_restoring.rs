//! Whatever an application can hold comes back the same, though a plain dump of it would not load.

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
    postgres::databases,
};
use crate::support::postgres::{Version, administer, new_database};

const IN_PLACE: Subject = Subject::new(Engine::Postgres, Mode::InPlace);
const ISOLATED: Subject = Subject::new(Engine::Postgres, Mode::Isolated);

type Case = (&'static str, fn());

macro_rules! named {
    ($($function:ident),* $(,)?) => { vec![$((stringify!($function), $function as fn())),*] };
}

pub(super) fn cases(version: Version) -> Vec<Case> {
    let mut cases = named![
        functions_find_what_they_name_without_a_schema,
        rows_pass_checks_that_took_them_once,
        a_superuser_s_default_privileges_stay,
        large_objects_keep_their_owners_comments_and_grants,
        no_setting_changes_what_comes_back,
        an_owner_s_forced_row_security_hides_no_row,
        the_encoding_comes_back_to_a_database_that_was_made_again,
        a_new_table_changes_no_other,
    ];
    cases.extend(match version {
        Version::Debian => named![
            a_sql_ascii_database_holds_any_bytes,
            a_sandbox_that_lacks_default_privileges_leaves_the_original_its_own,
            a_superuser_gets_every_constraint_back_valid,
            a_check_on_the_time_comes_back_not_valid_and_is_named,
            a_check_that_reads_another_table_guards_a_merge,
            grants_come_back_and_do_not_bar_the_owner,
            a_former_database_that_cannot_be_rebuilt_is_kept_and_comes_back,
            a_view_that_cannot_be_refreshed_keeps_no_rows_away,
        ],
        Version::Postgres13 => Vec::new(),
        Version::Postgres18 => named![the_newest_kinds_of_columns_and_constraints_come_back],
    });
    cases
}

/// All of a database, as the superuser's pg_dump sees it. The lines are sorted, as rows may move.
fn dump_of(testbed: &Testbed, database: &str) -> String {
    let socket = crate::support::postgres::directory();
    testbed.sh(&format!(
        "PGOPTIONS='-c statement_timeout=0 -c TimeZone=UTC -c bytea_output=hex -c standard_conforming_strings=on' \
         pg_dump -h {} -p {} -U postgres {database} > $ROOT/dump
         grep -av 'restrict ' $ROOT/dump | sort | cat -v",
        socket.display(),
        crate::support::postgres::port()
    ))
}

fn dump(testbed: &Testbed) -> String {
    dump_of(testbed, testbed.name())
}

/// Makes an in-place plan, and rolls back each of `accidents`.
#[track_caller]
fn comes_back(testbed: &Testbed, accidents: &[&str]) {
    let before = dump(testbed);
    let made = testbed.make_plan("").to_string();
    assert!(!made.contains("an exact rollback") && !made.contains("cannot make"), "{made}");
    for accident in accidents {
        administer(
            testbed.name(),
            &format!(
                "SET default_transaction_read_only = off; BEGIN READ WRITE; {accident}; COMMIT"
            ),
        );
        assert_ne!(dump(testbed), before, "{accident}");
        let rolled_back = testbed.plan("rollback", "base");
        assert_eq!(dump(testbed), before, "{accident}: {rolled_back}");
        assert_eq!(
            (testbed.diff(), databases(testbed)),
            (Vec::new(), "1".to_owned()),
            "{accident}"
        );
    }
}

/// Loads the export of the base into the empty database at `url`, and compares the two.
#[track_caller]
fn export_loads_into(testbed: &Testbed, url: &str) {
    testbed.sh(&format!("retake plan export p base out; cat out/*.sql | $SQL {url}"));
    assert_eq!(dump_of(testbed, url.rsplit('/').next().unwrap()), dump(testbed));
}

fn functions_find_what_they_name_without_a_schema() {
    // pg_dump makes `post` before `tidy`, since `all_posts` needs it.
    let testbed = Testbed::without_plan(
        IN_PLACE,
        "CREATE EXTENSION hstore; CREATE SCHEMA util; SET search_path = public, util;
         CREATE TABLE word (a text); INSERT INTO word VALUES ('!');
         CREATE FUNCTION util.tidy(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1) || a FROM word';
         CREATE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT tidy($1)';
         CREATE FUNCTION late(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN tidy($1); END';
         CREATE TABLE post (id int PRIMARY KEY, title text CHECK (late(title) <> ''), tags hstore,
             slug text GENERATED ALWAYS AS (slug(title)) STORED);
         CREATE FUNCTION all_posts() RETURNS SETOF post LANGUAGE sql AS 'TABLE post';
         CREATE INDEX ON post (late(title)); INSERT INTO post VALUES (1, 'One'), (2, 'Two');
         CREATE VIEW tagged AS SELECT id FROM post WHERE tags IS DISTINCT FROM 'a=>b'",
    );
    comes_back(
        &testbed,
        &["DROP TABLE post CASCADE", "DELETE FROM post WHERE id = 1; DELETE FROM word"],
    );
    assert_eq!(testbed.original("SELECT slug FROM post ORDER BY id"), "one!\ntwo!");
    export_loads_into(&testbed, &new_database(true));
}

const STOCK: &str = "
    CREATE TABLE stock (item int PRIMARY KEY, count int); INSERT INTO stock VALUES (1, 5), (2, 5);
    CREATE FUNCTION in_stock(wanted int) RETURNS bool LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM stock WHERE item = wanted)';
    CREATE FUNCTION known(int) RETURNS bool LANGUAGE plpgsql AS
        'BEGIN IF NOT in_stock($1) THEN RAISE ''unknown''; END IF; RETURN true; END';
    CREATE DOMAIN stocked AS int CHECK (known(VALUE));
    CREATE TABLE basket (id int PRIMARY KEY, item int CONSTRAINT there CHECK (in_stock(item)), spare stocked) PARTITION BY HASH (id);
    CREATE TABLE baskets PARTITION OF basket FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    COMMENT ON CONSTRAINT there ON basket IS 'kept'; INSERT INTO basket VALUES (1, 1, 1), (2, 2, 2)";

fn rows_pass_checks_that_took_them_once() {
    let testbed = Testbed::without_plan(
        IN_PLACE,
        &format!(
            "{STOCK}; DELETE FROM stock WHERE item = 2;
             CREATE TYPE span AS RANGE (SUBTYPE = float8); CREATE DOMAIN small AS int; CREATE TABLE size (a small); INSERT INTO size VALUES (9);
             ALTER DOMAIN small ADD CHECK (VALUE < 5) NOT VALID"
        ),
    );
    comes_back(
        &testbed,
        &["DELETE FROM basket; DELETE FROM stock; DELETE FROM size", "DROP TABLE basket"],
    );
    export_loads_into(&testbed, &new_database(true));
}

/// Its row passes the check only in the zone in which it was written.
const EXPIRED: &str = "
    CREATE TABLE offer (ends timestamp CONSTRAINT ahead CHECK (ends > localtimestamp));
    SET TimeZone = '-10'; INSERT INTO offer VALUES (localtimestamp + '1 hour')";

fn a_superuser_gets_every_constraint_back_valid() {
    let testbed = Testbed::without_plan(
        Subject::new(Engine::PostgresSuperuser, Mode::InPlace),
        &format!(
            "{EXPIRED}; {SHOP}; CREATE TABLE part (item int REFERENCES item); CREATE TABLE audit (tag text);
             SET session_replication_role = replica; INSERT INTO part VALUES (9);
             CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (tg_tag); END';
             CREATE EVENT TRIGGER audit ON ddl_command_end EXECUTE FUNCTION audit()"
        ),
    );
    comes_back(&testbed, &["DELETE FROM offer; DELETE FROM part", "DROP TABLE offer"]);
}

fn a_check_on_the_time_comes_back_not_valid_and_is_named() {
    let testbed = Testbed::new(IN_PLACE, EXPIRED);
    let before = testbed.original("TABLE offer");
    for accident in ["DELETE FROM offer", "DROP TABLE offer"] {
        testbed.original(accident);
        testbed.attempt("rollback", "base").exits(0).says("ahead comes back as NOT VALID");
        assert_eq!(testbed.original("TABLE offer"), before);
        testbed.sql("INSERT INTO offer VALUES ('2001-01-01')").exits(1).says("ahead");
    }
}

fn a_check_that_reads_another_table_guards_a_merge() {
    let testbed = Testbed::new(ISOLATED, &format!("{STOCK}; INSERT INTO stock VALUES (3, 1)"));
    testbed
        .inside("INSERT INTO stock VALUES (4, 1); INSERT INTO basket VALUES (3, 3, 1), (4, 4, 4)");
    testbed.original("DELETE FROM stock WHERE item = 3");
    assert!(testbed.conflicts().contains("do not fit together"));
    testbed.inside("DELETE FROM basket WHERE id = 3");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("SELECT item FROM basket ORDER BY id"), "1\n2\n4");
}

/// Makes a role that the database's owner is no member of, and returns its name.
fn other_role(testbed: &Testbed) -> String {
    let role = format!("{}_other", testbed.name());
    administer("postgres", &format!("CREATE ROLE {role}"));
    role
}

fn a_superuser_s_default_privileges_stay() {
    let testbed = Testbed::without_plan(
        ISOLATED,
        &format!(
            "{SHOP}; CREATE SCHEMA app; CREATE TYPE app.mood AS ENUM ('ok');
             CREATE TABLE app.log (id int GENERATED ALWAYS AS IDENTITY, n serial, m app.mood) PARTITION BY LIST (m);
             SELECT lo_from_bytea(77, 'large'); ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC"
        ),
    );
    let role = other_role(&testbed);
    administer(
        testbed.name(),
        &format!(
            "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role};
             ALTER DEFAULT PRIVILEGES IN SCHEMA app GRANT USAGE ON SEQUENCES TO {role}"
        ),
    );
    let before = dump(&testbed);
    assert!(testbed.make_plan("").to_string().contains("the default privileges of postgres"));
    testbed.inside("DROP TABLE item");
    testbed.plan("apply", "");
    testbed.plan("revert", "");
    assert_eq!((dump(&testbed), databases(&testbed)), (before, "1".to_owned()));
}

fn a_sandbox_that_lacks_default_privileges_leaves_the_original_its_own() {
    let testbed = Testbed::without_plan(
        ISOLATED,
        &format!("{SHOP}; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC"),
    );
    administer(testbed.name(), "ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO PUBLIC");
    let (before, _application) = (dump(&testbed), testbed.connect("$DB"));
    assert!(testbed.make_plan("").to_string().contains("may not run ALTER DEFAULT PRIVILEGES"));
    testbed.inside("DROP TABLE item");
    testbed.plan("apply", "--disconnect");
    assert_eq!(testbed.original("SELECT to_regclass('item'), count(*) FROM pg_default_acl"), "|2");
    testbed.plan("revert", "");
    assert_eq!((dump(&testbed), databases(&testbed)), (before, "1".to_owned()));
}

fn large_objects_keep_their_owners_comments_and_grants() {
    let testbed = Testbed::without_plan(ISOLATED, SHOP);
    let role = other_role(&testbed);
    administer("postgres", &format!("GRANT {role} TO {}", testbed.name()));
    testbed.original(&format!(
        "SELECT lo_from_bytea(77, 'large'); ALTER LARGE OBJECT 77 OWNER TO {role};
         COMMENT ON LARGE OBJECT 77 IS 'it''s\nSELECT pg_catalog.lo'; GRANT SELECT ON LARGE OBJECT 77 TO PUBLIC"
    ));
    let before = dump(&testbed);
    testbed.make_plan("");
    testbed.inside("COMMENT ON LARGE OBJECT 77 IS 'other'");
    assert_eq!(testbed.diff().len(), 1);
    testbed.inside("ALTER TABLE item ADD price int");
    testbed.plan("apply", "");
    testbed.plan("revert", "");
    assert_eq!((dump(&testbed), databases(&testbed)), (before, "1".to_owned()));
}

fn no_setting_changes_what_comes_back() {
    let testbed = Testbed::without_plan(
        IN_PLACE,
        r"SET TimeZone = '+9';
          CREATE FUNCTION day(timestamptz) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT to_char($1, ''DD'')';
          CREATE TABLE kinds (a text[] DEFAULT '{NULL}', t timestamptz, day text GENERATED ALWAYS AS (day(t)) STORED,
              i interval, f float8, b bytea, m money, s text DEFAULT '\é', CHECK ((s = NULL) ISNULL));
          INSERT INTO kinds (a, t, i, f, b, m) VALUES (ARRAY[NULL, 'NULL'], '2001-02-03 20:00Z', '-1 day +2 hours', 0.1::float8 + 0.2, '\x5c00', 1.5);
          GRANT SELECT ON kinds TO PUBLIC",
    );
    let mut settings = vec![
        "array_nulls = off",
        "TimeZone = '+9'",
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "extra_float_digits = -5",
        "bytea_output = escape",
        "xmloption = document",
        "search_path = ''",
        "standard_conforming_strings = off",
        "client_encoding = LATIN1",
        "transform_null_equals = on",
        "default_transaction_read_only = on",
        "default_transaction_isolation = serializable",
        "exit_on_error = on",
        "lock_timeout = 1",
        "statement_timeout = '10s'",
    ];
    if testbed.original("SELECT current_setting('transaction_timeout', true)") == "0" {
        settings.push("transaction_timeout = '1h'");
    }
    let alter = |setting| format!("ALTER DATABASE {} SET {setting};", testbed.name());
    administer("postgres", &settings.into_iter().map(alter).collect::<String>());
    comes_back(&testbed, &["DELETE FROM public.kinds", "DROP TABLE public.kinds"]);
    assert_eq!(testbed.original("SELECT a[1] ISNULL, a[2], day FROM public.kinds"), "t|NULL|04");
}

fn a_sql_ascii_database_holds_any_bytes() {
    let testbed = Testbed::without_plan(IN_PLACE, "");
    let other = new_database(true);
    for name in [testbed.name(), other.rsplit('/').next().unwrap()] {
        administer("postgres", &format!("DROP DATABASE {name}"));
        administer(
            "postgres",
            &format!(
                "CREATE DATABASE {name} OWNER {name} TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'"
            ),
        );
    }
    testbed.original(
        r"CREATE TABLE word (a text PRIMARY KEY, b text DEFAULT E'caf\xe9'); COMMENT ON TABLE word IS E'\xe9';
          INSERT INTO word VALUES (E'\xe9'), ('é'), ('z')",
    );
    comes_back(&testbed, &["UPDATE word SET b = ''", r"COMMENT ON TABLE word IS E'\xe8'"]);
    assert_eq!(
        testbed.original("SELECT encode(convert_to(max(a), 'SQL_ASCII'), 'hex') FROM word"),
        "e9"
    );
    export_loads_into(&testbed, &other);
}

fn an_owner_s_forced_row_security_hides_no_row() {
    let testbed = Testbed::without_plan(
        IN_PLACE,
        &format!(
            "{SHOP}; CREATE TABLE part (item int REFERENCES item); INSERT INTO part VALUES (1), (2);
             CREATE POLICY own ON item USING (id = 1); CREATE POLICY own ON part USING (false);
             ALTER TABLE item ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
             ALTER TABLE part ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
        ),
    );
    comes_back(&testbed, &["UPDATE item SET name = 'x'", "DROP TABLE part"]);
    assert_eq!(
        (testbed.original(ITEMS), administer(testbed.name(), ITEMS)),
        ("1|a".into(), BASE.into())
    );
}

fn grants_come_back_and_do_not_bar_the_owner() {
    let testbed = Testbed::without_plan(IN_PLACE, SHOP);
    let (name, role) = (testbed.name(), other_role(&testbed));
    administer("postgres", &format!("GRANT {role} TO {name}"));
    testbed.original(&format!(
        "CREATE TABLE log (a int); INSERT INTO log VALUES (1); REVOKE INSERT, UPDATE, DELETE, TRUNCATE ON log FROM {name};
         GRANT SELECT ON item TO {role} WITH GRANT OPTION; SET ROLE {role}; GRANT SELECT ON item TO PUBLIC"
    ));
    comes_back(&testbed, &["UPDATE log SET a = 2", "DROP TABLE item"]);
}

fn a_former_database_that_cannot_be_rebuilt_is_kept_and_comes_back() {
    let testbed = Testbed::without_plan(
        ISOLATED,
        "CREATE FUNCTION rate(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1';
         CREATE TABLE price (net int, gross int GENERATED ALWAYS AS (rate(net)) STORED); INSERT INTO price VALUES (0);
         CREATE OR REPLACE FUNCTION rate(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1 / $1'",
    );
    let before = dump(&testbed);
    let made = testbed.make_plan("").to_string();
    assert!(made.contains("division by zero") && made.contains("column price.gross"), "{made}");
    testbed.inside("DROP TABLE price");
    testbed.attempt("apply", "").exits(0).says("is kept as the database");
    testbed.plan("revert", "");
    assert_eq!(dump(&testbed), before);
}

fn a_view_that_cannot_be_refreshed_keeps_no_rows_away() {
    let testbed = Testbed::new(
        IN_PLACE,
        &format!(
            "{SHOP}; CREATE FUNCTION items() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM item';
             CREATE MATERIALIZED VIEW total AS SELECT items();
             CREATE MATERIALIZED VIEW share AS SELECT 1 / (id - 4) FROM item; INSERT INTO item VALUES (4, 'd')"
        ),
    );
    testbed.original("DROP TABLE item CASCADE");
    testbed.attempt("rollback", "base").exits(0).says("public.share fails");
    assert_eq!(testbed.original(&format!("{ITEMS}; TABLE total")), format!("{BASE}\n4|d\n4"));
}

fn the_newest_kinds_of_columns_and_constraints_come_back() {
    let testbed = Testbed::without_plan(
        IN_PLACE,
        &format!(
            "{SHOP}; CREATE TABLE part (id int PRIMARY KEY, item int REFERENCES item NOT ENFORCED, name text,
                 twice int GENERATED ALWAYS AS (id * 2) VIRTUAL, CHECK (id > 5) NOT ENFORCED);
             INSERT INTO part VALUES (1, 9, NULL); ALTER TABLE part ADD CONSTRAINT named NOT NULL name NOT VALID; ANALYZE"
        ),
    );
    comes_back(&testbed, &["DELETE FROM part; UPDATE item SET name = 'x'", "DROP TABLE part"]);
    export_loads_into(&testbed, &new_database(true));
}

fn the_encoding_comes_back_to_a_database_that_was_made_again() {
    let testbed =
        Testbed::new(IN_PLACE, "CREATE TABLE word (a text); INSERT INTO word VALUES ('日本')");
    let (name, encoding) = (testbed.name(), || testbed.original("SHOW server_encoding"));
    administer("postgres", &format!("DROP DATABASE {name}"));
    administer(
        "postgres",
        &format!(
            "CREATE DATABASE {name} OWNER {name} TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'"
        ),
    );
    testbed.original("CREATE TABLE word (a text)");
    testbed.attempt("diff", "").exits(0).says("encoding or locale");
    let latin = testbed.checkpoint();

    testbed.plan("rollback", "base");
    assert_eq!((encoding(), testbed.original("TABLE word")), ("UTF8".into(), "日本".into()));
    assert_eq!((testbed.diff(), databases(&testbed)), (Vec::new(), "1".to_owned()));
    testbed.plan("rollback", &latin);
    assert_eq!(encoding(), "LATIN1");
}

fn a_new_table_changes_no_other() {
    let testbed = Testbed::new(IN_PLACE, "CREATE TABLE a (i int)");
    testbed.original("CREATE TABLE b (i int)");
    assert_eq!(testbed.diff(), ["added b"]);
}
