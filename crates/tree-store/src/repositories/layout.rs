//! Recognising a repository, and knowing which of its parts belong together.

use std::path::Path;

use retake_sandbox_core::{Error, ErrorKind, Result, text};

use crate::entries::is_git_directory;

/// The entries of a git directory that refer to nothing else in it, and so can be restored alone.
const SELF_CONTAINED: [&str; 3] = ["config", "hooks", "info"];

/// The directories of a git directory that hold or name objects.
pub(super) const GIT_SUBDIRECTORIES: [&[u8]; 10] = [
    b"objects",
    b"refs",
    b"reftable",
    b"logs",
    b"worktrees",
    b"modules",
    b"lfs",
    b"rebase-merge",
    b"rebase-apply",
    b"sequencer",
];

/// The file in a `reftable` directory that names the tables in force.
pub(crate) const TABLE_LIST: &str = "tables.list";

/// Whether the last part of `path` is `.jj`.
pub(crate) fn is_jj_directory(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == ".jj")
}

/// Whether a directory is a git directory by its entries, as a bare repository, a submodule's
/// or a linked worktree's is.
pub(crate) fn is_repository(has_entry: impl Fn(&[u8]) -> bool) -> bool {
    has_entry(b"HEAD") && ((has_entry(b"objects") && has_entry(b"refs")) || has_entry(b"commondir"))
}

/// Fails if `path` is only part of a repository. A ref or an index without its objects would break it.
pub(crate) fn refuse_part(path: &Path) -> Result<()> {
    let mut above = path.ancestors().skip(1);
    let Some(top) = above.find(|above| is_git_directory(above) || is_jj_directory(above)) else {
        return Ok(());
    };
    if SELF_CONTAINED.iter().any(|name| path.starts_with(top.join(name))) {
        return Ok(());
    }
    let message =
        format!("{} cannot be taken without the rest of its repository", text::path(path));
    let hint = format!(
        "Name all of {}, or `retake plan export` a checkpoint and fetch from it.",
        text::path(top)
    );
    Err(Error::new(ErrorKind::InvalidInput, message).with_path(path).with_hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_repository_or_its_settings_can_be_taken() {
        for path in ["src/main.rs", ".git", "sub/.jj", ".git/config", "sub/.git/hooks/pre-commit"] {
            refuse_part(Path::new(path)).unwrap();
        }
        for path in [".git/index", "sub/.git/refs/heads/main", ".jj/repo"] {
            assert_eq!(refuse_part(Path::new(path)).unwrap_err().path(), Some(Path::new(path)));
        }
    }
}
