//! Listing files, to find what a backend has left behind.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

/// Every path below `directory`, except those below one of `unlisted`. A directory that does not
/// exist has none.
pub(crate) fn paths_below(directory: &Path, unlisted: &[&Path]) -> io::Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    let entries = match fs::read_dir(directory) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(paths),
        Err(error) => return Err(error),
    };
    for entry in entries {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() && !unlisted.contains(&path.as_path()) {
            paths.extend(paths_below(&path, unlisted)?);
        }
        paths.insert(path);
    }
    Ok(paths)
}
