//! A database under test, and a plan on it that is called `p`.

use std::{
    fmt,
    io::{BufRead, BufReader, Write},
    ops::Deref,
    process::{Child, ChildStdout, Stdio},
};

use serde_json::Value;

use crate::support::{Output, User, World, require_program, text, word};

#[cfg(feature = "postgres")]
const PSQL: &str = "psql -XAtq -v ON_ERROR_STOP=1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Engine {
    Sqlite,
    /// As the plain owner, with CREATEDB.
    Postgres,
    PostgresSuperuser,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Isolated,
    InPlace,
    Transaction,
}

#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub(super) engine: Engine,
    pub(super) mode: Mode,
}

impl Subject {
    pub(super) const fn new(engine: Engine, mode: Mode) -> Self {
        Self { engine, mode }
    }

    /// Those that this build has.
    pub(super) fn all() -> Vec<Self> {
        let modes = [Mode::Isolated, Mode::InPlace, Mode::Transaction];
        let mut subjects = Vec::new();
        if cfg!(feature = "sqlite") {
            subjects.extend(modes.map(|mode| Self::new(Engine::Sqlite, mode)));
        }
        if cfg!(feature = "postgres") {
            subjects.extend(modes.map(|mode| Self::new(Engine::Postgres, mode)));
            subjects.push(Self::new(Engine::PostgresSuperuser, Mode::Isolated));
        }
        subjects
    }

    pub(super) fn is_sqlite(self) -> bool {
        self.engine == Engine::Sqlite
    }

    /// One of two texts, by the engine.
    pub(super) fn either(self, sqlite: &'static str, postgres: &'static str) -> &'static str {
        if self.is_sqlite() { sqlite } else { postgres }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}::{:?}", self.engine, self.mode).to_lowercase())
    }
}

/// Scripts have the original in `$DB`, and run SQL from standard input with `$SQL DATABASE`.
pub(super) struct Testbed {
    world: World,
    pub(super) subject: Subject,
    pub(super) location: String,
}

impl Deref for Testbed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Testbed {
    pub(super) fn new(subject: Subject, setup: &str) -> Self {
        let testbed = Self::without_plan(subject, setup);
        testbed.make_plan("");
        testbed
    }

    pub(super) fn without_plan(subject: Subject, setup: &str) -> Self {
        let mut world = World::new(User::Ordinary, None);
        let (location, client) = match subject.engine {
            #[cfg(feature = "postgres")]
            Engine::Postgres | Engine::PostgresSuperuser => (
                crate::support::postgres::new_database(subject.engine == Engine::PostgresSuperuser),
                PSQL,
            ),
            _ => {
                require_program("sqlite3");
                (world.project.join("app.db").to_str().unwrap().to_owned(), "sqlite3 -bail")
            }
        };
        world.variables = vec![("DB", location.clone()), ("SQL", client.to_owned())];
        #[cfg(feature = "postgres")]
        world.variables.push(("PATH", crate::support::postgres::client_path()));
        let testbed = Self { world, subject, location };
        testbed.original(setup);
        testbed
    }

    /// For the PostgreSQL database at `location`, on a server of the test's own. It has no plan.
    #[cfg(feature = "postgres")]
    pub(super) fn on(location: String) -> Self {
        let mut world = World::new(User::Ordinary, None);
        world.variables = vec![
            ("DB", location.clone()),
            ("SQL", PSQL.to_owned()),
            ("PATH", crate::support::postgres::client_path()),
        ];
        Self { world, subject: Subject::new(Engine::Postgres, Mode::InPlace), location }
    }

    #[track_caller]
    pub(super) fn make_plan(&self, others: &str) -> Value {
        let flags = match self.subject.mode {
            Mode::Isolated => "--strategy snapshot",
            Mode::InPlace => "--in-place",
            Mode::Transaction => "--strategy transaction_rollback",
        };
        self.json(&format!("retake plan new {others} \"$DB\" --name p --json {flags}"))
    }

    /// The database's name in the plan, and on the server.
    pub(super) fn name(&self) -> &str {
        self.location.rsplit('/').next().unwrap()
    }

    #[track_caller]
    pub(super) fn query(&self, database: &str, sql: &str) -> String {
        self.sh(&format!("database={database}; printf '%s;\\n' {} | $SQL \"$database\"", word(sql)))
    }

    #[track_caller]
    pub(super) fn original(&self, sql: &str) -> String {
        self.query("$DB", sql)
    }

    /// Runs SQL in the sandbox: unbeknown to retake, where the strategy allows that.
    #[track_caller]
    pub(super) fn inside(&self, sql: &str) -> String {
        if self.subject.mode != Mode::Transaction {
            return self.query(&format!("$(retake plan path p {})", self.name()), sql);
        }
        let cell = |cell: &Value| {
            cell.as_str().map_or_else(
                || if cell.is_null() { String::new() } else { cell.to_string() },
                String::from,
            )
        };
        let row =
            |row: &Value| row.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join("|");
        let results = self.sql(sql).exits(0).json()["results"].take();
        results
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|result| result["rows"].as_array().unwrap())
            .map(row)
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(super) fn sql(&self, sql: &str) -> Output {
        self.run(&format!("retake plan sql p --json {}", word(sql)))
    }

    /// The conflicts of an apply, which a dry run must find too.
    #[track_caller]
    pub(super) fn conflicts(&self) -> String {
        let [dry, real] = ["--dry-run", ""]
            .map(|flag| self.attempt("apply", flag).exits(3).json()["conflicts"].take());
        assert_eq!(dry, real);
        let line = |conflict: &Value| {
            format!("{}: {}", text(&conflict["path"]), text(&conflict["reason"]))
        };
        real.as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// An application that stays connected.
    pub(super) fn connect(&self, database: &str) -> Connection {
        let mut command = self.command(&format!("exec $SQL \"{database}\" 2>&1"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut connection =
            Connection { output: BufReader::new(child.stdout.take().unwrap()), child };
        connection.ask(self.subject.either("SELECT count(*) FROM sqlite_schema", "SELECT 1"));
        connection
    }
}

pub(super) struct Connection {
    pub(super) child: Child,
    output: BufReader<ChildStdout>,
}

impl Connection {
    /// What the statements print, errors included.
    pub(super) fn ask(&mut self, sql: &str) -> String {
        writeln!(self.child.stdin.as_mut().unwrap(), "{sql};\nSELECT 'end of answer';").unwrap();
        let lines = (&mut self.output)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| line != "end of answer");
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }
}
