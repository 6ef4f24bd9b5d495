//! Merging saved states into a new one, with no sandbox or original involved.
//!
//! This is how several steps, or only some parts of a step, become one ordinary transition.

use std::path::{Path, PathBuf};

use crate::{Conflict, Prefer, SavedState};

/// A request for `present` plus the changes that lead from `base` to `incoming`.
#[derive(Clone, Debug)]
pub struct SavedMerge {
    /// The state that both sides started from.
    pub base: SavedState,
    /// The state that gets the changes.
    pub present: SavedState,
    /// The state whose changes are brought in.
    pub incoming: SavedState,
    /// Who wins where both changed the same thing. `None` reports a conflict.
    pub prefer: Option<Prefer>,
    /// If not empty, only these parts of the changes are brought in.
    pub portions: Vec<Portion>,
}

/// A part of the changes between two states.
#[derive(Clone, Debug)]
pub struct Portion {
    /// A file, a directory or a table, as a [`Change`](crate::Change) names it.
    pub path: PathBuf,
    /// How much of it.
    pub extent: Extent,
}

/// How much of a path a [`Portion`] has.
#[derive(Clone, Debug)]
pub enum Extent {
    /// All that changed at or below it.
    Whole,
    /// The changes that lead from the base's version of a file to this text.
    Text(Vec<u8>),
    /// The rows of a table that have these values of [`ChangedRow::key`](crate::ChangedRow::key).
    Rows(Vec<String>),
}

/// What a [`SavedMerge`] leads to.
#[derive(Debug, Default)]
pub struct MergedState {
    /// It must not be used if there are conflicts.
    pub state: SavedState,
    /// What could not be merged.
    pub conflicts: Vec<Conflict>,
    /// Sentences for the user.
    pub notes: Vec<String>,
}

impl Portion {
    /// All that changed at or below `path`.
    pub fn whole(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), extent: Extent::Whole }
    }
}

impl SavedMerge {
    /// The portions inside `place`, with paths that start there. The list is empty if all of
    /// `place` takes part, and absent if none of it does.
    pub fn portions_within(&self, place: &Path) -> Option<Vec<Portion>> {
        if self.portions.is_empty() || self.portions.iter().any(|it| place.starts_with(&it.path)) {
            return Some(Vec::new());
        }
        let mut inside = Vec::new();
        for portion in &self.portions {
            if let Ok(path) = portion.path.strip_prefix(place) {
                inside.push(Portion { path: path.to_owned(), extent: portion.extent.clone() });
            }
        }
        if inside.is_empty() { None } else { Some(inside) }
    }
}
