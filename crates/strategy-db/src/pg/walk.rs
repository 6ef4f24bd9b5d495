//! Reading several saved versions of a table's rows in step, key by key.

use std::io::BufRead;

use retake_sandbox_core::{Error, ErrorKind};
use retake_store::{ContentReader, Store};
use retake_tree_store::ThreeWay;

use super::{
    error::PgResult,
    table::{SavedTable, Table},
};
use crate::versions::Pair;

/// What one version has for a key.
#[derive(Default)]
pub(super) struct Found {
    /// The row, with its newline. Empty if there is none.
    pub(super) line: Vec<u8>,
    /// More than one only in a table without a key.
    pub(super) copies: u64,
}

/// Calls `visit` for each distinct row of one version.
pub(super) fn walk_one(
    store: &Store,
    version: &SavedTable,
    mut visit: impl FnMut(&Found) -> PgResult<()>,
) -> PgResult<()> {
    walk(store, [version], |[found]| visit(found))
}

/// Calls `visit` for each key that either version has. Their keys must have the same columns.
pub(super) fn walk_pair(
    store: &Store,
    versions: Pair<&SavedTable>,
    mut visit: impl FnMut(Pair<&Found>) -> PgResult<()>,
) -> PgResult<()> {
    walk(store, [versions.old, versions.new], |[old, new]| visit(Pair { old, new }))
}

/// Calls `visit` for each key that any version has. Their keys must have the same columns.
pub(super) fn walk_three_way(
    store: &Store,
    versions: ThreeWay<&SavedTable>,
    mut visit: impl FnMut(ThreeWay<&Found>) -> PgResult<()>,
) -> PgResult<()> {
    let ThreeWay { base, present, incoming } = versions;
    walk(store, [base, present, incoming], |[base, present, incoming]| {
        visit(ThreeWay { base, present, incoming })
    })
}

fn walk<const N: usize>(
    store: &Store,
    versions: [&SavedTable; N],
    mut visit: impl FnMut(&[Found; N]) -> PgResult<()>,
) -> PgResult<()> {
    let mut cursors = versions.map(|version| Cursor::new(store, version));
    cursors.iter_mut().try_for_each(Cursor::advance)?;
    let mut found = std::array::from_fn(|_| Found::default());
    let mut key = Vec::new();
    while let Some(least) = cursors.iter().filter_map(Cursor::next_key).min() {
        if *least < key {
            let message =
                format!("the saved rows of {} are out of order", versions[0].table.display_name);
            return Err(Error::new(ErrorKind::Damaged, message).into());
        }
        key.clone_from(least);
        for (cursor, found) in cursors.iter_mut().zip(&mut found) {
            cursor.take_rows(&key, found)?;
        }
        visit(&found)?;
    }
    Ok(())
}

/// A position in one version's rows.
struct Cursor<'a> {
    table: &'a Table,
    reader: ContentReader<'a>,
    /// The next row, which is empty at the end.
    line: Vec<u8>,
    /// That row's [`Table::sort_key`].
    key: Vec<u8>,
}

impl<'a> Cursor<'a> {
    /// A cursor before the first row.
    fn new(store: &'a Store, version: &'a SavedTable) -> Self {
        let reader = ContentReader::new(store, version.rows);
        Self { table: &version.table, reader, line: Vec::new(), key: Vec::new() }
    }

    fn next_key(&self) -> Option<&Vec<u8>> {
        if self.line.is_empty() { None } else { Some(&self.key) }
    }

    fn advance(&mut self) -> PgResult<()> {
        self.line.clear();
        self.reader.read_until(b'\n', &mut self.line)?;
        self.table.sort_key(&self.line, &mut self.key);
        Ok(())
    }

    /// Moves past the rows that have `key`, and sets `found` to them.
    fn take_rows(&mut self, key: &Vec<u8>, found: &mut Found) -> PgResult<()> {
        found.line.clear();
        found.copies = 0;
        while self.next_key() == Some(key) {
            std::mem::swap(&mut found.line, &mut self.line);
            found.copies += 1;
            self.advance()?;
        }
        Ok(())
    }
}
