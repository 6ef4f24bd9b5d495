//! Where a checkout's git state lies, and which of it belongs to the checkout alone.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, Rules, text};
use retake_store::{
    Batch, Snapshot, Store,
    tree::{Attributes, Tree},
};
use retake_tree_store::{Coverage, DirectoryContext, Part, Trust, scan};
use serde::{Deserialize, Serialize};

use crate::repository::{EXTRAS, Repository};

/// The entries of a git directory that all of its worktrees have in common.
const SHARED: [&str; 16] = [
    "objects",
    "refs",
    "packed-refs",
    "reftable",
    "config",
    "hooks",
    "info",
    "logs",
    "shallow",
    "lfs",
    "remotes",
    "branches",
    "rr-cache",
    "description",
    "common",
    "gc.pid",
];

/// The git directories of a checkout.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    /// Holds `HEAD` and the index.
    #[serde(with = "text::serde_path")]
    pub(super) own: PathBuf,
    /// Holds objects, refs and config. For a main checkout it is the same directory.
    #[serde(with = "text::serde_path")]
    pub(super) common: PathBuf,
}

impl Layout {
    pub(super) fn of(checkout: &Path) -> Result<Self> {
        Self::find(checkout).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                format!("the git directory of {} cannot be found", text::path(checkout)),
            )
            .with_hint("Check that `git status` works there.")
            .with_source(cause)
        })
    }

    fn find(checkout: &Path) -> io::Result<Self> {
        let link = checkout.join(".git");
        let own = if link.is_dir() { link.canonicalize()? } else { follow(&link, b"gitdir:")? };
        let pointer = own.join("commondir");
        let common = if pointer.exists() { follow(&pointer, b"")? } else { own.clone() };
        // Without either of these it is no git directory.
        own.join("HEAD").metadata()?;
        common.join("objects").metadata()?;
        Ok(Self { own, common })
    }
}

/// The directory that `file` names after `prefix`, resolved from where the file is.
fn follow(file: &Path, prefix: &[u8]) -> io::Result<PathBuf> {
    let bytes = fs::read(file)?;
    let target = bytes.strip_prefix(prefix).ok_or(io::ErrorKind::InvalidData)?.trim_ascii();
    file.with_file_name(OsStr::from_bytes(target)).canonicalize()
}

/// Whether all worktrees have this entry of a git directory in common.
pub(super) fn is_shared(name: &[u8]) -> bool {
    SHARED.iter().any(|shared| shared.as_bytes() == name)
}

/// Whether an entry is a worktree's own, and is saved and restored with it: the index, an
/// unfinished merge, its submodules. `HEAD` is handled apart, and so is the registration.
pub(super) fn is_private(name: &[u8]) -> bool {
    let apart = ["HEAD", "commondir", "gitdir", "locked", "worktrees", "config.worktree", EXTRAS];
    !is_shared(name)
        && !name.ends_with(b".lock")
        && apart.iter().all(|other| other.as_bytes() != name)
}

/// Saves a git directory. The plan's patterns are about the working files, not about this.
pub(super) fn scan_git<'a>(store: &'a Store, directory: &Path) -> Result<Repository<'a>> {
    Repository::new(
        store,
        scan(store, directory, &Coverage::new(&Rules::default())?, Trust::Cache)?.snapshot.root,
    )
}

/// Adds the entries of `tree` that pass `keep` as a tree of their own.
pub(super) fn put_filtered(
    batch: &Batch,
    tree: &Tree,
    keep: impl Fn(&[u8]) -> bool,
) -> Result<ContentId> {
    let entries = tree.entries.iter().filter(|entry| keep(&entry.name)).cloned().collect();
    batch.put_tree(&Tree { attributes: tree.attributes.clone(), entries })
}

/// The rewrite of those entries of the git directory `directory` that pass `keep`.
pub(super) fn git_part(
    context: &DirectoryContext,
    role: &str,
    directory: &Path,
    from: &Tree,
    to: &Tree,
    keep: impl Fn(&[u8]) -> bool,
) -> Result<Part> {
    let batch = context.store.batch()?;
    // With equal attributes, the directory's own are left alone.
    let attributes = Attributes { mode: 0o700, ..Attributes::default() };
    let filtered = |tree: &Tree| {
        let tree = Tree { attributes: attributes.clone(), entries: tree.entries.clone() };
        put_filtered(&batch, &tree, &keep).map(Snapshot::of_tree)
    };
    let from = filtered(from)?;
    let to = filtered(to)?;
    batch.commit()?;
    Ok(Part { root: context.root(role, directory)?, place: ".git".into(), from, to })
}

/// Reads or changes one config file.
pub(super) fn edit_config<T>(
    path: &Path,
    edit: impl FnOnce(&mut git2::Config) -> Result<T, git2::Error>,
) -> Result<T> {
    git2::Config::open(path).and_then(|mut config| edit(&mut config)).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot use the git config {}", text::path(path)))
            .with_source(cause.message().to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_shared_or_private_or_handled_apart() {
        for name in [&b"objects"[..], b"refs", b"config", b"hooks"] {
            assert!(is_shared(name) && !is_private(name));
        }
        for name in [&b"index"[..], b"MERGE_HEAD", b"modules"] {
            assert!(!is_shared(name) && is_private(name));
        }
        for name in [&b"HEAD"[..], b"gitdir", b"index.lock"] {
            assert!(!is_shared(name) && !is_private(name));
        }
    }
}
