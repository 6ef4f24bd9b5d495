//! What a pull asks a backend to make.

use std::path::PathBuf;

use crate::{Resource, SavedState};

/// A request to [`Backend::make_original`](crate::Backend::make_original).
#[derive(Clone, Debug)]
pub struct NewOriginal {
    /// What to make, and where.
    pub resource: Resource,
    /// What it is to hold. This comes from a remote, and names no place that may be written.
    pub state: SavedState,
    /// Other states of the resource, which may say more about how it was set up.
    pub other_states: Vec<SavedState>,
    /// The plan's directories.
    pub directories: Vec<MovedDirectory>,
}

/// A directory of a pulled plan.
#[derive(Clone, Debug)]
pub struct MovedDirectory {
    /// Its path on the machine that first had it.
    pub from: PathBuf,
    /// Its path here.
    pub to: PathBuf,
}
