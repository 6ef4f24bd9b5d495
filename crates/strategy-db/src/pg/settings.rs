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

use super::pgpass::{Login, find_password};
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
/// The parameters in which a typo is an error, since it would leave a connection less safe than was
/// meant, or lead it elsewhere. Unknown parameters mean something to drivers, and are only handed
/// on to programs.
const CHECKED_FOR_TYPOS: [&str; 5] =
    ["sslmode", "sslrootcert", "channel_binding", "hostaddr", "dbname"];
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
    /// The URL's parameters as the user wrote them, each as `key=value`.
    written_parameters: Vec<String>,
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
        Ok(Self { scheme: url.scheme, values, written_parameters: url.parameters, secret })
    }

    /// The URL of `resource`, completed from this process's environment.
    pub(super) fn resolve(resource: &Resource) -> Result<Self> {
        let mut settings = Self::of(resource)?;
        if let Some(service) = settings.values.remove("service").or(variable("PGSERVICE")) {
            settings.add_service(&service)?;
        }
        settings.values.keys().try_for_each(|key| check_parameter(key))?;
        settings.add_defaults();
        if settings.part("host").contains(',')
            || settings.part("port").parse::<u16>().is_err()
            || settings.get("user").is_none()
        {
            return Err(invalid(
                format!("`{}` does not name one host, one port and a user", resource.location),
                "Write it as postgres://USER@HOST:PORT/DATABASE.",
            ));
        }
        settings.make_paths_absolute()?;
        settings.secret = settings.secret.take().or_else(|| settings.ambient_secret());
        Ok(settings)
    }

    /// Fills in what is missing from the `PG*` variables, and then as psql does.
    fn add_defaults(&mut self) {
        for (key, name) in PARAMETERS {
            self.set_default(key, variable(name));
        }
        self.set_default("host", self.get("hostaddr").map(str::to_owned));
        self.set_default("port", Some("5432".into()));
        let socket = format!(".s.PGSQL.{}", self.part("port"));
        let directory = SOCKET_DIRECTORIES
            .into_iter()
            .find(|directory| Path::new(directory).join(&socket).exists());
        self.set_default("host", Some(directory.unwrap_or("localhost").into()));
        self.set_default("user", whoami::username().ok());
        self.set_default("dbname", self.get("user").map(str::to_owned));
    }

    /// A later command may run in another directory.
    fn make_paths_absolute(&mut self) -> Result<()> {
        for (key, path) in &mut self.values {
            if ["sslrootcert", "sslcert", "sslkey"].contains(&key.as_str()) && path != "system" {
                let absolute = std::path::absolute(&path).context("resolve", &path)?;
                *path = absolute.to_string_lossy().into_owned();
            }
        }
        Ok(())
    }

    pub(super) fn set(&mut self, key: &str, value: &str) {
        self.values.insert(key.to_owned(), value.to_owned());
    }

    /// Sets `key` unless it has a value already.
    fn set_default(&mut self, key: &str, value: Option<String>) {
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
                key => self.set_default(key, Some(value.trim().to_owned())),
            }
        }
        Ok(())
    }

    /// The password that `PGPASSWORD` or the password file has for this database.
    pub(super) fn ambient_secret(&self) -> Option<Secret> {
        variable("PGPASSWORD").or_else(|| self.password_from_file()).map(Secret::new)
    }

    fn password_from_file(&self) -> Option<String> {
        let named = self.get("passfile").map(str::to_owned).or_else(|| variable("PGPASSFILE"));
        let path = named.map_or_else(|| in_home(".pgpass"), PathBuf::from);
        // As for psql, a file that others have access to does not count.
        if path.metadata().ok()?.permissions().mode() & 0o077 != 0 {
            return None;
        }
        let file = fs::read_to_string(path).ok()?;
        let login = Login {
            host: self.part("host"),
            port: self.part("port"),
            database: self.part("dbname"),
            user: self.part("user"),
        };
        match find_password(&file, &login) {
            // In this file, `localhost` stands for the usual socket directories too.
            None if SOCKET_DIRECTORIES.contains(&login.host) => {
                find_password(&file, &Login { host: "localhost", ..login })
            }
            found => found,
        }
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

    /// The value of `key`, or an empty one. The host, port, user and database always have a value.
    pub(super) fn part(&self, key: &str) -> &str {
        self.get(key).unwrap_or_default()
    }

    /// The URL of a database on the same server, without the password.
    pub(super) fn location(&self, database: &str) -> Location {
        Location::Address(self.url(database).expose())
    }

    /// The [`location`](Self::location) in its parts.
    pub(super) fn url(&self, database: &str) -> Url {
        let mut values = self.values.clone();
        values.retain(|key, _| !["user", "dbname"].contains(&key.as_str()));
        let mut authority = String::new();
        if !self.part("host").starts_with('/') {
            let host = values.remove("host").unwrap_or_default();
            let port = values.remove("port").unwrap_or_default();
            authority = if host.contains(':') {
                format!("[{host}]:{port}")
            } else {
                format!("{}:{port}", Url::encode(&host))
            };
        }
        let parameters = self.parameters(values, database);
        Url {
            scheme: self.scheme.clone(),
            user: Url::encode(self.part("user")),
            secret: None,
            authority,
            path: Url::encode(database),
            parameters,
        }
    }

    /// `values` as a URL's parameters. Drivers differ in how they read one, so those that the user
    /// wrote keep their order and their spelling.
    fn parameters(&self, values: BTreeMap<String, String>, database: &str) -> Vec<String> {
        let mut parameters = Vec::new();
        let mut added = values.clone();
        for pair in &self.written_parameters {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let key = Url::decode(key);
            let value = Url::decode(value);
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
    let is_typo = |known: &&&str| {
        **known != key && strsim::damerau_levenshtein(&key.to_lowercase(), known) <= 1
    };
    match CHECKED_FOR_TYPOS.iter().find(is_typo) {
        Some(meant) => Err(invalid(message, format!("Did you mean `{meant}`?"))),
        None => Ok(()),
    }
}

pub(super) fn in_home(path: &str) -> PathBuf {
    env::home_dir().unwrap_or_default().join(path)
}

#[cfg(test)]
mod tests {
    use retake_sandbox_core::ResourceType;

    use super::*;

    fn settings(url: &str) -> Settings {
        Settings::of(&Resource::new(ResourceType::Postgres, Location::Address(url.to_owned())))
            .unwrap()
    }

    #[test]
    fn a_url_is_taken_apart_and_decoded() {
        let settings = settings("postgres://me@[::1]:6000/my%20db?sslmode=no-verify");
        assert_eq!(settings.part("host"), "::1");
        assert_eq!(settings.part("port"), "6000");
        assert_eq!(settings.part("dbname"), "my db");
        assert_eq!(settings.sslmode(), Some("require"));
    }

    #[test]
    fn another_databases_url_keeps_the_parameters_as_written_and_has_no_password() {
        let settings = settings("postgresql://me:secret@db:5432/shop?z=%41&database=real&a");
        assert_eq!(settings.part("dbname"), "real");
        assert_eq!(
            settings.location("clone").to_string(),
            "postgresql://me@db:5432/clone?z=%41&database=clone&a"
        );
        assert_eq!(settings.variables("clone")["PGDATABASE"], "clone");
    }

    #[test]
    fn a_typo_in_a_parameter_that_protects_the_connection_is_refused() {
        assert_eq!(check_parameter("sslmdoe").unwrap_err().hint(), "Did you mean `sslmode`?");
        assert!(check_parameter("sslpassword").is_err());
        check_parameter("sslmode").unwrap();
        check_parameter("pool_size").unwrap();
    }
}
