//! Filesystems that refuse some names, or take two for one, as those that fold case do.

use std::{fs::File, io, path::Path};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use rustix::{
    fs::{Mode, mkdirat},
    io::Errno,
};

use super::{check::changed_meanwhile, plan::DirectoryEdit, remove::remove};
use crate::sys::{self, filesystems};

/// Fails unless `directory`, which is at `path`, can have the names that `edit` adds to it.
///
/// New entries wait under temporary names, so a bad name would show only once others had been
/// replaced. No rule says which names are bad, so they are tried in a directory of their own.
pub(super) fn try_out(directory: &File, edit: &DirectoryEdit, path: &Path) -> Result<()> {
    let added = edit.replacements.iter().filter(|replacement| replacement.old.is_none());
    let added: Vec<&[u8]> = added.map(|replacement| replacement.name.as_slice()).collect();
    if added.is_empty() || filesystems::takes_any_name(directory).context("read", path)? {
        return Ok(());
    }
    mkdirat(directory, edit.trial.as_slice(), Mode::RWXU).context("write in", path)?;
    let trial = sys::open_directory(directory, &edit.trial).context("write in", path)?;
    for name in &added {
        sys::create_file(&trial, name)
            .map_err(|cause| creation_error("create", &sys::join(path, name), cause))?;
    }
    // FAT drops the dots at the end of a name.
    let made = sys::list(&trial).context("read", path)?;
    if let Some(name) = added.iter().find(|name| !sys::is_listed(&made, name)) {
        return Err(refused_name(&sys::join(path, name)));
    }

    if added.iter().any(|name| sys::stat(directory, name).is_ok()) {
        // That is harmless if the entry which answers to the name is to be removed.
        let removed = edit.replacements.iter().filter(|replacement| replacement.new.is_none());
        let removed: Vec<_> = removed.map(|replacement| replacement.name.clone()).collect();
        for name in sys::list(directory).context("read", path)? {
            if sys::is_listed(&made, &name) {
                return Err(changed_meanwhile(&sys::join(path, &name)));
            }
            if !sys::is_listed(&removed, &name) && sys::stat(&trial, &name).is_ok() {
                return Err(clashing_name(&sys::join(path, &name)));
            }
        }
    }
    drop(trial);
    remove(directory, &edit.trial, path)
}

/// The error for failing to make `path`, in a directory where nothing else is making entries.
pub(super) fn creation_error(action: &str, path: &Path, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    match Errno::from_io_error(&cause) {
        Some(Errno::EXIST) => clashing_name(path),
        // exfat-fuse answers a name with a colon by saying that there is no such file.
        Some(Errno::INVAL | Errno::ILSEQ | Errno::NOENT) => refused_name(path).with_source(cause),
        _ => Error::io(action, path, cause),
    }
}

/// [`creation_error`] for a symlink.
pub(super) fn symlink_error(path: &Path, cause: Errno) -> Error {
    if !matches!(cause, Errno::PERM | Errno::NOSYS | Errno::OPNOTSUPP) {
        return creation_error("create symlink", path, cause);
    }
    let message = format!("{} is a symlink, which its filesystem cannot hold", text::path(path));
    Error::new(ErrorKind::Unsupported, message)
        .with_path(path)
        .with_hint("Remove it, or put a copy in its place, where it was made. Then try again.")
}

fn clashing_name(path: &Path) -> Error {
    let message = format!(
        "{} and another name in its directory differ only in case, \
         which its filesystem cannot tell apart",
        text::path(path)
    );
    Error::new(ErrorKind::Unsupported, message)
        .with_path(path)
        .with_hint("Rename or remove one of the two, then try again.")
}

fn refused_name(path: &Path) -> Error {
    let message = format!("{} has a name that its filesystem does not allow", text::path(path));
    Error::new(ErrorKind::Unsupported, message)
        .with_path(path)
        .with_hint("Rename it where it was made, then try again.")
}
