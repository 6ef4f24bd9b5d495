//! Reaching a PostgreSQL server: settings, passwords, privileges and TLS.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{
    World,
    postgres::{PASSWORD, Server, administer, directory, port},
};

const OWNER: Subject = Subject::new(Engine::Postgres, Mode::Isolated);

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_password_is_in_one_private_file_and_in_no_output,
        settings_come_from_where_psql_finds_them,
        a_refusal_is_a_clear_error,
        sslmode_means_what_it_does_to_psql,
        an_old_server_that_wants_a_certificate_is_reached,
        the_usual_variables_lead_to_the_sandbox,
        a_framework_s_url_is_handed_on_as_typed,
    ]
}

fn a_password_is_in_one_private_file_and_in_no_output() {
    let testbed = Testbed::without_plan(OWNER, SHOP);
    let shown = testbed.run(
        "retake run $DB -- true; retake plan new $DB --name p; retake plan list
         for verb in show checkpoint log diff apply; do retake plan $verb p --json; done; retake plan fork p --name q",
    );
    assert!(!shown.exits(0).to_string().contains("s3c"));
    assert_eq!(testbed.sh("cd $RETAKE_HOME; grep -rl s3c . | xargs stat -c %a | sort -u; grep -rl s3c . | cut -d/ -f2 | sort -u"), "600\nsecrets");
    assert_eq!(testbed.query("$(retake plan path q)", ITEMS), BASE);
    assert_eq!(testbed.sh("retake plan purge p --yes >&2; ls $RETAKE_HOME/secrets | wc -l"), "2");
}

fn settings_come_from_where_psql_finds_them() {
    let testbed = Testbed::without_plan(OWNER, SHOP);
    let (name, port) = (testbed.name(), port());
    let ways = [
        format!(
            "PGHOST=127.0.0.1 PGPORT={port} PGUSER={name} PGPASSWORD='{PASSWORD}' retake plan new postgres://"
        ),
        format!("retake plan new 'postgresql://{name}:{PASSWORD}@127.0.0.1:{port}/{name}'"),
        format!(
            r"printf '%s\n' '*:*:other:*:wrong' '127.0.0.1:*:{name}:{name}:s3c/r@t\:pw' > ~/.pgpass; chmod 600 ~/.pgpass; retake plan new postgres://{name}@127.0.0.1:{port}/{name}"
        ),
        format!(
            r"printf '[shop]\nhost=127.0.0.1\nport={port}\nuser={name}\n' > ~/.pg_service.conf; PGSERVICE=shop retake plan new postgres:{name}"
        ),
        format!(
            "retake plan new 'postgres:///{name}?host={}&port={port}&user={name}'",
            directory().display()
        ),
        format!(
            "retake plan new 'postgres://{name}@[::1]:{port}/{name}?hostaddr=127.0.0.1&password={PASSWORD}'"
        ),
    ];
    for way in ways {
        testbed.sh(&format!("{way} --name p"));
        assert_eq!(testbed.query("$(retake plan path p)", ITEMS), BASE, "{way}");
        // What a later command has in its environment leads nowhere else.
        testbed.sh("PGHOST=/nowhere PGPORT=1 PGDATABASE=other PGUSER=other PGSERVICE=other retake plan discard p");
    }
    testbed.make_plan("");
    administer("postgres", &format!("ALTER ROLE {name} PASSWORD 'changed'"));
    testbed.sh("PGPASSWORD=changed retake plan discard p");
}

fn a_refusal_is_a_clear_error() {
    let testbed = Testbed::without_plan(OWNER, SHOP);
    let (name, port) = (testbed.name(), port());
    let refused = |arguments: &str, kind: &str, words: &str| {
        let output = testbed.run(&format!("retake plan new --json {arguments}")).says(words);
        assert_eq!(output.json()["error"]["kind"], kind, "{output}");
        assert!(!output.stdout.contains("s3c") && !output.stderr.contains("s3c"), "{output}");
    };
    refused(
        &format!("postgres://{name}:s3c-wrong@127.0.0.1:{port}/{name}"),
        "denied",
        "password authentication failed",
    );
    refused(&format!("postgres://{name}@127.0.0.1:{port}/{name}"), "denied", "asks for a password");
    refused("${DB}_typo", "not_found", "does not exist");
    refused("$DB?sslmod=require", "invalid_input", "Did you mean `sslmode`");
    refused("$DB?sslpassword=s3c", "invalid_input", "`sslpassword` is not supported");
    refused("'postgres:host=x password=s3c'", "invalid_input", "neither a URL");
    refused(
        &format!("'postgres://{name}:s3c@/{name}?host={}'", testbed.root.display()),
        "unavailable",
        "cannot connect",
    );
    for parameter in ["connect_timeout", "hostaddr", "channel_binding", "sslmode"] {
        refused(&format!("$DB?{parameter}=wrong"), "invalid_input", parameter);
    }
    refused("postgres://a,b/shop", "invalid_input", "does not name one host");
    refused("postgres:mysql://a/shop", "invalid_input", "is not a PostgreSQL URL");
    testbed.sh("touch ~/.pg_service.conf");
    refused("$DB?service=typo", "invalid_input", "has no service `typo`");
    refused("$DB?sslrootcert=system", "unavailable", "cannot connect");
    testbed
        .run("PATH=$(dirname $(command -v retake)) retake doctor")
        .says("the program pg_dump is missing");
    refused("$DB $DB?connect_timeout=9 $DB", "invalid_input", "overlap");
    administer(name, "CREATE TABLE private (a int)");
    refused("$DB", "denied", "permission denied for table private");
    administer("postgres", &format!("ALTER ROLE {name} NOCREATEDB"));
    refused("$DB --strategy snapshot", "unavailable", "lacks the CREATEDB privilege");
    assert_eq!(testbed.json("retake plan list --json")["plans"], serde_json::json!([]));
    assert_eq!(
        administer(
            "postgres",
            &format!("SELECT count(*) FROM pg_database WHERE pg_get_userbyid(datdba) = '{name}'")
        ),
        "1"
    );
    testbed.run("retake run $DB -- true").exits(125).says("CREATEDB");
    administer("postgres", &format!("ALTER DATABASE {name} SET track_counts = off"));
    refused("$DB", "unavailable", "`track_counts` off");
}

fn sslmode_means_what_it_does_to_psql() {
    let testbed = Testbed::without_plan(OWNER, SHOP);
    let (trusted, other) = (directory().join("server.crt"), directory().join("other.crt"));
    let (trusted, other) = (trusted.display(), other.display());
    for (host, parameters, encrypted) in [
        ("127.0.0.1", "sslmode=disable".to_owned(), Some(false)),
        ("127.0.0.1", String::new(), Some(true)),
        ("127.0.0.1", "sslmode=require&channel_binding=require".to_owned(), Some(true)),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={trusted}"), Some(true)),
        ("localhost", format!("sslmode=verify-full&sslrootcert={trusted}"), Some(true)),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={trusted}"), None),
        ("localhost", format!("sslmode=verify-ca&sslrootcert={other}"), None),
        ("localhost", format!("sslmode=require&sslrootcert={other}"), None),
        ("localhost", "sslmode=verify-full".to_owned(), None),
    ] {
        let url = format!("'{}?{parameters}'", testbed.location.replace("127.0.0.1", host));
        assert_eq!(
            testbed.run(&format!("$SQL {url}")).code == Some(0),
            encrypted.is_some(),
            "psql {url}"
        );
        let made = testbed.run(&format!("retake plan new {url} --name p --in-place"));
        assert_eq!(made.code == Some(0), encrypted.is_some(), "{made}");
        if let Some(encrypted) = encrypted {
            assert_eq!(
                testbed.sql("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").json()["rows"]
                    [0][0],
                encrypted
            );
            testbed.plan("purge", "");
        }
    }
}

fn an_old_server_that_wants_a_certificate_is_reached() {
    let server = Server::start(
        "-c ssl_max_protocol_version=TLSv1.2 -c ssl_ca_file=../other.crt",
        "host postgres all 127.0.0.1/32 reject\nhostssl all all 127.0.0.1/32 trust clientcert=verify-ca",
    );
    server.administer("postgres", "CREATE DATABASE shop");
    let (keys, url) = (
        server.directory.path().display(),
        format!("postgres://postgres@127.0.0.1:{}/shop", server.port),
    );
    let world = World::with(&format!(
        "mkdir ~/.postgresql; cp {keys}/other.crt {keys}/data/*.key ~/.postgresql"
    ));
    let new = |key: &str| {
        world.run(&format!(
            "cd ~/.postgresql; retake plan new '{url}?sslcert=other.crt&sslkey={key}' --name p"
        ))
    };
    world.run(&format!("retake plan new {url}")).exits(1).says("client certificate");
    new("missing.key").exits(2).says("missing.key for TLS");
    new("server.key").exits(2).says("cannot set up TLS");
    new("other.key").exits(0);
    world.sh("retake plan sql p 'CREATE TABLE t AS SELECT 7'; retake plan apply p");
    assert_eq!(server.administer("shop", "SELECT * FROM t"), "7");
}

fn the_usual_variables_lead_to_the_sandbox() {
    let testbed = Testbed::new(OWNER, SHOP);
    testbed.sh("echo 'DELETE FROM item' | PGSERVICE=production PGDATABASE=production retake plan exec p -- $SQL");
    assert_eq!((testbed.inside(ITEMS), testbed.original(ITEMS)), (String::new(), BASE.to_owned()));
}

fn a_framework_s_url_is_handed_on_as_typed() {
    let testbed = Testbed::without_plan(OWNER, SHOP);
    let server =
        testbed.location.strip_prefix("postgres").unwrap().strip_suffix(testbed.name()).unwrap();
    for (scheme, query) in [
        ("postgresql+psycopg", "?search_path=app,public&keepalives=1&sslnegotiation=postgres"),
        ("postgresql+asyncpg", "?ssl=require&database=NAME"),
        ("postgis", "?pool=5&pgbouncer=true&note=a+b%20c&flag&note=again"),
        ("postgresql", "?serverVersion=16&charset=utf8&empty="),
    ] {
        let url = |name: &str| format!("{scheme}{server}{name}{}", query.replace("NAME", name));
        testbed.sh(&format!("retake plan new '{}' --name p", url(testbed.name())));
        let seen = testbed.sh(
            "retake plan exec p -- sh -c \"printenv PGDATABASE DATABASE_URL; $SQL -c 'DELETE FROM item'\"",
        );
        let (sandbox, handed_on) = seen.split_once('\n').unwrap();
        assert_eq!(handed_on, url(sandbox));
        assert_eq!(
            (testbed.diff(), testbed.original(ITEMS)),
            (vec!["modified item".into()], BASE.into())
        );
        testbed.plan("discard", "");
    }
}
