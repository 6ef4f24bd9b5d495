//! Cloning a directory that is not in the store, as a cache is.

use std::{fs::File, io, path::Path};

use rayon::prelude::*;
use retake_sandbox_core::{Error, Result};
use rustix::fs::{self, FileType, Mode};

use super::attributes;
use crate::{
    scan::{leaf::was_replaced, unreadable::how_to_exclude},
    sys,
    tree::Attributes,
};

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
    match start(source, target, name) {
        Ok(Some((from, to, saved))) => {
            match sys::list(&from) {
                Ok(names) => names.par_iter().try_for_each(|name| {
                    clone_entry(&from, &to, name, &sys::join(path, name), cache)
                })?,
                Err(cause) => failed(cause)?,
            }
            attributes::set(&to, &saved, Some(saved.mtime)).map(drop).or_else(failed)
        }
        Ok(None) => Ok(()),
        Err(cause) => failed(cause),
    }
}

/// Makes the entry. For a directory, returns both sides and the attributes still to be set.
fn start(
    source: &File,
    target: &File,
    name: &[u8],
) -> io::Result<Option<(File, File, Attributes)>> {
    let stat = sys::stat(source, name)?;
    match stat.file_type() {
        _ if stat.mount_root => {}
        FileType::Directory => {
            let from = sys::open_directory(source, name)?;
            let saved = Attributes::new(&stat, sys::xattrs(&from)?);
            fs::mkdirat(target, name, Mode::RWXU)?;
            return Ok(Some((from, sys::open_directory(target, name)?, saved)));
        }
        FileType::RegularFile => {
            let (from, to) = (sys::open_file(source, name)?, sys::create_file(target, name)?);
            sys::clone_file(&from, &to)?;
            attributes::set(&to, &Attributes::new(&stat, sys::xattrs(&from)?), Some(stat.mtime))?;
        }
        FileType::Symlink => {
            fs::symlinkat(fs::readlinkat(source, name, Vec::new())?, target, name)?;
            attributes::set_on_symlink(target, name, (stat.uid, stat.gid), stat.mtime)?;
        }
        _ => {}
    }
    Ok(None)
}
