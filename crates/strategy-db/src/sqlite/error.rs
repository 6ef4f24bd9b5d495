//! What went wrong with a database, and what to do about it.

use std::path::Path;

use retake_sandbox_core::{Error, ErrorKind, Result, text};
use rusqlite::ErrorCode;

pub(super) type SqliteResult<T> = Result<T, SqliteError>;

/// A failure that does not name its database yet. [`at`](Self::at) adds that.
#[derive(Debug)]
pub(super) enum SqliteError {
    Engine(rusqlite::Error),
    Other(Error),
}

impl From<rusqlite::Error> for SqliteError {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Engine(cause)
    }
}

impl From<Error> for SqliteError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl SqliteError {
    pub(super) fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Engine(rusqlite::Error::SqlInputError { error, .. }) => Some(error.code),
            Self::Engine(cause) => cause.sqlite_error_code(),
            Self::Other(_) => None,
        }
    }

    pub(super) fn is_corruption(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
    }

    /// Why SQLite cannot work on the database's content, if that is the failure: the content is
    /// corrupt, or needs a function, collation or module that only its application has.
    pub(super) fn obstacle(&self) -> Option<String> {
        match self {
            Self::Engine(cause)
                if self.is_corruption()
                    || matches!(self.code(), Some(ErrorCode::Unknown) | None) =>
            {
                Some(reason(cause))
            }
            _ => None,
        }
    }

    /// The error to report for the database at `path`.
    pub(super) fn at(self, path: &Path) -> Error {
        let code = self.code();
        let name = text::path(path);
        let cause = match self {
            Self::Engine(cause) => cause,
            Self::Other(error) => return error,
        };
        let (kind, message, hint) = match code {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => (
                ErrorKind::Busy,
                format!("{name} is locked by another connection"),
                "End its transaction, then try again. An open `transaction_rollback` plan holds such a lock too.",
            ),
            Some(ErrorCode::NotADatabase) => (
                ErrorKind::Database,
                format!("{name} is not a SQLite database"),
                "An encrypted one can be covered only as a file, by its directory.",
            ),
            Some(ErrorCode::DatabaseCorrupt) => (
                ErrorKind::Database,
                format!("{name} is corrupt"),
                "`sqlite3 FILE .recover` saves what it can. Its directory can be covered as it is.",
            ),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => (
                ErrorKind::Io,
                format!("cannot use {name}"),
                "Check that you may read and write it, and write in its directory.",
            ),
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => (
                ErrorKind::Io,
                format!("cannot use {name}"),
                "Check that there is free space beside it and in $RETAKE_HOME.",
            ),
            _ => (
                ErrorKind::Database,
                format!("SQLite failed on {name}"),
                "`sqlite3 FILE 'PRAGMA integrity_check'` says whether the database is sound.",
            ),
        };
        Error::new(kind, message).with_path(path).with_hint(hint).with_source(reason(&cause))
    }
}

/// SQLite's own words, without the statement.
pub(super) fn reason(cause: &rusqlite::Error) -> String {
    match cause {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}
