//! Putting a saved image back as a whole: through SQLite if there is a database to write to, and
//! otherwise as files.

use std::{
    fs::{self, File, Permissions},
    io::ErrorKind as IoKind,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{Error, IoContext, Result, SavedState};
use retake_store::{
    Store,
    database::{SIDECAR_SUFFIXES, sidecars},
    fault, sync_directory,
};
use retake_tree_store::{DatabaseFile, refuse_open_databases, temporary_name};
use rusqlite::{Connection, backup::Backup};

use super::{
    connection::{ALL_PAGES, backup_step, open, open_saved, select_number},
    error::SqliteResult,
    image::{self, DATABASE, RAW, write_out},
    scratch::ScratchCopy,
};
use crate::{files::StateFiles, versions::Pair};

/// Replaces every page of the database at `path` with those of `states.new`, in one transaction
/// that other connections see like any other. If the database no longer holds `states.old`, nothing
/// is written and this returns false.
pub(super) fn replace_pages(
    store: &Store,
    path: &Path,
    states: Pair<&SavedState>,
    before_commit: &dyn Fn() -> Result<()>,
) -> SqliteResult<bool> {
    let copy = ScratchCopy::of(store, states.new)?;
    let source = open_saved(&copy.path)?;
    let mut db = open(path)?;
    let uses_wal = db.query_row("PRAGMA journal_mode", [], |row| row.get::<_, String>(0))? == "wal";
    let is_unchanged = |db: &Connection| {
        image::save_from(store, db).map(|found| found.content == states.old.content)
    };
    if uses_wal
        && select_number(&db, "PRAGMA page_size")? == select_number(&source, "PRAGMA page_size")?
    {
        let backup = Backup::new(&source, &mut db)?;
        // This takes the write lock, under which another connection can still read.
        backup_step(&backup, 0)?;
        if !is_unchanged(&open(path)?)? {
            return Ok(false);
        }
        before_commit()?;
        backup_step(&backup, ALL_PAGES)?;
        return Ok(true);
    }
    // Here a write lock blocks all other connections, so this one keeps the lock while it reads.
    db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")?;
    if !is_unchanged(&db)? {
        return Ok(false);
    }
    before_commit()?;
    if uses_wal {
        // The page size cannot change in WAL mode.
        db.execute_batch("PRAGMA journal_mode = DELETE")?;
    }
    backup_step(&Backup::new(&source, &mut db)?, ALL_PAGES)?;
    Ok(true)
}

/// The file beside `path` that the write with this `tag` fills before it renames it.
pub(super) fn temporary_path(path: &Path, tag: u64) -> PathBuf {
    path.with_file_name(std::ffi::OsStr::from_bytes(&temporary_name(tag, 0)))
}

pub(super) fn remove_if_present(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(()),
        removed => removed.context("remove", path),
    }
}

/// Replaces the file at `path` and its sidecar files with those of `state`. This is for when there
/// is no sound database to write through, or none to write.
pub(super) fn replace_files(
    store: &Store,
    path: &Path,
    state: &SavedState,
    tag: u64,
) -> Result<()> {
    let files = StateFiles::load(store, state)?;
    let directory = path.parent().unwrap_or(path);
    let found = image::find(path)?;
    if let Some(found) = &found {
        let identity = (found.dev(), found.ino());
        refuse_open_databases(&[DatabaseFile { identity, path: path.to_owned() }])?;
    }
    let main = files.get(DATABASE).or(files.get(RAW));
    if found.is_none() && main.is_none() {
        return Ok(());
    }
    create_parent_directory(path, directory)?;
    let temporary = temporary_path(path, tag);
    let stage = |content| {
        remove_if_present(&temporary)?;
        let file = write_out(store, content, &temporary)?;
        set_attributes(&file, state).and_then(|()| file.sync_all()).context("write", path)
    };
    if let Some(content) = main {
        stage(content)?;
    }
    fault::point("remove a database")?;
    // A database and a log that do not belong together must never meet.
    remove_if_present(path)?;
    for sidecar in sidecars(path) {
        remove_if_present(&sidecar)?;
    }
    if main.is_some() {
        fault::point("put a database in place")?;
        fs::rename(&temporary, path).context("write", path)?;
    }
    for (suffix, sidecar) in SIDECAR_SUFFIXES.iter().zip(sidecars(path)) {
        if let Some(content) = files.get(&format!("{RAW}{suffix}")) {
            stage(content)?;
            fs::rename(&temporary, &sidecar).context("write", &sidecar)?;
        }
    }
    sync_directory(directory)
}

/// Makes `directory`, which is to hold `path`, unless a symlink would lead that elsewhere.
fn create_parent_directory(path: &Path, directory: &Path) -> Result<()> {
    let nearest =
        directory.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(directory);
    if nearest.canonicalize().context("resolve", nearest)? != nearest {
        let cause = std::io::Error::other("a symlink has taken the place of its directory");
        return Err(Error::io("write", path, cause));
    }
    fs::create_dir_all(directory).context("create directory", directory)
}

/// Gives `file` the mode that `state` records and, if this process may, the owner.
fn set_attributes(file: &File, state: &SavedState) -> std::io::Result<()> {
    let as_u32 = |value: &serde_json::Value| value.as_u64().map(|value| value as u32);
    if let Some(uid) = as_u32(&state.data["owner"][0])
        && let Some(gid) = as_u32(&state.data["owner"][1])
        && os::user::may_own(uid, gid)
    {
        fchown(file, Some(uid), Some(gid))?;
    }
    file.set_permissions(Permissions::from_mode(as_u32(&state.data["mode"]).unwrap_or(0o600)))
}
