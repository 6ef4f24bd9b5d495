//! Saving a database page for page through the backup API. The saved copy is called an image.

use std::{
    fs::{self, File},
    io::ErrorKind as IoKind,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Result, SavedState, text};
use retake_store::{
    Batch, ContentWriter, Cut, Store,
    database::{SIDECAR_SUFFIXES, sidecars},
    state_of,
    tree::Content,
};
use rusqlite::Connection;
use serde_json::json;

use super::{
    connection::open,
    error::SqliteResult,
    evidence::Evidence,
    pages::{self, CHUNK_BYTES},
};
use crate::files::StateFiles;

/// The one file in the state of a sound database. The state of a missing database has no file.
pub(super) const DATABASE: &str = "database";
/// The file in the state of a database that SQLite cannot open. Such a database is saved byte for
/// byte, with its sidecar files, so that it can be rolled back from.
pub(super) const RAW: &str = "raw";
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
    let mut state = match save_live(store, path) {
        Err(failure) if failure.is_corruption() => save_raw(store, path)?,
        state => state?,
    };
    state.data = json!({"mode": found.mode() & 0o777, "owner": [found.uid(), found.gid()]});
    Ok(state)
}

/// Saves the database at `path`, unless it is proven to be as it was last saved.
fn save_live(store: &Store, path: &Path) -> SqliteResult<SavedState> {
    let opened = os::clock::file_clock();
    let db = open(path)?;
    let evidence = Evidence::read(&db, path, opened)?;
    let batch = store.batch()?;
    let key = format!("sqlite {path:?}");
    let mut earlier = Vec::new();
    if let Some((snapshot, known)) = batch.recall_with::<Option<Evidence>>(&key)? {
        if evidence.is_some() && evidence == known {
            return Ok(state_of(snapshot));
        }
        earlier = match chunks_of(store, &state_of(snapshot)) {
            // All of it is read anyway, which stores what was lost.
            Err(error) if error.kind() == ErrorKind::Damaged => Vec::new(),
            chunks => chunks?,
        };
    }
    let state = save_pages(&batch, &db, &earlier)?;
    batch.remember_with(&key, state.content[0], &evidence)?;
    Ok(state)
}

fn chunks_of(store: &Store, state: &SavedState) -> Result<Vec<ContentId>> {
    match Image::of(store, state)? {
        Image::Database(content) => store.chunks(content),
        Image::Unreadable | Image::Absent => Ok(Vec::new()),
    }
}

pub(super) fn save_from(store: &Store, db: &Connection) -> SqliteResult<SavedState> {
    save_pages(&store.batch()?, db, &[])
}

fn save_pages(batch: &Batch, db: &Connection, earlier: &[ContentId]) -> SqliteResult<SavedState> {
    let mut files = StateFiles::default();
    files.insert(DATABASE, pages::store(batch, db, earlier)?);
    Ok(files.save(batch)?)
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
        saved.insert(name, ContentWriter::new(&batch, Cut::Every(CHUNK_BYTES)).copy(file, &path)?);
    }
    saved.save(&batch)
}
