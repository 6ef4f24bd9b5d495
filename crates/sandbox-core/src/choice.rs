//! Settling the conflicts of a merge one by one.

use std::path::{Path, PathBuf};

use crate::Prefer;

/// What settles one conflict.
#[derive(Clone, Debug)]
pub enum Answer {
    /// This side wins.
    Take(Prefer),
    /// The file gets this content.
    Text(Vec<u8>),
}

/// The answer to the conflict with this path and row.
#[derive(Clone, Debug)]
pub struct Choice {
    /// As in [`Conflict::path`](crate::Conflict::path).
    pub path: PathBuf,
    /// The key of a row. A choice without one counts for every row that has no choice of its own.
    pub row: Option<String>,
    /// The answer.
    pub answer: Answer,
}

/// The answers for one resource. A merge that prefers a side has none.
#[derive(Clone, Debug, Default)]
pub struct Choices(pub Vec<Choice>);

impl Choices {
    /// No answers at all.
    pub const NONE: &Self = &Self(Vec::new());

    fn find(&self, path: &Path, row: Option<&str>) -> Option<&Answer> {
        let path = if path == "" { Path::new(".") } else { path };
        let found = self.0.iter().find(|it| it.path == path && it.row.as_deref() == row);
        found.map(|choice| &choice.answer)
    }

    /// The side that wins at `path`.
    pub fn side(&self, path: impl AsRef<Path>) -> Option<Prefer> {
        match self.find(path.as_ref(), None)? {
            Answer::Take(side) => Some(*side),
            Answer::Text(_) => None,
        }
    }

    /// The side that wins the row of `table` with this key.
    pub fn side_for_row(&self, table: &str, key: &str) -> Option<Prefer> {
        match self.find(Path::new(table), Some(key)) {
            Some(Answer::Take(side)) => Some(*side),
            _ => self.side(table),
        }
    }

    /// The content that the file at `path` is to get.
    pub fn text(&self, path: &Path) -> Option<&[u8]> {
        match self.find(path, None)? {
            Answer::Text(text) => Some(text),
            Answer::Take(_) => None,
        }
    }

    /// Those at or below `directory`, with paths that start there.
    pub fn within(&self, directory: &Path) -> Self {
        let inside = |choice: &Choice| {
            let path = choice.path.strip_prefix(directory).ok()?;
            let path = if path == "" { Path::new(".") } else { path };
            Some(Choice { path: path.to_owned(), ..choice.clone() })
        };
        Self(self.0.iter().filter_map(inside).collect())
    }
}

/// What each side has of a row or a file that is in conflict, for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConflictSides {
    /// What is there now.
    pub present: String,
    /// What is being brought in.
    pub incoming: String,
}

/// The versions of a text file that is in conflict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConflictTexts {
    /// What both sides started from. It is empty if both added the file.
    pub base: Vec<u8>,
    /// What is there now.
    pub present: Vec<u8>,
    /// What is being brought in.
    pub incoming: Vec<u8>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rows_own_choice_comes_before_that_of_its_table() {
        let take = |row: Option<&str>, side| Choice {
            path: "db/users".into(),
            row: row.map(String::from),
            answer: Answer::Take(side),
        };
        let choices =
            Choices(vec![take(None, Prefer::Original), take(Some("id=1"), Prefer::Sandbox)]);
        let inside = choices.within(Path::new("db"));
        assert_eq!(inside.side_for_row("users", "id=1"), Some(Prefer::Sandbox));
        assert_eq!(inside.side_for_row("users", "id=2"), Some(Prefer::Original));
        assert_eq!(inside.side_for_row("orders", "id=1"), None);
        assert_eq!(choices.within(Path::new("db/users")).side(""), Some(Prefer::Original));
    }
}
