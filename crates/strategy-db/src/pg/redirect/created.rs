//! The databases that commands have made beside the sandbox.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Result, SandboxRecord, text};
use retake_store::{entries_of, read_note, write_note};

use super::route::clipped;
use crate::{
    pg::{build::database_exists, server::Server},
    sql::quote,
};

/// The extension of a finished note.
const EXTENSION: &str = "name";

/// It has a note for each name, so that connections need no lock.
fn directory(record: &SandboxRecord) -> PathBuf {
    record.state_dir.join("created")
}

fn note_path(record: &SandboxRecord, name: &[u8]) -> PathBuf {
    let hash = blake3::hash(clipped(name)).to_hex();
    directory(record).join(hash.as_str()).with_extension(EXTENSION)
}

pub(super) fn is_noted(record: &SandboxRecord, name: &[u8]) -> bool {
    note_path(record, name).exists()
}

/// Notes that a command is about to make the database `name`. If that exists already, the
/// statement is going to fail, and the database is somebody else's.
pub(super) fn note(record: &SandboxRecord, name: &str) -> Result<()> {
    // A process may outlive its plan, and there is then nobody to tell.
    if !record.state_dir.exists() || is_noted(record, name.as_bytes()) {
        return Ok(());
    }
    if database_exists(&mut Server::of(record)?.connect_anywhere()?, name)? {
        return Ok(());
    }
    write_note(&note_path(record, name.as_bytes()), &name)
}

fn noted_names(directory: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for path in entries_of(directory)? {
        if path.extension().is_some_and(|extension| extension == EXTENSION) {
            names.extend(read_note::<String>(&path)?);
        }
    }
    names.sort();
    Ok(names)
}

/// A sentence about each noted database that still exists.
pub(in crate::pg) fn leftovers(record: &SandboxRecord) -> Result<Vec<String>> {
    let noted = noted_names(&directory(record))?;
    if noted.is_empty() {
        return Ok(Vec::new());
    }
    let mut client = Server::of(record)?.connect_anywhere()?;
    let mut sentences = Vec::new();
    for name in noted {
        if database_exists(&mut client, &name)? {
            sentences.push(sentence(&record.resource.name, &name));
        }
    }
    Ok(sentences)
}

fn sentence(resource: &str, name: &str) -> String {
    format!(
        "A command created the database {}, which stays on the server of `{resource}`. \
         To remove it: DROP DATABASE {};",
        text::escape(name),
        text::escape(quote(name))
    )
}
