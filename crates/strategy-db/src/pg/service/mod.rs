//! A PostgreSQL server that runs in a service of a stack.
//!
//! Each of its databases is treated as one that a plan works on in place. Connections go through a
//! `tunnel`, and `pg_dump` is the container's own, which always fits the server.

mod login;
mod tunnel;

use std::{
    cell::RefCell,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use postgres::{Client, error::SqlState};
use retake_sandbox_core::{
    ChangedRow, Committed, DataDirectory, Diff, Error, ErrorKind, Location, MergedState, Patch,
    Prepared, ReadFile, Result, SandboxRecord, SavedMerge, SavedState, ServerAccess, ServiceEngine,
    ServiceServer, Side, Survey, Transition, Url,
};
use retake_store::{Store, object::hash};

use self::{login::Login, tunnel::Tunnel};
use super::{
    OLDEST_VERSION, Postgres, error::PgError, export::export, pg_dump::OWN_PG_DUMP,
    query::select_json, server::Server, server_id::ServerId, state::SavedDatabase,
};
use crate::{
    backend,
    context::{DatabaseContext, ReportCache},
    files::StateFiles,
    portions::merge_saved,
    strategy::Strategy,
    versions::Pair,
};

const SETTINGS_FILES: [&str; 4] =
    ["postgresql.conf", "postgresql.auto.conf", "pg_hba.conf", "pg_ident.conf"];
/// What [`super::pg_dump`] tells the program, apart from where the server is.
const PG_DUMP_VARIABLES: [&str; 5] =
    ["PGUSER", "PGPASSWORD", "PGDATABASE", "PGAPPNAME", "PGOPTIONS"];
/// Takes the server's directory, and then the program's arguments.
const PG_DUMP: &str = r#"unset PGSERVICE PGHOSTADDR
PGHOST=127.0.0.1 PGPORT=$(sed -n 4p "$0/postmaster.pid") PGSSLMODE=prefer exec pg_dump "$@""#;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct PostgresServices {
    store: Arc<Store>,
    reports: Arc<ReportCache>,
}

/// PostgreSQL, for the strategy that saves stacks.
pub fn service_engine(store: &Arc<Store>) -> Arc<dyn ServiceEngine> {
    Arc::new(PostgresServices { store: Arc::clone(store), reports: Arc::default() })
}

impl PostgresServices {
    fn context(&self, record: SandboxRecord) -> DatabaseContext {
        DatabaseContext {
            store: Arc::clone(&self.store),
            record,
            reports: Arc::clone(&self.reports),
        }
    }
}

impl ServiceEngine for PostgresServices {
    fn for_this_operation(&self) -> Arc<dyn ServiceEngine> {
        Arc::new(Self { store: self.store.for_this_operation(), ..self.clone() })
    }

    fn directory_variable(&self) -> &'static str {
        "PGDATA"
    }

    fn examine(&self, read: ReadFile) -> Result<Option<DataDirectory>> {
        // Each database's own directory has the first of these too.
        let (Some(version), Some(_)) = (read("PG_VERSION")?, read("global/pg_control")?) else {
            return Ok(None);
        };
        let version = String::from_utf8_lossy(&version).trim().to_owned();
        let is_supported = version.parse().is_ok_and(|major: u32| major >= OLDEST_VERSION);
        let obstacle = if !is_supported {
            Some(format!("it is PostgreSQL {version}, and that takes {OLDEST_VERSION} or later"))
        } else if read("standby.signal")?.is_some() {
            Some("it is a replica".to_owned())
        } else {
            None
        };
        let mut settings = Vec::new();
        for name in SETTINGS_FILES {
            settings.extend(read(name)?.unwrap_or_default());
        }
        let is_in_use = read("postmaster.pid")?.is_some();
        Ok(Some(DataDirectory { is_in_use, settings: hash(&settings).to_string(), obstacle }))
    }

    fn connect(&self, access: ServerAccess) -> Result<Box<dyn ServiceServer>> {
        let mut pg_dump = (access.entrance)(&PG_DUMP_VARIABLES);
        pg_dump.extend(["sh", "-c", PG_DUMP, &access.directory].map(String::from));
        let mut record = access.record.clone();
        record.in_place = true;
        record.data = serde_json::json!({ OWN_PG_DUMP: pg_dump });
        let server = RunningServer {
            services: self.clone(),
            login: Login::of(&access)?,
            admin: RefCell::new(None),
            tunnel: Tunnel::open(&self.store, (access.entrance)(&[]), &access.directory)?,
            record,
        };
        server.wait_until_ready(&access)?;
        Ok(Box::new(server))
    }

    fn absent(&self) -> Result<SavedState> {
        StateFiles::default().save(&self.store.batch()?)
    }

    fn diff(&self, record: &SandboxRecord, from: &SavedState, to: &SavedState) -> Result<Diff> {
        let report = Postgres.report(&self.context(record.clone()), Pair { old: from, new: to })?;
        Ok(report.diff(&record.resource.name))
    }

    fn patch(
        &self,
        record: &SandboxRecord,
        from: &SavedState,
        to: &SavedState,
        table: &Path,
    ) -> Result<Patch> {
        let report = Postgres.report(&self.context(record.clone()), Pair { old: from, new: to })?;
        Ok(report.patch(table))
    }

    fn changed_rows(
        &self,
        record: &SandboxRecord,
        from: &SavedState,
        to: &SavedState,
        table: &Path,
    ) -> Result<Vec<ChangedRow>> {
        let report = Postgres.report(&self.context(record.clone()), Pair { old: from, new: to })?;
        Ok(report.changed_rows(table))
    }

    fn merge_saved(&self, record: &SandboxRecord, merge: &SavedMerge) -> Result<MergedState> {
        merge_saved(&Postgres, &self.context(record.clone()), merge)
    }

    fn export(&self, state: &SavedState, database: &str, directory: &Path) -> Result<()> {
        match SavedDatabase::load(&self.store, state)? {
            Some(saved) => export(&self.store, &saved, &directory.join(format!("{database}.sql"))),
            None => Ok(()),
        }
    }
}

struct RunningServer {
    services: PostgresServices,
    login: Login,
    /// The connection that has shown the server to be ready, until something uses it. It must be
    /// closed before the tunnel.
    admin: RefCell<Option<Client>>,
    tunnel: Tunnel,
    record: SandboxRecord,
}

impl RunningServer {
    fn context(&self, database: &str) -> DatabaseContext {
        let mut record = self.record.clone();
        let url = format!(
            "postgres://{}@/{}?sslmode=disable&port=5432&host={}",
            Url::encode(&self.login.user),
            Url::encode(database),
            Url::encode(&self.tunnel.host().to_string_lossy())
        );
        record.location = Location::Address(url);
        record.resource.location = record.location.clone();
        record.resource.secret = self.login.password.clone();
        // This name is part of those of the temporary databases, which have little room.
        record.state_dir.push(format!("{:.8}", hash(database.as_bytes()).to_string()));
        self.services.context(record)
    }

    /// The context for work on a database, which may need the server to itself.
    fn working_on(&self, database: &str) -> DatabaseContext {
        self.admin.take();
        self.context(database)
    }

    /// A connection to the database `postgres` if there is one, as for a database of another name.
    fn connect_as_admin(&self) -> Result<Client, PgError> {
        Server::of(&self.context("template1").record)?.admin()
    }

    fn wait_until_ready(&self, access: &ServerAccess) -> Result<()> {
        let deadline = Instant::now() + access.patience;
        loop {
            let error: Error = match self.connect_as_admin() {
                Ok(client) => {
                    self.admin.replace(Some(client));
                    return Ok(());
                }
                Err(failure) if failure.is(&[SqlState::CANNOT_CONNECT_NOW]) => failure.into(),
                Err(PgError::Other(error)) if error.kind() == ErrorKind::Unavailable => {
                    Error::new(ErrorKind::Unavailable, "its server takes no connection")
                        .with_source(self.tunnel.complaint())
                }
                Err(PgError::Other(error)) if error.kind() == ErrorKind::Denied => {
                    return Err(Error::new(ErrorKind::Denied, "its server asks for a password"));
                }
                Err(failure) => return Err(failure.into()),
            };
            self.services.store.check_interrupt()?;
            if Instant::now() > deadline || !(access.is_running)()? {
                return Err(error);
            }
            thread::sleep(RETRY_PAUSE);
        }
    }
}

impl ServiceServer for RunningServer {
    fn survey(&self) -> Result<Survey> {
        let mut admin = match self.admin.take() {
            Some(client) => client,
            None => self.connect_as_admin()?,
        };
        let (mut settings, mut databases, is_superuser, is_admin_used): (
            String,
            Vec<String>,
            bool,
            bool,
        ) = select_json(&mut admin, include_str!("../queries/survey.sql"), &[])?;
        if is_superuser {
            let sql = "SELECT to_json(md5(coalesce(string_agg(rolpassword, ' ' ORDER BY rolname), '')))::text FROM pg_authid";
            settings += &select_json::<String>(&mut admin, sql, &[])?;
        }
        // Reading a database takes a while, and this one is mostly there only to connect to.
        if !is_admin_used && self.login.database != "postgres" {
            databases.retain(|name| name != "postgres");
        }
        let identity = ServerId::read(&mut admin)?.into_text();
        Ok(Survey { identity, settings, databases })
    }

    fn save(&self, database: &str) -> Result<SavedState> {
        // This side gets no trial of a rebuild, which the stack can do without: it has the files.
        Postgres.save(&self.working_on(database), Side::Original)
    }

    fn prepare(&self, database: &str, transition: &Transition) -> Result<Prepared> {
        let mut transition = transition.clone();
        transition.side = Side::Sandbox;
        backend::prepare(&Postgres, &self.working_on(database), &transition)
    }

    fn commit(&self, database: &str, staged: &serde_json::Value) -> Result<Committed> {
        backend::commit(&Postgres, &self.working_on(database), backend::parse_staged(staged)?)
    }

    fn undo(&self, database: &str, staged: &serde_json::Value) -> Result<()> {
        backend::undo(&Postgres, &self.working_on(database), &backend::parse_staged(staged)?)
    }

    fn conclude(&self, database: &str, staged: &serde_json::Value) -> Result<Vec<String>> {
        Postgres.conclude(&self.working_on(database), &backend::parse_staged(staged)?)
    }
}
