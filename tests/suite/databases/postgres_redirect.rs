//! Commands that connect to the original's own address, and get the sandbox.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{
    Output, World,
    postgres::{Server, Version, administer, directory, on_version},
    require_tool, word,
};

const OWNER: Subject = Subject::new(Engine::Postgres, Mode::Isolated);

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            every_address_of_the_server_leads_to_the_sandbox,
            a_wrong_password_is_refused,
            another_role_logs_in_with_its_own_password,
            md5_and_cleartext_passwords_work_with_and_without_tls,
            a_server_without_tls_is_not_shown_as_one_with_it,
            a_command_that_checks_the_certificate_accepts_the_relay,
            one_authority_serves_all_of_a_plan_s_databases,
            the_newest_ways_to_connect_are_led_over,
            a_statement_can_be_cancelled,
            copy_pipelines_and_long_statements_pass,
            other_databases_pass_through,
            the_sandbox_is_dropped_and_created_in_the_original_s_place,
            statements_about_the_original_act_on_the_sandbox,
            another_database_cannot_become_the_sandbox,
            created_databases_are_named_when_the_plan_closes,
            without_a_network_only_the_plan_s_databases_are_reached,
            retake_inside_a_command_is_refused_the_original,
            the_library_relays_in_a_thread,
            where_it_cannot_be_had_that_is_said_first,
        ],
        #[cfg(feature = "fs")]
        tests![
            django_with_the_database_in_its_settings_gets_the_sandbox,
            capture_and_the_redirect_work_together
        ],
    ];
    groups.into_iter().flatten().collect()
}

/// Runs `script` as a command of the plan. It has the original's URL in `$DB`.
pub(super) fn exec(world: &World, script: &str) -> Output {
    exec_with(world, "", script)
}

pub(super) fn exec_with(world: &World, flags: &str, script: &str) -> Output {
    world.run(&format!("retake plan exec p {flags} -- sh -ec {}", word(script)))
}

#[track_caller]
fn printed(world: &World, script: &str) -> String {
    exec(world, script).exits(0).stdout.trim_end().to_owned()
}

/// Checks that psql with these `arguments` writes to the sandbox, and not to the original.
#[track_caller]
pub(super) fn assert_led_over(testbed: &Testbed, arguments: &str) {
    let marker = format!("SELECT name FROM item WHERE id = 1 AND name = md5($${arguments}$$)");
    let change = format!("UPDATE item SET name = md5($${arguments}$$)");
    printed(testbed, &format!("$SQL {arguments} -c {}", word(&change)));
    assert_ne!(testbed.inside(&marker), "", "{arguments}");
    assert_eq!(testbed.original(ITEMS), BASE, "{arguments}");
}

fn python() -> String {
    require_tool("django").join("bin/python").display().to_string()
}

fn every_address_of_the_server_leads_to_the_sandbox() {
    let testbed = Testbed::new(OWNER, SHOP);
    let name = testbed.name();
    for arguments in [
        "$DB?sslmode=disable".to_owned(),
        "$DB?sslmode=require".to_owned(),
        "$DB?channel_binding=require".to_owned(),
        "$DB?channel_binding=disable".to_owned(),
        format!("-h localhost -d {name}"),
        format!("-h {} -d {name}", directory().display()),
    ] {
        assert_led_over(&testbed, &arguments);
    }
    let is_encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    assert_eq!(printed(&testbed, &format!("$SQL $DB?sslmode=require -c '{is_encrypted}'")), "t");
}

fn a_wrong_password_is_refused() {
    let testbed = Testbed::new(OWNER, SHOP);
    for mode in ["disable", "require"] {
        let script = format!("PGPASSWORD=wrong PGSSLMODE={mode} $SQL -d {}", testbed.name());
        exec(&testbed, &script).exits(2).says("password authentication failed");
    }
}

fn another_role_logs_in_with_its_own_password() {
    let testbed = Testbed::new(OWNER, SHOP);
    let name = testbed.name();
    administer("postgres", &format!("CREATE ROLE {name}_web LOGIN PASSWORD 'own' IN ROLE {name}"));
    for mode in ["disable", "require"] {
        let login = format!("user={name}_web dbname={name} sslmode={mode}");
        assert_led_over(&testbed, &format!("'{login} password=own'"));
        exec(&testbed, &format!("$SQL '{login}'")).exits(2).says("password authentication failed");
    }
}

/// A world with a plan on the database `shop` of `server`, whose URL is in `$DB`.
fn world_on(server: &Server) -> World {
    server.administer(
        "postgres",
        "SET password_encryption = md5; CREATE ROLE app LOGIN CREATEDB PASSWORD 'pw'",
    );
    server.administer("postgres", "CREATE DATABASE shop OWNER app");
    let mut world = World::with("");
    world.variables = vec![("DB", format!("postgres://app:pw@127.0.0.1:{}/shop", server.port))];
    world.sh("retake plan new $DB --name p");
    world
}

fn database_reached(world: &World, parameters: &str) -> Output {
    exec(world, &format!("psql -XAt \"$DB?{parameters}\" -c 'SELECT current_database()'"))
}

fn md5_and_cleartext_passwords_work_with_and_without_tls() {
    for (encrypted, plain) in [("md5", "password"), ("password", "md5")] {
        let access = format!(
            "hostssl all all 127.0.0.1/32 {encrypted}\nhostnossl all all 127.0.0.1/32 {plain}"
        );
        let server = Server::start("", &access);
        let world = world_on(&server);
        for mode in ["disable", "require"] {
            database_reached(&world, &format!("sslmode={mode}")).exits(0).says("retake_");
            database_reached(&world, &format!("sslmode={mode}&password=wrong")).exits(2);
        }
    }
}

fn a_server_without_tls_is_not_shown_as_one_with_it() {
    let server = Server::start("-c ssl=off", "host all all 127.0.0.1/32 md5");
    let world = world_on(&server);
    database_reached(&world, "sslmode=prefer").exits(0).says("retake_");
    database_reached(&world, "sslmode=require").exits(2).says("does not support SSL");
}

/// The URL of the testbed's database, for a client that checks the server's certificate.
fn verifying_url(testbed: &Testbed) -> String {
    let roots = directory().join("server.crt");
    let url = testbed.location.replace("127.0.0.1", "localhost");
    format!("{url}?sslmode=verify-full&sslrootcert={}", roots.display())
}

fn a_command_that_checks_the_certificate_accepts_the_relay() {
    let testbed = Testbed::new(OWNER, SHOP);
    let by_name = format!("'host=localhost dbname={} sslmode=verify-full'", testbed.name());
    // The relay does not vouch for a server that the plan takes on trust.
    assert_eq!(printed(&testbed, "echo $PGSSLROOTCERT"), "");
    exec(&testbed, &format!("$SQL {by_name}")).exits(2);
    testbed.plan("discard", "");

    let url = verifying_url(&testbed);
    testbed.sh(&format!("retake plan new '{url}&channel_binding=require' --name p"));
    assert_led_over(&testbed, &by_name);
    assert_led_over(&testbed, "\"$DATABASE_URL\"");
    assert_led_over(&testbed, "'sslmode=disable channel_binding=disable'");
    // A command that has a file of its own fails.
    exec(&testbed, &format!("$SQL '{url}' -c 'DELETE FROM item'")).exits(2).says("certificate");
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn one_authority_serves_all_of_a_plan_s_databases() {
    let [first, second] = [(); 2].map(|()| Testbed::without_plan(OWNER, SHOP));
    let urls = [&first, &second].map(verifying_url);
    first.sh(&format!("retake plan new '{}' '{}' --name p", urls[0], urls[1]));
    for testbed in [&first, &second] {
        let variable = format!("RETAKE_RESOURCE_{}", testbed.name().to_uppercase());
        printed(&first, &format!("$SQL \"${variable}\" -c 'DELETE FROM item'"));
        assert_eq!(testbed.original(ITEMS), BASE);
    }
}

fn the_newest_ways_to_connect_are_led_over() {
    on_version(Version::Postgres18, || {
        let testbed = Testbed::new(OWNER, SHOP);
        assert_led_over(&testbed, "\"$DB?sslmode=require&sslnegotiation=direct\"");
        assert_led_over(&testbed, "\"$DB?max_protocol_version=3.2&channel_binding=require\"");
    });
}

/// psql sends its request without TLS, and psycopg with it.
fn a_statement_can_be_cancelled() {
    let testbed = Testbed::new(OWNER, SHOP);
    let script = "
        $SQL $DB -c 'SELECT pg_sleep(600)' &
        until $SQL -c \"SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'\" | grep -q 1
        do sleep 0.1; done
        kill -INT $!; wait $!";
    exec(&testbed, script).exits(1).says("canceling statement due to user request");

    let program = "
import psycopg, sys, threading, time
connection = psycopg.connect(sys.argv[1], sslmode='require')
def cancel():
    while True:
        time.sleep(0.2)
        connection.cancel_safe()
threading.Thread(target=cancel, daemon=True).start()
connection.execute('SELECT pg_sleep(600)')";
    exec(&testbed, &format!("{} -c {} $DB", python(), word(program))).says("QueryCanceled");
}

fn copy_pipelines_and_long_statements_pass() {
    let testbed = Testbed::new(OWNER, SHOP);
    let program = "
import psycopg, sys
for mode in ['disable', 'require']:
    with psycopg.connect(sys.argv[1], sslmode=mode) as connection:
        cursor = connection.cursor()
        cursor.execute('DELETE FROM item')
        rows = b''.join(b'%d\\tDROP DATABASE %s\\n' % (n, sys.argv[2].encode()) for n in range(50000))
        with cursor.copy('COPY item FROM STDIN') as copy:
            copy.write(rows)
        with cursor.copy('COPY (SELECT * FROM item ORDER BY id) TO STDOUT') as copy:
            assert b''.join(copy) == rows
        long = 'database ' * 500000
        assert cursor.execute(f\"SELECT '{long}', %s\", [long]).fetchone() == (long, long)
        with connection.pipeline():
            answers = [connection.execute('SELECT %s::int, %s', [n, long[:9000]]) for n in range(1000)]
        assert [answer.fetchone()[0] for answer in answers] == list(range(1000))";
    printed(&testbed, &format!("{} -c {} $DB {}", python(), word(program), testbed.name()));
    assert_eq!(testbed.inside("SELECT count(*) FROM item"), "50000");
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn other_databases_pass_through() {
    let testbed = Testbed::new(OWNER, SHOP);
    let other = Testbed::without_plan(OWNER, SHOP);
    printed(&testbed, &format!("$SQL {} -c 'DELETE FROM item'", other.location));
    assert_eq!(other.original(ITEMS), "");
    exec(&testbed, "$SQL ${DB}_typo").exits(2).says("does not exist");
}

fn the_sandbox_is_dropped_and_created_in_the_original_s_place() {
    let testbed = Testbed::new(OWNER, SHOP);
    let name = testbed.name();
    let mut application = testbed.connect("$DB");
    let script = format!(
        "$SQL postgres -c \"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'\"
         dropdb --force {name}
         $SQL postgres -c \"SELECT count(*) FROM pg_database WHERE datname = '{name}'\"
         createdb {name}; $SQL $DB -c 'CREATE TABLE fresh AS SELECT 7'"
    );
    assert_eq!(printed(&testbed, &script), "0");
    assert_eq!(application.ask(ITEMS), BASE);
    drop(application);
    assert_eq!(testbed.diff(), ["added fresh", "deleted item"]);
    let applied = testbed.run("retake plan apply p").exits(0);
    assert!(!applied.to_string().contains("DROP DATABASE"), "{applied}");
    assert_eq!(testbed.original("TABLE fresh"), "7");
}

fn statements_about_the_original_act_on_the_sandbox() {
    let testbed = Testbed::new(OWNER, SHOP);
    let name = testbed.name();
    let properties = "SELECT datconnlimit, datacl, shobj_description(oid, 'pg_database'),
                      (SELECT count(*) FROM pg_db_role_setting WHERE setdatabase = d.oid)
                      FROM pg_database d WHERE datname = current_database()";
    let before = testbed.original(properties);
    let statements = format!(
        "ALTER DATABASE {name} CONNECTION LIMIT 50; COMMENT ON DATABASE \"{name}\" IS 'new' \\bind \\g
         REVOKE TEMPORARY ON DATABASE {name} FROM {name};
         DO $$ BEGIN ALTER ROLE {name} IN DATABASE {name} SET work_mem = '9MB'; END $$;
         CREATE DATABASE {name}_next TEMPLATE {name};
         ALTER DATABASE {name} RENAME TO {name}_last; ALTER DATABASE {name}_next RENAME TO {name};"
    );
    // Only a newer psql can send a Parse message.
    let psql = require_tool("postgresql-18").join("bin/psql");
    let script = format!(
        "$SQL $DB -c 'DELETE FROM item WHERE id > 1'
         printf %s {} | {} -Xq -v ON_ERROR_STOP=1 postgres",
        word(&statements),
        psql.display()
    );
    printed(&testbed, &script);
    assert_eq!((testbed.original(properties), testbed.original(ITEMS)), (before, BASE.into()));
    assert_eq!(testbed.inside(ITEMS), "1|a");
    let changed = testbed.query("${DB}_last", properties);
    assert_eq!(changed, format!("50|{{{name}=Cc/{name}}}|new|1"));

    let escaped = word(&format!("DROP DATABASE U&\"{name}\""));
    exec(&testbed, &format!("$SQL postgres -c {escaped}")).exits(1).says("without escapes");
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn another_database_cannot_become_the_sandbox() {
    let testbed = Testbed::new(OWNER, SHOP);
    let name = testbed.name();
    testbed.original(&format!("CREATE DATABASE {name}_backup"));
    let rename = format!("ALTER DATABASE {name}_backup RENAME TO {name}");
    exec(&testbed, &format!("dropdb {name}; $SQL postgres -c '{rename}' || createdb {name}"))
        .exits(0)
        .says("closing the plan would drop it");
    testbed.plan("discard", "");
    assert_eq!(testbed.query("${DB}_backup", "SELECT 1"), "1");
}

fn created_databases_are_named_when_the_plan_closes() {
    let testbed = Testbed::without_plan(OWNER, SHOP);
    let name = testbed.name();
    testbed.original(&format!("CREATE DATABASE {name}_older"));
    let script = format!(
        "createdb {name}_kept; createdb {name}_gone; dropdb {name}_gone; ! createdb {name}_older 2>/dev/null"
    );
    let is_told = |output: Output| {
        let output = output.exits(0).says(&format!("DROP DATABASE \"{name}_kept\";"));
        assert_eq!(
            output.stderr.matches("created the database").count()
                + output.stdout.matches("created the database").count(),
            1,
            "{output}"
        );
        testbed.original(&format!("DROP DATABASE {name}_kept"));
    };
    is_told(testbed.run(&format!("retake run $DB --discard -- sh -ec '{script}'")));
    for verb in ["discard", "apply"] {
        testbed.make_plan("");
        printed(&testbed, &script);
        is_told(testbed.run(&format!("retake plan {verb} p")));
    }
}

fn without_a_network_only_the_plan_s_databases_are_reached() {
    for mode in [Mode::Isolated, Mode::InPlace] {
        let testbed = Testbed::new(Subject::new(Engine::Postgres, mode), SHOP);
        let name = testbed.name();
        let offline = |script: &str| exec_with(&testbed, "--no-network", script);
        offline(
            "$SQL $DB -c 'DELETE FROM item WHERE id = 2'; $SQL -c 'DELETE FROM item WHERE id = 3'",
        )
        .exits(0);
        assert_eq!(testbed.inside(ITEMS), "1|a");
        assert_eq!(testbed.original(ITEMS), if mode == Mode::Isolated { BASE } else { "1|a" });
        offline("$SQL postgres").exits(2).says("this command has no network");
        offline(&format!("$SQL -c 'CREATE DATABASE {name}_test'; $SQL ${{DB}}_test")).exits(0);
    }
}

fn retake_inside_a_command_is_refused_the_original() {
    let testbed = Testbed::new(OWNER, SHOP);
    for flags in ["", "--no-network"] {
        let inside = |script: &str| {
            exec_with(
                &testbed,
                flags,
                &format!("export RETAKE_HOME=$(mktemp -d -p $ROOT); {script}"),
            )
        };
        inside("retake plan new $DB").exits(1).says("is hidden inside a command");
        inside("retake run \"$DATABASE_URL\" --discard -- true").exits(0);
    }
}

#[cfg(feature = "fs")]
fn django_with_the_database_in_its_settings_gets_the_sandbox() {
    use crate::support::postgres::{PASSWORD, port};

    let testbed = Testbed::without_plan(OWNER, "");
    let (name, python) = (testbed.name(), python());
    let database = format!(
        r#"{{"ENGINE": "django.db.backends.postgresql", "NAME": "{name}", "USER": "{name}", "PASSWORD": "{PASSWORD}", "HOST": "localhost", "PORT": {}}}"#,
        port()
    );
    let test = "
from django.contrib.auth.models import Group
from django.test import TestCase
class Groups(TestCase):
    def test_none(self):
        self.assertEqual(Group.objects.count(), 0)";
    testbed.sh(&format!(
        "{python} -m django startproject web .; echo {} > web/tests.py
         echo 'DATABASES = {{\"default\": {database}}}' >> web/settings.py; {python} manage.py migrate",
        word(test)
    ));
    testbed.original("INSERT INTO auth_group (name) VALUES ('staff')");
    let manage = |flags: &str, arguments: &str| {
        let run = format!("retake run . $DB --discard {flags} -- {python} manage.py {arguments}");
        let output = testbed.run(&run).exits(0);
        assert_eq!(testbed.original("SELECT name FROM auth_group"), "staff");
        output
    };
    manage("", "flush --no-input").says("auth_group");
    let tested = manage("", "test").says("Ran 1 test");
    assert!(!tested.to_string().contains("DROP DATABASE"), "{tested}");
    manage("--no-network", "test --keepdb").says(&format!("DROP DATABASE \"test_{name}\";"));
}

#[cfg(feature = "fs")]
fn capture_and_the_redirect_work_together() {
    let testbed = Testbed::without_plan(OWNER, SHOP);
    testbed.require("confinement");
    testbed.make_plan(". --outside capture");
    assert_led_over(&testbed, "$DB");
    assert_led_over(&testbed, &format!("-h {} -d {}", directory().display(), testbed.name()));
}

fn the_library_relays_in_a_thread() {
    use retake::{Command, PlanRequest, SandboxFactory};
    let testbed = Testbed::without_plan(OWNER, SHOP);
    let psql = testbed.sh("command -v psql");
    let work = async {
        let factory = SandboxFactory::open(&testbed.home).await?;
        let request = PlanRequest::new([retake::parse_resource(&testbed.location, "/").await?]);
        let plan = factory.create_plan(request).await?;
        let empty = Command::new(psql).args(["-Xqc", "DELETE FROM item", &testbed.location]);
        assert_eq!(plan.run(empty).await?.exit_code, 0);
        assert_eq!(plan.database(None).query(ITEMS, &[]).await?.rows.len(), 0);
        plan.discard(Default::default()).await
    };
    crate::support::block_on(work).unwrap();
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn where_it_cannot_be_had_that_is_said_first() {
    crate::support::require_program("strace");
    let testbed = Testbed::new(OWNER, SHOP);
    let without_seccomp =
        "strace -f -qq -o ~/trace -e trace=seccomp -e inject=seccomp:error=ENOSYS";
    let said = testbed.sh(&format!("{without_seccomp} retake plan exec p -- echo started 2>&1"));
    let (before, _) = said.split_once("started").unwrap();
    assert!(before.contains("A command that names that address reaches the original"), "{said}");
}
