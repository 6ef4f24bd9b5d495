//! Finding the sound records in a pack that may have holes, damage and reflinked files between them.

use std::{fs::File, io, ops::Range};

use retake_sandbox_core::{ContentId, IoContext, Phase, Result};

use crate::{
    Packed, Store,
    content::Source,
    index::{HEADER_BYTES, PackSize, Place},
    pack::seal,
    recover::parse_header,
};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const HEADER: usize = HEADER_BYTES as usize;
/// What is looked at to tell whether a record may start somewhere.
const PROBE_BYTES: usize = HEADER + ZSTD_MAGIC.len();
const WINDOW_BYTES: usize = 1 << 20;
/// A hash has about 30 different bytes, and less than once in a billion has fewer than this.
const MIN_DIFFERENT_BYTES: usize = 18;

#[derive(Default)]
pub(super) struct Found {
    pub(super) objects: Vec<(ContentId, Place)>,
    /// The stretches that are no sound records.
    pub(super) gaps: Vec<Range<u64>>,
}

/// Tries every offset at which no sound record has been found.
pub(super) fn search(store: &Store, file: &File, pack: PackSize) -> Result<Found> {
    let path = store.packs.path(pack.id);
    let mut found = Found::default();
    let mut window = Window { file, start: 0, bytes: Vec::new() };
    let mut offset = 0;
    let mut end_of_last = 0;
    while offset + HEADER as u64 <= pack.size {
        let probe = window.probe(offset).context("read", &path)?;
        let [header @ .., _, _, _, _] = probe;
        let (id, place) = parse_header(header, pack.id, offset);
        let end = place.offset + u64::from(place.stored_length);
        let is_compressed = place.stored_length < place.length && probe[HEADER..] == ZSTD_MAGIC;
        let is_likely = (is_compressed || place.stored_length == place.length)
            && end <= pack.size
            && looks_like_a_hash(id);
        if !is_likely {
            offset += 1;
            continue;
        }
        if place.length > 0 || id != seal(pack.id, offset) {
            let stored = store.packs.read(place).context("read", &path)?;
            if (Packed { length: place.length, stored }).unpack(id).is_none() {
                offset += 1;
                continue;
            }
            store.report(Phase::Checking, 1, place.length.into())?;
            found.objects.push((id, place));
        }
        if end_of_last < offset {
            found.gaps.push(end_of_last..offset);
        }
        offset = end;
        end_of_last = end;
    }
    if end_of_last < pack.size {
        found.gaps.push(end_of_last..pack.size);
    }
    Ok(found)
}

/// Regular data often has two equal numbers in a row, and each such place would cost a long read.
fn looks_like_a_hash(id: ContentId) -> bool {
    if id.0.starts_with(&[0; 8]) {
        return false;
    }
    let mut bytes = id.0;
    bytes.sort_unstable();
    bytes.chunk_by(u8::eq).count() >= MIN_DIFFERENT_BYTES
}

/// The part of a file that is in memory. Past the file's end, it has zeros.
struct Window<'a> {
    file: &'a File,
    start: u64,
    bytes: Vec<u8>,
}

impl Window<'_> {
    /// Offsets must not go down from one call to the next.
    fn probe(&mut self, offset: u64) -> io::Result<[u8; PROBE_BYTES]> {
        loop {
            let rest = self.bytes.get((offset - self.start) as usize..);
            if let Some(probe) = rest.and_then(<[u8]>::first_chunk) {
                return Ok(*probe);
            }
            self.start = offset;
            self.bytes = vec![0; WINDOW_BYTES];
            self.file.fill(&mut self.bytes, offset)?;
        }
    }
}
