//! SQLite files: opening and checking retake's own.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use rusqlite::{Connection, ErrorCode, config::DbConfig};

use crate::{create_durable_directory, fault, random, sync_directory};

/// What SQLite adds to a database's name for the files that it keeps beside it.
pub const SIDECAR_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// Emptying the log costs three syncs, so it stays from one process to the next. Each has to read
/// it, so it stays short.
const MAX_LOG_BYTES: u64 = 256 << 10;
/// A commit logs whole pages, and nearly every new object lies on a page of its own.
const PAGE_BYTES: u64 = 1024;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Opens the database at `path`, creating it from `schema` if it is new.
///
/// Commits are durable. A file whose format is newer than `version` is refused.
pub fn open(path: &Path, version: u32, schema: &str) -> Result<Connection> {
    let failed = |cause| error(path, cause);
    // SQLite would let everyone read it.
    os::fs::create_without_opening(path).context("create", path)?;
    let connection = Connection::open(path).map_err(failed)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(failed)?;
    let stored_version =
        || connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed);
    let mut found: u32 = stored_version()?;
    connection
        .execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON",
        )
        .map_err(failed)?;
    if found == 0 {
        // Switching to WAL does not wait for other openers, so first openers take turns.
        let directory = path.parent().unwrap_or(Path::new("."));
        let turn = File::open(directory).context("open", directory)?;
        turn.lock().context("lock", directory)?;
        if stored_version()? == 0 {
            let create = format!(
                "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; \
                 BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT"
            );
            connection.execute_batch(&create).map_err(failed)?;
            sync_directory(directory)?;
        }
        found = stored_version()?;
    }
    if found > version {
        let message = format!(
            "{} has format version {found}, and this retake reads up to version {version}",
            text::path(path)
        );
        return Err(Error::new(ErrorKind::NewerFormat, message).with_path(path));
    }
    if log_of(path).metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        // If others are in the way, or the disk is full, the log stays as good as it was.
        connection.busy_timeout(Duration::ZERO).map_err(failed)?;
        connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
        connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    }
    Ok(connection)
}

/// Whether [`open`] would find tables at `path`, rather than make them.
pub fn has_schema(path: &Path) -> Result<bool> {
    // That is the one page of a database whose tables are all still in its log, or were.
    if path.metadata().context("read", path)?.len() > PAGE_BYTES {
        return Ok(true);
    }
    Ok(log_of(path).metadata().is_ok_and(|log| log.len() > 0))
}

/// Gives free pages back, and empties the log, which still has what was deleted.
pub fn shrink(connection: &Connection) -> rusqlite::Result<()> {
    connection
        .prepare("PRAGMA incremental_vacuum")?
        .query_map([], |_| Ok(()))?
        .try_for_each(|row| row)?;
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
}

/// Fails unless every page of the database at `path` is sound.
pub fn check(path: &Path, connection: &Connection) -> Result<()> {
    let verdict =
        connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
    match verdict.map_err(|cause| error(path, cause))? {
        verdict if verdict == "ok" => Ok(()),
        verdict => Err(error(path, rusqlite::Error::ToSqlConversionFailure(verdict.into()))),
    }
}

/// Moves whatever is left of the database at `path` into a new directory beside it, and returns that.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let directory = path.with_file_name(format!("damaged-{:08x}", random()? as u32));
    create_durable_directory(&directory)?;
    // The main file goes last, since a log must not meet the database that takes its place.
    for file in sidecars(path).into_iter().chain([path.to_owned()]) {
        fault::point("set a database aside")?;
        match fs::rename(&file, directory.join(file.file_name().unwrap_or_default())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            moved => moved.context("move", &file)?,
        }
    }
    sync_directory(&directory)?;
    sync_directory(path.parent().unwrap_or(path)).map(|()| directory)
}

/// The paths of the files that SQLite may keep beside the database at `path`.
pub fn sidecars(path: &Path) -> [PathBuf; 3] {
    SIDECAR_SUFFIXES.map(|suffix| [path.as_os_str(), suffix.as_ref()].join(OsStr::new("")).into())
}

/// The write-ahead log of the database at `path`.
fn log_of(path: &Path) -> PathBuf {
    let [log, ..] = sidecars(path);
    log
}

/// Names the file at `path` as one that nothing writes to, so that SQLite takes no lock on it
/// and looks for no journal.
pub fn immutable_uri(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    format!(
        "file:{}?immutable=1&mode=ro",
        bytes.map(|byte| format!("%{byte:02x}")).collect::<String>()
    )
}

/// An error in the database at `path`.
pub fn error(path: &Path, cause: rusqlite::Error) -> Error {
    let kind = match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Busy,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => ErrorKind::Damaged,
        Some(_) => ErrorKind::Io,
    };
    let hint = match kind {
        ErrorKind::Busy => "Another retake is using it. Try again.",
        ErrorKind::Damaged => "Run `retake repair`, or restore it from a backup.",
        _ if cause.sqlite_error_code() == Some(ErrorCode::CannotOpen) => {
            "Check that you may write there, and that `ulimit -n` allows enough open files."
        }
        _ => "Check that its filesystem has free space and that you may write there.",
    };
    Error::new(kind, format!("cannot use {}", text::path(path)))
        .with_path(path)
        .with_hint(hint)
        .with_source(cause.to_string())
}
