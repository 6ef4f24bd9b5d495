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

impl Store {
    /// Reads an object in its stored form, and checks it against its id.
    pub fn get_packed(&self, id: ContentId) -> Result<Packed> {
        let place = self.place_of(id)?;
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

    /// Each of `ids`, with the length of its stored form.
    pub fn stored_lengths(&self, ids: &[ContentId]) -> Result<Vec<(ContentId, u32)>> {
        ids.iter().map(|id| Ok((*id, self.place_of(*id)?.stored_length))).collect()
    }

    /// [`Self::stored_lengths`], in the order in which the objects are quickest to read.
    pub fn stored_lengths_in_pack_order(&self, ids: &[ContentId]) -> Result<Vec<(ContentId, u32)>> {
        let mut places: Vec<(ContentId, Place)> =
            ids.iter().map(|id| Ok((*id, self.place_of(*id)?))).collect::<Result<_>>()?;
        places.sort_unstable_by_key(|(_, place)| (place.pack, place.offset));
        Ok(places.into_iter().map(|(id, place)| (id, place.stored_length)).collect())
    }

    fn place_of(&self, id: ContentId) -> Result<Place> {
        self.index.find(id)?.ok_or_else(|| damaged(id, "is missing"))
    }
}

impl Batch<'_> {
    /// Adds an object that the store lacks, and that [`Packed::unpack`] has found to be `id`.
    pub fn put_packed(&self, id: ContentId, packed: &Packed) -> Result<()> {
        self.append(id, packed.length, &packed.stored)
    }
}
