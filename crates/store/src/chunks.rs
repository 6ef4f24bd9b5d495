//! Content as a list of chunks, for reading and changing a part of it without the rest.
//!
//! It is for what a [`ContentWriter`](crate::ContentWriter) has written, which has no holes.

use std::{ops::Range, sync::Arc};

use retake_sandbox_core::{ContentId, Result};

use crate::{
    Batch, Store,
    content::{Lists, Piece, WINDOW},
    object::{damaged, decode},
    tree::Content,
};

/// A place in some content: the number of a chunk, and an offset in that chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Counted from 0.
    pub chunk: usize,
    /// It may be the chunk's length.
    pub offset: usize,
}

/// Some bytes that take the place of others.
pub struct Splice<'a> {
    /// What goes. It may be empty.
    pub replaced: Range<Position>,
    /// What comes.
    pub bytes: &'a [u8],
}

impl Store {
    /// The chunks of `content`, in order.
    pub fn chunks(&self, content: Content) -> Result<Vec<ContentId>> {
        let mut chunks = Vec::new();
        let mut pending = vec![Piece::top(content)];
        while let Some(piece) = pending.pop() {
            match piece {
                Piece::Chunk(id) => chunks.push(id),
                Piece::List(id) => {
                    pending.extend(decode::<Vec<Piece>>(id, &self.get(id)?)?.into_iter().rev());
                }
                Piece::Zeros(_) => return Err(damaged(content.id, "has a hole")),
            }
        }
        Ok(chunks)
    }
}

/// Reads content from any position, checking each chunk against its hash.
#[derive(Clone)]
pub struct ChunkReader<'a> {
    store: &'a Store,
    chunks: Arc<[ContentId]>,
    position: Position,
    /// The chunk that was read last, with its number.
    loaded: Option<(usize, Arc<Vec<u8>>)>,
}

impl<'a> ChunkReader<'a> {
    /// Starts at the beginning of `content`.
    pub fn new(store: &'a Store, content: Content) -> Result<Self> {
        let chunks = store.chunks(content)?.into();
        Ok(Self { store, chunks, position: Position::default(), loaded: None })
    }

    /// All chunks of the content.
    pub fn chunks(&self) -> &[ContentId] {
        &self.chunks
    }

    /// Where the next byte is.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Goes on at `position`.
    pub fn seek(&mut self, position: Position) {
        self.position = position;
    }

    /// The bytes from the position to the end of a chunk. They are empty only at the content's end.
    pub fn peek(&mut self) -> Result<&[u8]> {
        while let Some(id) = self.chunks.get(self.position.chunk) {
            let Position { chunk, offset } = self.position;
            let length = match &self.loaded {
                Some((number, bytes)) if *number == chunk => bytes.len(),
                _ => self.loaded.insert((chunk, Arc::new(self.store.get(*id)?))).1.len(),
            };
            if offset < length || chunk + 1 == self.chunks.len() {
                break;
            }
            self.position = Position { chunk: chunk + 1, offset: 0 };
        }
        Ok(self.loaded.as_ref().map_or(&[], |(_, bytes)| &bytes[self.position.offset..]))
    }

    /// Moves past this many of the bytes that [`peek`](Self::peek) gave.
    pub fn consume(&mut self, count: usize) {
        self.position.offset += count;
    }
}

impl Batch<'_> {
    /// Adds the content that consists of `chunks`, which the store has and which take `size` bytes.
    pub fn put_chunks(&self, chunks: &[ContentId], size: u64) -> Result<Content> {
        let mut lists = Lists::new(self);
        chunks.iter().try_for_each(|id| lists.push(0, Piece::Chunk(*id)))?;
        Ok(Content { size, id: lists.finish()?, chunked: true })
    }

    /// Adds `content`, which was cut by content and is not empty, with `splices` made. Those are in
    /// order and do not overlap. The result is the same as if all of it were written anew, but only
    /// the chunks near a splice are read.
    pub fn splice(&self, content: Content, splices: &[Splice]) -> Result<Content> {
        let mut lists = Lists::new(self);
        let mut size = content.size;
        // The bytes since the last cut.
        let mut uncut = Vec::new();
        let mut splices = splices;
        for (number, id) in self.store().chunks(content)?.into_iter().enumerate() {
            // Where a chunk ends depends on the first bytes of the next one too.
            let is_near = splices.first().is_some_and(|it| it.replaced.start.chunk <= number + 1);
            if !is_near && uncut.is_empty() {
                lists.push(0, Piece::Chunk(id))?;
                continue;
            }
            let chunk = self.store().get(id)?;
            let before = uncut.len();
            splices = append_spliced(&mut uncut, &chunk, number, splices);
            size = size + (uncut.len() - before) as u64 - chunk.len() as u64;
            if !is_near || uncut.len() >= WINDOW {
                let end = uncut.len() as u64;
                lists.take_chunks(&mut uncut, end, false)?;
            }
            // A cut has fallen where this chunk starts, so the old cuts hold from here on.
            if !is_near && uncut.len() == chunk.len() {
                uncut.clear();
                lists.push(0, Piece::Chunk(id))?;
            }
        }
        let end = uncut.len() as u64;
        lists.take_chunks(&mut uncut, end, true)?;
        Ok(Content { size, id: lists.finish()?, chunked: true })
    }
}

/// Appends what becomes of the chunk with this `number`. Returns the splices that reach past it.
fn append_spliced<'a, 'b>(
    out: &mut Vec<u8>,
    chunk: &[u8],
    number: usize,
    mut splices: &'a [Splice<'b>],
) -> &'a [Splice<'b>] {
    let mut kept_from = 0;
    while let [Splice { replaced, bytes }, rest @ ..] = splices
        && replaced.start.chunk <= number
    {
        if replaced.start.chunk == number {
            out.extend_from_slice(&chunk[kept_from..replaced.start.offset]);
            out.extend_from_slice(bytes);
        }
        if replaced.end.chunk > number {
            return splices;
        }
        kept_from = replaced.end.offset;
        splices = rest;
    }
    out.extend_from_slice(&chunk[kept_from..]);
    splices
}

#[cfg(test)]
mod tests {
    use super::{ChunkReader, Position, Splice};
    use crate::{Batch, ContentWriter, Cut, Settings, Store, object::hash, tree::Content};

    fn write(batch: &Batch, bytes: &[u8]) -> Content {
        let mut writer = ContentWriter::new(batch, Cut::Content);
        writer.write(bytes).unwrap();
        let content = writer.finish().unwrap();
        batch.commit().unwrap();
        content
    }

    #[test]
    fn splicing_gives_what_writing_it_all_would() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), Settings::default()).unwrap();
        let batch = store.batch().unwrap();
        let old: Vec<u8> = (0..30_000_u32).flat_map(|n| hash(&n.to_le_bytes()).0).collect();
        let content = write(&batch, &old);
        let mut reader = ChunkReader::new(&store, content).unwrap();
        let mut starts = vec![0];
        while let length @ 1.. = reader.peek().unwrap().len() {
            starts.push(starts[starts.len() - 1] + length);
            reader.consume(length);
        }
        assert_eq!(starts.pop(), Some(old.len()));
        let position = |at: usize| {
            let chunk = starts.partition_point(|start| *start <= at) - 1;
            Position { chunk, offset: at - starts[chunk] }
        };

        let mut cases = vec![
            vec![(0..0, &b"first"[..]), (old.len()..old.len(), b"last")],
            vec![(0..old.len(), b"")],
            vec![(100..400_000, b"x"), (400_000..400_001, &old[..300_000])],
        ];
        for start in &starts[1..] {
            cases.push(vec![(*start..start + 1, b"?")]);
            cases.push(vec![(start + 1..start + 2, b"")]);
            cases.push(vec![(5..5, b"early"), (start - 1..*start, b"before")]);
        }
        for case in cases {
            let mut expected = old.clone();
            let mut splices = Vec::new();
            for (range, bytes) in case.iter().rev() {
                expected.splice(range.clone(), bytes.iter().copied());
                let replaced = position(range.start)..position(range.end);
                splices.insert(0, Splice { replaced, bytes });
            }
            let spliced = batch.splice(content, &splices).unwrap();
            assert_eq!(spliced, write(&batch, &expected), "{:?}", case[0].0);
        }
    }
}
