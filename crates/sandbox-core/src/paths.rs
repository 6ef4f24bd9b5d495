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
