//! Cloning or copying a directory that is not in the store, as a cache is.

use std::{fs::File, io, path::Path};

use rayon::prelude::*;
use retake_os::{self as os, fs::FileType};
use retake_sandbox_core::{Error, IoContext, Result};
use retake_store::tree::Attributes;

use super::attributes;
use crate::{
    entries::{open_root, was_replaced},
    rules::CACHE_TAG,
    scan::unreadable::how_to_exclude,
};

/// How the files of a cache are made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duplication {
    /// They share their data with the originals.
    Reflink,
    /// They get data of their own.
    Copy,
    /// Only the cache's tag is copied.
    TagOnly,
}

/// Gives the directory `sandbox` the cache that `original` has at `cache`, durably. The directory
/// that it lies in keeps its time.
pub fn duplicate_cache(
    original: &Path,
    sandbox: &Path,
    cache: &Path,
    how: Duplication,
) -> Result<()> {
    let above = cache.parent().unwrap_or(cache);
    let name = cache.file_name().unwrap_or_default().as_encoded_bytes();
    let full_path = sandbox.join(cache);
    let source =
        os::fs::open_beneath(&open_root(original)?, above).context("open", original.join(above))?;
    let top = open_root(sandbox)?;
    let open_target = || {
        let directory = os::fs::open_directory(os::fs::open_beneath(&top, above)?, b".")?;
        let stat = os::fs::stat(&directory, b"")?;
        attributes::open_to_owner(&directory).map(|()| (directory, stat))
    };
    let (target, before) = open_target().context("create", &full_path)?;
    clone_entry(&source, &target, name, &original.join(cache), cache, how)?;
    let finish = || {
        os::fs::set_mtime(&target, before.mtime)?;
        os::fs::set_mode(&target, before.mode & 0o7777)?;
        if how != Duplication::TagOnly {
            return os::data::sync_filesystem(&target);
        }
        let made = os::fs::open_directory(&target, name)?;
        [&os::fs::open_file(&made, CACHE_TAG)?, &made, &target]
            .into_iter()
            .try_for_each(File::sync_all)
    };
    finish().context("create", &full_path)
}

/// Clones `name` in `source` into `target`, but for mounts and special files. `path` is for
/// messages, and `cache` is where the cache is in its resource.
pub(super) fn clone_entry(
    source: &File,
    target: &File,
    name: &[u8],
    path: &Path,
    cache: &Path,
    how: Duplication,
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
    match make_entry(source, target, name, how) {
        Ok(Some(UnfilledDirectory { from, to, saved })) => {
            let names = match how {
                Duplication::TagOnly => Ok(vec![CACHE_TAG.to_vec()]),
                Duplication::Reflink | Duplication::Copy => os::fs::list(&from),
            };
            match names {
                Ok(names) => names.par_iter().try_for_each(|name| {
                    clone_entry(&from, &to, name, &os::fs::join(path, name), cache, how)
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
fn make_entry(
    source: &File,
    target: &File,
    name: &[u8],
    how: Duplication,
) -> io::Result<Option<UnfilledDirectory>> {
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
            if how == Duplication::Reflink {
                os::data::clone_file(&from, &to)?;
            } else {
                os::data::copy_file(&from, &to, stat.size)?;
            }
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
