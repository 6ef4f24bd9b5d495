//! Reading several saved versions of a table's rows in step, key by key.

use std::cmp::Ordering;

use retake_sandbox_core::{Error, ErrorKind, Result};
use retake_store::Store;
use retake_tree_store::ThreeWay;

use super::{
    error::PgResult,
    saved_rows::{Row, RowCursor},
    table::SavedTable,
};
use crate::versions::Pair;

/// What one version has for a key.
#[derive(Default)]
pub(super) struct Found<'a> {
    pub(super) row: Row<'a>,
    /// More than one only in a table without a key.
    pub(super) copies: u64,
}

/// Calls `visit` for each distinct row of one version.
pub(super) fn walk_one(
    store: &Store,
    version: &SavedTable,
    mut visit: impl FnMut(&Found) -> PgResult<()>,
) -> PgResult<()> {
    let mut walk = Walk::new(store, [version])?;
    while let Some([found]) = walk.step()? {
        visit(found)?;
    }
    Ok(())
}

/// Calls `visit` for each key that either version has. Their keys must have the same columns.
pub(super) fn walk_pair(
    store: &Store,
    versions: Pair<&SavedTable>,
    mut visit: impl FnMut(Pair<&Found>) -> PgResult<()>,
) -> PgResult<()> {
    let mut walk = Walk::new(store, [versions.old, versions.new])?;
    while let Some([old, new]) = walk.step()? {
        visit(Pair { old, new })?;
    }
    Ok(())
}

/// [`walk_pair`] that may pass over a line which both versions have, once in each. It reads only the
/// chunks near those that differ.
pub(super) fn walk_differences(
    store: &Store,
    versions: Pair<&SavedTable>,
    mut visit: impl FnMut(Pair<&Found>) -> PgResult<()>,
) -> PgResult<()> {
    let mut walk = Walk::new(store, [versions.old, versions.new])?;
    // Under other columns, the same line is another row.
    let may_skip = versions.old.table == versions.new.table;
    while let Some([old, new]) = walk.step()? {
        visit(Pair { old, new })?;
        let [old, new] = &mut walk.sides[..] else { continue };
        if may_skip && old.next.exists() && old.next == new.next {
            old.cursor.skip_shared_rows(&mut new.cursor)?;
        }
    }
    Ok(())
}

/// Calls `visit` for each key that any version has. Their keys must have the same columns.
pub(super) fn walk_three_way(
    store: &Store,
    versions: ThreeWay<&SavedTable>,
    mut visit: impl FnMut(ThreeWay<&Found>) -> PgResult<()>,
) -> PgResult<()> {
    let mut walk = Walk::new(store, [versions.base, versions.present, versions.incoming])?;
    while let Some([base, present, incoming]) = walk.step()? {
        visit(ThreeWay { base, present, incoming })?;
    }
    Ok(())
}

struct Walk<'a, const N: usize> {
    sides: Vec<Side<'a>>,
    found: [Found<'a>; N],
}

/// One version, and its first row that has not been visited.
struct Side<'a> {
    cursor: RowCursor<'a>,
    next: Row<'a>,
}

impl<'a, const N: usize> Walk<'a, N> {
    fn new(store: &'a Store, versions: [&'a SavedTable; N]) -> Result<Self> {
        let mut sides = Vec::new();
        for version in versions {
            let mut side = Side { cursor: RowCursor::new(store, version)?, next: Row::default() };
            side.cursor.read(&mut side.next)?;
            sides.push(side);
        }
        Ok(Self { sides, found: std::array::from_fn(|_| Found::default()) })
    }

    /// What each version has for the next key, if there is one.
    fn step(&mut self) -> Result<Option<&[Found<'a>; N]>> {
        let mut has_least_key = [false; N];
        let mut least: Option<&Row> = None;
        for (index, Side { cursor, next }) in self.sides.iter().enumerate() {
            if !next.exists() {
                continue;
            }
            let order =
                least.map_or(Ok(Ordering::Less), |least| next.order(least, cursor.table))?;
            if order == Ordering::Less {
                has_least_key = [false; N];
                least = Some(next);
            }
            has_least_key[index] = order != Ordering::Greater;
        }
        if least.is_none() {
            return Ok(None);
        }
        for ((side, found), has_key) in
            self.sides.iter_mut().zip(&mut self.found).zip(has_least_key)
        {
            if has_key {
                side.take_rows(found)?;
            } else {
                *found = Found::default();
            }
        }
        Ok(Some(&self.found))
    }
}

impl<'a> Side<'a> {
    /// Moves past the rows that have the next key, and sets `found` to them.
    fn take_rows(&mut self, found: &mut Found<'a>) -> Result<()> {
        let table = self.cursor.table;
        found.copies = 0;
        loop {
            std::mem::swap(&mut found.row, &mut self.next);
            found.copies += 1;
            self.cursor.read(&mut self.next)?;
            if !self.next.exists() {
                return Ok(());
            }
            match self.next.order(&found.row, table)? {
                Ordering::Equal => {}
                Ordering::Greater => return Ok(()),
                Ordering::Less => {
                    let message =
                        format!("the saved rows of {} are out of order", table.display_name);
                    return Err(Error::new(ErrorKind::Damaged, message));
                }
            }
        }
    }
}
