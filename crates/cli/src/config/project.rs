//! Finding the project that a directory is in.

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::PROJECT_FILE;

/// The sticky bit with the right of everyone to write, as `/tmp` has.
const SHARED_MODE: u32 = 0o1002;

/// Whether `directory` holds far more than one project: the root, the home, or one that users
/// share. Dotfiles and tools leave a `.git` in such places.
pub(crate) fn is_vast(directory: &Path) -> bool {
    let is_it = |path: PathBuf| path.canonicalize().is_ok_and(|path| path == directory);
    directory.parent().is_none()
        || env::home_dir().is_some_and(is_it)
        || is_it(env::temp_dir())
        || directory.metadata().is_ok_and(|found| found.mode() & SHARED_MODE == SHARED_MODE)
}

/// `start`, and the directories above it that may be its project.
fn candidates(start: &Path) -> impl Iterator<Item = &Path> {
    let within = start.ancestors().take_while(|directory| !is_vast(directory));
    std::iter::once(start).chain(within.skip(1))
}

/// The directory of the `retake.toml` at or above `start`, up to the root of its checkout.
pub(crate) fn find_project(start: &Path) -> Option<PathBuf> {
    let has = |directory: &Path, name| directory.join(name).symlink_metadata().is_ok();
    let stop = candidates(start).find(|directory| {
        has(directory, PROJECT_FILE) || has(directory, ".git") || has(directory, ".jj")
    })?;
    has(stop, PROJECT_FILE).then(|| stop.to_owned())
}

/// The root of the checkout that `start` is in.
pub(crate) fn find_checkout(start: &Path) -> Option<&Path> {
    candidates(start)
        .find(|directory| directory.join(".git").exists() || directory.join(".jj").is_dir())
}

/// The directory of the `retake.toml` at or above `start`, else the root of its checkout, else itself.
pub(crate) fn project_root(start: &Path) -> PathBuf {
    find_project(start).unwrap_or(find_checkout(start).unwrap_or(start).to_owned())
}
