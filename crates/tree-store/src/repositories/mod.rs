//! Keeping git and jj repositories whole when they are saved and restored as files.

mod drift;
pub(crate) mod in_use;
pub(crate) mod jj;
mod processes;
mod transient;
mod worktrees;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use retake_os as os;
use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, text};
use retake_store::{Store, tree::Node};

use crate::entries::is_git_directory;

pub(crate) use drift::{Drift, Drifted, drift_of};
pub(crate) use transient::is_transient_entry;
pub(crate) use transient::snapshot_to_write_out;
pub use transient::without_transient_files;
pub(crate) use worktrees::Worktrees;

/// What in a git directory names nothing else in it.
const SELF_CONTAINED: [&str; 3] = ["config", "hooks", "info"];

/// The directories of a git directory that hold or name objects.
const GIT_SUBDIRECTORIES: [&[u8]; 10] = [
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

/// The repositories in the tree `root` that are not just as in the tree `earlier`. If `root` is
/// a layer, the rest of a repository may be in `lower`.
pub(crate) fn changed_repositories(
    store: &Store,
    root: ContentId,
    earlier: Option<ContentId>,
    lower: Option<ContentId>,
) -> Result<Vec<PathBuf>> {
    if earlier == Some(root) {
        return Ok(Vec::new());
    }
    let [earlier, lower] = [earlier, lower].map(|id| id.map(Node::Directory));
    changed_below(store, Path::new(""), root, earlier.as_ref(), lower.as_ref())
}

fn changed_below(
    store: &Store,
    path: &Path,
    id: ContentId,
    earlier: Option<&Node>,
    lower: Option<&Node>,
) -> Result<Vec<PathBuf>> {
    if is_jj_directory(path) {
        // The commits of a colocated repository are in the `.git` beside it.
        return Ok(vec![path.to_owned(), path.with_file_name(".git")]);
    }
    let (tree, earlier) = (store.tree(id)?, store.tree_or_empty(earlier)?);
    let lower = store.tree_or_empty(lower)?;
    let is_git = is_git_directory(path)
        || is_repository(|name| tree.get(name).is_some() || lower.get(name).is_some());
    let mut changed = Vec::new();
    for (name, now, then) in tree.pair_with(&earlier) {
        if let Some(Node::Directory(id)) = now
            && now != then
            && !(is_git && GIT_SUBDIRECTORIES.contains(&name))
        {
            changed.push((name, *id, then));
        }
    }
    let below = changed.into_par_iter().map(|(name, id, then)| {
        changed_below(store, &os::fs::join(path, name), id, then, lower.get(name))
    });
    let mut found = below.collect::<Result<Vec<_>>>()?.concat();
    if is_git {
        found.push(path.to_owned());
    }
    found.sort();
    found.dedup();
    Ok(found)
}

/// A ref or an index without its objects would break the repository.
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
