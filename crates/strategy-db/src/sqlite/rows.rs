//! Finding the rows that differ between versions of a table. SQLite does the work, and keeps
//! what it finds in temporary tables, so memory does not depend on the table's size.

use std::sync::atomic::{AtomicU64, Ordering};

use retake_sandbox_core::{ChangedRow, RowCounts};
use rusqlite::Connection;

use super::{
    connection::select_number,
    error::SqliteResult,
    row_text::{KeyedRow, cell_of, read_keyed_rows},
    schema::Schema,
    shape::{Column, TableShape, column_list},
};
use crate::{
    report::{SAMPLES, counts, describe_row},
    sql::quote,
    versions::Pair,
};

/// How many columns go into one call of `retake_digest`. A function takes only so many arguments.
const DIGEST_ARGUMENTS: usize = 100;

/// The name by which [`RowMatcher::changes_among`] reaches rowids. No column may have it.
pub(super) const ROWID: &str = "_rowid_";

/// How the rows of several versions of one table are matched.
pub(super) struct RowMatcher<'a> {
    pub(super) db: &'a Connection,
    pub(super) name: String,
    /// The columns that all versions have.
    pub(super) columns: Vec<Column>,
    /// The columns that rows are matched by: the primary key or, if `is_keyless`, the rowid, which
    /// is only a good guess.
    pub(super) key: Vec<Column>,
    pub(super) is_keyless: bool,
    /// The rowid, unless it serves as the primary key. A copied row keeps it if it can.
    pub(super) rowid: Option<Column>,
}

/// A temporary table of the rows that differ. For a table with a key, its columns are the parts of
/// the key (`k0`, `k1` and so on), `in_old` and `in_new`. For a table without one, they are the
/// `digest` of a row, the `gain` in its copies, and one rowid of it in each version, `old_id` and
/// `new_id`.
pub(super) struct Changes {
    pub(super) table: String,
    pub(super) counts: RowCounts,
}

/// A name for a temporary table that no other has.
pub(super) fn temporary_table() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("temp.retake_{}", MADE.fetch_add(1, Ordering::Relaxed))
}

impl<'a> RowMatcher<'a> {
    /// `None` if the versions have nothing to match rows by.
    pub(super) fn new(
        db: &'a Connection,
        name: &str,
        schemas: &[&Schema],
    ) -> SqliteResult<Option<Self>> {
        let shapes: Vec<TableShape> = schemas
            .iter()
            .map(|schema| TableShape::read(db, schema.name, name))
            .collect::<SqliteResult<_>>()?;
        let mut columns = shared_columns(&shapes);
        if columns.is_empty() {
            return Ok(None);
        }
        let rowid = shared_rowid(&shapes);
        let name = name.to_owned();
        if let Some(rowid) = &rowid
            && schemas.iter().any(|schema| schema.is_indexed_by_rowid(&name))
        {
            // An index depends on the rowids, so they are the key, whatever the table declares.
            columns.insert(0, rowid.clone());
            let key = vec![rowid.clone()];
            return Ok(Some(Self { db, name, columns, key, is_keyless: false, rowid: None }));
        }
        if let Some(key) = shared_key(&shapes) {
            return Ok(Some(Self { db, name, columns, key, is_keyless: false, rowid }));
        }
        let Some(column) = &rowid else { return Ok(None) };
        Ok(Some(Self { db, name, columns, key: vec![column.clone()], is_keyless: true, rowid }))
    }

    pub(super) fn table(&self, schema: &str) -> String {
        format!("{schema}.{}", quote(&self.name))
    }

    /// The condition that the row `alias` has a certain key. `value` gives each part of that key,
    /// from the part's position and its column's name.
    fn has_key(&self, alias: &str, value: impl Fn(usize, &str) -> String) -> String {
        let part = |(index, column): (usize, &Column)| {
            let name = quote(&column.name);
            format!(
                "{alias}.{name} = +{} COLLATE {}",
                value(index, &name),
                quote(&column.collation)
            )
        };
        self.key.iter().enumerate().map(part).collect::<Vec<_>>().join(" AND ")
    }

    /// The condition that the row `alias` is the one which the row `c` of [`Changes`] is about.
    pub(super) fn is_changed(&self, alias: &str) -> String {
        self.has_key(alias, |index, _| format!("c.k{index}"))
    }

    /// The names of the key's columns in a table of [`Changes`].
    pub(super) fn key_aliases(&self) -> String {
        (0..self.key.len()).map(|index| format!("k{index}")).collect::<Vec<_>>().join(", ")
    }

    /// The condition that the row `alias` of an outer join exists.
    pub(super) fn exists(&self, alias: &str) -> String {
        format!("({alias}.{} NOTNULL)", quote(&self.key[0].name))
    }

    /// The condition that two rows have the same types and bytes, or are both absent.
    pub(super) fn same(&self, a: &str, b: &str) -> String {
        let values = |alias: &str| {
            let cell = |column: &Column| {
                let name = format!("{alias}.{}", quote(&column.name));
                let declared = column.declared_type.as_str();
                // Only a column that converts nothing can hold both 1 and 1.0, which compare equal.
                let converts =
                    !declared.is_empty() && !declared.contains("BLOB") && declared != "ANY";
                format!(
                    "+{name} COLLATE BINARY{}",
                    if converts { String::new() } else { format!(", typeof({name})") }
                )
            };
            self.columns.iter().map(cell).collect::<Vec<_>>().join(", ")
        };
        format!("(({}) IS ({}))", values(a), values(b))
    }

    /// An expression for a hash of the row `alias`.
    pub(super) fn digest(&self, alias: &str) -> String {
        let parts = self
            .columns
            .chunks(DIGEST_ARGUMENTS)
            .map(|part| format!("retake_digest({})", column_list(part, &format!("{alias}."))));
        format!("({})", parts.map(|part| format!("hex({part})")).collect::<Vec<_>>().join(" || "))
    }

    /// The rows that differ between the schemas `old` and `new`, if any do.
    pub(super) fn changes(&self, old: &str, new: &str) -> SqliteResult<Option<Changes>> {
        self.changes_among(old, new, None)
    }

    /// [`changes`](Self::changes). If `among` names a table of rowids for each version, all other
    /// rows are known to be in both.
    pub(super) fn changes_among(
        &self,
        old: &str,
        new: &str,
        among: Option<Pair<&str>>,
    ) -> SqliteResult<Option<Changes>> {
        let db = self.db;
        let is_suspect = |alias: &str, rowids: Option<&str>| {
            rowids.map_or("1".to_owned(), |rowids| format!("{alias}.{ROWID} IN {rowids}"))
        };
        let old_suspect = is_suspect("o", among.map(|tables| tables.old));
        let new_suspect = is_suspect("n", among.map(|tables| tables.new));
        let table = temporary_table();
        let old = self.table(old);
        let new = self.table(new);
        let pairs = |a, b| self.has_key(a, |_, name| format!("{b}.{name}"));
        let in_old = self.exists("o");
        db.execute_batch(&format!(
            "CREATE TABLE {table} ({}, in_old, in_new);
             INSERT INTO {table} SELECT {}, {in_old}, 1 FROM {new} n LEFT JOIN {old} o ON {}
             WHERE {new_suspect} AND (NOT {in_old} OR NOT {})",
            self.key_aliases(),
            column_list(&self.key, "n."),
            pairs("o", "n"),
            self.same("o", "n"),
        ))?;
        let count = |from: &str| {
            select_number(db, &format!("SELECT count(*) FROM {from}")).map(|count| count as u64)
        };
        let added = count(&format!("{table} WHERE NOT in_old"))?;
        let changed = count(&format!("{table} WHERE in_old"))?;
        let suspects = among.unwrap_or(Pair { old: &old, new: &new }).try_map(count)?;
        let deleted = (suspects.old + added).saturating_sub(suspects.new);
        if deleted > 0 {
            db.execute_batch(&format!(
                "INSERT INTO {table} SELECT {}, 1, 0 FROM {old} o
                 WHERE {old_suspect} AND NOT EXISTS (SELECT 1 FROM {new} n WHERE {})",
                column_list(&self.key, "o."),
                pairs("n", "o"),
            ))?;
        }
        let mut changes = Changes { table, counts: counts(added, changed, deleted) };
        if self.is_keyless && changes.counts != RowCounts::default() {
            changes = self.without_moved_rows(&changes.table, &old, &new)?;
        }
        if changes.counts == RowCounts::default() {
            db.execute_batch(&format!("DROP TABLE {}", changes.table))?;
            return Ok(None);
        }
        Ok(Some(changes))
    }

    /// Turns the changes by rowid of a table without a key into changes by content, in which a row
    /// that only moved to another rowid does not count.
    fn without_moved_rows(&self, moved: &str, old: &str, new: &str) -> SqliteResult<Changes> {
        let table = temporary_table();
        let digest = self.digest("t");
        let on = self.is_changed("t");
        self.db.execute_batch(&format!(
            "CREATE TABLE {table} AS SELECT digest, sum(gain) gain, max(old_id) old_id, max(new_id) new_id FROM (
                 SELECT {digest} digest, -1 gain, k0 old_id, NULL new_id FROM {moved} c CROSS JOIN {old} t ON {on} WHERE c.in_old
                 UNION ALL SELECT {digest}, 1, NULL, k0 FROM {moved} c CROSS JOIN {new} t ON {on} WHERE c.in_new
             ) GROUP BY digest HAVING sum(gain) != 0"
        ))?;
        let total = |sign: &str| {
            select_number(self.db, &format!("SELECT sum(max({sign}gain, 0)) FROM {table}"))
                .map(|total| total as u64)
        };
        Ok(Changes { counts: counts(total("")?, 0, total("-")?), table })
    }

    /// An expression for what tells the row `c` of [`Changes`] from all others of a table with a key.
    pub(super) fn key_digest(&self) -> String {
        format!("hex(retake_digest({}))", self.key_aliases().replace('k', "c.k"))
    }

    /// Some rows of each kind of change.
    pub(super) fn samples(
        &self,
        changes: &Changes,
        old: &str,
        new: &str,
    ) -> SqliteResult<Vec<ChangedRow>> {
        let read = |schema: &str, selection: &str| {
            let from = format!(
                "({selection} LIMIT {SAMPLES}) c CROSS JOIN {} t ON {}",
                self.table(schema),
                self.is_changed("t")
            );
            let columns = if self.is_keyless {
                format!("NULL, {}", column_list(&self.columns, "t."))
            } else {
                format!("{}, t.*", self.key_digest())
            };
            read_keyed_rows(self.db, &format!("SELECT {columns} FROM {from}"))
        };
        let table = &changes.table;
        let by_key = |condition| format!("SELECT * FROM {table} WHERE {condition}");
        let by_gain = |id, condition| {
            format!("SELECT {id} k0 FROM {table} WHERE gain {condition} ORDER BY 1")
        };
        let (deleted, added) = if self.is_keyless {
            (by_gain("old_id", "< 0"), by_gain("new_id", "> 0"))
        } else {
            (by_key("NOT in_new"), by_key("NOT in_old"))
        };
        let mut samples: Vec<ChangedRow> =
            read(old, &deleted)?.into_iter().map(KeyedRow::deleted).collect();
        if !self.is_keyless {
            let changed = by_key("in_old AND in_new");
            for (before, after) in read(old, &changed)?.into_iter().zip(read(new, &changed)?) {
                samples.push(ChangedRow { new: Some(after.cells), ..before.deleted() });
            }
        }
        samples.extend(read(new, &added)?.into_iter().map(KeyedRow::added));
        Ok(samples)
    }

    /// The key that starts `row`, for people.
    pub(super) fn describe_key(&self, row: &rusqlite::Row) -> String {
        let key = self.key.iter().enumerate();
        describe_row(
            &key.map(|(index, column)| cell_of(row, index, &column.name)).collect::<Vec<_>>(),
        )
    }
}

/// The columns that all of `shapes` have. One whose declared type differs among them gets none.
fn shared_columns(shapes: &[TableShape]) -> Vec<Column> {
    let mut columns = shapes[0].columns.clone();
    columns.retain(|column| {
        shapes.iter().all(|shape| {
            shape.columns.iter().any(|other| other.name.eq_ignore_ascii_case(&column.name))
        })
    });
    for column in &mut columns {
        if !shapes.iter().all(|shape| shape.columns.contains(column)) {
            column.declared_type.clear();
        }
    }
    columns
}

fn shared_rowid(shapes: &[TableShape]) -> Option<Column> {
    let rowid = &shapes[0].rowid;
    if shapes.iter().all(|shape| shape.rowid == *rowid) { rowid.clone() } else { None }
}

/// The primary key, if all of `shapes` have the same one and SQLite itself knows its collations.
fn shared_key(shapes: &[TableShape]) -> Option<Vec<Column>> {
    let key = &shapes[0].key;
    let has_known_collation = |column: &Column| {
        ["BINARY", "NOCASE", "RTRIM"].contains(&column.collation.to_uppercase().as_str())
    };
    let is_usable = !key.is_empty()
        && key.iter().all(has_known_collation)
        && shapes.iter().all(|shape| shape.key == *key);
    if is_usable { Some(key.clone()) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{report::sample_lines, sqlite::connection::prepare_for_copying};

    /// The counts and samples of what differs between two versions of a table with these columns.
    fn differences(columns: &str, old: &str, new: &str) -> Option<(RowCounts, Vec<String>)> {
        let db = Connection::open_in_memory().unwrap();
        prepare_for_copying(&db).unwrap();
        db.execute_batch(&format!(
            "ATTACH ':memory:' AS old;
         CREATE TABLE old.t ({columns}); INSERT INTO old.t VALUES {old};
         CREATE TABLE main.t ({columns}); INSERT INTO main.t VALUES {new}"
        ))
        .unwrap();
        let old = Schema::read(&db, "old").unwrap();
        let new = Schema::read(&db, "main").unwrap();
        let matcher = RowMatcher::new(&db, "t", &[&old, &new]).unwrap().unwrap();
        let changes = matcher.changes("old", "main").unwrap()?;
        Some((changes.counts, sample_lines(&matcher.samples(&changes, "old", "main").unwrap())))
    }

    #[test]
    fn rows_are_matched_by_their_key() {
        let (found, samples) =
            differences("id INTEGER PRIMARY KEY, v", "(1, 'a'), (2, 'b')", "(2, 'c'), (3, 'd')")
                .unwrap();
        assert_eq!(found, counts(1, 1, 1));
        assert_eq!(samples, ["-id=1, v='a'", "-id=2, v='b'", "+id=2, v='c'", "+id=3, v='d'"]);
    }

    #[test]
    fn without_a_key_only_the_number_of_copies_counts() {
        assert_eq!(differences("v", "('a'), ('b')", "('b'), ('a')"), None);
        let (found, _) = differences("v", "('a'), ('b')", "('b'), ('a'), ('a')").unwrap();
        assert_eq!(found, counts(1, 0, 0));
    }

    #[test]
    fn equal_numbers_of_different_types_differ() {
        let (found, _) = differences("id INTEGER PRIMARY KEY, v", "(1, 1)", "(1, 1.0)").unwrap();
        assert_eq!(found, counts(0, 1, 0));
    }
}
