//! Making a database from a state that was pulled.

use std::path::Path;

use retake_sandbox_core::{Error, ErrorKind, Result, SavedState, text};
use retake_store::{Store, database::sidecars, object::hash};

use super::{image::Image, restore::replace_files};

pub(super) fn make(store: &Store, path: &Path, state: &SavedState) -> Result<()> {
    if !Image::of(store, state)?.is_database() {
        return Err(Error::new(ErrorKind::NotFound, "it was no sound database in that state")
            .with_hint(
                "Pull an earlier state with `--checkpoint`, or leave it out with `--without`.",
            ));
    }
    // A log may be all that is left of another database.
    if let Some(log) = sidecars(path).iter().find(|file| file.symlink_metadata().is_ok()) {
        let message = format!("{} is in the way of a new database", text::path(log));
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_path(log)
            .with_hint("Move it away, or choose another path."));
    }
    // The next try gets the same temporary name, and so clears away what this one leaves.
    let [a, b, c, d, e, f, g, h, ..] = hash(path.as_os_str().as_encoded_bytes()).0;
    replace_files(store, path, state, u64::from_le_bytes([a, b, c, d, e, f, g, h]))
}
