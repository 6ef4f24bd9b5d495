//! Differences between states.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ConflictSides, ConflictTexts, SavedState};

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It exists only in the later state.
    Added,
    /// It exists in both states, and differs.
    Modified,
    /// It exists only in the earlier state.
    Deleted,
}

/// One file or table that differs between two states.
///
/// A directory is listed only if it is empty or its own attributes changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The name of the resource.
    pub resource: String,
    /// A path relative to the resource's root (`.` for the root), or a table's name.
    pub path: PathBuf,
    /// What happened to it.
    pub kind: ChangeKind,
    /// What a patch of the content would not show, such as `mode 644 -> 755`.
    pub detail: Option<String>,
    /// For a table whose rows were compared, how many differ.
    pub rows: Option<RowCounts>,
    /// Whether it is a file that a tool makes from others, as bytecode is, rather than work.
    pub derived: bool,
}

/// How many rows of a table differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RowCounts {
    /// Rows with a new key.
    pub added: u64,
    /// Rows with the same key and other values. A table without a key has none.
    pub changed: u64,
    /// Rows whose key is gone.
    pub deleted: u64,
}

impl Change {
    /// A change without detail.
    pub fn new(resource: impl Into<String>, path: impl Into<PathBuf>, kind: ChangeKind) -> Self {
        Self {
            resource: resource.into(),
            path: path.into(),
            kind,
            detail: None,
            rows: None,
            derived: false,
        }
    }
}

/// How far two states are apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// They are the same but for timestamps.
    #[default]
    None,
    /// They differ only in derived files and bookkeeping, such as a git index that `git status`
    /// refreshed. That is saved and restored, but `undo` does not stop for it.
    Incidental,
    /// They differ in something that a person did.
    Real,
}

/// What differs between two states of one sandbox.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diff {
    /// The changes worth showing, in path order.
    pub changes: Vec<Change>,
    /// The verdict, which also counts what `changes` hides, such as git's index.
    pub difference: Difference,
    /// Sentences that the user should read along with the changes.
    pub notes: Vec<String>,
}

impl Diff {
    /// Adds what differs in another part of the same states.
    pub fn absorb(&mut self, part: Self) {
        self.changes.extend(part.changes);
        self.notes.extend(part.notes);
        self.difference = self.difference.max(part.difference);
    }
}

/// The content of one [`Change`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Patch {
    /// The hunks of a unified diff, without file headers. Empty if the content is the same.
    Text(Vec<u8>),
    /// Lines for people about a table: its definition and some of its rows. Those that start
    /// with `-` are from the earlier state, and those with `+` from the later.
    Table(String),
    /// Content that is binary or too large to compare by line.
    Binary {
        /// Its size in the earlier state, in bytes.
        old_size: u64,
        /// Its size in the later state, in bytes.
        new_size: u64,
    },
}

/// A path that cannot be merged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict {
    /// The name of the resource.
    pub resource: String,
    /// As in [`Change::path`].
    pub path: PathBuf,
    /// Why, as a lower-case phrase.
    pub reason: String,
    /// The key of the row, if it is about one.
    #[doc(hidden)]
    pub row: Option<String>,
    /// What the two sides have, if it is about one row or one file.
    #[doc(hidden)]
    pub sides: Option<Box<ConflictSides>>,
    /// The versions of a text file. Only an update gives them.
    #[doc(hidden)]
    pub texts: Option<Box<ConflictTexts>>,
}

impl Conflict {
    /// A conflict.
    pub fn new(
        resource: impl Into<String>,
        path: impl Into<PathBuf>,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            resource: resource.into(),
            path: path.into(),
            reason: reason.into(),
            row: None,
            sides: None,
            texts: None,
        }
    }
}

/// One row of a table that differs between two states.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedRow {
    /// Tells it from the table's other rows, in any state. Absent if the table has no key.
    pub key: Option<String>,
    /// The row in the earlier state, if that has it.
    pub old: Option<Vec<Cell>>,
    /// The row in the later state, if that has it.
    pub new: Option<Vec<Cell>>,
}

/// One value of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cell {
    /// The column's name.
    pub column: String,
    /// The value as SQL spells it, safe to print. A long one is cut short, and then ends in `...`.
    pub value: String,
}

impl Cell {
    /// The `value` of `column`.
    #[doc(hidden)]
    pub fn new(column: &str, value: String) -> Self {
        Self { column: column.to_owned(), value }
    }
}

/// Two versions of one file tree that a resource holds.
#[derive(Clone, Debug)]
pub struct TreePair {
    /// What the paths of its changes start with.
    pub place: PathBuf,
    /// The earlier version, as a state that holds just the tree.
    pub from: SavedState,
    /// The later version.
    pub to: SavedState,
}

impl TreePair {
    /// The trees of a resource whose states are nothing but trees.
    pub fn of_root(from: &SavedState, to: &SavedState) -> Self {
        Self { place: PathBuf::new(), from: from.clone(), to: to.clone() }
    }
}
