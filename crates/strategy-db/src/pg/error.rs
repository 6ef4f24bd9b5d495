//! What went wrong on a server, and what to do about it.

use std::io;

use postgres::error::SqlState;
use retake_sandbox_core::{Error, ErrorKind, Result};

pub(super) type PgResult<T> = Result<T, PgError>;

/// A failure that keeps the server's error code, so that callers can react to it.
#[derive(Debug)]
pub(super) enum PgError {
    Server(postgres::Error),
    Other(Error),
}

impl From<postgres::Error> for PgError {
    fn from(cause: postgres::Error) -> Self {
        Self::Server(cause)
    }
}

impl From<Error> for PgError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// The streams of the server and of the store wrap their own errors in `io::Error`, so this unwraps
/// them.
impl From<io::Error> for PgError {
    fn from(error: io::Error) -> Self {
        match error.downcast().map_err(io::Error::downcast) {
            Ok(cause) => Self::Server(cause),
            Err(Ok(error)) => Self::Other(error),
            Err(Err(cause)) => Self::Other(
                Error::new(ErrorKind::Io, "cannot move a database's rows").with_source(cause),
            ),
        }
    }
}

impl PgError {
    pub(super) fn is(&self, states: &[SqlState]) -> bool {
        matches!(self, Self::Server(cause) if cause.code().is_some_and(|code| states.contains(code)))
    }

    /// The kind of an error that is retake's own, and not the server's.
    pub(super) fn own_kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Server(_) => None,
            Self::Other(error) => Some(error.kind()),
        }
    }

    /// Whether a wait for a lock timed out, or ended in a deadlock.
    pub(super) fn is_lock(&self) -> bool {
        self.is(&[SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED])
    }
}

impl From<PgError> for Error {
    fn from(failure: PgError) -> Self {
        let is_busy = failure.is_lock()
            || failure.is(&[SqlState::OBJECT_IN_USE, SqlState::TOO_MANY_CONNECTIONS]);
        let cause = match failure {
            PgError::Server(cause) => cause,
            PgError::Other(error) => return error,
        };
        let Some(refusal) = cause.as_db_error() else {
            return Self::new(ErrorKind::Io, "the connection to PostgreSQL failed")
                .with_hint("Check that the server is running, then try again.")
                .with_source(cause);
        };
        let (kind, hint) = match refusal.code() {
            _ if is_busy => {
                (ErrorKind::Busy, "Wait for the other connection's work to end, then try again.")
            }
            &SqlState::INSUFFICIENT_PRIVILEGE if refusal.message().contains("row-level") => (
                ErrorKind::Denied,
                "Every row must be saved, so connect as the table's owner or a role that has BYPASSRLS.",
            ),
            &SqlState::INSUFFICIENT_PRIVILEGE => (
                ErrorKind::Denied,
                "Connect as the owner of the database and its tables, or have that privilege granted.",
            ),
            code if code.code().starts_with("28") => (
                ErrorKind::Denied,
                "Check the user and pg_hba.conf. The password comes from the URL, PGPASSWORD or ~/.pgpass.",
            ),
            &SqlState::INVALID_CATALOG_NAME => {
                (ErrorKind::NotFound, "`psql --list` shows the server's databases.")
            }
            &SqlState::CHARACTER_NOT_IN_REPERTOIRE | &SqlState::UNTRANSLATABLE_CHARACTER => (
                ErrorKind::Database,
                "Names and the results of `plan sql` must be UTF-8. Rename the object, or select the value with convert_to(VALUE, 'SQL_ASCII').",
            ),
            _ => (ErrorKind::Database, refusal.hint().unwrap_or_else(|| hint_for(refusal.code()))),
        };
        let detail = refusal.detail().map(|detail| format!(" ({})", detail.trim_end_matches('.')));
        Self::new(
            kind,
            format!("PostgreSQL says: {}{}", refusal.message(), detail.unwrap_or_default()),
        )
        .with_hint(hint)
    }
}

/// Whether a constraint refused a row, or its expression failed on one.
pub(super) fn is_about_rows(failure: &PgError) -> bool {
    let PgError::Server(cause) = failure else { return false };
    let class = cause.code().and_then(|code| code.code().get(..2));
    // Cardinality, data, integrity, routines, names that a function uses, and PL/pgSQL's RAISE.
    matches!(class, Some("21" | "22" | "23" | "2F" | "38" | "39" | "42" | "P0"))
}

/// For an error to which the server adds no hint, by the class of its code.
fn hint_for(code: &SqlState) -> &'static str {
    match code.code().get(..2) {
        Some("22" | "23") => "Correct the values, or the constraint that refuses them.",
        Some("42") => "Check the statement, and that all that it names exists.",
        Some("53" | "54") => "Give the server more room: disk space, memory or a higher limit.",
        _ => "The server's log has the statement that failed.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_the_store_passes_through_a_stream_unchanged() {
        let wrapped = io::Error::other(Error::new(ErrorKind::Damaged, "a chunk is missing"));
        let error = Error::from(PgError::from(wrapped));
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert_eq!(error.to_string(), "a chunk is missing");
    }

    #[test]
    fn a_broken_stream_is_an_error_of_input_and_output() {
        let error = Error::from(PgError::from(io::Error::from(io::ErrorKind::BrokenPipe)));
        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(error.describe(), "cannot move a database's rows: broken pipe");
    }
}
