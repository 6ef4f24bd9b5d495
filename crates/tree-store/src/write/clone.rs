//! Cloning a directory that is not in the store, as a cache is.

use std::{fs::File, io, path::Path};

use rayon::prelude::*;
use retake_os::{self as os, fs::FileType};
use retake_sandbox_core::{Error, Result};
use retake_store::tree::Attributes;

use super::attributes;
use crate::{entries::was_replaced, scan::unreadable::how_to_exclude};

/// Clones `name` in `source` into `target`, but for mounts and special files. `path` is for
/// messages, and `cache` is where the cache is in its resource.
pub(super) fn clone_entry(
    source: &File,
    target: &File,
    name: &[u8],
    path: &Path,
    cache: &Path,
) -> Result<()> {
    let failed = |cause: io::Error| {
        // Whatever fills the cache may be emptying it too.
        if was_replaced(&cause) {
            return Ok(());
        }
        let is_denied = cause.kind() == io::ErrorKind::PermissionDenied;
        let error = Error::io("clone", path, cause);
        if is_denied {
            return Err(
                error.with_hint(format!("Leave this cache out: {}.", how_to_exclude(cache)))
            );
        }
        Err(error)
    };
    match make_entry(source, target, name) {
        Ok(Some(UnfilledDirectory { from, to, saved })) => {
            match os::fs::list(&from) {
                Ok(names) => names.par_iter().try_for_each(|name| {
                    clone_entry(&from, &to, name, &os::fs::join(path, name), cache)
                })?,
                Err(cause) => failed(cause)?,
            }
            attributes::set(&to, &saved, Some(saved.mtime)).map(drop).or_else(failed)
        }
        Ok(None) => Ok(()),
        Err(cause) => failed(cause),
    }
}

/// A directory that has been made, and whose entries are still to be cloned.
struct UnfilledDirectory {
    from: File,
    to: File,
    /// The attributes that `to` gets once it is full.
    saved: Attributes,
}

/// Makes the entry. If it is a directory, the caller has to fill it.
fn make_entry(source: &File, target: &File, name: &[u8]) -> io::Result<Option<UnfilledDirectory>> {
    let stat = os::fs::stat(source, name)?;
    match stat.file_type() {
        _ if stat.mount_root => {}
        FileType::Directory => {
            let from = os::fs::open_directory(source, name)?;
            let saved = Attributes::new(&stat, os::xattr::all(&from)?);
            os::fs::create_directory(target, name)?;
            let to = os::fs::open_directory(target, name)?;
            return Ok(Some(UnfilledDirectory { from, to, saved }));
        }
        FileType::RegularFile => {
            let from = os::fs::open_file(source, name)?;
            let to = os::fs::create_file(target, name)?;
            os::data::clone_file(&from, &to)?;
            attributes::set(
                &to,
                &Attributes::new(&stat, os::xattr::all(&from)?),
                Some(stat.mtime),
            )?;
        }
        FileType::Symlink => {
            os::fs::create_symlink(target, name, &os::fs::read_symlink(source, name)?)?;
            attributes::set_on_symlink(target, name, (stat.uid, stat.gid), stat.mtime)?;
        }
        _ => {}
    }
    Ok(None)
}
