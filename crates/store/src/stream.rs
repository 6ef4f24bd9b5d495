//! Content that is no file of a directory: written piece by piece, and read back in order.

use std::{
    io::{self, BufRead, Read},
    path::Path,
};

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, Error, Result};

use crate::{
    Batch, Store,
    content::{Lists, MAX_CHUNK, Piece, Sink, WINDOW},
    object::{damaged, decode},
    tree::Content,
};

/// How content is cut into chunks. Equal bytes give an equal value only if cut alike.
#[derive(Clone, Copy)]
pub enum Cut {
    /// By content, for data that shifts when something is inserted.
    Content,
    /// Every so many bytes, for data that is changed where it lies.
    Every(usize),
}

/// Content on its way into a batch.
pub struct ContentWriter<'a> {
    batch: &'a Batch<'a>,
    lists: Lists<'a, Batch<'a>>,
    cut: Cut,
    data: Vec<u8>,
    size: u64,
}

impl<'a> ContentWriter<'a> {
    /// Starts with no bytes.
    pub fn new(batch: &'a Batch<'a>, cut: Cut) -> Self {
        Self { batch, lists: Lists::new(batch), cut, data: Vec::new(), size: 0 }
    }

    /// Appends `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for part in bytes.chunks(WINDOW) {
            self.data.extend_from_slice(part);
            self.size += part.len() as u64;
            if self.data.len() >= WINDOW {
                self.store_chunks(false)?;
            }
        }
        Ok(())
    }

    /// Appends all of `reader`, which reads `source`, and finishes.
    pub fn copy(mut self, mut reader: impl Read, source: &Path) -> Result<Content> {
        let mut buffer = vec![0; 1 << 20];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return self.finish(),
                Ok(count) => self.write(&buffer[..count])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::io("read", source, error)),
            }
        }
    }

    /// All that was written. It can be read once the batch is committed.
    pub fn finish(mut self) -> Result<Content> {
        self.store_chunks(true)?;
        Ok(Content { size: self.size, id: self.lists.finish()?, chunked: true })
    }

    fn store_chunks(&mut self, complete: bool) -> Result<()> {
        let Cut::Every(size) = self.cut else {
            return self.lists.take_chunks(&mut self.data, self.size, complete);
        };
        let end = self.data.len() - if complete { 0 } else { self.data.len() % size };
        let chunks = self.data[..end].par_chunks(size).map(|chunk| self.batch.object(chunk));
        let ids: Vec<ContentId> = chunks.collect::<Result<_>>()?;
        self.data.drain(..end);
        ids.into_iter().try_for_each(|id| self.lists.push(0, Piece::Chunk(id)))
    }
}

impl Batch<'_> {
    /// Adds a file of `size` bytes that can be read only once, from `source`.
    pub fn put_stream(&self, mut reader: impl Read, size: u64, source: &Path) -> Result<Content> {
        if size > MAX_CHUNK as u64 {
            return ContentWriter::new(self, Cut::Content).copy(reader, source);
        }
        let mut bytes = Vec::with_capacity(size as usize);
        reader.read_to_end(&mut bytes).map_err(|cause| Error::io("read", source, cause))?;
        self.put_bytes(&bytes)
    }
}

/// Reads content in order, checking each chunk against its hash.
///
/// Its I/O errors wrap an [`Error`].
pub struct ContentReader<'a> {
    store: &'a Store,
    content: Content,
    pending: Vec<Piece>,
    chunk: io::Cursor<Vec<u8>>,
    size: u64,
}

impl<'a> ContentReader<'a> {
    /// Starts at the beginning of `content`.
    pub fn new(store: &'a Store, content: Content) -> Self {
        Self {
            store,
            content,
            pending: vec![Piece::top(content)],
            chunk: Default::default(),
            size: 0,
        }
    }

    fn next_chunk(&mut self) -> Result<Vec<u8>> {
        while let Some(piece) = self.pending.pop() {
            match piece {
                Piece::List(id) => {
                    let pieces: Vec<Piece> = decode(id, &self.store.get(id)?)?;
                    self.pending.extend(pieces.into_iter().rev());
                }
                Piece::Chunk(id) => {
                    let bytes = self.store.get(id)?;
                    self.size += bytes.len() as u64;
                    return Ok(bytes);
                }
                Piece::Zeros(length) => {
                    let part = length.min(WINDOW as u64);
                    if part < length {
                        self.pending.push(Piece::Zeros(length - part));
                    }
                    self.size += part;
                    return Ok(vec![0; part as usize]);
                }
            }
        }
        let is_whole = self.size == self.content.size;
        if is_whole { Ok(Vec::new()) } else { Err(damaged(self.content.id, "has the wrong size")) }
    }
}

impl BufRead for ContentReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.fill_buf()?.is_empty() {
            self.chunk = io::Cursor::new(self.next_chunk().map_err(io::Error::other)?);
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.consume(amount);
    }
}

impl Read for ContentReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}
