//! Connecting to a server, and asking it simple things.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use postgres::{
    Client, Config,
    config::{ChannelBinding, SslMode},
    error::SqlState,
};
use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord, Secret};

pub(super) use super::fault::{Attempt, Fault};
use super::{
    pooler,
    session::OWN_SETTINGS,
    settings::{Settings, invalid},
    tls,
};

/// Marks retake's own short-lived connections, which nobody needs to be asked to close.
pub(super) const APPLICATION: &str = "retake";

/// Where a record's data has the locale for amounts of money. Their text depends on it, so a plan
/// keeps the one that it began with.
pub(super) const MONETARY_LOCALE: &str = "lc_monetary";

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
    /// The one to try next, since a plan's may have been changed on the server.
    spare: RefCell<Option<Secret>>,
    route: Cell<Route>,
    monetary_locale: Option<String>,
}

impl Server {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            secret: settings.secret.clone().into(),
            spare: None.into(),
            route: Route::Unknown.into(),
            monetary_locale: None,
            settings,
        }
    }

    pub(super) fn of(record: &SandboxRecord) -> Result<Self> {
        let settings = Settings::of(&record.resource)?;
        Ok(Self {
            spare: settings
                .ambient_secret()
                .filter(|spare| Some(spare) != settings.secret.as_ref())
                .into(),
            monetary_locale: record.data[MONETARY_LOCALE].as_str().map(str::to_owned),
            ..Self::new(settings)
        })
    }

    pub(super) fn original(&self) -> &str {
        self.settings.part("dbname")
    }

    /// A connection for retake's own work.
    pub(super) fn connect(&self, database: &str) -> Attempt<Client> {
        let mut client = self.connect_as(database, APPLICATION)?;
        client.batch_execute(OWN_SETTINGS)?;
        if let Some(locale) = &self.monetary_locale {
            client.batch_execute(&format!("SET lc_monetary = {}", literal(locale)))?;
        }
        Ok(client)
    }

    /// A connection from which the original and its clones can be made, renamed and dropped.
    pub(super) fn admin(&self) -> Attempt<Client> {
        match self.original() {
            "postgres" => self.connect("template1"),
            _ => self.connect("postgres").or_else(|fault| match fault {
                Fault::Server(_) => self.connect("template1").map_err(|_| fault),
                Fault::Other(_) => Err(fault),
            }),
        }
    }

    /// A connection with the settings that any program would get.
    pub(super) fn connect_as(&self, database: &str, application: &str) -> Attempt<Client> {
        if self.route.get() != Route::Unknown {
            return self.log_in(database, application, &self.options_for(application));
        }
        let options = self.settings.part("options");
        let marked = format!("{} {}", self.direct_options(application), pooler::MARKER);
        let mut client = match self.log_in(database, application, marked.trim_start()) {
            Err(fault)
                if fault.is(&[SqlState::PROTOCOL_VIOLATION, SqlState::FEATURE_NOT_SUPPORTED]) =>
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

    /// A short timeout would end even the statement that turns it off.
    fn direct_options(&self, application: &str) -> String {
        let given = self.settings.part("options");
        if application == APPLICATION {
            format!("{given} -c statement_timeout=0")
        } else {
            given.to_owned()
        }
    }

    fn log_in(&self, database: &str, application: &str, options: &str) -> Attempt<Client> {
        match self.attempt(database, application, options) {
            Err(fault) if fault.is(&[SqlState::INVALID_PASSWORD]) => {
                self.secret.replace(Some(self.spare.take().ok_or(fault)?));
                self.attempt(database, application, options)
            }
            outcome => outcome,
        }
    }

    fn attempt(&self, database: &str, application: &str, options: &str) -> Attempt<Client> {
        let (settings, mut config) = (&self.settings, Config::new());
        let (mode, connector) = tls::configure(settings)?;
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
        config
            .user(settings.part("user"))
            .dbname(database)
            .application_name(application)
            .ssl_mode(mode);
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
            Some(_) => return Err(wrong("channel_binding").into()),
        });
        if let Some(secret) = &*self.secret.borrow() {
            config.password(secret.expose());
        }
        let connected = match config.connect(connector.clone()) {
            // That is what `prefer` means.
            Err(cause) if mode == SslMode::Prefer && cause.to_string().contains("TLS") => {
                config.ssl_mode(SslMode::Disable).connect(connector)
            }
            connected => connected,
        };
        connected.map_err(|cause| {
            let (place, lacks_password) =
                (settings.location(database), format!("{cause:?}").contains("password missing"));
            let error = match cause.as_db_error() {
                Some(_) => return Fault::Server(cause),
                None if lacks_password => {
                    Error::new(ErrorKind::Denied, format!("{place} asks for a password"))
                        .with_hint("Give it in the URL, PGPASSWORD or a ~/.pgpass of mode 0600.")
                }
                None => Error::new(ErrorKind::Unavailable, format!("cannot connect to {place}"))
                    .with_hint(
                        "Check that the server is running, and the host, port and `sslmode`.",
                    )
                    .with_source(cause),
            };
            error.into()
        })
    }
}

/// Runs statements that make, change or drop a database.
pub(super) fn alter(admin: &mut Client, sql: &str) -> Attempt<()> {
    retake_tree_store::fault::point("alter a database")?;
    Ok(admin.batch_execute(sql)?)
}

/// Text as a constant for SQL, where a statement takes no parameters.
pub(super) fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

/// The value of a query that selects one piece of JSON as text.
pub(super) fn select_json<T: serde::de::DeserializeOwned>(
    client: &mut Client,
    sql: &str,
    parameters: &[&(dyn postgres::types::ToSql + Sync)],
) -> Attempt<T> {
    let text: Option<String> =
        client.query_opt(sql, parameters)?.map(|row| row.try_get(0)).transpose()?.flatten();
    let unexpected = |cause| {
        Error::new(ErrorKind::Database, "the server's catalog is not as expected")
            .with_source(cause)
    };
    Ok(serde_json::from_str(text.as_deref().unwrap_or("null")).map_err(unexpected)?)
}

/// The values of a query that selects one column of text.
pub(super) fn texts(client: &mut Client, sql: &str) -> Attempt<Vec<String>> {
    Ok(client.query(sql, &[])?.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
}

/// Stops the statement that `client` is running. If that fails it runs to its end, which harms nothing.
pub(super) fn canceller(
    client: &Client,
    tls: tokio_postgres_rustls::MakeRustlsConnect,
) -> impl Fn() + Send + Sync + use<> {
    let token = client.cancel_token();
    move || token.cancel_query(tls.clone()).unwrap_or_default()
}
