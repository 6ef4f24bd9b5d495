//! Writing so that the result outlasts a loss of power.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

/// Replaces the file at `path` with `bytes`, atomically. The content is durable when this returns,
/// and the name is after [`sync_directory`].
///
/// A process that is killed meanwhile leaves a file beside it whose name starts with `prefix`.
pub fn replace_file(path: &Path, bytes: &[u8], prefix: &str) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .prefix(prefix)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Makes the entries of the directory at `path` durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
