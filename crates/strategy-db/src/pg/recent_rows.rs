//! Bringing a table's saved rows up to date from only those that were written since.

use std::{cmp::Ordering, collections::HashMap, io::BufRead};

use postgres::Client;
use retake_sandbox_core::Result;
use retake_store::{Batch, Splice, tree::Content};

use super::{
    error::PgResult,
    evidence::Moment,
    saved_rows::{Row, RowCursor},
    table::{SavedTable, Table},
};

/// With more recent rows than this, or more bytes of them, the table is read whole.
const MAX_ROWS: usize = 50_000;
const MAX_BYTES: usize = 16 << 20;

/// A table's rows in the store.
#[derive(Clone, Copy)]
pub(super) struct StoredRows {
    pub(super) content: Content,
    pub(super) count: u64,
}

/// A table as it was saved at an earlier moment. It is still defined and stored alike.
pub(super) struct EarlierTable<'a> {
    pub(super) name: &'a str,
    pub(super) saved: &'a SavedTable,
    pub(super) count: u64,
    pub(super) moment: &'a Moment,
}

impl EarlierTable<'_> {
    /// The present rows, if they can be proven to be the saved ones with the recent ones put in.
    ///
    /// Each row that is not recent is among the saved ones. If those and the ones that recent rows
    /// have replaced are as many as were saved, then no other saved row has gone.
    pub(super) fn bring_up_to_date(
        &self,
        batch: &Batch,
        client: &mut Client,
        encoding: &str,
    ) -> PgResult<Option<StoredRows>> {
        let Some(recent) = self.recent_rows(client, encoding)? else { return Ok(None) };
        let sql = format!("SELECT count(*) FROM ONLY {}", self.name);
        let count = client.query_one(&sql, &[])?.try_get::<_, i64>(0)? as u64;
        let content = self.saved.rows;
        if recent.is_empty() {
            return Ok((count == self.count).then_some(StoredRows { content, count }));
        }
        // Without a key, a recent row cannot be told from the saved one that it may be.
        if self.saved.table.key_length == 0 || self.count == 0 {
            return Ok(None);
        }
        let mut finder = Finder::new(RowCursor::new(batch.store(), self.saved)?)?;
        let mut splices = Vec::new();
        let mut added = 0;
        for row in &recent {
            let (found, is_same_key) = finder.first_from(row)?;
            if !is_same_key {
                added += 1;
                splices.push(Splice {
                    replaced: found.place.start..found.place.start,
                    bytes: &row.line,
                });
            } else if found != row {
                splices.push(Splice { replaced: found.place.clone(), bytes: &row.line });
            }
        }
        if self.count + added != count {
            return Ok(None);
        }
        Ok(Some(StoredRows { content: batch.splice(content, &splices)?, count }))
    }

    /// In the order of their keys, unless they are too many or too large.
    fn recent_rows(
        &self,
        client: &mut Client,
        encoding: &str,
    ) -> PgResult<Option<Vec<Row<'static>>>> {
        let table: &Table = &self.saved.table;
        let source = format!(
            "(SELECT {} FROM ONLY {} WHERE {} LIMIT {})",
            table.column_list(""),
            self.name,
            self.moment.is_recent(),
            MAX_ROWS + 1
        );
        let mut reader = client.copy_out(&table.select_sorted(&source, encoding))?;
        let mut lines = Vec::new();
        let mut total = 0;
        // What is too much must still be taken from the connection.
        while let bytes @ [_, ..] = reader.fill_buf()? {
            let length = bytes.len();
            total += length;
            if total <= MAX_BYTES {
                lines.extend_from_slice(bytes);
            }
            reader.consume(length);
        }
        if total > MAX_BYTES {
            return Ok(None);
        }
        let rows =
            lines.split_inclusive(|byte| *byte == b'\n').map(|line| Row::of_line(table, line));
        Ok(rows.collect::<Option<Vec<_>>>().filter(|rows| rows.len() <= MAX_ROWS))
    }
}

/// Finds the places of keys, in rising order, among saved rows.
struct Finder<'a> {
    cursor: RowCursor<'a>,
    /// The row that the cursor has just read.
    row: Row<'a>,
    /// For the chunks that were looked at, the first row that starts in or after each.
    firsts: HashMap<usize, Row<'a>>,
}

impl<'a> Finder<'a> {
    fn new(mut cursor: RowCursor<'a>) -> Result<Self> {
        let mut row = Row::default();
        cursor.read(&mut row)?;
        Ok(Self { cursor, row, firsts: HashMap::new() })
    }

    /// The first saved row whose key is not before that of `wanted`, and whether it is that key.
    fn first_from(&mut self, wanted: &Row) -> Result<(&Row<'a>, bool)> {
        let table = self.cursor.table;
        // The chunk `low` is where the search stands, or starts before the key. No chunk from `high`
        // on does. The middles are the same for every key, so they are read once.
        let present = self.row.place.end.chunk;
        let (mut low, mut high) = (0, self.cursor.chunks());
        while high - low > 1 {
            let middle = low.midpoint(high);
            if middle <= present || self.starts_before(middle, wanted)? {
                low = middle;
            } else {
                high = middle;
            }
        }
        if low > present {
            self.cursor.enter(low)?;
            self.cursor.read(&mut self.row)?;
        }
        while self.row.exists() {
            match self.row.order(wanted, table)? {
                Ordering::Less => self.cursor.read(&mut self.row)?,
                order => return Ok((&self.row, order == Ordering::Equal)),
            }
        }
        Ok((&self.row, false))
    }

    fn starts_before(&mut self, chunk: usize, wanted: &Row) -> Result<bool> {
        if !self.firsts.contains_key(&chunk) {
            let passed = self.row.place.end.chunk;
            self.firsts.retain(|known, _| *known > passed);
            let mut cursor = self.cursor.clone();
            let mut first = Row::default();
            cursor.enter(chunk)?;
            cursor.read(&mut first)?;
            self.firsts.insert(chunk, first);
        }
        let first = &self.firsts[&chunk];
        Ok(first.exists() && first.order(wanted, self.cursor.table)? == Ordering::Less)
    }
}
