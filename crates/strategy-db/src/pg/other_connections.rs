//! Other programs' connections: finding, naming and ending them.

use std::{
    thread,
    time::{Duration, Instant},
};

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind};

use super::{error::PgResult, server::APPLICATION};

/// How long a connection that is closing may linger on the server.
const LINGER: Duration = Duration::from_millis(500);

/// Some of the connections to one database that are not retake's own.
pub(super) struct OtherConnections(Vec<OtherConnection>);

struct OtherConnection {
    /// The id of its process on the server.
    pid: i32,
    description: String,
}

impl OtherConnections {
    /// All connections to `database` or, if `tables` are given, those that hold a lock on one of
    /// them.
    pub(super) fn find(
        client: &mut Client,
        database: &str,
        tables: Option<&[String]>,
    ) -> PgResult<Self> {
        let sql = "
            SELECT pid, concat_ws(', ', 'process ' || pid, 'user ' || usename, nullif(application_name, ''), 'from ' || host(client_addr))
            FROM pg_stat_activity a WHERE datname = $1 AND usesysid NOTNULL AND pid <> pg_backend_pid() AND application_name <> $2
            AND ($3::text[] ISNULL OR EXISTS (
                SELECT FROM pg_locks l WHERE l.pid = a.pid AND granted AND relation IN (SELECT to_regclass(name) FROM unnest($3) name)))
            ORDER BY pid";
        let start = Instant::now();
        loop {
            let rows = client.query(sql, &[&database, &APPLICATION, &tables])?;
            if rows.is_empty() || start.elapsed() > LINGER || tables.is_some() {
                let connection = |row: &postgres::Row| {
                    Ok(OtherConnection { pid: row.try_get(0)?, description: row.try_get(1)? })
                };
                return Ok(Self(rows.iter().map(connection).collect::<PgResult<_>>()?));
            }
            thread::sleep(LINGER / 10);
        }
    }

    /// The connections that lock a table so that it cannot even be read.
    pub(super) fn blocking_readers(client: &mut Client, database: &str) -> PgResult<Self> {
        let sql = "SELECT pid FROM pg_locks
                   WHERE granted AND locktype = 'relation' AND mode = 'AccessExclusiveLock'";
        let holders = client.query(sql, &[])?;
        let mut others = Self::find(client, database, None)?;
        others.0.retain(|other| holders.iter().any(|row| row.try_get(0).ok() == Some(other.pid)));
        Ok(others)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn terminate(&self, client: &mut Client) -> PgResult<()> {
        let ids: Vec<i32> = self.0.iter().map(|other| other.pid).collect();
        Ok(client
            .execute("SELECT pg_terminate_backend(id) FROM unnest($1::int[]) id", &[&ids])
            .map(drop)?)
    }

    /// The error that names these connections as the reason for a failure.
    pub(super) fn in_the_way(&self, database: &str) -> Error {
        let names: Vec<&str> = self.0.iter().map(|other| other.description.as_str()).collect();
        let names = if names.is_empty() { "they come and go".to_owned() } else { names.join("; ") };
        Error::new(
            ErrorKind::Busy,
            format!("other connections to the database {database} are in the way: {names}"),
        )
        .with_hint("Close them, or have them ended with `--disconnect`.")
    }
}
