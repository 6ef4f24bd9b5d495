//! The names of what retake itself puts into a user's directories. Scans leave these out.

use std::{os::unix::ffi::OsStrExt, path::Path};

/// Starts the name of a directory that holds a sandbox outside `$RETAKE_HOME`. No scan
/// enters one.
pub const STATE_DIRECTORY_PREFIX: &str = ".retake-sandbox-";

/// Starts the name of a sandbox's registration in a repository's `worktrees`, and of its
/// branch. Scans leave both out, so no rollback of that repository can break the sandbox.
pub const WORKTREE_PREFIX: &str = "retake-sandbox-";

const TEMPORARY_PREFIX: &str = ".retake-tmp-";
/// The length of a rewrite's tag in a temporary name.
const TAG_DIGITS: usize = 16;

/// Whether `path` is one of the things that sandboxes keep outside `$RETAKE_HOME`.
pub(crate) fn belongs_to_a_sandbox(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_in_git = || {
        path.parent()
            .is_some_and(|parent| parent.ends_with("worktrees") || parent.ends_with("refs/heads"))
    };
    name.starts_with(STATE_DIRECTORY_PREFIX.as_bytes())
        || (name.starts_with(WORKTREE_PREFIX.as_bytes()) && is_in_git())
}

/// The name under which entry `number` of the rewrite `tag` waits beside its place.
pub fn temporary_name(tag: u64, number: usize) -> Vec<u8> {
    format!("{TEMPORARY_PREFIX}{tag:016x}-{number}").into_bytes()
}

/// A second name for entry `number`, for a filesystem that cannot exchange two names at once.
pub(crate) fn spare_name(tag: u64, number: usize) -> Vec<u8> {
    format!("{TEMPORARY_PREFIX}{tag:016x}-0{number}").into_bytes()
}

/// Whether `name` was made by [`temporary_name`] or `spare_name`.
pub fn is_temporary_name(name: &[u8]) -> bool {
    let Some(rest) = name.strip_prefix(TEMPORARY_PREFIX.as_bytes()) else { return false };
    let Some((tag, [b'-', number @ ..])) = rest.split_at_checked(TAG_DIGITS) else { return false };
    tag.iter().all(u8::is_ascii_hexdigit) && number.iter().all(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_form_is_a_temporary_name() {
        assert_eq!(temporary_name(0xab, 7), b".retake-tmp-00000000000000ab-7");
        assert!(is_temporary_name(&temporary_name(0xab, 7)));
        assert!(is_temporary_name(&spare_name(0xab, 7)));
        assert!(!is_temporary_name(b".retake-tmp-notes"));
        assert!(!is_temporary_name(b".retake-tmp-00000000000000ab-7.txt"));
    }

    #[test]
    fn the_worktree_prefix_counts_only_where_git_keeps_worktrees_and_branches() {
        assert!(belongs_to_a_sandbox(Path::new(".git/worktrees/retake-sandbox-1")));
        assert!(belongs_to_a_sandbox(Path::new(".git/refs/heads/retake-sandbox-1")));
        assert!(belongs_to_a_sandbox(Path::new("docs/.retake-sandbox-1")));
        assert!(!belongs_to_a_sandbox(Path::new("docs/retake-sandbox-1")));
    }
}
