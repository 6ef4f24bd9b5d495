//! The paths that a user names, each of which may be a glob.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use globset::{Glob, GlobMatcher};
use retake_sandbox_core::{Result, SavedState};
use retake_store::{
    Snapshot, Store,
    tree::{Node, Reason},
};

use crate::{Differ, entries::is_git_directory};

/// What some states have at a path.
pub enum Presence {
    /// One of them has it.
    Saved,
    /// It is, or lies in, something that is not covered.
    LeftOut(Reason),
    /// None of them knows of it.
    Nowhere,
}

/// The glob that `path` stands for, unless one of `snapshots` has that very name. As in git's
/// paths, `*` matches `/` too.
fn as_glob(store: &Store, snapshots: &[&Snapshot], path: &Path) -> Result<Option<GlobMatcher>> {
    let Some(pattern) = path.to_str().filter(|text| text.contains(['*', '?', '['])) else {
        return Ok(None);
    };
    for snapshot in snapshots {
        if store.lookup(snapshot.root, path)?.is_some() {
            return Ok(None);
        }
    }
    // What is no valid glob can only be a name.
    Ok(Glob::new(pattern).ok().map(|glob| glob.compile_matcher()))
}

fn is_match(glob: &GlobMatcher, path: &Path) -> bool {
    !path.ancestors().any(is_git_directory) && path.ancestors().any(|above| glob.is_match(above))
}

/// `paths`, and for each glob among them the paths that it matches and that differ between the
/// last of `snapshots` and another. The glob itself stays, so that the result is never empty.
pub(crate) fn expand(
    store: &Store,
    snapshots: &[&Snapshot],
    paths: &[PathBuf],
) -> Result<BTreeSet<PathBuf>> {
    let mut expanded: BTreeSet<PathBuf> = paths.iter().cloned().collect();
    let mut globs = Vec::new();
    for path in paths {
        globs.extend(as_glob(store, snapshots, path)?);
    }
    if let Some((last, others)) = snapshots.split_last()
        && !globs.is_empty()
    {
        for other in others {
            let changed = Differ::plain(store).snapshots(other, last)?.changes.into_iter();
            let changed = changed.map(|change| change.path);
            expanded.extend(changed.filter(|path| globs.iter().any(|glob| is_match(glob, path))));
        }
    }
    Ok(expanded)
}

/// What `states` have at `path`, or at any path that it matches if it is a glob.
pub fn presence(store: &Store, states: &[SavedState], path: &Path) -> Result<Presence> {
    let snapshots: Vec<Snapshot> =
        states.iter().map(|state| Snapshot::of_state(store, state)).collect::<Result<_>>()?;
    presence_in(store, &snapshots.iter().collect::<Vec<_>>(), path)
}

pub(crate) fn presence_in(store: &Store, snapshots: &[&Snapshot], path: &Path) -> Result<Presence> {
    let glob = as_glob(store, snapshots, path)?;
    let mut presence = Presence::Nowhere;
    for snapshot in snapshots {
        if let Some(glob) = &glob {
            let is_wanted = |path: &Path, node: &Node| {
                !matches!(node, Node::LeftOut(_)) && is_match(glob, path)
            };
            if !store.find_all(snapshot.root, &is_wanted)?.is_empty() {
                return Ok(Presence::Saved);
            }
            continue;
        }
        for above in path.ancestors() {
            match store.lookup(snapshot.root, above)? {
                Some(Node::LeftOut(reason)) => presence = Presence::LeftOut(reason),
                Some(_) if above == path => return Ok(Presence::Saved),
                _ => {}
            }
        }
    }
    Ok(presence)
}
