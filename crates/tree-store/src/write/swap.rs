//! Moving one staged entry into place, and back.

use std::{
    fs::File,
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use retake_os::{self as os, Errno};
use retake_sandbox_core::{Error, IoContext, Result, text};
use retake_store::{Store, remove_entry, tree::Node};

use super::{
    check::{changed_meanwhile, fingerprint},
    plan::Replacement,
};

/// What became of the old entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Swapped {
    /// It is under the temporary name, or there was none. [`swap_back`] undoes this.
    Reversibly,
    /// The filesystem could not set it aside, so only the store has it now.
    Irreversibly,
}

/// Puts the new entry in the place of the old, which must be as it was when it was checked.
pub(super) fn swap(directory: &File, replacement: &Replacement, path: &Path) -> Result<Swapped> {
    let Replacement { name, temporary, old, new, expected, .. } = replacement;
    if old.is_some() && fingerprint(directory, name).ok() != *expected {
        return Err(changed_meanwhile(path));
    }
    let outcome = match (old, new) {
        (Some(_), Some(_)) => exchange(directory, replacement),
        (Some(_), None) => os::fs::rename(directory, name, temporary),
        (None, _) => os::fs::rename_new(directory, temporary, name),
    };
    match outcome {
        Ok(()) => {}
        Err(Errno::EEXIST | Errno::ENOENT) => return Err(changed_meanwhile(path)),
        // NFS and FUSE lack these kinds of rename, and overlayfs cannot rename a lower directory.
        Err(Errno::EINVAL | Errno::EOPNOTSUPP | Errno::EXDEV) => {
            return overwrite(directory, replacement, path);
        }
        Err(error) => return Err(Error::io("replace", path, error)),
    }
    Ok(Swapped::Reversibly)
}

fn involves_directory(Replacement { old, new, .. }: &Replacement) -> bool {
    old.iter().chain(new).any(|node| node.as_directory().is_some())
}

/// Exchanges the entry with the temporary one. Where that takes three renames, it is done only for
/// a directory, which no single rename can replace or be replaced by.
fn exchange(directory: &File, replacement: &Replacement) -> Result<(), Errno> {
    let Replacement { name, temporary, spare, .. } = replacement;
    match os::fs::exchange(directory, temporary, name) {
        Err(Errno::EINVAL | Errno::EOPNOTSUPP) if involves_directory(replacement) => {}
        outcome => return outcome,
    }
    let rename = |from: &[u8], to: &[u8]| os::fs::rename(directory, from, to);
    rename(name, spare)?;
    if let Err(error) = rename(temporary, name) {
        return rename(spare, name).and(Err(error));
    }
    rename(spare, temporary)
}

/// Ends an [`exchange`] that was cut short between its renames, one way or the other.
pub(super) fn settle_exchange(directory: &File, replacement: &Replacement) -> io::Result<()> {
    let Replacement { name, temporary, spare, .. } = replacement;
    let exists = |name: &[u8]| match os::fs::stat(directory, name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    };
    if !involves_directory(replacement) || !exists(spare)? {
        return Ok(());
    }
    let place = if exists(name)? { temporary } else { name };
    if exists(place)? {
        // Someone has put something else under the name since. What was set aside is saved.
        return remove_entry(directory, spare, &os::fs::join(Path::new(""), spare))
            .map_err(io::Error::other);
    }
    Ok(os::fs::rename(directory, spare, place)?)
}

/// Fails if the old entry was written to before it left its place, or since by a program that
/// has it open. Looking when no name leads to it any more leaves no gap for a write.
pub(super) fn confirm(
    store: &Store,
    directory: &File,
    Replacement { temporary, old, expected, .. }: &Replacement,
    path: &Path,
    deadline: Instant,
) -> Result<()> {
    let file = match old {
        Some(Node::File(_)) => os::fs::open_file(directory, temporary).ok(),
        _ => None,
    };
    loop {
        let has_writer = file.as_ref().is_some_and(|file| os::data::has_writer(file) == Some(true));
        if old.is_some() && fingerprint(directory, temporary).ok() != *expected {
            return Err(changed_meanwhile(path));
        } else if !has_writer {
            return Ok(());
        } else if Instant::now() > deadline {
            let path = text::path(path);
            store.notice(&format!("A program has the former {path} open. What it writes there from now on is lost, so restart it."));
            return Ok(());
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Replaces the entry with plain calls, where the filesystem cannot set the old one aside.
fn overwrite(directory: &File, replacement: &Replacement, path: &Path) -> Result<Swapped> {
    let Replacement { name, temporary, old, new, expected, .. } = replacement;
    let found = match fingerprint(directory, name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        found => Some(found.context("read", path)?),
    };
    if found != *expected {
        return Err(changed_meanwhile(path));
    }
    if old.is_some() && (new.is_none() || involves_directory(replacement)) {
        remove_entry(directory, name, path)?;
    }
    if new.is_some() {
        os::fs::rename(directory, temporary, name).context("replace", path)?;
    }
    Ok(if old.is_some() { Swapped::Irreversibly } else { Swapped::Reversibly })
}

/// Undoes a reversible [`swap`].
pub(super) fn swap_back(directory: &File, replacement: &Replacement) -> Result<(), Errno> {
    let Replacement { name, temporary, old, new, .. } = replacement;
    match (old, new) {
        (Some(_), Some(_)) => exchange(directory, replacement),
        (Some(_), None) => put_back_removed(directory, replacement),
        (None, _) => os::fs::rename(directory, name, temporary),
    }
}

/// Someone may have made a new entry under the name since, which a plain rename would destroy.
fn put_back_removed(directory: &File, replacement: &Replacement) -> Result<(), Errno> {
    let Replacement { name, temporary, .. } = replacement;
    let outcome = match os::fs::rename_new(directory, temporary, name) {
        outcome @ (Ok(()) | Err(Errno::EEXIST)) => outcome,
        // NFS and FUSE lack this kind of rename, and its refusal may be the very failure that is
        // being undone. A plain rename took the entry away, so one can bring it back, after a
        // look at the name.
        Err(_) => match os::fs::has_entry(directory, name) {
            Ok(false) => os::fs::rename(directory, temporary, name),
            Ok(true) => Err(Errno::EEXIST),
            Err(error) => Err(error),
        },
    };
    match outcome {
        // Undoing the transition merges the old directory's entries into the new one.
        Err(Errno::EEXIST) if involves_directory(replacement) => Ok(()),
        // Cleaning up rescues the new entry from under the temporary name.
        Err(Errno::EEXIST) => os::fs::exchange(directory, temporary, name),
        outcome => outcome,
    }
}
