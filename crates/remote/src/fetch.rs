//! Bringing the content of snapshots into the store.
//!
//! The store promises that an object which it has comes with all that it holds. Trees must be read
//! from the top and stored from the bottom, so they wait in a scratch file until the chunks are in.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, ErrorKind, IoContext, Result};
use retake_store::{
    Batch, ObjectKind, Packed, Scratch, Store, children_of, lock, object, with_readers,
};

use crate::{
    Connection,
    failure::damaged,
    inventory::{Inventory, Tables},
    walk::{Visitor, walk},
};

/// How often a pull looks again because a collection has moved content meanwhile.
const ATTEMPTS: usize = 10;
/// A pull that is killed loses at most this much of what it has received.
const COMMIT_BYTES: u64 = 64 << 20;

impl Connection {
    /// Gives the store all that `snapshots` hold.
    pub fn fetch(&self, snapshots: &[ContentId]) -> Result<()> {
        match self.fetch_with(snapshots, Gaps::Refused)?.lost {
            0 => Ok(()),
            1 => Err(damaged(self.address(), "an object of the plan is missing or unreadable")),
            count => Err(damaged(
                self.address(),
                format!("{count} objects of the plan are missing or unreadable"),
            )),
        }
    }

    /// Gives the store as much of what `snapshots` hold as the remote has. Returns how many objects
    /// that was.
    pub fn mend(&self, snapshots: &[ContentId]) -> Result<u64> {
        Ok(self.fetch_with(snapshots, Gaps::Accepted)?.received)
    }

    fn fetch_with(&self, snapshots: &[ContentId], gaps: Gaps) -> Result<Tally> {
        with_readers(|| {
            let mut total = Tally::default();
            for _ in 0..ATTEMPTS {
                let mut inventory = self.inventory(&BTreeSet::new(), Tables::Cached)?;
                let Tally { received, lost } =
                    fetch(self.store(), &mut inventory, snapshots, gaps)?;
                total = Tally { received: total.received + received, lost };
                if lost == 0 || !self.has_changed(&inventory)? {
                    break;
                }
            }
            Ok(total)
        })
    }

    /// Whether the remote has other bundles now than those of `inventory`.
    pub(crate) fn has_changed(&self, inventory: &Inventory) -> Result<bool> {
        let known = inventory.bundles.iter().map(|bundle| &bundle.name);
        Ok(inventory.is_outdated() || !self.list_bundles()?.keys().eq(known))
    }
}

/// Whether trees are stored although some of their content is lost.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gaps {
    Refused,
    /// The store knows of the damage, and doubts what it has.
    Accepted,
}

/// Counts of objects.
#[derive(Default)]
struct Tally {
    received: u64,
    lost: usize,
}

fn fetch(
    store: &Store,
    inventory: &mut Inventory,
    snapshots: &[ContentId],
    gaps: Gaps,
) -> Result<Tally> {
    let waiting = WaitingRoom::new(store)?;
    let mut lost = 0;
    let reached = walk(snapshots, |ids, kind, visit| {
        let missing = visit_stored(store, ids, visit)?;
        let receive = |id, packed: Packed, bytes: &[u8]| {
            visit(id, bytes)?;
            waiting.add(id, kind, &packed)
        };
        lost += inventory.read(&missing, &receive)?.len();
        Ok(())
    })?;

    let batch = store.batch()?;
    let mut missing = Vec::new();
    for id in reached.chunks {
        if !batch.has(id)? {
            missing.push(id);
        }
    }
    let lost_chunks = receive_chunks(&batch, inventory, &missing)?;
    lost += lost_chunks;
    let mut received = (missing.len() - lost_chunks) as u64;
    if lost == 0 || gaps == Gaps::Accepted {
        received += waiting.store_bottom_up(&batch)?;
    }
    batch.commit()?;
    Ok(Tally { received, lost })
}

/// Shows `visit` those of `ids` that the store has, and returns the others.
fn visit_stored(store: &Store, ids: &[ContentId], visit: Visitor) -> Result<Vec<ContentId>> {
    let id_if_missing = |id: &ContentId| match store.get(*id) {
        Ok(bytes) => visit(*id, &bytes).map(|()| None),
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(Some(*id)),
        Err(error) => Err(error),
    };
    ids.par_iter().map(id_if_missing).filter_map(Result::transpose).collect()
}

/// Returns how many of them the remote lacks.
fn receive_chunks(batch: &Batch, inventory: &mut Inventory, ids: &[ContentId]) -> Result<usize> {
    let total = AtomicU64::new(0);
    let receive = |id, packed: Packed, _: &[u8]| {
        batch.put_packed(id, &packed)?;
        let size = packed.stored.len() as u64;
        let before = total.fetch_add(size, Ordering::Relaxed);
        if before / COMMIT_BYTES != (before + size) / COMMIT_BYTES {
            batch.commit()?;
        }
        Ok(())
    };
    Ok(inventory.read(ids, &receive)?.len())
}

/// The snapshots, trees and lists that were received and are not stored yet.
struct WaitingRoom {
    file: File,
    path: PathBuf,
    size: AtomicU64,
    places: Mutex<HashMap<ContentId, Waiting>>,
    _scratch: Scratch,
}

#[derive(Clone, Copy)]
struct Waiting {
    kind: ObjectKind,
    offset: u64,
    length: u32,
    stored_length: usize,
}

enum Step {
    /// Store what it holds, and then itself.
    Enter(ContentId),
    Store(ContentId, Waiting),
}

impl WaitingRoom {
    fn new(store: &Store) -> Result<Self> {
        let scratch = store.scratch()?;
        let path = scratch.path().join("structure");
        let file = File::create_new(&path).context("create", &path)?;
        Ok(Self { file, path, size: 0.into(), places: Mutex::default(), _scratch: scratch })
    }

    fn add(&self, id: ContentId, kind: ObjectKind, packed: &Packed) -> Result<()> {
        let stored_length = packed.stored.len();
        let offset = self.size.fetch_add(stored_length as u64, Ordering::Relaxed);
        self.file.write_all_at(&packed.stored, offset).context("write", &self.path)?;
        lock(&self.places)
            .insert(id, Waiting { kind, offset, length: packed.length, stored_length });
        Ok(())
    }

    fn read(&self, waiting: Waiting) -> Result<Packed> {
        let mut stored = vec![0; waiting.stored_length];
        self.file.read_exact_at(&mut stored, waiting.offset).context("read", &self.path)?;
        Ok(Packed { length: waiting.length, stored })
    }

    /// Returns how many objects there were.
    fn store_bottom_up(&self, batch: &Batch) -> Result<u64> {
        let mut places = std::mem::take(&mut *lock(&self.places));
        let count = places.len() as u64;
        let mut steps: Vec<Step> = places.keys().copied().map(Step::Enter).collect();
        while let Some(step) = steps.pop() {
            match step {
                Step::Enter(id) => {
                    let Some(waiting) = places.remove(&id) else { continue };
                    let bytes = self.read(waiting)?.unpack(id);
                    let bytes = bytes.ok_or_else(|| object::damaged(id, "has changed on disk"))?;
                    steps.push(Step::Store(id, waiting));
                    let children = children_of(id, waiting.kind, &bytes)?.into_iter();
                    let children = children.map(|(id, _)| id).filter(|id| places.contains_key(id));
                    steps.extend(children.map(Step::Enter));
                }
                Step::Store(id, waiting) => batch.put_packed(id, &self.read(waiting)?)?,
            }
        }
        Ok(count)
    }
}
