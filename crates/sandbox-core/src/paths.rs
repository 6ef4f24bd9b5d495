//! Paths as text, without a look at the disk.

use std::path::{Component, Path, PathBuf};

/// Resolves `..` by the text alone, for a path that may exist only in a saved state.
pub fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(part);
        }
    }
    normal
}

/// The smallest thing around `path` that can be written by itself: the `.git` or `.jj` directory
/// that it lies in, or else `path`.
pub fn unit_of(path: &Path) -> &Path {
    let is_repository =
        |above: &&Path| above.file_name().is_some_and(|name| name == ".git" || name == ".jj");
    path.ancestors().filter(is_repository).last().unwrap_or(path)
}
