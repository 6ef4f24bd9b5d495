//! Saving a database page for page through the backup API. The saved copy is called an image.

use std::{
    fs::{self, File},
    io::ErrorKind as IoKind,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, SavedState, text};
use retake_store::{
    ContentWriter, Cut, Store,
    database::{SIDECAR_SUFFIXES, sidecars},
    tree::Content,
};
use rusqlite::{
    Connection,
    backup::{Backup, StepResult},
    ffi,
};
use serde_json::json;

use super::{
    connection::{open, open_scratch},
    error::{SqliteError, SqliteResult},
};
use crate::files::StateFiles;

/// The one file in the state of a sound database. The state of a missing database has no file.
pub(super) const DATABASE: &str = "database";
/// The file in the state of a database that SQLite cannot open. Such a database is saved byte for
/// byte, with its sidecar files, so that it can be rolled back from.
pub(super) const RAW: &str = "raw";
/// Pages are changed in place, so with chunks of a fixed size a changed row stores at most this
/// much.
const CUT: Cut = Cut::Every(32 << 10);
/// The number of pages that makes one step of a backup copy everything.
pub(super) const ALL_PAGES: i32 = -1;

/// What a saved state holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Image {
    Database(Content),
    Unreadable,
    Absent,
}

impl Image {
    pub(super) fn is_database(self) -> bool {
        matches!(self, Self::Database(_))
    }

    pub(super) fn of(store: &Store, state: &SavedState) -> Result<Self> {
        let files = StateFiles::load(store, state)?;
        Ok(match files.get(DATABASE) {
            Some(content) => Self::Database(content),
            None if files.by_name.is_empty() => Self::Absent,
            None => Self::Unreadable,
        })
    }
}

/// Writes `content` to a new file at `path`.
pub(super) fn write_out(store: &Store, content: Content, path: &Path) -> Result<File> {
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .context("create", path)?;
    store.stream(content, &mut |offset, bytes| {
        file.write_all_at(bytes, offset).context("write", path)
    })?;
    Ok(file)
}

/// The metadata of the file at `path`. If a symlink has taken the place of a directory above it,
/// the file counts as missing.
pub(super) fn find(path: &Path) -> Result<Option<fs::Metadata>> {
    let directory = path.parent().unwrap_or(path);
    let found = match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => {
            return Ok(None);
        }
        _ if directory.canonicalize().is_ok_and(|real| real != directory) => return Ok(None),
        found => found.context("read", path)?,
    };
    if found.is_file() {
        return Ok(Some(found));
    }
    let message = format!(
        "something other than a file has taken the place of the database {}",
        text::path(path)
    );
    Err(Error::new(ErrorKind::Unsupported, message)
        .with_path(path)
        .with_hint("Move it out of the way, then try again."))
}

pub(super) fn save(store: &Store, path: &Path) -> SqliteResult<SavedState> {
    let Some(found) = find(path)? else { return Ok(StateFiles::default().save(&store.batch()?)?) };
    let mut state = match open(path).and_then(|db| save_from(store, &db)) {
        Err(failure) if failure.is_corruption() => save_raw(store, path)?,
        state => state?,
    };
    state.data = json!({"mode": found.mode() & 0o777, "owner": [found.uid(), found.gid()]});
    Ok(state)
}

pub(super) fn save_from(store: &Store, db: &Connection) -> SqliteResult<SavedState> {
    let scratch = store.scratch()?;
    let copy = scratch.path().join(DATABASE);
    let mut target = open_scratch(&copy)?;
    target.execute_batch("PRAGMA journal_mode = OFF")?;
    // Copying in one step gives the database as of one moment.
    backup_step(&Backup::new(db, &mut target)?, ALL_PAGES)?;
    target.close().map_err(|(_, cause)| cause)?;
    Ok(save_files(store, [(DATABASE.to_owned(), copy)])?)
}

fn save_raw(store: &Store, path: &Path) -> Result<SavedState> {
    let sidecars = SIDECAR_SUFFIXES.iter().zip(sidecars(path)).filter(|(_, path)| path.is_file());
    let sidecars = sidecars.map(|(suffix, path)| (format!("{RAW}{suffix}"), path));
    let mut state = save_files(store, sidecars.chain([(RAW.to_owned(), path.to_owned())]))?;
    state
        .not_covered
        .push("its rows: SQLite cannot open it, so it is saved as a plain file".to_owned());
    Ok(state)
}

fn save_files(
    store: &Store,
    files: impl IntoIterator<Item = (String, PathBuf)>,
) -> Result<SavedState> {
    let batch = store.batch()?;
    let mut saved = StateFiles::default();
    for (name, path) in files {
        let file = File::open(&path).context("open", &path)?;
        saved.insert(name, ContentWriter::new(&batch, CUT).copy(file, &path)?);
    }
    saved.save(&batch)
}

/// Copies this many pages. With 0 it only takes the locks.
pub(super) fn backup_step(backup: &Backup, pages: i32) -> SqliteResult<()> {
    match backup.step(pages)? {
        StepResult::Done => Ok(()),
        StepResult::More if pages == 0 => Ok(()),
        _ => Err(SqliteError::Engine(rusqlite::Error::SqliteFailure(
            ffi::Error::new(ffi::SQLITE_BUSY),
            None,
        ))),
    }
}
