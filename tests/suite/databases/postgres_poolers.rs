//! A URL that leads to PgBouncer.

use std::{
    fs,
    process::{Child, Stdio},
};

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{
    postgres::{directory, free_port, port},
    require_program, wait_until,
};

const IN_PLACE: Subject = Subject::new(Engine::Postgres, Mode::InPlace);
const SETTINGS: &str =
    "SELECT name, setting FROM pg_settings ORDER BY name; TABLE pg_prepared_statements";

pub(super) fn tests() -> Vec<Trial> {
    tests![transaction_mode_is_refused_before_anything_is_set, session_mode_works]
}

struct PgBouncer {
    process: Child,
    url: String,
}

impl PgBouncer {
    fn start(testbed: &Testbed, settings: &str) -> Self {
        require_program("pgbouncer");
        let (name, own_port) = (testbed.name(), free_port());
        let config = format!(
            "[databases]\n* = host={} port={} user={name}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {own_port}\nunix_socket_dir =\nauth_type = any\n{settings}\n",
            directory().display(),
            port()
        );
        fs::write(testbed.root.join("pgbouncer.ini"), config).unwrap();
        let mut command = testbed.command("exec pgbouncer $ROOT/pgbouncer.ini");
        let pooler = Self {
            process: command.stderr(Stdio::null()).spawn().unwrap(),
            url: format!("postgres://{name}@127.0.0.1:{own_port}/{name}"),
        };
        let ask = format!("$SQL {} -c 'SELECT 1'", pooler.url);
        wait_until("PgBouncer is up", || testbed.run(&ask).code == Some(0));
        pooler
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn transaction_mode_is_refused_before_anything_is_set() {
    let testbed = Testbed::without_plan(IN_PLACE, SHOP);
    for more in
        ["", "ignore_startup_parameters = options\nserver_round_robin = 1\nmin_pool_size = 3"]
    {
        let pooler = PgBouncer::start(&testbed, &format!("pool_mode = transaction\n{more}"));
        let before = testbed.query(&pooler.url, SETTINGS);
        for flags in ["", "--in-place", "--strategy transaction_rollback"] {
            let made =
                testbed.run(&format!("retake plan new {}?pgbouncer=true {flags}", pooler.url));
            made.exits(1).says("pooler in transaction mode");
            assert_eq!(testbed.query(&pooler.url, SETTINGS), before);
        }
    }
}

fn session_mode_works() {
    let testbed = Testbed::without_plan(IN_PLACE, SHOP);
    let pooler = PgBouncer::start(&testbed, "pool_mode = session");
    let before = testbed.query(&pooler.url, SETTINGS);
    testbed.sh(&format!("retake plan new {} --name p --in-place", pooler.url));
    testbed.original("DELETE FROM item");
    testbed.plan("rollback", "base");
    assert_eq!(
        (testbed.original(ITEMS), testbed.query(&pooler.url, SETTINGS)),
        (BASE.into(), before)
    );
}
