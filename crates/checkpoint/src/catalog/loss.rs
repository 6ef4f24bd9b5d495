//! Noticing that the catalog has been lost, or has lost its latest writes.
//!
//! Only the catalog says which content is someone's work. An empty or older one looks sound, and a
//! collection would then erase all that it does not know.

use std::{
    fs::{self, File},
    io::ErrorKind as IoKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{create_private_directory, database, entries_of};
use rusqlite::Connection;

/// Fails if the catalog at `path` is missing or empty although `home` has content. It must not be
/// opened then: SQLite would delete its log, which may be all that is left of it.
pub(super) fn require_present(home: &Path, path: &Path) -> Result<()> {
    // The catalog is made before any content, so this order cannot mistake a new store.
    let packs = home.join("store/packs");
    if entries_of(&packs)?.is_empty() {
        return Ok(());
    }
    let problem = match path.metadata() {
        Ok(found) if found.len() == 0 => "is empty",
        Ok(_) if !database::has_schema(path)? => "is empty",
        Ok(_) => return Ok(()),
        Err(error) if error.kind() == IoKind::NotFound => "is missing",
        Err(error) => return Err(Error::io("read", path, error)),
    };
    let message =
        format!("the catalog {} {problem}, but the store has saved work", text::path(path));
    Err(Error::new(ErrorKind::Damaged, message).with_path(path).with_hint(format!(
        "Nothing was erased. `retake repair` brings it back from its copy. \
         To start afresh instead, move {} away.",
        text::path(home)
    )))
}

/// A copy of the catalog's count of writes, kept outside it. It is not synced, so it may lag
/// behind.
fn witness(home: &Path) -> PathBuf {
    home.join("locks/catalog-writes")
}

/// The count is in the header's `application_id`, which takes no table.
pub(super) fn count_of_writes(connection: &Connection) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, "application_id", |row| row.get(0))
}

/// Counts the transaction that `connection` is in, and returns its number.
pub(super) fn count_write(connection: &Connection) -> rusqlite::Result<i32> {
    let count = count_of_writes(connection)?.saturating_add(1);
    connection.pragma_update(None, "application_id", count).map(|()| count)
}

/// Notes that the write with this number is committed.
pub(super) fn witness_write(home: &Path, count: i32) -> Result<()> {
    let path = witness(home);
    create_private_directory(&home.join("locks"))?;
    let file = File::options().write(true).create(true).truncate(false).open(&path);
    file.and_then(|file| file.write_all_at(&count.to_le_bytes(), 0)).context("write", &path)
}

/// The number of the last write that is known to be committed.
pub(super) fn witnessed(home: &Path) -> Result<i32> {
    match fs::read(witness(home)) {
        Ok(bytes) => Ok(bytes.try_into().map_or(0, i32::from_le_bytes)),
        Err(error) if error.kind() == IoKind::NotFound => Ok(0),
        Err(error) => Err(Error::io("read", witness(home), error)),
    }
}

/// Fails if the catalog at `path` lacks writes that were committed to it.
pub(super) fn require_current(home: &Path, path: &Path, connection: &Connection) -> Result<()> {
    let witnessed = witnessed(home)?;
    if count_of_writes(connection).map_err(|cause| database::error(path, cause))? >= witnessed {
        return Ok(());
    }
    let message = format!(
        "the catalog {} is older than the store, and lacks its latest records",
        text::path(path)
    );
    Err(Error::new(ErrorKind::Damaged, message).with_path(path).with_hint(format!(
        "Nothing was erased. `retake repair` brings the latest catalog back from its copy. \
         To go on with this one and give up what it lacks, delete {}.",
        text::path(witness(home))
    )))
}
