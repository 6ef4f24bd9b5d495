//! How a SQLite database is recognised, and which files belong to it.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{
    IoContext, LocationForm, ResourceKind, ResourceType, Result, SandboxStrategy,
};
use retake_store::database::{immutable_uri, sidecars};
use rusqlite::{Connection, ErrorCode, OpenFlags};

const USUAL_EXTENSIONS: [&str; 3] = ["db", "sqlite", "sqlite3"];

pub(crate) struct SqliteKind;

impl ResourceKind for SqliteKind {
    fn resource_type(&self) -> ResourceType {
        ResourceType::Sqlite
    }

    fn noun(&self) -> Option<&'static str> {
        Some("a SQLite database")
    }

    fn feature(&self, _strategy: &SandboxStrategy) -> Option<&'static str> {
        Some("sqlite")
    }

    fn machine_needs(&self) -> Option<&'static str> {
        Some("nothing more")
    }

    fn location_form(&self) -> LocationForm {
        LocationForm::File
    }

    fn accepts_path(&self, path: &Path) -> Result<bool> {
        Ok(path.is_file() && is_database(path)?)
    }

    /// SQLite takes any file of less than two bytes for an empty database, so the name of such a
    /// file has to say that it is one.
    fn detects_path(&self, path: &Path) -> Result<bool> {
        let is_tiny = path.metadata().is_ok_and(|found| found.len() < 2);
        let has_usual_name =
            USUAL_EXTENSIONS.iter().any(|extension| path.extension() == Some(extension.as_ref()));
        if is_tiny && !has_usual_name {
            return Ok(false);
        }
        self.accepts_path(path)
    }

    fn sidecars(&self, path: &Path) -> Vec<PathBuf> {
        sidecars(path).into()
    }

    fn trouble_without_sidecars(&self) -> Option<&'static str> {
        Some("SQLite could not write its journal")
    }
}

/// Whether the file at `path` is meant as a SQLite database, sound or not. Reading its header
/// without SQLite would drop this process's locks on it.
fn is_database(path: &Path) -> Result<bool> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let read = Connection::open_with_flags(immutable_uri(path), flags)
        .and_then(|connection| connection.execute_batch("PRAGMA schema_version"));
    match read.as_ref().map_err(rusqlite::Error::sqlite_error_code) {
        Err(Some(ErrorCode::NotADatabase)) => Ok(false),
        Err(Some(ErrorCode::CannotOpen)) => File::open(path).map(|_| true).context("read", path),
        _ => Ok(true),
    }
}
