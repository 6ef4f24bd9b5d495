//! Asking the ignore files on disk about one path. This is for the rare entry that cannot be read
//! or written, so nothing is cached.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Whether git's rules ignore `path` below `root`, or a directory on the way to it.
pub(crate) fn is_ignored(root: &Path, path: &Path, is_directory: bool) -> bool {
    // The root may be part of a checkout whose rules reach into it.
    let top = root.ancestors().find(|directory| directory.join(".git").exists()).unwrap_or(root);
    let full_path = root.join(path);
    let mut place = PathBuf::from(top);
    let mut rules = Vec::new();
    for name in full_path.strip_prefix(top).unwrap_or(path) {
        rules.extend(rules_in(&place));
        place.push(name);
        let is_directory = is_directory || place != full_path;
        let mut verdicts = rules.iter().rev().map(|rules| rules.matched(&place, is_directory));
        let verdict = verdicts.find(|verdict| !verdict.is_none());
        // A resource is work in its own right, even if a checkout around it ignores it.
        if verdict.is_some_and(|verdict| verdict.is_ignore()) && !root.starts_with(&place) {
            return true;
        }
    }
    false
}

/// Git passes over files and patterns that it cannot read, and so does this.
fn rules_in(directory: &Path) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(directory);
    for file in [".git/info/exclude", ".gitignore"].map(|name| directory.join(name)) {
        if file.is_file() {
            builder.add(file);
        }
    }
    builder.build().ok()
}
