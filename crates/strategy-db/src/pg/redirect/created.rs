//! The databases that commands have made beside the sandbox.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{IoContext, Result, SandboxRecord, text};
use retake_store::{read_note, write_note};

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

fn note_path(record: &SandboxRecord, name: &str) -> PathBuf {
    let hash = blake3::hash(name.as_bytes()).to_hex();
    directory(record).join(hash.as_str()).with_extension(EXTENSION)
}

pub(super) fn is_noted(record: &SandboxRecord, name: &str) -> bool {
    note_path(record, name).exists()
}

/// Notes that a command is about to make the database `name`. If that exists already, the
/// statement is going to fail, and the database is somebody else's.
pub(super) fn note(record: &SandboxRecord, name: &str) -> Result<()> {
    // A process may outlive its plan, and there is then nobody to tell.
    if !record.state_dir.exists() || is_noted(record, name) {
        return Ok(());
    }
    if database_exists(&mut Server::of(record)?.connect_anywhere()?, name)? {
        return Ok(());
    }
    write_note(&note_path(record, name), &name)
}

fn noted_names(directory: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.context("list", directory)?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let path = entry.context("list", directory)?.path();
        if path.extension().is_some_and(|extension| extension == EXTENSION) {
            names.extend(read_note::<String>(&path)?);
        }
    }
    names.sort();
    Ok(names)
}

/// A sentence about the noted databases that still exist, if there are any.
pub(in crate::pg) fn leftovers(record: &SandboxRecord) -> Result<Vec<String>> {
    let noted = noted_names(&directory(record))?;
    if noted.is_empty() {
        return Ok(Vec::new());
    }
    let mut client = Server::of(record)?.connect_anywhere()?;
    let mut left = Vec::new();
    for name in noted {
        if database_exists(&mut client, &name)? {
            left.push(name);
        }
    }
    Ok(sentence(&record.resource.name, &left).into_iter().collect())
}

fn sentence(resource: &str, names: &[String]) -> Option<String> {
    let (noun, verb, pronoun) = match names {
        [] => return None,
        [_] => ("database", "stays", "it"),
        _ => ("databases", "stay", "them"),
    };
    let drops: Vec<_> =
        names.iter().map(|name| format!("DROP DATABASE {};", quote(name))).collect();
    Some(format!(
        "Commands created the {noun} {}, which {verb} on the server of `{resource}`. \
         To remove {pronoun}: {}",
        text::escape(names.join(", ")),
        text::escape(drops.join(" "))
    ))
}
