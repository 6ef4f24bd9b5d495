//! A git directory as it is stored.

use std::{path::Path, sync::Arc};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, text};
use retake_store::{
    Store,
    tree::{Node, Tree},
};
use retake_tree_store::Differ;

/// jj keeps a ref here for each of its commits, only so that `git gc` spares them.
pub(crate) const KEPT_BY_JJ: &str = "refs/jj/keep";

/// The largest file of refs or config that is read.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The directory in which a worktree sandbox's state keeps what is not the repository's.
pub(crate) const EXTRAS: &str = "retake";

/// The stored tree of a git directory.
#[derive(Clone)]
pub(crate) struct Repository<'a> {
    pub(crate) store: &'a Store,
    pub(crate) id: ContentId,
    pub(crate) tree: Arc<Tree>,
}

impl<'a> Repository<'a> {
    pub(crate) fn new(store: &'a Store, id: ContentId) -> Result<Self> {
        Ok(Self { store, id, tree: store.tree(id)? })
    }

    /// The repository at `path` below the tree `root`, if there is a directory.
    pub(crate) fn at(
        store: &'a Store,
        root: ContentId,
        path: impl AsRef<Path>,
    ) -> Result<Option<Self>> {
        match store.lookup(root, path)? {
            Some(Node::Directory(id)) => Self::new(store, id).map(Some),
            _ => Ok(None),
        }
    }

    /// The repository of the checkout `root`, which must have one.
    pub(crate) fn of_checkout(store: &'a Store, root: ContentId) -> Result<Self> {
        Self::at(store, root, ".git")?.ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                "the checkout's git directory is missing, or is not covered",
            )
            .with_hint("Check that `git status` works there, and that no pattern excludes `.git`.")
        })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Node> {
        self.tree.get(name.as_bytes())
    }

    /// The bytes of the file at `path`, if there is one.
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        match self.store.lookup(self.id, &path)? {
            Some(Node::File(file)) if file.content.size > MAX_FILE_BYTES => Err(Error::new(
                ErrorKind::Unsupported,
                format!("git's file {} is too large to read", text::path(path)),
            )),
            Some(Node::File(file)) => self.store.read(file.content).map(Some),
            _ => Ok(None),
        }
    }

    pub(crate) fn uses_reftable(&self) -> bool {
        self.get("reftable").is_some_and(|node| node.as_directory().is_some())
    }

    /// Whether jj has made commits in one of the two that it has not in the other.
    pub(crate) fn differs_by_jj(&self, other: &Self) -> Result<bool> {
        let ours = self.store.lookup(self.id, KEPT_BY_JJ)?;
        let theirs = self.store.lookup(other.id, KEPT_BY_JJ)?;
        Ok(!Differ::plain(self.store).same(ours.as_ref(), theirs.as_ref())?)
    }

    pub(crate) fn uses_sha256(&self) -> Result<bool> {
        let config = self.read("config")?.unwrap_or_default();
        let squeeze = |line: &str| line.to_lowercase().replace([' ', '\t', '"'], "");
        Ok(String::from_utf8_lossy(&config)
            .lines()
            .any(|line| squeeze(line).starts_with("objectformat=sha256")))
    }
}

/// What a top-level entry of a git directory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Refs,
    Index,
    /// Only ever added to, in a merge.
    Objects,
    /// Holds the git directories of submodules.
    Modules,
    /// Reflogs, locks and other files that git keeps for itself. They never count as a change,
    /// and in a merge the original's version wins.
    Bookkeeping,
    /// See [`EXTRAS`].
    Extras,
    /// An ordinary file or directory, such as `config`.
    Plain,
}

pub(crate) fn role(name: &[u8]) -> Role {
    match name {
        b"HEAD" | b"refs" | b"packed-refs" | b"reftable" => Role::Refs,
        b"objects" | b"lfs" => Role::Objects,
        b"modules" => Role::Modules,
        b"logs" | b"worktrees" | b"rr-cache" | b"FETCH_HEAD" | b"ORIG_HEAD" | b"AUTO_MERGE"
        | b"REBASE_HEAD" | b"MERGE_RR" | b"gc.log" | b"gc.pid" | b"gitk.cache"
        | b"fsmonitor--daemon" => Role::Bookkeeping,
        _ if name == EXTRAS.as_bytes() => Role::Extras,
        _ if name.ends_with(b".lock") || name.ends_with(b"_EDITMSG") => Role::Bookkeeping,
        _ if name == b"index" || name.starts_with(b"sharedindex.") => Role::Index,
        _ => Role::Plain,
    }
}

/// Repacking writes this file, in a directory that is otherwise the user's.
pub(crate) const REF_LISTING: &str = "info/refs";

/// Whether a directory below `modules` is a git directory, and not one on the way to some.
pub(crate) fn is_repository(tree: &Tree) -> bool {
    tree.get(b"HEAD").is_some() && tree.get(b"objects").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_of_a_git_directory_have_their_roles() {
        assert_eq!(role(b"packed-refs"), Role::Refs);
        assert_eq!(role(b"lfs"), Role::Objects);
        assert_eq!(role(b"sharedindex.0123"), Role::Index);
        assert_eq!(role(b"index.lock"), Role::Bookkeeping);
        assert_eq!(role(b"COMMIT_EDITMSG"), Role::Bookkeeping);
        assert_eq!(role(b"MERGE_HEAD"), Role::Plain);
        assert_eq!(role(b"retake"), Role::Extras);
    }
}
