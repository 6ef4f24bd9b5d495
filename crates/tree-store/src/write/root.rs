//! The directory that a rewrite works on.

use std::{fs::File, path::PathBuf};

/// The top of a directory that is to be rewritten.
pub struct Root {
    /// The open directory.
    pub directory: File,
    /// What messages call it.
    pub path: PathBuf,
    /// The directory that it is or stands in for, whose surroundings say what git ignores.
    pub original: PathBuf,
    /// A file that names the last rewrite to have begun putting entries in place.
    pub marker: PathBuf,
}
