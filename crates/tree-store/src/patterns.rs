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

use crate::{Differ, entries::is_in_git_directory};

/// What some states have at a path.
#[derive(Debug, PartialEq, Eq)]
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
    // Text that is not a valid glob is taken as a plain name.
    Ok(Glob::new(pattern).ok().map(|glob| glob.compile_matcher()))
}

/// Whether `glob` matches `path` or a directory above it. No glob reaches into `.git`.
fn is_match(glob: &GlobMatcher, path: &Path) -> bool {
    !is_in_git_directory(path) && path.ancestors().any(|above| glob.is_match(above))
}

/// `paths`, plus each path that a glob among them matches and that differs between `target` and one
/// of `others`. The glob itself stays, since an empty result would select everything.
pub(crate) fn expand(
    store: &Store,
    others: &[&Snapshot],
    target: &Snapshot,
    paths: &[PathBuf],
) -> Result<BTreeSet<PathBuf>> {
    let snapshots = [others, &[target]].concat();
    let mut globs = Vec::new();
    for path in paths {
        globs.extend(as_glob(store, &snapshots, path)?);
    }
    let mut expanded: BTreeSet<PathBuf> = paths.iter().cloned().collect();
    if globs.is_empty() {
        return Ok(expanded);
    }
    for other in others {
        for change in Differ::plain(store).snapshots(other, target)?.changes {
            if globs.iter().any(|glob| is_match(glob, &change.path)) {
                expanded.insert(change.path);
            }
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

/// [`presence`] for snapshots that are already loaded.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, Item::*, paths};

    #[test]
    fn a_glob_expands_to_changed_paths_at_any_depth_outside_git() {
        let fixture = Fixture::new();
        let from = fixture.snapshot(&[("same.rs", File("1")), ("gone.rs", File("1"))]);
        let to = fixture.snapshot(&[
            ("same.rs", File("1")),
            ("src/new.rs", File("1")),
            ("new.py", File("1")),
            (".git/x.rs", File("1")),
        ]);
        let expanded = expand(&fixture.store, &[&from], &to, &["*.rs".into()]).unwrap();
        assert_eq!(expanded, paths(&["*.rs", "gone.rs", "src/new.rs"]));
    }

    #[test]
    fn the_name_of_an_entry_is_not_a_glob() {
        let fixture = Fixture::new();
        let from = fixture.snapshot(&[]);
        let to = fixture.snapshot(&[("[id].ts", File("1")), ("i.ts", File("1"))]);
        let expanded = expand(&fixture.store, &[&from], &to, &["[id].ts".into()]).unwrap();
        assert_eq!(expanded, paths(&["[id].ts"]));
    }

    #[test]
    fn presence_tells_saved_from_left_out_and_unknown() {
        let fixture = Fixture::new();
        let snapshot =
            fixture.snapshot(&[("src/a.rs", File("1")), ("target", LeftOut(Reason::Cache))]);
        let at = |path| presence_in(&fixture.store, &[&snapshot], Path::new(path)).unwrap();
        assert_eq!(at("src/a.rs"), Presence::Saved);
        assert_eq!(at("*.rs"), Presence::Saved);
        assert_eq!(at("target/debug"), Presence::LeftOut(Reason::Cache));
        assert_eq!(at("src/b.rs"), Presence::Nowhere);
        assert_eq!(at("*.py"), Presence::Nowhere);
    }
}
