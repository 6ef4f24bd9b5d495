//! Connecting to a server.

use std::{
    cell::{Cell, RefCell},
    thread,
    time::Duration,
};

use postgres::{
    Client, Config,
    config::{ChannelBinding, SslMode},
    error::SqlState,
};
use retake_sandbox_core::{Error, ErrorKind, Location, Result, SandboxRecord, Secret};
use serde::Deserialize;

use super::{
    error::{PgError, PgResult},
    pg_dump::OWN_PG_DUMP,
    pooler,
    query::{literal, select_json},
    settings::{Settings, invalid},
    tls::{self, Tls},
};

/// The `application_name` of retake's own short-lived connections, which nobody needs to be asked
/// to close.
pub(super) const APPLICATION: &str = "retake";

/// The key in a record's data of the locale for amounts of money. Their text depends on it, so a
/// plan keeps the locale that it began with.
pub(super) const MONETARY_LOCALE: &str = "lc_monetary";

/// The settings of retake's own connections. Whatever the server, the database and the role have
/// set, with these a value has one text form which reads back exactly, and no timeout cuts the work
/// short. Some exist only in later versions.
pub(super) const OWN_SETTINGS: &str = "\
SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET lock_timeout = '10s';
SET search_path = ''; SET standard_conforming_strings = on;
SELECT set_config(name, '0', false) FROM unnest('{transaction_timeout,idle_session_timeout}'::text[]) name
WHERE current_setting(name, true) NOTNULL;
SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = 3;
SET bytea_output = hex; SET xmloption = content; SET array_nulls = on; SET transform_null_equals = off;
SET row_security = off; SET check_function_bodies = off; SET exit_on_error = off;
SET default_transaction_read_only = off; SET default_transaction_isolation = 'read committed';
SET quote_all_identifiers = off; SET synchronous_commit = on; SET client_min_messages = error;
SET jit = off;
";

/// What lies between retake and the server.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Unknown,
    Direct,
    /// A pooler that leaves each client its own process.
    SessionPooler,
}

pub(super) struct Server {
    pub(super) settings: Settings,
    /// The password in use.
    pub(super) secret: RefCell<Option<Secret>>,
    /// The password to try if that one is refused. The plan's may have been changed on the server.
    fallback_secret: RefCell<Option<Secret>>,
    /// The start of the command line of a `pg_dump` that comes with the server. Mostly it is empty.
    pub(super) own_pg_dump: Vec<String>,
    route: Cell<Route>,
    monetary_locale: Option<String>,
}

impl Server {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            secret: settings.secret.clone().into(),
            fallback_secret: None.into(),
            route: Route::Unknown.into(),
            monetary_locale: None,
            own_pg_dump: Vec::new(),
            settings,
        }
    }

    pub(super) fn of(record: &SandboxRecord) -> Result<Self> {
        let settings = Settings::of(&record.resource)?;
        Ok(Self {
            fallback_secret: settings
                .ambient_secret()
                .filter(|fallback_secret| Some(fallback_secret) != settings.secret.as_ref())
                .into(),
            monetary_locale: record.data[MONETARY_LOCALE].as_str().map(str::to_owned),
            own_pg_dump: Vec::deserialize(&record.data[OWN_PG_DUMP]).unwrap_or_default(),
            ..Self::new(settings)
        })
    }

    /// The name of the original database.
    pub(super) fn original(&self) -> &str {
        self.settings.part("dbname")
    }

    /// A connection for retake's own work.
    pub(super) fn connect(&self, database: &str) -> PgResult<Client> {
        let mut client = self.connect_as(database, APPLICATION)?;
        client.batch_execute(OWN_SETTINGS)?;
        if let Some(locale) = &self.monetary_locale {
            client.batch_execute(&format!("SET lc_monetary = {}", literal(locale)))?;
        }
        Ok(client)
    }

    /// A connection from which the original and its clones can be made, renamed and dropped.
    pub(super) fn admin(&self) -> PgResult<Client> {
        match self.original() {
            "postgres" => self.connect("template1"),
            _ => self.connect("postgres").or_else(|failure| match failure {
                PgError::Server(_) => self.connect("template1").map_err(|_| failure),
                PgError::Other(_) => Err(failure),
            }),
        }
    }

    /// A connection for questions about the server as a whole, to any database that takes one.
    pub(super) fn connect_anywhere(&self) -> PgResult<Client> {
        self.admin().or_else(|_| self.connect(self.original()))
    }

    /// Whether the transaction with this id committed. One whose client was cut off may take a
    /// moment to end.
    pub(super) fn has_committed(&self, id: &str) -> PgResult<bool> {
        let mut client = self.connect_anywhere()?;
        let sql = "SELECT to_json(pg_xact_status($1::text::xid8))::text";
        for _ in 0..100 {
            let status: Option<String> = select_json(&mut client, sql, &[&id])?;
            match status.as_deref() {
                Some("in progress") => thread::sleep(Duration::from_millis(100)),
                status => return Ok(status == Some("committed")),
            }
        }
        let message = format!("the server has not ended transaction {id} yet");
        Err(Error::new(ErrorKind::Busy, message).into())
    }

    /// A connection with the settings that any program would get. The first one also finds out
    /// whether a pooler is in between.
    pub(super) fn connect_as(&self, database: &str, application: &str) -> PgResult<Client> {
        if self.route.get() != Route::Unknown {
            return self.log_in(database, application, &self.options_for(application));
        }
        let options = self.settings.part("options");
        let marked = format!("{} {}", self.direct_options(application), pooler::MARKER);
        let mut client = match self.log_in(database, application, marked.trim_start()) {
            Err(failure)
                if failure.is(&[SqlState::PROTOCOL_VIOLATION, SqlState::FEATURE_NOT_SUPPORTED]) =>
            {
                self.log_in(database, application, options)?
            }
            outcome => outcome?,
        };
        if pooler::has_marker(&mut client)? {
            self.route.set(Route::Direct);
            return Ok(client);
        }
        if pooler::shares_processes(&mut client, &mut self.log_in(database, APPLICATION, options)?)?
        {
            return Err(pooler::refusal(&self.settings.location(self.original())).into());
        }
        self.route.set(Route::SessionPooler);
        Ok(client)
    }

    /// The settings to start a connection with. A pooler would refuse any of retake's.
    pub(super) fn options_for(&self, application: &str) -> String {
        match self.route.get() {
            Route::Direct => self.direct_options(application),
            Route::Unknown | Route::SessionPooler => self.settings.part("options").to_owned(),
        }
    }

    /// The settings for a connection without a pooler. retake's own start with no statement
    /// timeout, since a short one would end even the statement that turns it off.
    fn direct_options(&self, application: &str) -> String {
        let given = self.settings.part("options");
        if application == APPLICATION {
            format!("{given} -c statement_timeout=0")
        } else {
            given.to_owned()
        }
    }

    fn log_in(&self, database: &str, application: &str, options: &str) -> PgResult<Client> {
        match self.log_in_once(database, application, options) {
            Err(failure) if failure.is(&[SqlState::INVALID_PASSWORD]) => {
                self.secret.replace(Some(self.fallback_secret.take().ok_or(failure)?));
                self.log_in_once(database, application, options)
            }
            outcome => outcome,
        }
    }

    fn log_in_once(&self, database: &str, application: &str, options: &str) -> PgResult<Client> {
        let Tls { mode, connector } = tls::configure(&self.settings)?;
        let mut config = self.config(database, application, options)?;
        let connected = match config.ssl_mode(mode).connect(connector.clone()) {
            // `prefer` means to go on without TLS if the handshake fails.
            Err(cause) if mode == SslMode::Prefer && cause.to_string().contains("TLS") => {
                config.ssl_mode(SslMode::Disable).connect(connector)
            }
            connected => connected,
        };
        connected.map_err(|cause| connection_failure(&self.settings.location(database), cause))
    }

    /// All that a connection needs, except for TLS.
    fn config(&self, database: &str, application: &str, options: &str) -> Result<Config> {
        let settings = &self.settings;
        let mut config = Config::new();
        let wrong = |key: &str| {
            invalid(
                format!("the connection parameter `{key}` has a wrong value"),
                "See PostgreSQL's manual.",
            )
        };
        let seconds = settings
            .get("connect_timeout")
            .map_or(Ok(10), str::parse)
            .map_err(|_| wrong("connect_timeout"))?;
        config
            .host(settings.part("host"))
            .port(settings.part("port").parse().map_err(|_| wrong("port"))?);
        config.user(settings.part("user")).dbname(database).application_name(application);
        if seconds > 0 {
            config.connect_timeout(Duration::from_secs(seconds));
        }
        if let Some(address) = settings.get("hostaddr") {
            config.hostaddr(address.parse().map_err(|_| wrong("hostaddr"))?);
        }
        if !options.is_empty() {
            config.options(options);
        }
        config.channel_binding(match settings.get("channel_binding") {
            None | Some("prefer") => ChannelBinding::Prefer,
            Some("disable") => ChannelBinding::Disable,
            Some("require") => ChannelBinding::Require,
            Some(_) => return Err(wrong("channel_binding")),
        });
        if let Some(secret) = &*self.secret.borrow() {
            config.password(secret.expose());
        }
        Ok(config)
    }
}

fn connection_failure(place: &Location, cause: postgres::Error) -> PgError {
    if cause.as_db_error().is_some() {
        return PgError::Server(cause);
    }
    if format!("{cause:?}").contains("password missing") {
        return Error::new(ErrorKind::Denied, format!("{place} asks for a password"))
            .with_hint("Give it in the URL, PGPASSWORD or a ~/.pgpass of mode 0600.")
            .into();
    }
    Error::new(ErrorKind::Unavailable, format!("cannot connect to {place}"))
        .with_hint("Check that the server is running, and the host, port and `sslmode`.")
        .with_source(cause)
        .into()
}

/// A function that stops the statement that `client` is running. If that fails, the statement runs
/// to its end, which harms nothing.
pub(super) fn canceller(
    client: &Client,
    tls: tokio_postgres_rustls::MakeRustlsConnect,
) -> impl Fn() + Send + Sync + use<> {
    let token = client.cancel_token();
    move || token.cancel_query(tls.clone()).unwrap_or_default()
}
