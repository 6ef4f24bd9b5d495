//! Finding and running the program `pg_dump`.

use std::{
    env,
    io::{self, Read},
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};

use super::{
    dump::{Sections, ascii_shadow, normalized},
    error::PgResult,
    query::literal,
    server::{APPLICATION, Server},
};

/// The key in a record's data of [`Server::own_pg_dump`].
pub(super) const OWN_PG_DUMP: &str = "pg_dump";

/// How to run the program.
pub(super) struct PgDump {
    path: PathBuf,
    /// These come before the program's own.
    arguments: Vec<String>,
}

impl PgDump {
    fn at(path: PathBuf) -> Self {
        Self { path, arguments: Vec::new() }
    }

    /// The program for `server`, which has this major version.
    pub(super) fn of(server: &Server, major: u32) -> Result<Self> {
        match server.own_pg_dump.split_first() {
            Some((path, arguments)) => {
                Ok(Self { path: path.into(), arguments: arguments.to_vec() })
            }
            None => Self::find(major),
        }
    }

    /// The program for a server of this major version: that version's own if Debian's or Red
    /// Hat's packages have it, since a newer one may write what the server cannot read.
    pub(super) fn find(major: u32) -> Result<Self> {
        let own = [
            format!("/usr/lib/postgresql/{major}/bin/pg_dump"),
            format!("/usr/pgsql-{major}/bin/pg_dump"),
        ];
        if let Some(path) = own.into_iter().map(PathBuf::from).find(|path| path.is_file()) {
            return Ok(Self::at(path));
        }
        let printed = Command::new("pg_dump")
            .arg("--version")
            .output()
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
        let version = printed.ok().and_then(|text| {
            text.split(|c: char| !c.is_ascii_digit()).find_map(|word| word.parse::<u32>().ok())
        });
        let message = match version {
            Some(version) if version >= major => return Ok(Self::at("pg_dump".into())),
            Some(version) => {
                format!("pg_dump is of version {version}, and the server of version {major}")
            }
            None => "the program pg_dump is missing".to_owned(),
        };
        Err(Error::new(ErrorKind::Unavailable, message).with_hint(
            "Install PostgreSQL's client programs, such as the package postgresql-client.",
        ))
    }
}

/// The dumps of one database, as of one snapshot.
pub(super) struct Dump<'a> {
    pub(super) program: PgDump,
    pub(super) server: &'a Server,
    pub(super) database: &'a str,
    pub(super) encoding: &'a str,
    pub(super) snapshot: String,
}

impl Dump<'_> {
    /// The command with the arguments and variables that all dumps share.
    fn command(&self) -> Command {
        let server = self.server;
        let mut command = Command::new(&self.program.path);
        command.args(&self.program.arguments);
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(name);
            }
        }
        command.envs(server.settings.variables(self.database)).env("PGAPPNAME", APPLICATION);
        command.env("PGOPTIONS", server.options_for(APPLICATION));
        if let Some(secret) = &*server.secret.borrow() {
            command.env("PGPASSWORD", secret.expose());
        }
        command
            .args(["--no-password", "--lock-wait-timeout=10s", "--no-subscriptions"])
            .arg(format!("--encoding={}", self.encoding))
            .arg(format!("--snapshot={}", self.snapshot));
        command
    }

    /// Runs the program, and hands its output to `read`.
    pub(super) fn run<T>(
        &self,
        arguments: &[&str],
        read: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let Self { program: PgDump { path: program, .. }, database, .. } = self;
        let mut child = self
            .command()
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("run", program)?;
        let (Some(mut output), Some(mut errors)) = (child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::io("read from", program, io::ErrorKind::BrokenPipe));
        };
        let errors = thread::spawn(move || {
            let mut bytes = Vec::new();
            errors.read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
        });
        let value = read(&mut output);
        drop(output);
        let status = child.wait().context("wait for", program)?;
        let errors = errors.join().unwrap_or(Ok(String::new())).context("read from", program)?;
        if status.success() || value.is_err() {
            return value;
        }
        let kind = if errors.contains("permission denied") {
            ErrorKind::Denied
        } else {
            ErrorKind::Database
        };
        Err(Error::new(kind, format!("pg_dump failed on the database {database}"))
            .with_source(errors.trim().to_owned()))
    }

    /// All of the database but its rows.
    pub(super) fn definition(&self, client: &mut Client) -> PgResult<Sections> {
        let mut pre_data = self.section("--section=pre-data")?;
        // pg_dump leaves an extension's version to the server's default, so it is added here.
        for row in client.query("SELECT quote_ident(extname), extversion FROM pg_extension", &[])? {
            let start =
                format!("\nCREATE EXTENSION IF NOT EXISTS {} WITH ", row.try_get::<_, &str>(0)?);
            if let Some(at) = ascii_shadow(&pre_data).find(&ascii_shadow(start.as_bytes())) {
                let end = at + start.len();
                let version = format!("VERSION {} ", literal(row.try_get(1)?));
                pre_data.splice(end..end, version.bytes());
            }
        }
        Ok(Sections { pre_data, post_data: self.section("--section=post-data")? })
    }

    /// The one section of the definition that `argument` asks for.
    fn section(&self, argument: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.run(&[argument], |output| {
            output.read_to_end(&mut bytes).context("read from", &self.program.path)
        })?;
        Ok(normalized(&bytes))
    }
}
