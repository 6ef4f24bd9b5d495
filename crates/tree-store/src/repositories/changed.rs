//! Finding the repositories in a tree that have changed.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use retake_os as os;
use retake_sandbox_core::{ContentId, Result};
use retake_store::{Store, tree::Node};

use super::layout::{GIT_SUBDIRECTORIES, is_jj_directory, is_repository};
use crate::entries::is_git_directory;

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
    let earlier = earlier.map(Node::Directory);
    let lower = lower.map(Node::Directory);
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
    let tree = store.view(id)?;
    let earlier = store.view_or_empty(earlier)?;
    let lower = store.view_or_empty(lower)?;
    let is_git = is_git_directory(path) || is_repository(|name| tree.has(name) || lower.has(name));
    let mut changed = Vec::new();
    for (name, now, then) in tree.differences(&earlier)? {
        if let Some(Node::Directory(id)) = now
            && !(is_git && GIT_SUBDIRECTORIES.contains(&name))
        {
            changed.push((name, id, then));
        }
    }
    let below = changed.into_par_iter().map(|(name, id, then)| {
        changed_below(
            store,
            &os::fs::join(path, name),
            id,
            then.as_ref(),
            lower.get(name)?.as_ref(),
        )
    });
    let mut found = below.collect::<Result<Vec<_>>>()?.concat();
    if is_git {
        found.push(path.to_owned());
    }
    found.sort();
    found.dedup();
    Ok(found)
}
