//! Making a directory from a state that was pulled.
//!
//! The directory may be there already, empty, with a shell in it. So it is not replaced: the tree is
//! built inside it, and then moved up. The name of that tree tells the next try how far this one got.

use std::{
    ffi::OsStr,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, SavedState, text};
use retake_store::{
    Store, create_private_directory, entries_of, fault, remove_tree, sync_directory,
    tree::Attributes,
};

use super::missing_root;
use crate::{
    repositories::snapshot_to_write_out,
    write::{populate, set_root_attributes},
};

const BEING_BUILT: &str = ".retake-pull-building";
const BEING_MOVED: &str = ".retake-pull-moving";

/// Whether `path` is a directory with anything of its own. This first ends a move that was cut short.
pub(super) fn exists(path: &Path) -> Result<bool> {
    if path.symlink_metadata().is_ok() && !path.is_dir() {
        let message = format!("{} is not a directory", text::path(path));
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_path(path)
            .with_hint("Name a directory with `--at`, or a path at which to make one."));
    }
    if path.join(BEING_MOVED).symlink_metadata().is_ok_and(|found| found.is_dir()) {
        move_up(path)?;
    }
    Ok(entries_of(path)?.iter().any(|entry| entry.file_name() != Some(OsStr::new(BEING_BUILT))))
}

pub(super) fn make(store: &Store, path: &Path, state: &SavedState) -> Result<()> {
    let snapshot = snapshot_to_write_out(store, state)?;
    missing_root::create(path)?;
    let building = path.join(BEING_BUILT);
    remove_tree(&building)?;
    create_private_directory(&building)?;
    if let Err(error) = populate(store, &snapshot, &building, None) {
        return remove_tree(&building).and(Err(error));
    }
    // The next try ends a move, and does no more.
    let attributes = &store.tree(snapshot.root)?.attributes;
    set_root_attributes(path, &Attributes { mode: attributes.mode | 0o700, ..attributes.clone() })?;
    fault::point("finish a pulled directory")?;
    fs::rename(&building, path.join(BEING_MOVED)).context("write", path)?;
    move_up(path)?;
    set_root_attributes(path, attributes)?;
    sync_directory(path)
}

fn move_up(path: &Path) -> Result<()> {
    let moving = path.join(BEING_MOVED);
    fs::set_permissions(&moving, Permissions::from_mode(0o700)).context("write", &moving)?;
    for entry in entries_of(&moving)? {
        let target = path.join(entry.file_name().unwrap_or_default());
        fault::point("move a pulled entry")?;
        move_entry(&entry, &target).context("write", &target)?;
    }
    fs::remove_dir(&moving).context("remove", &moving)?;
    sync_directory(path)
}

/// Replaces nothing. A directory that gets another parent must be writable for that moment.
fn move_entry(from: &Path, to: &Path) -> io::Result<()> {
    if to.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let found = from.symlink_metadata()?;
    let mode = found.permissions().mode();
    if !found.is_dir() || mode & 0o200 != 0 {
        return fs::rename(from, to);
    }
    fs::set_permissions(from, Permissions::from_mode(mode | 0o200))?;
    fs::rename(from, to)?;
    fs::set_permissions(to, found.permissions())
}
