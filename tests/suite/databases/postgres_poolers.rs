//! A URL that leads to PgBouncer.

use std::{
    fs,
    process::{Child, Stdio},
};

use libtest_mimic::Trial;

use super::{
    Bench, Engine, Mode, Subject,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{
    postgres::{directory, free_port, port},
    require_program, wait_until,
};

const IN_PLACE: Subject = Subject(Engine::Postgres, Mode::InPlace);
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
    fn start(bench: &Bench, settings: &str) -> Self {
        require_program("pgbouncer");
        let (name, own_port) = (bench.name(), free_port());
        let config = format!(
            "[databases]\n* = host={} port={} user={name}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {own_port}\nunix_socket_dir =\nauth_type = any\n{settings}\n",
            directory().display(),
            port()
        );
        fs::write(bench.root.join("pgbouncer.ini"), config).unwrap();
        let mut command = bench.command("exec pgbouncer $ROOT/pgbouncer.ini");
        let pooler = Self {
            process: command.stderr(Stdio::null()).spawn().unwrap(),
            url: format!("postgres://{name}@127.0.0.1:{own_port}/{name}"),
        };
        let ask = format!("$SQL {} -c 'SELECT 1'", pooler.url);
        wait_until("PgBouncer is up", || bench.run(&ask).code == Some(0));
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
    let bench = Bench::without_plan(IN_PLACE, SHOP);
    for more in
        ["", "ignore_startup_parameters = options\nserver_round_robin = 1\nmin_pool_size = 3"]
    {
        let pooler = PgBouncer::start(&bench, &format!("pool_mode = transaction\n{more}"));
        let before = bench.query(&pooler.url, SETTINGS);
        for flags in ["", "--in-place", "--strategy transaction_rollback"] {
            let made = bench.run(&format!("retake plan new {}?pgbouncer=true {flags}", pooler.url));
            made.exits(1).says("pooler in transaction mode");
            assert_eq!(bench.query(&pooler.url, SETTINGS), before);
        }
    }
}

fn session_mode_works() {
    let bench = Bench::without_plan(IN_PLACE, SHOP);
    let pooler = PgBouncer::start(&bench, "pool_mode = session");
    let before = bench.query(&pooler.url, SETTINGS);
    bench.sh(&format!("retake plan new {} --name p --in-place", pooler.url));
    bench.original("DELETE FROM item");
    bench.plan("rollback", "base");
    assert_eq!((bench.original(ITEMS), bench.query(&pooler.url, SETTINGS)), (BASE.into(), before));
}
