//! Opening a user's database, and saying what went wrong with it.

use std::{path::Path, time::Duration};

use retake_sandbox_core::{Error, ErrorKind, text};
use retake_tree_store::database::{immutable_uri, sidecars};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, config::DbConfig, functions::FunctionFlags, types::ValueRef,
};

/// How long to wait for another connection's lock.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) type Attempt<T> = Result<T, Fault>;

/// A failure that has not been told yet which database it concerns.
pub(super) enum Fault {
    Engine(rusqlite::Error),
    Other(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Engine(cause)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Fault {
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

    /// Why SQLite cannot work on the content, if that is the failure: it is corrupt, or needs
    /// a function, collation or module that only its application has.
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

    pub(super) fn at(self, path: &Path) -> Error {
        let (code, name) = (self.code(), text::path(path));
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

/// Opens a database that exists, and that others may be using.
pub(super) fn open(path: &Path) -> Attempt<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NOFOLLOW
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let has_log = sidecars(path)[0].exists();
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(PATIENCE)?;
    // A log that was there is left as it was found. One that we made is cleared away.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    Ok(db)
}

/// Opens or creates a file that only we know, and that need not survive a crash.
pub(super) fn open_scratch(path: &Path) -> Attempt<Connection> {
    let db = Connection::open(path)?;
    db.execute_batch("PRAGMA synchronous = OFF")?;
    Ok(db)
}

/// Opens a copy of a saved state.
pub(super) fn open_saved(path: &Path) -> Attempt<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(Connection::open_with_flags(immutable_uri(path), flags)?)
}

pub(super) fn attach_saved(db: &Connection, name: &str, path: &Path) -> Attempt<()> {
    db.execute(&format!("ATTACH ? AS {name}"), [immutable_uri(path)])?;
    Ok(())
}

/// Readies a connection for comparing and copying rows. A trigger or a cascade would repeat
/// what it has done in the sandbox, on other writers' rows.
pub(super) fn make_inert(db: &Connection) -> Attempt<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    db.execute_batch("PRAGMA temp_store = FILE")?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    Ok(db.create_scalar_function("retake_digest", -1, flags, |arguments| {
        let mut hasher = blake3::Hasher::new();
        for index in 0..arguments.len() {
            let (tag, number, bytes): (u8, u64, &[u8]) = match arguments.get_raw(index) {
                ValueRef::Null => (0, 0, &[]),
                ValueRef::Integer(number) => (1, number as u64, &[]),
                ValueRef::Real(number) => (2, number.to_bits(), &[]),
                ValueRef::Text(bytes) => (3, bytes.len() as u64, bytes),
                ValueRef::Blob(bytes) => (4, bytes.len() as u64, bytes),
            };
            hasher.update(&[tag]).update(&number.to_le_bytes()).update(bytes);
        }
        Ok(hasher.finalize().as_bytes()[..20].to_vec())
    })?)
}

/// The one whole number that `sql` selects.
pub(super) fn number(db: &Connection, sql: &str) -> Attempt<i64> {
    Ok(db.query_row(sql, [], |row| row.get::<_, Option<i64>>(0))?.unwrap_or(0))
}
