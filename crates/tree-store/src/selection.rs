//! Limiting an operation to some paths.

use std::{
    collections::BTreeSet,
    ops::Bound,
    path::{Path, PathBuf},
};

/// Some paths with everything below them; or, if there are none, everything.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a>(Option<&'a BTreeSet<PathBuf>>);

impl<'a> Selection<'a> {
    /// Selects `paths`.
    pub fn new(paths: &'a BTreeSet<PathBuf>) -> Self {
        if paths.is_empty() { Self(None) } else { Self(Some(paths)) }
    }

    /// Whether `path` is selected.
    pub fn includes(self, path: &Path) -> bool {
        self.0.is_none_or(|paths| path.ancestors().any(|ancestor| paths.contains(ancestor)))
    }

    /// Whether `path`, or something below it, was asked for by name.
    pub fn names(self, path: &Path) -> bool {
        let Some(paths) = self.0 else { return false };
        // Paths sort by component, so those below `path` come directly after it.
        let next = paths.range::<Path, _>((Bound::Included(path), Bound::Unbounded)).next();
        next.is_some_and(|selected| selected.starts_with(path))
    }

    /// Whether `path`, or anything below it, is selected.
    pub fn reaches(self, path: &Path) -> bool {
        self.includes(path) || self.names(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::paths;

    #[test]
    fn no_paths_select_everything_and_name_nothing() {
        let none = paths(&[]);
        assert!(Selection::new(&none).includes(Path::new("a/b")));
        assert!(!Selection::new(&none).names(Path::new("a/b")));
    }

    #[test]
    fn a_path_includes_what_is_below_it_and_is_reached_from_above() {
        let selected = paths(&["a.txt", "a/b"]);
        let selection = Selection::new(&selected);
        assert!(selection.includes(Path::new("a/b/c")));
        assert!(!selection.names(Path::new("a/b/c")));
        assert!(!selection.includes(Path::new("a")));
        assert!(selection.reaches(Path::new("a")));
        assert!(!selection.reaches(Path::new("a/bc")));
    }
}
