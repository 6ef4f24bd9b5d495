//! Opening databases, and preparing a connection for comparing rows.

use std::{path::Path, time::Duration};

use retake_store::database::{immutable_uri, sidecars};
use rusqlite::{
    Connection, OpenFlags,
    backup::{Backup, StepResult},
    config::DbConfig,
    ffi,
    functions::FunctionFlags,
    types::ValueRef,
};

use super::error::SqliteResult;

/// How long to wait for another connection's lock.
const PATIENCE: Duration = Duration::from_secs(5);
/// The number of pages that makes one step of a backup copy everything.
pub(super) const ALL_PAGES: i32 = -1;

/// Opens a database that exists, and that others may be using.
pub(super) fn open(path: &Path) -> SqliteResult<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NOFOLLOW
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let [log, ..] = sidecars(path);
    let has_log = log.exists();
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(PATIENCE)?;
    // A write-ahead log that was there is left as it was found. One that we made is cleared away.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    Ok(db)
}

/// Opens or creates a file that only we know, and that need not survive a crash.
pub(super) fn open_scratch(path: &Path) -> SqliteResult<Connection> {
    let db = Connection::open(path)?;
    db.execute_batch("PRAGMA synchronous = OFF")?;
    Ok(db)
}

/// Opens a copy of a saved state.
pub(super) fn open_saved(path: &Path) -> SqliteResult<Connection> {
    open_read_only(&immutable_uri(path))
}

pub(super) fn open_read_only(uri: &str) -> SqliteResult<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(Connection::open_with_flags(uri, flags)?)
}

pub(super) fn attach_saved(db: &Connection, name: &str, path: &Path) -> SqliteResult<()> {
    attach(db, name, &immutable_uri(path))
}

pub(super) fn attach(db: &Connection, name: &str, uri: &str) -> SqliteResult<()> {
    db.execute(&format!("ATTACH ? AS {name}"), [uri])?;
    Ok(())
}

/// Copies this many pages. With 0 it only takes the locks.
pub(super) fn backup_step(backup: &Backup, pages: i32) -> SqliteResult<()> {
    match backup.step(pages)? {
        StepResult::Done => Ok(()),
        StepResult::More if pages == 0 => Ok(()),
        _ => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), None).into()),
    }
}

/// Readies a connection for comparing and copying rows. Triggers and foreign keys are turned off:
/// a trigger or a cascade would repeat what it has done in the sandbox, on other writers' rows.
pub(super) fn prepare_for_copying(db: &Connection) -> SqliteResult<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    db.execute_batch("PRAGMA temp_store = FILE")?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    Ok(db.create_scalar_function("retake_digest", -1, flags, |arguments| {
        Ok(digest((0..arguments.len()).map(|index| arguments.get_raw(index))))
    })?)
}

/// A hash of the types and the bytes of `values`.
fn digest<'a>(values: impl Iterator<Item = ValueRef<'a>>) -> Vec<u8> {
    let mut hasher = blake3::Hasher::new();
    let mut add = |type_tag: u8, number: u64, bytes: &[u8]| {
        hasher.update(&[type_tag]).update(&number.to_le_bytes()).update(bytes);
    };
    for value in values {
        match value {
            ValueRef::Null => add(0, 0, &[]),
            ValueRef::Integer(number) => add(1, number as u64, &[]),
            ValueRef::Real(number) => add(2, number.to_bits(), &[]),
            ValueRef::Text(bytes) => add(3, bytes.len() as u64, bytes),
            ValueRef::Blob(bytes) => add(4, bytes.len() as u64, bytes),
        }
    }
    hasher.finalize().as_bytes()[..20].to_vec()
}

/// The one whole number that `sql` selects.
pub(super) fn select_number(db: &Connection, sql: &str) -> SqliteResult<i64> {
    Ok(db.query_row(sql, [], |row| row.get::<_, Option<i64>>(0))?.unwrap_or(0))
}
