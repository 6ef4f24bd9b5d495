//! Giving a new entry its inode flags, and what else the file that it replaces has.

use std::{fs::File, io};

use super::losses::Loss;
use crate::sys::{self, flags};

/// Adds the `saved` flags to those that `entry` has.
pub(super) fn add_flags(entry: &File, saved: u32) -> io::Result<Vec<Loss>> {
    if saved == 0 {
        return Ok(Vec::new());
    }
    set_flags(entry, saved | flags::get(entry)?)
}

/// Sets all of `wanted` but the protecting flags, with which a write could be neither finished
/// nor taken back.
pub(super) fn set_flags(entry: &File, wanted: u32) -> io::Result<Vec<Loss>> {
    let mut losses = Vec::new();
    let protection = flags::get(entry)? & flags::PROTECTING;
    if wanted & flags::PROTECTING & !protection != 0 {
        losses.push(Loss::Protection);
    }
    if !flags::set(entry, wanted & !flags::PROTECTING | protection)? {
        losses.push(Loss::Flags);
    }
    Ok(losses)
}

/// Gives `new` its `saved` flags, and the flags, project id and label of `replaced`. It must still
/// be empty, since some flags are taken only then.
pub(super) fn from_replaced(new: &File, replaced: &File, saved: u32) -> io::Result<Vec<Loss>> {
    let mut losses = set_flags(new, saved | flags::get(replaced)?)?;

    let project = flags::project(replaced)?;
    if project != 0 {
        // A directory that hands down a project id lets no file with another be renamed in it.
        let inherited = flags::project(new)?;
        if inherited != project && (inherited != 0 || !flags::set_project(new, project)?) {
            losses.push(Loss::Project);
        }
    }

    if let Some(label) = flags::label(replaced)?
        && flags::label(new)?.as_ref() != Some(&label)
        && sys::set_xattr(new, flags::LABEL, Some(&label)).is_err()
    {
        losses.push(Loss::Label);
    }
    Ok(losses)
}
