//! Who to log in as: the user's choice, or else what the usual images are given at their first start.

use std::process::{Command, Stdio};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, Secret, ServerAccess};

const USERS: [&str; 3] = ["POSTGRES_USER", "POSTGRESQL_USERNAME", "PGUSER"];
const PASSWORDS: [&str; 3] = ["POSTGRES_PASSWORD", "POSTGRESQL_PASSWORD", "PGPASSWORD"];
const DATABASES: [&str; 3] = ["POSTGRES_DB", "POSTGRESQL_DATABASE", "PGDATABASE"];

pub(super) struct Login {
    pub(super) user: String,
    pub(super) password: Option<Secret>,
    /// The database that the service is for. It counts even while it is empty.
    pub(super) database: String,
}

impl Login {
    pub(super) fn of(access: &ServerAccess) -> Result<Self> {
        let own_user = setting(access, USERS)?.unwrap_or("postgres".to_owned());
        let database = setting(access, DATABASES)?.unwrap_or(own_user.clone());
        let (user, password) = match &access.login {
            Some(login) => match login.split_once(':') {
                Some((user, password)) => (user.to_owned(), Some(password.to_owned())),
                None => (login.clone(), setting(access, PASSWORDS)?),
            },
            None => (own_user, setting(access, PASSWORDS)?),
        };
        Ok(Self { user, password: password.map(Secret::new), database })
    }
}

/// The first of the variables `names` that is set, itself or as the path of a file with `_FILE`.
fn setting(access: &ServerAccess, names: [&str; 3]) -> Result<Option<String>> {
    let variable = |name: &str| access.variables.get(name).filter(|value| !value.is_empty());
    for name in names {
        if let Some(value) = variable(name) {
            return Ok(Some(value.clone()));
        }
        let Some(path) = variable(&format!("{name}_FILE")) else { continue };
        let words = (access.entrance)(&[]);
        let mut cat = Command::new(&words[0]);
        cat.args(&words[1..]).args(["cat", "--", path]).stdin(Stdio::null());
        let output = cat.output().context("run", &words[0])?;
        if !output.status.success() {
            return Err(Error::new(ErrorKind::Denied, format!("cannot read its {name}_FILE"))
                .with_source(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
        }
        return Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()));
    }
    Ok(None)
}
