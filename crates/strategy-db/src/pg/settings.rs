//! Finding out where a URL leads, as psql would: by the URL, then the service file, then the
//! `PG*` variables, then `.pgpass`.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Location, Resource, ResourceKind, Result, Secret, Url, text,
};

use crate::kinds::postgres::PostgresKind;

/// The parameters that are understood, each with its variable.
const PARAMETERS: [(&str, &str); 13] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("dbname", "PGDATABASE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("hostaddr", "PGHOSTADDR"),
];
/// Other parameters mean something to drivers, and are only handed on to programs. But a slip in
/// one of these would leave a connection less safe than was meant, or lead it elsewhere.
const GUARDED: [&str; 5] = ["sslmode", "sslrootcert", "channel_binding", "hostaddr", "dbname"];
/// These ask for checks that retake's own connections would not make, or hold a secret that would
/// be stored and shown with the URL.
const REFUSED: [&str; 10] = [
    "oauth_client_secret",
    "require_auth",
    "requirepeer",
    "requiressl",
    "scram_client_key",
    "scram_server_key",
    "ssl_min_protocol_version",
    "sslcrl",
    "sslcrldir",
    "sslpassword",
];
/// Some drivers take the database's name from this parameter, before the URL's path.
const DATABASE: &str = "database";
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// All that it takes to reach one database, with nothing left to the environment.
#[derive(Clone)]
pub(super) struct Settings {
    scheme: String,
    values: BTreeMap<String, String>,
    /// The URL's parameters as they were typed, each as `key=value`.
    typed: Vec<String>,
    pub(super) secret: Option<Secret>,
}

pub(super) fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message).with_hint(hint)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Settings {
    /// What the URL of `resource` itself says. For a record's resource that is everything.
    pub(super) fn of(resource: &Resource) -> Result<Self> {
        let url = resource
            .location
            .as_address()
            .and_then(Url::parse)
            .filter(|url| PostgresKind.has_url_scheme(&url.scheme));
        let url = url.ok_or_else(|| {
            invalid(
                format!("`{}` is not a PostgreSQL URL", resource.location),
                "Write it as postgres://USER@HOST:PORT/DATABASE.",
            )
        })?;
        let (host, port) = url
            .authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.contains(']'))
            .unwrap_or((&url.authority, ""));
        let parts = [
            ("host", host.trim_matches(['[', ']'])),
            ("port", port),
            ("user", &url.user),
            ("dbname", &url.path),
        ];
        let parameters =
            url.parameters.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let given = parts.into_iter().chain(parameters).filter(|(_, value)| !value.is_empty());
        let mut values: BTreeMap<_, _> =
            given.map(|(key, value)| (Url::decode(key), Url::decode(value))).collect();
        if let Some(name) = values.remove(DATABASE) {
            values.insert("dbname".to_owned(), name);
        }
        let secret = resource.secret.clone();
        Ok(Self { scheme: url.scheme, values, typed: url.parameters, secret })
    }

    /// The URL of `resource`, completed from this process's environment.
    pub(super) fn resolve(resource: &Resource) -> Result<Self> {
        let mut settings = Self::of(resource)?;
        if let Some(service) = settings.values.remove("service").or(variable("PGSERVICE")) {
            settings.add_service(&service)?;
        }
        settings.values.keys().try_for_each(|key| check_parameter(key))?;
        for (key, name) in PARAMETERS {
            settings.default(key, variable(name));
        }
        settings.default("host", settings.get("hostaddr").map(str::to_owned));
        settings.default("port", Some("5432".into()));
        let socket = format!(".s.PGSQL.{}", settings.part("port"));
        let directory = SOCKET_DIRECTORIES
            .into_iter()
            .find(|directory| Path::new(directory).join(&socket).exists());
        settings.default("host", Some(directory.unwrap_or("localhost").into()));
        settings.default("user", whoami::username().ok());
        settings.default("dbname", settings.get("user").map(str::to_owned));
        if settings.part("host").contains(',')
            || settings.part("port").parse::<u16>().is_err()
            || settings.get("user").is_none()
        {
            return Err(invalid(
                format!("`{}` does not name one host, one port and a user", resource.location),
                "Write it as postgres://USER@HOST:PORT/DATABASE.",
            ));
        }
        // A later command may run in another directory.
        for (_, path) in settings.values.iter_mut().filter(|(key, path)| {
            ["sslrootcert", "sslcert", "sslkey"].contains(&key.as_str()) && *path != "system"
        }) {
            *path = std::path::absolute(&path)
                .context("resolve", &path)?
                .to_string_lossy()
                .into_owned();
        }
        settings.secret = settings.secret.take().or_else(|| settings.ambient_secret());
        Ok(settings)
    }

    fn default(&mut self, key: &str, value: Option<String>) {
        if let Some(value) = value {
            self.values.entry(key.to_owned()).or_insert(value);
        }
    }

    fn add_service(&mut self, service: &str) -> Result<()> {
        let path =
            variable("PGSERVICEFILE").map_or_else(|| in_home(".pg_service.conf"), PathBuf::from);
        let file = fs::read_to_string(&path).context("read", &path)?;
        let mut lines =
            file.lines().map(str::trim).skip_while(|line| *line != format!("[{service}]"));
        lines.next().ok_or_else(|| {
            invalid(format!("{} has no service `{service}`", text::path(&path)), "Check its name.")
        })?;
        for (key, value) in lines
            .take_while(|line| !line.starts_with('['))
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.split_once('='))
        {
            match key.trim() {
                "password" => self.secret = self.secret.take().or(Some(Secret::new(value))),
                key => self.default(key, Some(value.trim().to_owned())),
            }
        }
        Ok(())
    }

    /// The password that `PGPASSWORD` or the password file has for this database.
    pub(super) fn ambient_secret(&self) -> Option<Secret> {
        let from_file = || {
            let named = self.get("passfile").map(str::to_owned).or_else(|| variable("PGPASSFILE"));
            let path = named.map_or_else(|| in_home(".pgpass"), PathBuf::from);
            // As for psql, a file that others can read does not count.
            path.metadata().ok().filter(|found| found.permissions().mode() & 0o077 == 0)?;
            let host = self.part("host");
            let hosts = [host, if SOCKET_DIRECTORIES.contains(&host) { "localhost" } else { host }];
            let file = fs::read_to_string(path).ok()?;
            hosts.into_iter().find_map(|host| {
                find_password(
                    &file,
                    [host, self.part("port"), self.part("dbname"), self.part("user")],
                )
            })
        };
        variable("PGPASSWORD").or_else(from_file).map(Secret::new)
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// The `sslmode` in psql's words. Some drivers call it `ssl`, or have other words for it.
    pub(super) fn sslmode(&self) -> Option<&str> {
        match self.get("sslmode").or(self.get("ssl"))? {
            "true" | "1" | "no-verify" => Some("require"),
            "false" | "0" => Some("disable"),
            mode => Some(mode),
        }
    }

    /// The host, port, user or database, which are always known.
    pub(super) fn part(&self, key: &str) -> &str {
        self.get(key).unwrap_or_default()
    }

    /// The URL of a database on the same server, without the password.
    pub(super) fn location(&self, database: &str) -> Location {
        let (mut values, encode) = (self.values.clone(), Url::encode);
        values.retain(|key, _| !["user", "dbname"].contains(&key.as_str()));
        let mut authority = String::new();
        if !self.part("host").starts_with('/') {
            let (host, port) = (
                values.remove("host").unwrap_or_default(),
                values.remove("port").unwrap_or_default(),
            );
            authority = if host.contains(':') {
                format!("[{host}]:{port}")
            } else {
                format!("{}:{port}", encode(&host))
            };
        }
        let parameters = self.parameters(values, database);
        let url = Url {
            scheme: self.scheme.clone(),
            user: encode(self.part("user")),
            secret: None,
            authority,
            path: encode(database),
            parameters,
        };
        Location::Address(url.expose())
    }

    /// `values` as a URL's parameters. Drivers differ in how they read one, so those that were typed
    /// keep their order and their spelling.
    fn parameters(&self, values: BTreeMap<String, String>, database: &str) -> Vec<String> {
        let (mut parameters, mut added) = (Vec::new(), values.clone());
        for pair in &self.typed {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let (key, value) = (Url::decode(key), Url::decode(value));
            let is_completed = PARAMETERS.iter().any(|(known, _)| *known == key);
            if key == DATABASE {
                parameters.push(format!("{key}={}", Url::encode(database)));
            } else if values.get(&key) == Some(&value) {
                parameters.push(pair.clone());
                added.remove(&key);
            } else if !is_completed && key != "service" {
                // It has no value, or is given twice.
                parameters.push(pair.clone());
            }
        }
        for (key, value) in added {
            parameters.push(format!("{key}={}", Url::encode(&value).replace("%2F", "/")));
        }
        parameters
    }

    /// The variables that lead a program to a database on the same server.
    pub(super) fn variables(&self, database: &str) -> BTreeMap<String, String> {
        let set = PARAMETERS
            .iter()
            .filter_map(|(key, name)| Some(((*name).to_owned(), self.get(key)?.to_owned())));
        let sslmode = self.sslmode().map(|mode| ("PGSSLMODE".to_owned(), mode.to_owned()));
        set.chain(sslmode).chain([("PGDATABASE".to_owned(), database.to_owned())]).collect()
    }
}

fn check_parameter(key: &str) -> Result<()> {
    let message = format!("the connection parameter `{}` is not supported", text::escape(key));
    if REFUSED.contains(&key) {
        return Err(invalid(message, "Leave it out of the URL that you give retake."));
    }
    let is_slip = |guarded: &&&str| {
        **guarded != key && strsim::damerau_levenshtein(&key.to_lowercase(), guarded) <= 1
    };
    match GUARDED.iter().find(is_slip) {
        Some(meant) => Err(invalid(message, format!("Did you mean `{meant}`?"))),
        None => Ok(()),
    }
}

pub(super) fn in_home(path: &str) -> PathBuf {
    env::home_dir().unwrap_or_default().join(path)
}

/// The password on the first line of `file` whose other fields match.
fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut characters) = (vec![String::new()], line.chars());
        while let Some(c) = characters.next() {
            match c {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(characters.next().unwrap_or(c)),
                _ => fields.last_mut()?.push(c),
            }
        }
        let matches =
            fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}
