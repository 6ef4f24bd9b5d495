//! Bringing a lost or damaged catalog back from its copy.

use std::{
    fs,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{create_private_directory, database, fault, remove_tree, sync_directory};
use rusqlite::Connection;

use super::{
    connection::{self, FORMAT_VERSION, SCHEMA},
    copy, loss,
};

/// A catalog that was brought back.
pub(crate) struct Restored {
    /// The directory that has what was left of the former one, if anything was.
    pub(crate) remains: Option<PathBuf>,
    /// How many of the latest writes the copy is known to lack.
    pub(crate) lost_writes: u32,
}

/// Does nothing if the catalog in `home` is sound. Nobody may be using it.
pub(crate) fn restore_if_lost(home: &Path) -> Result<Option<Restored>> {
    let path = connection::path(home);
    let checked = connection::open_checked(home).and_then(|db| database::check(&path, &db));
    let damage = match checked {
        Err(error) if error.kind() == ErrorKind::Damaged => error,
        checked => return checked.map(|()| None),
    };
    let writes = copy::read(home)?;
    let Some(count) = writes.last().map(|write| write.count) else {
        return Err(without_copy(home, &damage));
    };

    let directory = home.join("cache/restored-catalog");
    remove_tree(&directory)?;
    create_private_directory(&directory)?;
    let fresh = directory.join("catalog.db");
    let db = database::open(&fresh, FORMAT_VERSION, SCHEMA)?;
    fill(&db, &writes, count).map_err(|cause| database::error(&fresh, cause))?;
    database::check(&fresh, &db)?;
    drop(db);

    let has_remains = database::sidecars(&path).iter().chain([&path]).any(|file| file.exists());
    let remains = if has_remains { Some(database::set_aside(&path)?) } else { None };
    let lost_writes = (loss::witnessed(home)?.saturating_sub(count)).max(0) as u32;
    fault::point("put the catalog in place")?;
    fs::rename(&fresh, &path).context("write", &path)?;
    sync_directory(home)?;
    loss::witness_write(home, count)?;
    remove_tree(&directory)?;
    Ok(Some(Restored { remains, lost_writes }))
}

/// Leaves all of it in the database's main file.
fn fill(db: &Connection, writes: &[copy::Write], count: i32) -> rusqlite::Result<()> {
    // Replacing a plan's row must not delete its checkpoints.
    db.execute_batch("PRAGMA foreign_keys = OFF; BEGIN")?;
    writes.iter().try_for_each(|write| write.replay(db))?;
    db.pragma_update(None, "application_id", count)?;
    db.execute_batch("COMMIT")?;
    database::shrink(db)
}

fn without_copy(home: &Path, damage: &Error) -> Error {
    let message = format!(
        "{}, and {} has no copy of it that can be read",
        damage.describe(),
        text::path(copy::path(home))
    );
    Error::new(ErrorKind::Damaged, message).with_hint(format!(
        "Nothing was changed. Restore the catalog from a backup, with its `-wal` file. \
         Or move {} away, and get pushed plans back with `retake plan pull`.",
        text::path(home)
    ))
}
