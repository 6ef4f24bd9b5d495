//! Filesystems that refuse some names, or take two for one, as those that fold case do.

use std::{fs::File, io, path::Path};

use retake_os::{self as os, Errno, filesystems};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::remove_entry;

use super::{check::changed_meanwhile, plan::DirectoryEdit};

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
    os::fs::create_directory(directory, &edit.trial).context("write in", path)?;
    let trial = os::fs::open_directory(directory, &edit.trial).context("write in", path)?;
    for name in &added {
        os::fs::create_file(&trial, name)
            .map_err(|cause| creation_error("create", &os::fs::join(path, name), cause))?;
    }
    // FAT drops the dots at the end of a name.
    let made = os::fs::list(&trial).context("read", path)?;
    if let Some(name) = added.iter().find(|name| !os::fs::is_listed(&made, name)) {
        return Err(refused_name(&os::fs::join(path, name)));
    }

    if added.iter().any(|name| os::fs::stat(directory, name).is_ok()) {
        // That is harmless if the entry which answers to the name is to be removed.
        let removed = edit.replacements.iter().filter(|replacement| replacement.new.is_none());
        let removed: Vec<_> = removed.map(|replacement| replacement.name.clone()).collect();
        for name in os::fs::list(directory).context("read", path)? {
            if os::fs::is_listed(&made, &name) {
                return Err(changed_meanwhile(&os::fs::join(path, &name)));
            }
            if !os::fs::is_listed(&removed, &name) && os::fs::stat(&trial, &name).is_ok() {
                return Err(clashing_name(&os::fs::join(path, &name)));
            }
        }
    }
    drop(trial);
    remove_entry(directory, &edit.trial, path)
}

/// The error for failing to make `path`, in a directory where nothing else is making entries.
pub(super) fn creation_error(action: &str, path: &Path, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    match os::errno_of(&cause) {
        Some(Errno::EEXIST) => clashing_name(path),
        // exfat-fuse answers a name with a colon by saying that there is no such file.
        Some(Errno::EINVAL | Errno::EILSEQ | Errno::ENOENT) => {
            refused_name(path).with_source(cause)
        }
        _ => Error::io(action, path, cause),
    }
}

/// [`creation_error`] for a symlink.
pub(super) fn symlink_error(path: &Path, cause: Errno) -> Error {
    if !matches!(cause, Errno::EPERM | Errno::ENOSYS | Errno::EOPNOTSUPP) {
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
