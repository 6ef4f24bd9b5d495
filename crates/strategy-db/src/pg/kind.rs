//! How a PostgreSQL database is named, and how commands are led to its sandbox.

use std::ffi::OsStr;

use retake_sandbox_core::{
    Error, ErrorKind, ResourceKind, ResourceType, Result, SandboxRecord, SandboxStrategy, Url,
    Variable,
};

pub(crate) struct PostgresKind;

impl ResourceKind for PostgresKind {
    fn resource_type(&self) -> ResourceType {
        ResourceType::Postgres
    }

    fn feature(&self, _strategy: &SandboxStrategy) -> Option<&'static str> {
        Some("postgres")
    }

    fn machine_needs(&self) -> Option<&'static str> {
        Some("pg_dump, PostgreSQL 13, and a role with CREATEDB")
    }

    /// Frameworks have names of their own for it.
    fn url_schemes(&self) -> &'static [&'static str] {
        &["postgres", "postgresql", "postgis", "pgsql", "psql", "timescale", "timescaledb"]
    }

    /// A database's name alone stands for that database on the default server.
    fn complete_address(&self, written: String) -> Result<String> {
        if written.contains("://") {
            return Ok(written);
        }
        if written.contains(['=', '@', ':']) {
            // It may hold a password, so it is not repeated.
            let message = "a PostgreSQL resource is neither a URL nor a database's name";
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("Write it as postgres://USER@HOST:PORT/DATABASE."));
        }
        Ok(format!("postgres:///{}", Url::encode(&written)))
    }

    fn command_variables(&self, record: &SandboxRecord, location: &OsStr) -> Vec<Variable> {
        let mut variables = vec![
            // These two would win over the variables that lead to the sandbox.
            Variable::Remove("PGSERVICE"),
            Variable::Remove("PGHOSTADDR"),
            Variable::Set("DATABASE_URL", location.to_owned()),
        ];
        if let Some(secret) = &record.resource.secret {
            variables.push(Variable::Set("PGPASSWORD", secret.expose().into()));
        }
        variables
    }

    /// A savepoint saves no rows, so nothing holds the state from before the commit.
    fn why_apply_is_final(&self, strategy: &SandboxStrategy) -> Option<&'static str> {
        match strategy {
            SandboxStrategy::TransactionRollback => Some("A PostgreSQL transaction has committed"),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_framework_may_add_its_driver_to_the_scheme() {
        assert!(PostgresKind.has_url_scheme("postgresql+psycopg"));
        assert!(PostgresKind.has_url_scheme("postgis"));
        assert!(!PostgresKind.has_url_scheme("mysql+postgres"));
    }

    #[test]
    fn a_bare_name_becomes_a_url_on_the_default_server() {
        assert_eq!(PostgresKind.complete_address("my db".into()).unwrap(), "postgres:///my%20db");
    }

    #[test]
    fn keywords_are_refused_without_being_repeated() {
        let error = PostgresKind.complete_address("password=hunter2".into()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(!error.describe().contains("hunter2"));
    }
}
