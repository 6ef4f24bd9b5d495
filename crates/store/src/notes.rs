//! Small durable files that a sandbox keeps for itself.

use std::{fs, io::ErrorKind as IoKind, path::Path};

use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use serde::{Serialize, de::DeserializeOwned};

use crate::{create_durable_directory, entries_of, fault, remove_tree, sync_directory};

const UNFINISHED_PREFIX: &str = ".retake-note-";

pub(crate) fn is_unfinished(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(UNFINISHED_PREFIX.as_bytes()))
}

/// Removes what killed writers of notes have left in `directory`.
pub fn clear_unfinished_notes(directory: &Path) -> Result<()> {
    entries_of(directory)?
        .iter()
        .filter(|path| is_unfinished(path))
        .try_for_each(|path| remove_tree(path))
}

/// Replaces the file at `path` with `bytes`, atomically and durably.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    fault::point("write a note")?;
    os::durable::replace_file(path, bytes, UNFINISHED_PREFIX).context("write", path)?;
    fault::point("sync a note's directory")?;
    sync_directory(path.parent().unwrap_or(path))
}

/// Stores `value` at `path`, as JSON.
pub fn write_note(path: &Path, value: &impl Serialize) -> Result<()> {
    create_durable_directory(path.parent().unwrap_or(path))?;
    replace_file(path, &serde_json::to_vec(value).context("write", path)?)
}

/// What [`write_note`] stored, if anything.
pub fn read_note<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == IoKind::NotFound => Ok(None),
        bytes => {
            serde_json::from_slice(&bytes.context("read", path)?).map(Some).context("read", path)
        }
    }
}

/// [`read_note`] for one that a sandbox cannot do without.
pub fn require_note<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_note(path)?
        .ok_or_else(|| Error::new(ErrorKind::SandboxLost, format!("{} is gone", text::path(path))))
}
