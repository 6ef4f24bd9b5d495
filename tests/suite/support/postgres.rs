//! One PostgreSQL server of each version for the whole run, on loopback. Each test gets a role and a database.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fs,
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{
    capture, is_root,
    process::{postgres_programs, search_path},
    refuse_in_quick_run, require, require_program, require_tool, wait_until,
};

/// The server refuses to run as root, and needs an account.
const NOBODY: u32 = 65534;
pub(crate) const PASSWORD: &str = "s3c/r@t:pw";
const ENCODED_PASSWORD: &str = "s3c%2Fr%40t%3Apw";

pub(crate) struct Server {
    process: Child,
    pub(crate) port: u16,
    pub(crate) directory: TempDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Version {
    Debian,
    Postgres13,
    Postgres18,
}

thread_local! {
    static VERSION: Cell<Version> = const { Cell::new(Version::Debian) };
}

/// Runs `test` with every function of this module using the server and clients of `version`.
pub(crate) fn on_version(version: Version, test: impl FnOnce()) {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            VERSION.set(Version::Debian);
        }
    }
    let _reset = Reset;
    VERSION.set(version);
    test();
}

/// The directory of this version's server and clients.
fn programs() -> PathBuf {
    refuse_in_quick_run("a PostgreSQL server");
    match VERSION.get() {
        Version::Postgres13 => require_tool("postgresql-13").join("bin"),
        Version::Postgres18 => require_tool("postgresql-18").join("bin"),
        Version::Debian => {
            let programs = postgres_programs();
            require(programs.is_some(), "Debian's package `postgresql`");
            programs.unwrap()
        }
    }
}

/// A `PATH` with this version's psql and pg_dump.
pub(crate) fn client_path() -> String {
    match VERSION.get() {
        Version::Debian => search_path(),
        _ => format!("{}:{}", programs().display(), search_path()),
    }
}

static SERVERS: Mutex<BTreeMap<Version, Server>> = Mutex::new(BTreeMap::new());

fn servers() -> MutexGuard<'static, BTreeMap<Version, Server>> {
    SERVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `look` with this version's shared server, which starts when it is first needed.
fn with_server<T>(look: impl FnOnce(&Server) -> T) -> T {
    let start = || Server::start("", "host all all 127.0.0.1/32 scram-sha-256");
    look(servers().entry(VERSION.get()).or_insert_with(start))
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Server {
    /// One with more `options`, and this line of `pg_hba.conf` for the network.
    pub(crate) fn start(options: &str, access: &str) -> Self {
        Self::start_at(None, options, access)
    }

    /// Stops it, and starts an unrelated one at the same address.
    pub(crate) fn replace(self, access: &str) -> Self {
        let port = self.port;
        drop(self);
        Self::start_at(Some(port), "", access)
    }

    fn start_at(port: Option<u16>, options: &str, access: &str) -> Self {
        ["psql", "pg_dump", "openssl"].into_iter().for_each(require_program);
        let programs = programs();
        let directory = tempfile::Builder::new().prefix("retake-postgres-").tempdir().unwrap();
        let id = if is_root() { Some(NOBODY) } else { None };
        chown(&directory, id, id).unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
        let as_server = |script: &str| {
            let mut shell = Command::new("sh");
            shell
                .args(["-ec", script])
                .current_dir(&directory)
                .env_clear()
                .env("PATH", "/usr/bin:/bin")
                .env("BIN", &programs);
            if let Some(id) = id {
                shell.uid(id).gid(id);
            }
            shell
        };
        let setup = "$BIN/initdb -D data -U postgres -E UTF8 --locale C.UTF-8 --no-sync --auth trust
                 for name in server other; do
                     openssl req -new -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=localhost -out $name.crt -keyout data/$name.key
                 done; cp server.crt data; chmod 644 *.crt";
        capture(&mut as_server(setup), setup).exits(0);
        fs::write(
            directory.path().join("data/pg_hba.conf"),
            format!("local all all trust\n{access}\n"),
        )
        .unwrap();
        let port = port.unwrap_or_else(free_port);
        let options = format!("-c fsync=off -c ssl=on -c listen_addresses=127.0.0.1 {options}");
        let mut run =
            as_server(&format!("exec $BIN/postgres -D data -k \"$PWD\" -p {port} {options}"));
        let server = Self { process: run.stderr(Stdio::null()).spawn().unwrap(), port, directory };
        wait_until("PostgreSQL is up", || {
            server.psql("postgres", "").output().unwrap().status.success()
        });
        server
    }

    pub(crate) fn administer(&self, database: &str, sql: &str) -> String {
        printed(self.psql(database, sql), sql)
    }

    fn psql(&self, database: &str, sql: &str) -> Command {
        let mut psql = Command::new("psql");
        psql.env_clear().env("PATH", search_path());
        psql.args(["-XAtq", "-U", "postgres", "-d", database, "-c", sql]);
        psql.arg("-h").arg(self.directory.path()).args(["-p", &self.port.to_string()]);
        psql
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.process), Signal::QUIT).unwrap();
        self.process.wait().unwrap();
    }
}

fn printed(mut psql: Command, sql: &str) -> String {
    capture(&mut psql, sql).exits(0).stdout.trim_end().to_owned()
}

/// Runs a statement as the superuser.
pub(crate) fn administer(database: &str, sql: &str) -> String {
    let psql = with_server(|server| server.psql(database, sql));
    printed(psql, sql)
}

/// The URL of a new database. Its owner has the same name, and is a superuser or has CREATEDB.
pub(crate) fn new_database(is_superuser: bool) -> String {
    static MADE: AtomicU32 = AtomicU32::new(0);
    let name = format!("shop{}", MADE.fetch_add(1, Ordering::Relaxed));
    let right = if is_superuser { "SUPERUSER" } else { "CREATEDB" };
    let role = format!("CREATE ROLE {name} LOGIN {right} PASSWORD '{PASSWORD}'");
    // Version 13 would keep a hash that `pg_hba.conf` does not accept.
    administer("postgres", &format!("SET password_encryption = 'scram-sha-256'; {role}"));
    administer("postgres", &format!("CREATE DATABASE {name} OWNER {name}"));
    format!("postgres://{name}:{ENCODED_PASSWORD}@127.0.0.1:{}/{name}", port())
}

pub(crate) fn port() -> u16 {
    with_server(|server| server.port)
}

/// Holds its socket, its certificate `server.crt`, and an unrelated `other.crt`.
pub(crate) fn directory() -> PathBuf {
    with_server(|server| server.directory.path().to_owned())
}

pub(crate) fn stop() {
    servers().clear();
}
