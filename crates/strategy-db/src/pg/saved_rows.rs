//! Reading a table's saved rows one by one, in memory that does not depend on their values.

use std::{cmp::Ordering, ops::Range};

use memchr::{memchr, memchr2, memrchr};
use retake_sandbox_core::Result;
use retake_store::{ChunkReader, Position, Store};

use super::table::{SavedTable, Table, cells, unescaped};

/// A longer cell is abridged.
const LONG_CELL_BYTES: usize = 64 << 10;

/// One row. Two are equal if they have the same values.
#[derive(Default)]
pub(super) struct Row<'a> {
    /// With its newline, or empty if there is no row. Of a long cell it has the start, and a hash
    /// in place of the rest.
    pub(super) line: Vec<u8>,
    /// The [`Table::sort_key`] of that.
    key: Vec<u8>,
    pub(super) place: Range<Position>,
    /// Stands at the start of the row, if that is abridged.
    source: Option<ChunkReader<'a>>,
}

impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.line == other.line
    }
}

impl Row<'_> {
    /// A row that is in memory, and has no long cell.
    pub(super) fn of_line(table: &Table, line: &[u8]) -> Option<Self> {
        let mut row = Self { line: line.to_vec(), ..Self::default() };
        table.sort_key(line, &mut row.key);
        cells(line).all(|cell| cell.len() <= LONG_CELL_BYTES).then_some(row)
    }

    pub(super) fn exists(&self) -> bool {
        !self.line.is_empty()
    }

    /// Hands all of the row to `write`, part by part.
    pub(super) fn write<E: From<retake_sandbox_core::Error>>(
        &self,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.source.clone() {
            Some(mut reader) => read_past(&mut reader, b'\n', write),
            None => write(&self.line),
        }
    }

    /// The order of the two rows' keys in `table`.
    pub(super) fn order(&self, other: &Row, table: &Table) -> Result<Ordering> {
        if let (Some(ours), Some(theirs)) = (&self.source, &other.source) {
            let pairs = cells(&self.line).zip(cells(&other.line)).take(table.key().len());
            // Their hashes say nothing of the order of two long cells.
            if let Some((column, (a, b))) = pairs.enumerate().find(|(_, (a, b))| a != b)
                && a.len().min(b.len()) > LONG_CELL_BYTES
            {
                return order_of_cells(ours.clone(), theirs.clone(), column);
            }
        }
        Ok(self.key.cmp(&other.key))
    }
}

/// The order of the cells of this `column`, in the rows that two readers stand at.
fn order_of_cells(
    mut ours: ChunkReader,
    mut theirs: ChunkReader,
    column: usize,
) -> Result<Ordering> {
    for _ in 0..column {
        skip_past(&mut ours, b'\t')?;
        skip_past(&mut theirs, b'\t')?;
    }
    loop {
        match (next_value_byte(&mut ours)?, next_value_byte(&mut theirs)?) {
            (Some(a), Some(b)) if a == b => {}
            (a, b) => return Ok(a.cmp(&b)),
        }
    }
}

/// `None` at the end of the cell.
fn next_value_byte(reader: &mut ChunkReader) -> Result<Option<u8>> {
    let mut next = || {
        let byte = reader.peek()?.first().copied();
        reader.consume(usize::from(byte.is_some()));
        Ok(byte)
    };
    match next()? {
        Some(b'\t' | b'\n') => Ok(None),
        Some(b'\\') => next().map(|byte| byte.map(unescaped)),
        byte => Ok(byte),
    }
}

fn skip_past(reader: &mut ChunkReader, delimiter: u8) -> Result<()> {
    read_past(reader, delimiter, |_| Ok(()))
}

/// Hands `take` the bytes up to and including the next `delimiter`, part by part.
fn read_past<E: From<retake_sandbox_core::Error>>(
    reader: &mut ChunkReader,
    delimiter: u8,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    loop {
        let bytes = reader.peek()?;
        let end = memchr(delimiter, bytes);
        let length = end.map_or(bytes.len(), |end| end + 1);
        take(&bytes[..length])?;
        reader.consume(length);
        if end.is_some() || length == 0 {
            return Ok(());
        }
    }
}

/// A position in one version's rows.
#[derive(Clone)]
pub(super) struct RowCursor<'a> {
    pub(super) table: &'a Table,
    reader: ChunkReader<'a>,
}

impl<'a> RowCursor<'a> {
    /// A cursor before the first row.
    pub(super) fn new(store: &'a Store, version: &'a SavedTable) -> Result<Self> {
        Ok(Self { table: &version.table, reader: ChunkReader::new(store, version.rows)? })
    }

    /// How many chunks the rows are stored in.
    pub(super) fn chunks(&self) -> usize {
        self.reader.chunks().len()
    }

    /// Moves to the first row that starts after the start of this chunk.
    pub(super) fn enter(&mut self, chunk: usize) -> Result<()> {
        self.reader.seek(Position { chunk, offset: 0 });
        skip_past(&mut self.reader, b'\n')
    }

    /// Reads the next row into `row`. At the end there is none, and its place is empty.
    pub(super) fn read(&mut self, row: &mut Row<'a>) -> Result<()> {
        row.line.clear();
        row.source = None;
        let start = self.reader.position();
        let bytes = self.reader.peek()?;
        match memchr(b'\n', bytes) {
            Some(end) if end <= LONG_CELL_BYTES => {
                row.line.extend_from_slice(&bytes[..=end]);
                self.reader.consume(end + 1);
            }
            _ => {
                let source = self.reader.clone();
                if self.read_cell_by_cell(&mut row.line)? {
                    row.source = Some(source);
                }
            }
        }
        row.place = start..self.reader.position();
        self.table.sort_key(&row.line, &mut row.key);
        Ok(())
    }

    /// Says whether it has abridged a cell.
    fn read_cell_by_cell(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        // With one byte more than any other cell has, the start alone sorts it among those.
        const KEPT_BYTES: usize = LONG_CELL_BYTES + 1;
        let mut is_abridged = false;
        let mut cell_start = 0;
        let mut rest = blake3::Hasher::new();
        loop {
            let bytes = self.reader.peek()?;
            if bytes.is_empty() {
                return Ok(is_abridged);
            }
            let end = memchr2(b'\t', b'\n', bytes);
            let part = &bytes[..end.unwrap_or(bytes.len())];
            let (kept, dropped) =
                part.split_at(part.len().min(cell_start + KEPT_BYTES - line.len()));
            line.extend_from_slice(kept);
            rest.update(dropped);
            let delimiter = end.map(|end| bytes[end]);
            let length = part.len() + usize::from(delimiter.is_some());
            self.reader.consume(length);
            let Some(delimiter) = delimiter else { continue };
            if line.len() - cell_start == KEPT_BYTES {
                line.extend(rest.finalize().to_hex().bytes());
                rest.reset();
                is_abridged = true;
            }
            line.push(delimiter);
            cell_start = line.len();
            if delimiter == b'\n' {
                return Ok(is_abridged);
            }
        }
    }

    /// If the two stand at the same place in a run of chunks that both have, moves them past the rows
    /// that end in that run.
    pub(super) fn skip_shared_rows(&mut self, other: &mut Self) -> Result<()> {
        let ours = self.reader.position();
        let theirs = other.reader.position();
        if ours.offset != theirs.offset {
            return Ok(());
        }
        let pairs =
            self.reader.chunks()[ours.chunk..].iter().zip(&other.reader.chunks()[theirs.chunk..]);
        let shared = pairs.take_while(|(a, b)| a == b).count();
        for ahead in (0..shared).rev() {
            self.reader.seek(Position { chunk: ours.chunk + ahead, offset: 0 });
            if let Some(end) = memrchr(b'\n', self.reader.peek()?)
                && (ahead > 0 || end >= ours.offset)
            {
                self.reader.consume(end + 1);
                other.reader.seek(Position { chunk: theirs.chunk + ahead, offset: end + 1 });
                return Ok(());
            }
        }
        self.reader.seek(ours);
        Ok(())
    }
}
