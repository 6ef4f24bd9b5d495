//! Giving a new entry its inode flags, and what else the file that it replaces has.

use std::{fs::File, io};

use retake_os::{self as os, inode_flags};

use super::losses::Loss;

/// Adds the `saved` flags to those that `entry` has.
pub(super) fn add_flags(entry: &File, saved: u32) -> io::Result<Vec<Loss>> {
    if saved == 0 {
        return Ok(Vec::new());
    }
    set_flags(entry, saved | inode_flags::get(entry)?)
}

/// Sets all of `wanted` but the protecting flags, with which a write could be neither finished
/// nor taken back.
pub(super) fn set_flags(entry: &File, wanted: u32) -> io::Result<Vec<Loss>> {
    let mut losses = Vec::new();
    let protection = inode_flags::get(entry)? & inode_flags::PROTECTING;
    if wanted & inode_flags::PROTECTING & !protection != 0 {
        losses.push(Loss::Protection);
    }
    if !inode_flags::set(entry, wanted & !inode_flags::PROTECTING | protection)? {
        losses.push(Loss::Flags);
    }
    Ok(losses)
}

/// Gives `new` its `saved` flags, and the flags, project id and label of `replaced`. It must still
/// be empty, since some flags are taken only then.
pub(super) fn from_replaced(new: &File, replaced: &File, saved: u32) -> io::Result<Vec<Loss>> {
    let mut losses = set_flags(new, saved | inode_flags::get(replaced)?)?;

    let project = inode_flags::project(replaced)?;
    if project != 0 {
        // A directory that hands down a project id lets no file with another be renamed in it.
        let inherited = inode_flags::project(new)?;
        if inherited != project && (inherited != 0 || !inode_flags::set_project(new, project)?) {
            losses.push(Loss::Project);
        }
    }

    if let Some(label) = inode_flags::label(replaced)?
        && inode_flags::label(new)?.as_ref() != Some(&label)
        && os::xattr::set(new, os::xattr::LABEL, Some(&label)).is_err()
    {
        losses.push(Loss::Label);
    }
    Ok(losses)
}
