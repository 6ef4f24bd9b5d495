//! Merging as for a directory, with two more rules: a database server's directory is taken whole
//! from one side, and an apply does not combine two sides' changes to a container's own files.

use std::path::{Path, PathBuf};

use retake_os as os;
use retake_sandbox_core::{
    ChangeKind, Conflict, ContentId, Difference, Goal, MergeKind, Prefer, Prepared, Result, Side,
    Transition,
};
use retake_store::{Snapshot, Store, tree::Node};
use retake_tree_store::{Differ, States};

use super::staged::WRITTEN;
use crate::trees::{Graft, Subtree, graft};

/// A directory that has one of these is a database server's. Some of its files from one moment
/// and some from another would be a corrupt database.
const DATABASE_MARKS: [&str; 4] = ["PG_VERSION", "ibdata1", "aria_log_control", "WiredTiger"];
const TEMPORARY: [&str; 5] = ["tmp", "run", "var/tmp", "var/run", "var/cache"];

pub(super) struct Merged {
    pub(super) prepared: Prepared,
    /// The tree that the transition leads to.
    pub(super) result: Snapshot,
}

/// One directory on the three sides of a merge.
struct Sides {
    base: ContentId,
    present: ContentId,
    incoming: ContentId,
}

pub(super) fn merge(states: States, transition: &Transition) -> Result<Merged> {
    merge_with(states, transition, None)
}

/// The same, with a side that gets the database servers whichever is preferred otherwise.
pub(super) fn merge_with(
    states: States,
    transition: &Transition,
    for_servers: Option<Prefer>,
) -> Result<Merged> {
    let store = states.store;
    let mut transition = transition.clone();
    let mut conflicts = Vec::new();
    if let Goal::Merge { base: base_state, incoming, prefer } = &mut transition.goal {
        let base = Snapshot::of_state(store, base_state)?;
        let present = Snapshot::of_state(store, &transition.present)?;
        let incoming = Snapshot::of_state(store, incoming)?;
        let roots = Sides { base: base.root, present: present.root, incoming: incoming.root };
        let mut databases = Vec::new();
        find_databases(store, Path::new(""), roots, &mut databases)?;
        let mut grafts = Vec::new();
        for path in databases {
            let winner = for_servers.or(*prefer).or(transition.choices.side(&path));
            if winner.is_none() {
                conflicts.push(database_conflict(states, &path));
            }
            // With the loser's version as its base, the winner's is taken whole.
            let loser = if winner == Some(Prefer::Sandbox) { &present } else { &incoming };
            let subtree = store.lookup(loser.root, &path)?.map(Subtree::without_links);
            grafts.push(Graft { path, subtree });
        }
        let batch = store.batch()?;
        *base_state = graft(&batch, &base, grafts)?.save(&batch, Vec::new())?;
    }
    let (mut prepared, merged) = states.merge(&transition, None)?;
    prepared.conflicts.extend(conflicts);
    Ok(Merged { prepared, result: merged.result })
}

fn database_conflict(states: States, path: &Path) -> Conflict {
    let path = if path == Path::new("") { Path::new(".") } else { path };
    let reason = "both sides changed this database server's files, which only make sense together";
    Conflict::new(&states.record.resource.name, path, reason)
}

/// Finds the database servers' directories that both sides changed, differently.
fn find_databases(store: &Store, path: &Path, ids: Sides, found: &mut Vec<PathBuf>) -> Result<()> {
    if ids.base == ids.present || ids.base == ids.incoming || ids.present == ids.incoming {
        return Ok(());
    }
    let base = store.tree(ids.base)?;
    let present = store.tree(ids.present)?;
    let incoming = store.tree(ids.incoming)?;
    if DATABASE_MARKS.iter().any(|mark| present.get(mark.as_bytes()).is_some()) {
        let differ = |a, b| -> Result<bool> {
            let diff =
                Differ::plain(store).snapshots(&Snapshot::of_tree(a), &Snapshot::of_tree(b))?;
            Ok(diff.difference != Difference::None)
        };
        if differ(ids.base, ids.present)?
            && differ(ids.base, ids.incoming)?
            && differ(ids.present, ids.incoming)?
        {
            found.push(path.to_owned());
        }
        return Ok(());
    }
    for entry in &present.entries {
        if let Node::Directory(present) = entry.node
            && let Some(&Node::Directory(base)) = base.get(&entry.name)
            && let Some(&Node::Directory(incoming)) = incoming.get(&entry.name)
        {
            find_databases(
                store,
                &os::fs::join(path, &entry.name),
                Sides { base, present, incoming },
                found,
            )?;
        }
    }
    Ok(())
}

fn is_temporary(path: &Path) -> bool {
    TEMPORARY.iter().any(|directory| path.starts_with(directory))
        || path.extension().is_some_and(|ending| ending == "pid")
}

/// Adds and removes conflicts in a container's own files, which are those outside its `volumes`.
///
/// They belong together, as a package manager's do. So in an apply, every change that was made to
/// them in the original meanwhile is a conflict, unless a side is preferred. Temporary files never
/// conflict: they are nobody's work, and the present side's are kept.
pub(super) fn adjust_container_conflicts(
    states: States,
    transition: &Transition,
    volumes: &[PathBuf],
    prepared: &mut Prepared,
) -> Result<()> {
    let Goal::Merge { base, prefer: None, .. } = &transition.goal else { return Ok(()) };
    let is_own = |path: &Path| !volumes.iter().any(|volume| path.starts_with(volume));
    prepared.conflicts.retain(|conflict| !(is_own(&conflict.path) && is_temporary(&conflict.path)));
    let is_apply = transition.kind == MergeKind::Apply
        || (transition.side == Side::Original && base.data[WRITTEN] != true);
    if !is_apply || prepared.diff.difference == Difference::None {
        return Ok(());
    }
    let mut meanwhile = states.diff(base, &transition.present, &[])?.changes;
    meanwhile.retain(|change| {
        is_own(&change.path)
            && !change.derived
            && !is_temporary(&change.path)
            && !prepared.conflicts.iter().any(|known| known.path == change.path)
    });
    prepared.conflicts.extend(meanwhile.into_iter().map(|change| {
        let event = match change.kind {
            ChangeKind::Added => "appeared in",
            ChangeKind::Modified => "changed in",
            ChangeKind::Deleted => "was deleted from",
        };
        let detail = change.detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        let reason = format!("it {event} the original container meanwhile{detail}");
        Conflict::new(change.resource, change.path, reason)
    }));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn temporary_files_are_known_by_their_directory_or_ending() {
        assert!(is_temporary("var/cache/apt/lock".as_ref()));
        assert!(is_temporary("srv/server.pid".as_ref()));
        assert!(!is_temporary("tmpl/page".as_ref()));
        assert!(!is_temporary("home/tmp/notes".as_ref()));
    }
}
