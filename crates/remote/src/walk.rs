//! Finding all the objects that some snapshots hold, wherever those are read from.

use std::{collections::HashSet, sync::Mutex};

use retake_sandbox_core::{ContentId, Result};
use retake_store::{MAX_DEPTH, ObjectKind, children_of, lock, object::damaged};

use crate::inventory::Inventory;

/// Lists of chunks have a few levels of their own, below the deepest tree.
const MAX_LEVELS: usize = MAX_DEPTH + 64;

/// Takes the bytes of an object that was asked for. Threads may call it at once.
pub(crate) type Visitor<'a> = &'a (dyn Fn(ContentId, &[u8]) -> Result<()> + Sync);

/// Each id is in one of the two lists, once.
#[derive(Default)]
pub(crate) struct Reached {
    /// The objects that hold others, in the order in which a walk needs them.
    pub(crate) structure: Vec<ContentId>,
    pub(crate) chunks: Vec<ContentId>,
}

impl Reached {
    pub(crate) fn all(&self) -> impl Iterator<Item = ContentId> {
        self.structure.iter().chain(&self.chunks).copied()
    }
}

#[derive(Default)]
struct Frontier {
    seen: HashSet<(ContentId, ObjectKind)>,
    /// What is seen and not read yet, apart from chunks.
    pending: Vec<(ContentId, ObjectKind)>,
}

impl Frontier {
    fn add(&mut self, objects: impl IntoIterator<Item = (ContentId, ObjectKind)>) {
        for object @ (_, kind) in objects {
            if self.seen.insert(object) && kind != ObjectKind::Bytes {
                self.pending.push(object);
            }
        }
    }
}

/// Goes down a level at a time, so that `read` can get many objects by one request. It shows the
/// visitor those that it has; the walk goes on without the others.
pub(crate) fn walk(
    snapshots: &[ContentId],
    mut read: impl FnMut(&[ContentId], ObjectKind, Visitor) -> Result<()>,
) -> Result<Reached> {
    let frontier = Mutex::new(Frontier::default());
    lock(&frontier).add(snapshots.iter().map(|id| (*id, ObjectKind::Snapshot)));
    let mut reached = Reached::default();
    let mut in_structure = HashSet::new();
    for depth in 0.. {
        let level = std::mem::take(&mut lock(&frontier).pending);
        let Some((first, _)) = level.first() else { break };
        if depth > MAX_LEVELS {
            return Err(damaged(*first, "is nested too deeply"));
        }
        for kind in [ObjectKind::Snapshot, ObjectKind::Tree, ObjectKind::List] {
            let ids: Vec<ContentId> =
                level.iter().filter(|(_, found)| *found == kind).map(|(id, _)| *id).collect();
            read(&ids, kind, &|id, bytes| {
                let children = children_of(id, kind, bytes)?;
                lock(&frontier).add(children);
                Ok(())
            })?;
            reached.structure.extend(ids.into_iter().filter(|id| in_structure.insert(*id)));
        }
    }
    let seen = std::mem::take(&mut lock(&frontier).seen);
    // A file may have the very bytes of a tree.
    reached.chunks =
        seen.into_iter().map(|(id, _)| id).filter(|id| !in_structure.contains(id)).collect();
    Ok(reached)
}

impl Inventory<'_> {
    /// What `snapshots` hold, as the remote has it. `None` if any of it is missing.
    pub(crate) fn walk_whole(&mut self, snapshots: &[ContentId]) -> Result<Option<Reached>> {
        let reached = walk(snapshots, |ids, _, visit| {
            self.read(ids, &|id, _, bytes| visit(id, bytes)).map(drop)
        })?;
        let is_whole = reached.all().all(|id| self.best_copy(id).is_some());
        Ok(is_whole.then_some(reached))
    }
}
