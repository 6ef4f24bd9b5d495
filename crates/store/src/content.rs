//! Turning a file's bytes into objects and back, in bounded memory.
//!
//! A small file is one object. A larger one is cut into content-defined chunks, with its
//! runs of zeros left out. The list of pieces is itself cut by content, level by level,
//! so that a small edit to a huge file stores little.
//!
//! The result depends on the bytes alone, not on where the filesystem keeps holes. The
//! constants here are part of the stored format: with others, an unchanged file would
//! look changed.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use fastcdc::v2020::FastCDC;
use rayon::prelude::*;
use retake_os as os;
use retake_sandbox_core::{ContentId, Error, Phase, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Batch, Store,
    object::{damaged, decode, encode, hash},
    tree::Content,
};

pub(crate) const MIN_CHUNK: usize = 16 << 10;
pub(crate) const AVERAGE_CHUNK: usize = 64 << 10;
/// Also the size of the largest file that is one object.
pub const MAX_CHUNK: usize = 256 << 10;
/// An aligned block of this many zeros is a hole.
pub(crate) const BLOCK: usize = 64 << 10;
const MAX_LIST_PIECES: usize = 1024;
/// How much is read before its chunks are stored, in parallel.
pub(crate) const WINDOW: usize = 4 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Piece {
    Chunk(ContentId),
    Zeros(u64),
    List(ContentId),
}

impl Piece {
    pub(crate) fn top(content: Content) -> Self {
        if content.chunked { Self::List(content.id) } else { Self::Chunk(content.id) }
    }
}

/// Bytes that can be read at any offset.
pub trait Source {
    /// Fills `buffer`, or as much of it as there is, and returns that length.
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// The first offset at or after `offset` that may not be zero, if any.
    fn next_data(&self, offset: u64) -> io::Result<Option<u64>> {
        Ok(Some(offset))
    }
}

impl Source for File {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn next_data(&self, offset: u64) -> io::Result<Option<u64>> {
        os::data::next_data(self, offset)
    }
}

impl Source for &[u8] {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let rest = self.get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}

/// Where objects go.
pub trait Sink: Sync {
    /// Takes one object, and returns its id.
    fn object(&self, bytes: &[u8]) -> Result<ContentId>;

    /// Takes bytes that stand at `offset` in the file.
    fn chunk(&self, bytes: &[u8], _offset: u64) -> Result<ContentId> {
        self.object(bytes)
    }
}

impl Sink for Batch<'_> {
    fn object(&self, bytes: &[u8]) -> Result<ContentId> {
        self.store().report(Phase::Saving, 0, bytes.len() as u64)?;
        self.put(bytes)
    }
}

/// Computes ids and stores nothing.
pub struct HashOnly;

impl Sink for HashOnly {
    fn object(&self, bytes: &[u8]) -> Result<ContentId> {
        Ok(hash(bytes))
    }
}

/// Reads at most `size` bytes of `source`, which is the file at `path`, into `sink`.
pub fn ingest(source: &impl Source, size: u64, sink: &impl Sink, path: &Path) -> Result<Content> {
    let unreadable = |cause| Error::io("read", path, cause);
    if size <= MAX_CHUNK as u64 {
        let mut bytes = vec![0; size as usize];
        let size = source.fill(&mut bytes, 0).map_err(unreadable)?;
        return Ok(Content {
            size: size as u64,
            id: sink.chunk(&bytes[..size], 0)?,
            chunked: false,
        });
    }

    let mut lists = Lists::new(sink);
    let mut data = Vec::new();
    let mut offset = 0;
    let mut zeros = 0;
    while offset < size {
        let start = data.len();
        data.resize(start + (size - offset).min(BLOCK as u64) as usize, 0);
        let count = source.fill(&mut data[start..], offset).map_err(unreadable)?;
        data.truncate(start + count);
        if count == 0 {
            break;
        }
        if is_zero(&data[start..]) {
            data.truncate(start);
            lists.take_chunks(&mut data, offset, true)?;
            let read = offset + count as u64;
            let next = source.next_data(read).map_err(unreadable)?;
            let end = next.map_or(size, |next| next - next % BLOCK as u64).clamp(read, size);
            zeros += end - offset;
            offset = end;
            continue;
        }
        if zeros > 0 {
            lists.push(0, Piece::Zeros(std::mem::take(&mut zeros)))?;
        }
        offset += count as u64;
        if data.len() >= WINDOW {
            lists.take_chunks(&mut data, offset, false)?;
        }
    }
    lists.take_chunks(&mut data, offset, true)?;
    if zeros > 0 {
        lists.push(0, Piece::Zeros(zeros))?;
    }
    Ok(Content { size: offset, id: lists.finish()?, chunked: true })
}

/// Whether every byte is zero.
pub fn is_zero(bytes: &[u8]) -> bool {
    static ZEROS: [u8; 4096] = [0; 4096];
    bytes.chunks(ZEROS.len()).all(|part| part == &ZEROS[..part.len()])
}

/// The unfinished list at each level, lowest first.
pub(crate) struct Lists<'a, S> {
    sink: &'a S,
    levels: Vec<Vec<Piece>>,
}

impl<'a, S: Sink> Lists<'a, S> {
    pub(crate) fn new(sink: &'a S) -> Self {
        Self { sink, levels: Vec::new() }
    }

    /// Stores the chunks of `data`, which ends at offset `end`. Unless the run of data is
    /// `complete`, the last chunk stays behind, since more bytes may move its boundary.
    pub(crate) fn take_chunks(
        &mut self,
        data: &mut Vec<u8>,
        end: u64,
        complete: bool,
    ) -> Result<()> {
        let mut chunks: Vec<_> = FastCDC::new(data, MIN_CHUNK, AVERAGE_CHUNK, MAX_CHUNK).collect();
        let kept = if complete { None } else { chunks.pop() };
        let sink = self.sink;
        let start = end - data.len() as u64;
        let ids: Vec<ContentId> = chunks
            .par_iter()
            .map(|at| sink.chunk(&data[at.offset..][..at.length], start + at.offset as u64))
            .collect::<Result<_>>()?;
        data.drain(..kept.map_or(data.len(), |chunk| chunk.offset));
        ids.into_iter().try_for_each(|id| self.push(0, Piece::Chunk(id)))
    }

    pub(crate) fn push(&mut self, level: usize, piece: Piece) -> Result<()> {
        if level == self.levels.len() {
            self.levels.push(Vec::new());
        }
        let list = &mut self.levels[level];
        list.push(piece);
        let boundary = matches!(piece, Piece::Chunk(id) | Piece::List(id) if id.0[0] == 0);
        if (boundary && list.len() > 1) || list.len() == MAX_LIST_PIECES {
            let id = self.sink.object(&encode(&std::mem::take(list))?)?;
            self.push(level + 1, Piece::List(id))?;
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<ContentId> {
        let mut below = None;
        for mut list in self.levels {
            list.extend(below.map(Piece::List));
            if !list.is_empty() {
                below = Some(self.sink.object(&encode(&list)?)?);
            }
        }
        below.map_or_else(|| self.sink.object(&encode(&Vec::<Piece>::new())?), Ok)
    }
}

impl Batch<'_> {
    /// Adds the content of a file that is in memory.
    pub fn put_bytes(&self, bytes: &[u8]) -> Result<Content> {
        ingest(&bytes, bytes.len() as u64, self, Path::new("memory"))
    }
}

impl Store {
    /// Hands `content` to `visit` part by part, each with its offset and checked against
    /// its hash. Parts that are left out are zeros.
    pub fn stream(
        &self,
        content: Content,
        visit: &mut dyn FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut stack = vec![Piece::top(content)];
        let mut offset = 0u64;
        while offset <= content.size
            && let Some(piece) = stack.pop()
        {
            match piece {
                Piece::Zeros(length) => offset = offset.saturating_add(length),
                Piece::List(id) => {
                    stack.extend(decode::<Vec<Piece>>(id, &self.get(id)?)?.into_iter().rev());
                }
                Piece::Chunk(id) => {
                    let bytes = self.get(id)?;
                    let start = offset;
                    offset = offset.saturating_add(bytes.len() as u64);
                    if offset <= content.size {
                        visit(start, &bytes)?;
                    }
                }
            }
        }
        if offset == content.size { Ok(()) } else { Err(damaged(content.id, "has the wrong size")) }
    }

    /// Reads a file into memory. The caller knows that it is small.
    pub fn read(&self, content: Content) -> Result<Vec<u8>> {
        let mut bytes = vec![0; content.size as usize];
        self.stream(content, &mut |offset, part| {
            bytes[offset as usize..][..part.len()].copy_from_slice(part);
            Ok(())
        })?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(seed: u8, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        bytes
    }

    #[test]
    fn content_round_trips_at_every_boundary() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), Default::default()).unwrap();
        let mixed = [noise(1, 100), vec![0; 5 * BLOCK], noise(2, WINDOW), vec![0; BLOCK + 7]];
        let sizes = [0, 1, MAX_CHUNK, MAX_CHUNK + 1, WINDOW, 10 * WINDOW + 3];
        let samples = sizes.map(|size| noise(0, size)).into_iter();
        for bytes in samples.chain([mixed.concat(), vec![0; WINDOW]]) {
            let batch = store.batch().unwrap();
            let content = batch.put_bytes(&bytes).unwrap();
            batch.commit().unwrap();
            assert!(store.read(content).unwrap() == bytes, "{} bytes differ", bytes.len());
        }
    }

    #[test]
    fn holes_and_written_zeros_are_the_same_content() {
        let mut bytes = vec![0; 3 * WINDOW + 5];
        bytes[WINDOW + 9000..][..4].copy_from_slice(b"data");
        let sparse = tempfile::tempfile().unwrap();
        sparse.set_len(bytes.len() as u64).unwrap();
        sparse.write_all_at(b"data", WINDOW as u64 + 9000).unwrap();
        let size = bytes.len() as u64;
        let path = Path::new("sample");
        assert_eq!(
            ingest(&sparse, size, &HashOnly, path).unwrap(),
            ingest(&bytes.as_slice(), size, &HashOnly, path).unwrap()
        );
    }
}
