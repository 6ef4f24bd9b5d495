//! Telling whether a connection has a server process to itself.
//!
//! A pooler in transaction mode hands that process on after each transaction, with all that was
//! set in it. retake's settings and pg_dump's would then break the application.

use postgres::{Client, SimpleQueryMessage};
use retake_sandbox_core::{Error, ErrorKind, Location};

use super::error::PgResult;

/// A setting to start a connection with. A pooler refuses it or drops it, so only a direct
/// connection has it.
pub(super) const MARKER: &str = "-c retake.direct=on";
/// How often [`shares_processes`] looks.
const ROUNDS: usize = 4;

/// The first value that `sql` selects. Only simple queries are safe here, since a prepared
/// statement would stay behind in a pooled process.
fn ask(client: &mut Client, sql: &str) -> PgResult<Option<String>> {
    for message in client.simple_query(sql)? {
        if let SimpleQueryMessage::Row(row) = message {
            return Ok(row.try_get(0)?.map(str::to_owned));
        }
    }
    Ok(None)
}

pub(super) fn has_marker(client: &mut Client) -> PgResult<bool> {
    let marker = ask(client, "SELECT pg_catalog.current_setting('retake.direct', true)")?;
    Ok(marker.as_deref() == Some("on"))
}

/// Whether two connections share a process, or one moves between several. A pooler that reuses its
/// latest process does the first, and one that takes turns does the second.
pub(super) fn shares_processes(first: &mut Client, second: &mut Client) -> PgResult<bool> {
    let process = |client: &mut Client| ask(client, "SELECT pg_catalog.pg_backend_pid()");
    let own = process(first)?;
    for _ in 0..ROUNDS {
        if process(first)? != own || process(second)? == own || process(first)? != own {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn refusal(place: &Location) -> Error {
    let message = format!(
        "{place} is a connection pooler in transaction mode, such as PgBouncer, \
         where retake's settings would reach other clients"
    );
    Error::new(ErrorKind::Unavailable, message)
        .with_hint("Give retake the host and port of the PostgreSQL server itself.")
}
