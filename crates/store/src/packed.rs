//! Objects in their stored form, in which they pass from one store to another.

use retake_sandbox_core::{ContentId, IoContext, Result};

use crate::{
    Batch, Store,
    index::Place,
    object::{damaged, hash},
    pack,
};

/// An object as a pack has it.
pub struct Packed {
    /// The object's own length.
    pub length: u32,
    /// A zstd frame if this is shorter than `length`, and otherwise the object itself.
    pub stored: Vec<u8>,
}

impl Packed {
    /// The object's bytes, if it is the one with this id.
    pub fn unpack(&self, id: ContentId) -> Option<Vec<u8>> {
        let bytes = if self.stored.len() < self.length as usize {
            pack::decompress(&self.stored, self.length)?
        } else {
            self.stored.clone()
        };
        (bytes.len() == self.length as usize && hash(&bytes) == id).then_some(bytes)
    }
}

/// An object, and where the store had it when it was looked up.
#[derive(Clone, Copy)]
pub struct Located {
    /// The object's id.
    pub id: ContentId,
    place: Place,
}

impl Located {
    /// The length of its stored form.
    pub fn stored_length(&self) -> u32 {
        self.place.stored_length
    }

    /// Objects are quickest to read in the order of this key.
    pub fn position(&self) -> impl Ord + use<> {
        (self.place.pack, self.place.offset)
    }
}

impl Store {
    /// Reads an object in its stored form, and checks it against its id.
    pub fn get_packed(&self, Located { id, place }: Located) -> Result<Packed> {
        if place.stored_length < place.length
            && let Ok(stored) = self.packs.read(place)
        {
            let packed = Packed { length: place.length, stored };
            if packed.unpack(id).is_some() {
                return self.check_interrupt().map(|()| packed);
            }
        }
        // This deals with damage and with an object that has moved. And the chunks of a reflinked
        // file were never compressed.
        let bytes = self.get_at(id, place)?;
        let compressed = pack::compress(&bytes).context("compress data for", self.home())?;
        Ok(Packed { length: bytes.len() as u32, stored: compressed.unwrap_or(bytes) })
    }

    /// Looks up each of `ids`. Fails if any is missing.
    pub fn locate(&self, ids: &[ContentId]) -> Result<Vec<Located>> {
        let located = |(id, place): (&ContentId, Option<Place>)| {
            Ok(Located { id: *id, place: place.ok_or_else(|| damaged(*id, "is missing"))? })
        };
        ids.iter().zip(self.index.find_all(ids)?).map(located).collect()
    }
}

impl Batch<'_> {
    /// Adds an object that the store lacks, and that [`Packed::unpack`] has found to be `id`.
    pub fn put_packed(&self, id: ContentId, packed: &Packed) -> Result<()> {
        self.append(id, packed.length, &packed.stored)
    }
}
