//! Which objects hold which: for finding what is alive, how large it is, and what is damaged.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, Error, ErrorKind, Phase, Result};

use crate::{
    Store,
    content::Piece,
    index::HEADER_BYTES,
    object::{damaged, decode},
    snapshot::RootObject,
    tree::{Node, Tree},
};

/// How an object is followed. A file may have the very bytes of a tree, so its id does not tell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// It holds no other object.
    Bytes = 1,
    /// It lists the pieces of a file.
    List = 2,
    /// It is a directory.
    Tree = 4,
    /// It is what a saved state names.
    Snapshot = 8,
}

/// An object's number, and the way in which it is referred to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reference {
    number: u32,
    kind: Kind,
}

struct Object {
    id: ContentId,
    /// The bytes that it takes in its pack. Zero if it is missing.
    size: u32,
    is_damaged: bool,
}

/// The store's objects. Each is read at most once, however many walks reach it.
///
/// Its methods recurse, so they belong on the store's threads.
#[derive(Default)]
pub struct Graph {
    numbers: HashMap<ContentId, u32>,
    objects: Vec<Object>,
    children: HashMap<Reference, Box<[Reference]>>,
    /// For what was looked into, the first damaged object that it holds.
    verdicts: HashMap<Reference, Option<u32>>,
}

/// The objects that some snapshots hold.
#[derive(Default)]
pub struct Reach {
    /// By the number of each object, a bit for each [`Kind`] that it was reached as.
    kinds: Vec<u8>,
    /// The bytes that they take in the store.
    pub bytes: u64,
}

impl Reach {
    fn has(&self, number: usize) -> bool {
        self.kinds.get(number).is_some_and(|kinds| *kinds != 0)
    }
}

impl Graph {
    /// The objects that the store has now.
    pub fn load(store: &Store) -> Result<Self> {
        let mut graph = Self::default();
        graph.refresh(store).map(|()| graph)
    }

    /// Takes in the objects that were added since.
    pub fn refresh(&mut self, store: &Store) -> Result<()> {
        // What a killed writer has sealed must not enter the index after its parts are swept.
        store.recover()?;
        let truncated = store.packs.truncated(&store.index)?;
        store.index.for_each(|id, place| {
            let number = self.number(id) as usize;
            let object = &mut self.objects[number];
            object.size = place.stored_length.saturating_add(HEADER_BYTES);
            object.is_damaged |= place.is_cut_off(&truncated);
        })
    }

    fn number(&mut self, id: ContentId) -> u32 {
        *self.numbers.entry(id).or_insert_with(|| {
            self.objects.push(Object { id, size: 0, is_damaged: false });
            self.objects.len() as u32 - 1
        })
    }

    fn reference(&mut self, id: ContentId, kind: Kind) -> Reference {
        Reference { number: self.number(id), kind }
    }

    /// How many objects there are, and the bytes that they take.
    pub fn total(&self) -> (u64, u64) {
        let sizes = self.objects.iter().map(|object| u64::from(object.size));
        (sizes.clone().filter(|size| *size > 0).count() as u64, sizes.sum())
    }

    /// The objects that walks have reached, and that the store lacks or cannot read.
    pub(crate) fn missing(&self) -> HashSet<ContentId> {
        let missing = self.objects.iter().filter(|object| object.size == 0 || object.is_damaged);
        missing.map(|object| object.id).collect()
    }

    /// Reads every object back and checks it against its id. Returns how many fail.
    pub fn read_all(&mut self, store: &Store) -> Result<usize> {
        let mut places = Vec::new();
        store.index.for_each(|id, place| places.push((id, place)))?;
        places.sort_unstable_by_key(|(_, place)| (place.pack, place.offset));
        let id_if_damaged = |(id, place): &(ContentId, _)| match store.get_at(*id, *place) {
            Ok(bytes) => store.report(Phase::Checking, 1, bytes.len() as u64).map(|()| None),
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(Some(*id)),
            Err(error) => Err(error),
        };
        let damaged = places.par_iter().map(id_if_damaged).filter_map(Result::transpose);
        let failed: Vec<ContentId> = damaged.collect::<Result<_>>()?;
        for id in &failed {
            let number = self.number(*id) as usize;
            self.objects[number].is_damaged = true;
        }
        Ok(failed.len())
    }

    /// Adds to `reach` all that can be found of `snapshot`.
    pub fn mark(&mut self, store: &Store, reach: &mut Reach, snapshot: ContentId) -> Result<()> {
        let mut pending = vec![self.reference(snapshot, Kind::Snapshot)];
        while let Some(reference @ Reference { number, kind }) = pending.pop() {
            reach.kinds.resize(self.objects.len(), 0);
            let kinds = &mut reach.kinds[number as usize];
            if *kinds == 0 {
                reach.bytes += u64::from(self.objects[number as usize].size);
            }
            if *kinds & kind as u8 == 0 {
                *kinds |= kind as u8;
                pending.extend(self.children(store, reference)?);
            }
        }
        Ok(())
    }

    /// Why `snapshot` cannot be restored whole, as far as its objects were read.
    pub fn damage(&mut self, store: &Store, snapshot: ContentId) -> Result<Option<Error>> {
        let top = self.reference(snapshot, Kind::Snapshot);
        Ok(self.first_damaged(store, top)?.map(|number| {
            let Object { id, size, .. } = self.objects[number as usize];
            damaged(id, if size == 0 { "is missing" } else { "cannot be read back" })
        }))
    }

    fn first_damaged(&mut self, store: &Store, reference: Reference) -> Result<Option<u32>> {
        if let Some(verdict) = self.verdicts.get(&reference) {
            return Ok(*verdict);
        }
        let children = self.children(store, reference)?.to_vec();
        let object = &self.objects[reference.number as usize];
        let mut verdict = (object.size == 0 || object.is_damaged).then_some(reference.number);
        for child in children {
            if verdict.is_none() {
                verdict = self.first_damaged(store, child)?;
            }
        }
        if reference.kind != Kind::Bytes {
            self.verdicts.insert(reference, verdict);
        }
        Ok(verdict)
    }

    fn children(&mut self, store: &Store, reference: Reference) -> Result<&[Reference]> {
        let number = reference.number as usize;
        let kind = reference.kind;
        if kind == Kind::Bytes {
            return Ok(&[]);
        }
        if !self.children.contains_key(&reference) {
            let children = match read_children(store, self.objects[number].id, kind) {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    self.objects[number].is_damaged = true;
                    Vec::new()
                }
                children => children?,
            };
            let numbered =
                children.into_iter().map(|(id, kind)| self.reference(id, kind)).collect();
            self.children.insert(reference, numbered);
        }
        Ok(&self.children[&reference])
    }

    /// Drops from the index every object outside `reach`. [`Store::compact`] then frees the room.
    ///
    /// Nobody may be using the store, and the graph must have been refreshed since that began.
    /// All go at once, so an object that is in the index always has all that it holds.
    pub fn sweep(&self, store: &Store, reach: &Reach) -> Result<()> {
        let objects = self.objects.iter().enumerate();
        let dead = objects.filter(|(number, object)| object.size > 0 && !reach.has(*number));
        store.index.sweep(dead.map(|(_, object)| object.id).collect())
    }
}

impl Store {
    /// Reads what the snapshots `new` hold and `old` do not, and says whether all is sound. What
    /// is not has been forgotten, so that the next scan stores it afresh.
    pub fn read_back(&self, new: &[ContentId], old: &[ContentId]) -> Result<bool> {
        let top_level = |ids: &[ContentId]| ids.iter().map(|id| (*id, Kind::Snapshot)).collect();
        let mut new: HashSet<(ContentId, Kind)> = top_level(new);
        let mut old: HashSet<(ContentId, Kind)> = top_level(old);
        let children_if_sound =
            |(id, kind): &(ContentId, Kind)| match read_children(self, *id, *kind) {
                Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
                children => children.map(Some),
            };
        // Both sides go down a level at a time, and what they share on a level is not entered.
        let mut is_sound = true;
        while !new.is_empty() {
            let gained = new.par_iter().filter(|object| !old.contains(object));
            let lost = old
                .par_iter()
                .filter(|object @ (_, kind)| *kind != Kind::Bytes && !new.contains(object));
            let below_gained: Vec<_> = gained.map(children_if_sound).collect::<Result<_>>()?;
            let below_lost: Vec<_> = lost.map(children_if_sound).collect::<Result<_>>()?;
            is_sound &= below_gained.iter().all(Option::is_some);
            new = below_gained.into_iter().flatten().flatten().collect();
            old = below_lost.into_iter().flatten().flatten().collect();
        }
        Ok(is_sound)
    }
}

fn read_children(store: &Store, id: ContentId, kind: Kind) -> Result<Vec<(ContentId, Kind)>> {
    children_of(id, kind, &store.get(id)?)
}

/// The objects that the object `id`, which has these `bytes`, holds.
pub fn children_of(id: ContentId, kind: Kind, bytes: &[u8]) -> Result<Vec<(ContentId, Kind)>> {
    let of_piece = |piece| match piece {
        Piece::Chunk(id) => Some((id, Kind::Bytes)),
        Piece::List(id) => Some((id, Kind::List)),
        Piece::Zeros(_) => None,
    };
    Ok(match kind {
        Kind::Bytes => Vec::new(),
        Kind::List => decode::<Vec<Piece>>(id, bytes)?.into_iter().filter_map(of_piece).collect(),
        Kind::Tree => {
            let entries = Tree::decode(id, bytes)?.entries.into_iter();
            let child = |node| match node {
                Node::File(file) => of_piece(Piece::top(file.content)),
                Node::Directory(id) => Some((id, Kind::Tree)),
                Node::Symlink { .. } | Node::LeftOut(_) => None,
            };
            entries.filter_map(|entry| child(entry.node)).collect()
        }
        Kind::Snapshot => {
            let RootObject::Snapshot { root, links } = decode(id, bytes)?;
            [(root, Kind::Tree)].into_iter().chain(links.map(|id| (id, Kind::Bytes))).collect()
        }
    })
}
