//! The paths that a transition is limited to.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Error, ErrorKind, Result, text};

use crate::compose::layout::Layout;

/// With no path, it has everything.
#[derive(Clone, Copy)]
pub(super) struct Selection<'a>(pub(super) &'a [PathBuf]);

impl Selection<'_> {
    /// Whether it has all that is at `place`.
    pub(super) fn has_all_of(self, place: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|path| place.starts_with(path))
    }

    /// The paths that it has inside `place`, from there. They are none at all if it has the whole, and
    /// `None` if it has nothing.
    pub(super) fn inside(self, place: &Path) -> Option<Vec<PathBuf>> {
        if self.has_all_of(place) {
            return Some(Vec::new());
        }
        let inside: Vec<PathBuf> =
            self.0.iter().filter_map(|it| Some(it.strip_prefix(place).ok()?.to_owned())).collect();
        if inside.is_empty() { None } else { Some(inside) }
    }

    /// Fails for a path that is in none of `layouts`, or that is only a piece of a database.
    pub(super) fn check(self, layouts: &[&Layout]) -> Result<()> {
        let parts: Vec<PathBuf> =
            layouts.iter().flat_map(|it| &it.parts).map(|it| it.place()).collect();
        let mut databases = Vec::new();
        for server in layouts.iter().flat_map(|layout| layout.servers()) {
            databases.push(server.place());
            databases.extend(
                server
                    .contents
                    .iter()
                    .flat_map(|it| it.databases.keys())
                    .map(|it| server.place_of(it)),
            );
        }
        for path in self.0 {
            let is_in_part =
                parts.iter().any(|place| path.starts_with(place) || place.starts_with(path));
            if is_in_part || databases.iter().any(|place| place.starts_with(path)) {
                continue;
            }
            let shown = text::path(path);
            return Err(
                match path
                    .parent()
                    .filter(|it| it.iter().count() > 2 && databases.iter().any(|place| place == it))
                {
                    Some(database) => Error::new(
                        ErrorKind::Unsupported,
                        format!("{shown} cannot be written apart from its database"),
                    )
                    .with_hint(format!("Name {}.", text::path(database))),
                    None => Error::new(
                        ErrorKind::NotFound,
                        format!("{shown} is in none of the states concerned"),
                    )
                    .with_hint(
                        "Paths start with services/NAME, volumes/NAME or databases/SERVICE.",
                    ),
                },
            );
        }
        Ok(())
    }
}
