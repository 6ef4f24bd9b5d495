//! Finding the project that a directory is in.

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// The name of a project's config file.
pub(crate) const PROJECT_FILE: &str = "retake.toml";

/// The sticky bit with the right of everyone to write, as `/tmp` has.
const SHARED_MODE: u32 = 0o1002;

/// Whether `directory` holds far more than one project: it is the root, the home, or a directory
/// that users share. Dotfiles and tools leave a `.git` in such places, which marks no project.
pub(crate) fn is_too_broad(directory: &Path) -> bool {
    let is_directory = |path: PathBuf| path.canonicalize().is_ok_and(|path| path == directory);
    directory.parent().is_none()
        || env::home_dir().is_some_and(is_directory)
        || is_directory(env::temp_dir())
        || directory.metadata().is_ok_and(|found| found.mode() & SHARED_MODE == SHARED_MODE)
}

/// `start`, and the directories above it that may be its project.
fn candidates(start: &Path) -> impl Iterator<Item = &Path> {
    let narrow_enough = start.ancestors().take_while(|directory| !is_too_broad(directory));
    std::iter::once(start).chain(narrow_enough.skip(1))
}

/// The directory of the `retake.toml` at or above `start`, up to the root of its checkout.
pub(crate) fn find_config_directory(start: &Path) -> Option<PathBuf> {
    let has = |directory: &Path, name| directory.join(name).symlink_metadata().is_ok();
    for directory in candidates(start) {
        if has(directory, PROJECT_FILE) {
            return Some(directory.to_owned());
        }
        if has(directory, ".git") || has(directory, ".jj") {
            break;
        }
    }
    None
}

/// The root of the git or jj checkout that `start` is in.
pub fn find_checkout(start: &Path) -> Option<&Path> {
    candidates(start)
        .find(|directory| directory.join(".git").exists() || directory.join(".jj").is_dir())
}

/// The directory of the `retake.toml` at or above `start`, else the root of its checkout, else
/// `start` itself.
pub fn project_root(start: &Path) -> PathBuf {
    find_config_directory(start).unwrap_or_else(|| find_checkout(start).unwrap_or(start).to_owned())
}

/// Resolves the symlinks in as much of `path` as exists.
pub(crate) fn resolve_symlinks(path: &Path) -> PathBuf {
    for ancestor in path.ancestors() {
        if let Ok(resolved) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            // `join` would end the path in a slash if `rest` is empty.
            return resolved.iter().chain(rest).collect();
        }
    }
    path.to_owned()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    /// A directory that holds `paths`. Those that end in a slash are directories.
    fn tree(paths: &[&str]) -> tempfile::TempDir {
        let top = tempfile::tempdir().unwrap();
        for path in paths {
            if path.ends_with('/') {
                fs::create_dir_all(top.path().join(path)).unwrap();
            } else {
                fs::write(top.path().join(path), "").unwrap();
            }
        }
        top
    }

    #[test]
    fn the_nearest_config_file_marks_the_project_inside_a_checkout() {
        let top = tree(&[".git/", "app/src/", "docs/", "app/retake.toml"]);
        assert_eq!(project_root(&top.path().join("app/src")), top.path().join("app"));
        assert_eq!(project_root(&top.path().join("docs")), top.path());
    }

    #[test]
    fn a_config_file_above_the_checkout_is_not_read() {
        let top = tree(&["retake.toml", "app/.jj/", "app/src/"]);
        assert_eq!(find_config_directory(&top.path().join("app/src")), None);
        assert_eq!(project_root(&top.path().join("app/src")), top.path().join("app"));
    }

    #[test]
    fn a_shared_directory_is_a_project_only_from_within_itself() {
        let top = tree(&[".git/", "mine/"]);
        fs::set_permissions(top.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        assert_eq!(project_root(&top.path().join("mine")), top.path().join("mine"));
        assert_eq!(find_checkout(top.path()), Some(top.path()));
    }

    #[test]
    fn symlinks_are_resolved_above_a_file_that_does_not_exist_yet() {
        let top = tree(&["real/"]);
        std::os::unix::fs::symlink("real", top.path().join("link")).unwrap();
        let real = top.path().canonicalize().unwrap().join("real");
        assert_eq!(resolve_symlinks(&top.path().join("link/new/file")), real.join("new/file"));
    }
}
