//! Merging the rows of a table that all three versions define alike.

use retake_sandbox_core::Prefer;
use retake_tree_store::ThreeWay;
use rusqlite::ErrorCode;

use super::{Merger, Schemas};
use crate::{
    row_merge::{NAMED_CONFLICTS, REPLACED_ON_BOTH_SIDES, RowCopies, kept_both_note},
    sql::quote,
    sqlite::{
        error::{SqliteResult, reason},
        row_text::describe_first_row,
        rows::{Changes, RowMatcher, temporary_table},
        shape::{Column, column_list},
    },
};

/// The numbers that stand for the versions in the temporary tables of a merge without a key.
const BASE: i64 = 0;
const PRESENT: i64 = 1;
const INCOMING: i64 = 2;

impl Merger<'_> {
    pub(super) fn merge_rows(
        &mut self,
        matcher: &RowMatcher,
        changes: &Changes,
        schemas: &Schemas,
    ) -> SqliteResult<()> {
        if matcher.is_keyless {
            return self.merge_keyless_rows(matcher, changes, schemas);
        }
        self.resolve_row_conflicts(matcher, changes)?;
        let table = matcher.table("main");
        let changed = &changes.table;
        // Deleting first lets rows trade unique values.
        let part = |column: &Column| {
            format!("{} COLLATE {}", quote(&column.name), quote(&column.collation))
        };
        let key: Vec<String> = matcher.key.iter().map(part).collect();
        self.db.execute_batch(&format!(
            "DELETE FROM {table} WHERE ({}) IN (SELECT {} FROM {changed})",
            key.join(", "),
            matcher.key_aliases()
        ))?;
        self.insert(matcher, &format!("{changed} WHERE in_new"))
    }

    /// Removes from `changes` those that are not to be made: those that the present has too, and
    /// those that conflict with the present's own, unless the incoming side is preferred. If no
    /// side is preferred, it reports the conflicts.
    pub(super) fn resolve_row_conflicts(
        &mut self,
        matcher: &RowMatcher,
        changes: &Changes,
    ) -> SqliteResult<()> {
        if matcher.is_keyless {
            return Ok(());
        }
        let db = self.db;
        let changed = &changes.table;
        let join = |schema, alias| {
            format!("LEFT JOIN {} {alias} ON {}", matcher.table(schema), matcher.is_changed(alias))
        };
        let changed_on_both_sides = format!(
            "FROM {changed} c {} {} {} WHERE NOT {}",
            join("base", "b"),
            join("main", "p"),
            join("incoming", "i"),
            matcher.same("b", "p")
        );
        let agrees = matcher.same("p", "i");
        if let Some(winner) = self.prefer {
            let only = if winner == Prefer::Sandbox { agrees.as_str() } else { "1" };
            return Ok(db.execute_batch(&format!(
                "DELETE FROM {changed} WHERE rowid IN (SELECT c.rowid {changed_on_both_sides} AND {only})"
            ))?);
        }
        let differing = format!("{changed_on_both_sides} AND NOT {agrees}");
        let dropped = self.report_row_conflicts(matcher, changes, &differing)?;
        let mut drop_change = db.prepare(&format!("DELETE FROM {changed} WHERE rowid = ?"))?;
        for change in dropped {
            drop_change.execute([change])?;
        }
        Ok(db.execute_batch(&format!(
            "DELETE FROM {changed} WHERE rowid IN (SELECT c.rowid {changed_on_both_sides} AND {agrees})"
        ))?)
    }

    /// Reports the rows that `from_where` selects, with their change as `c`, unless a side is chosen for them. Returns the rowids of the changes that are
    /// not to be made.
    fn report_row_conflicts(
        &mut self,
        matcher: &RowMatcher,
        changes: &Changes,
        from_where: &str,
    ) -> SqliteResult<Vec<i64>> {
        let db = self.db;
        let key = matcher.key_aliases().replace('k', "c.k");
        let mut statement = db.prepare(&format!("SELECT {key}, c.rowid {from_where}"))?;
        let mut rows = statement.query([])?;
        let width = matcher.key.len();
        let mut count = 0;
        let mut dropped = Vec::new();
        while let Some(row) = rows.next()? {
            let key = matcher.describe_key(row);
            let change: i64 = row.get(width)?;
            let winner = self.choices.side_for_row(&matcher.name, &key);
            if winner != Some(Prefer::Sandbox) {
                dropped.push(change);
            }
            if winner.is_some() {
                continue;
            }
            count += 1;
            if count <= NAMED_CONFLICTS {
                let schemas = ThreeWay { base: "base", present: "main", incoming: "incoming" };
                let rows = schemas.try_map(|schema| {
                    let source = format!(
                        "t.* FROM {} c JOIN {} t ON {} WHERE c.rowid = {change}",
                        changes.table,
                        matcher.table(schema),
                        matcher.is_changed("t")
                    );
                    describe_first_row(db, &source)
                })?;
                self.conflicts.push(self.context.row_conflict(&matcher.name, key, rows));
            }
        }
        if count > NAMED_CONFLICTS {
            self.conflict(&matcher.name, format!("{} more rows conflict", count - NAMED_CONFLICTS));
        }
        Ok(dropped)
    }

    /// Copies the incoming rows whose keys `selection` has. Each keeps its rowid if that is free.
    fn insert(&mut self, matcher: &RowMatcher, selection: &str) -> SqliteResult<()> {
        let db = self.db;
        let table = matcher.table("main");
        let source = matcher.table("incoming");
        let mut columns = column_list(&matcher.columns, "");
        let mut values = column_list(&matcher.columns, "t.");
        let mut order = String::new();
        if let Some(rowid) = matcher.rowid.as_ref().map(|rowid| quote(&rowid.name)) {
            let is_taken = format!("EXISTS (SELECT 1 FROM {table} p WHERE p.{rowid} = t.{rowid})");
            columns = format!("{columns}, {rowid}");
            values = format!("{values}, iif({is_taken}, NULL, t.{rowid})");
            order = format!("ORDER BY {is_taken}, t.{rowid}");
        }
        let insert = |selection: &str| {
            let from = format!(
                "(SELECT * FROM {selection}) c CROSS JOIN {source} t ON {}",
                matcher.is_changed("t")
            );
            format!("INSERT OR ABORT INTO {table} ({columns}) SELECT {values} FROM {from} {order}")
        };
        let violation = match db.execute(&insert(selection), []) {
            Err(cause) if is_violation(&cause) => cause,
            inserted => return Ok(inserted.map(drop)?),
        };
        // Once more, row by row, to name the rows that a constraint refuses.
        let mut insert_one = db.prepare(&insert(&format!("{selection} AND rowid = ?")))?;
        let mut selected =
            db.prepare(&format!("SELECT {}, rowid FROM {selection}", matcher.key_aliases()))?;
        let mut rows = selected.query([])?;
        let mut refused = 0;
        while let Some(row) = rows.next()?
            && refused < NAMED_CONFLICTS
        {
            match insert_one.execute([row.get::<_, i64>(matcher.key.len())?]) {
                Err(cause) if is_violation(&cause) => {
                    let message = format!(
                        "the row {} does not fit with the other side's: {}",
                        describe_incoming_row(matcher, row)?,
                        reason(&cause)
                    );
                    self.conflict(&matcher.name, message);
                    refused += 1;
                }
                inserted => drop(inserted?),
            }
        }
        if refused == 0 { Err(violation.into()) } else { Ok(()) }
    }

    /// Merges a table without a key. For each row that the incoming side changed, it counts the
    /// copies in every version, and then deletes present copies or inserts incoming ones.
    fn merge_keyless_rows(
        &mut self,
        matcher: &RowMatcher,
        changes: &Changes,
        schemas: &Schemas,
    ) -> SqliteResult<()> {
        let db = self.db;
        let copies = temporary_table();
        let chosen = temporary_table();
        let digest = matcher.digest("t");
        let rowid = column_list(&matcher.key, "");
        db.execute_batch(&format!(
            "CREATE TABLE {copies} (digest, version, id, PRIMARY KEY (digest, version, id)) WITHOUT ROWID;
             CREATE TABLE {chosen} (k0, version)"
        ))?;
        for (version, schema) in [(BASE, "base"), (PRESENT, "main"), (INCOMING, "incoming")] {
            db.execute_batch(&format!(
                "INSERT INTO {copies} SELECT {digest}, {version}, t.{rowid} FROM {} t
                 WHERE {digest} IN (SELECT digest FROM {})",
                matcher.table(schema),
                changes.table
            ))?;
        }
        let mut tally = db.prepare(&format!(
            "SELECT digest, sum(version = {BASE}), sum(version = {PRESENT}), sum(version = {INCOMING})
             FROM {copies} GROUP BY digest"
        ))?;
        let mut choose = db.prepare(&format!(
            "INSERT INTO {chosen} SELECT id, version FROM {copies}
             WHERE digest = ? AND version = ? ORDER BY id DESC LIMIT ?"
        ))?;
        let mut rows = tally.query([])?;
        let mut both_removed_a_row = false;
        let mut incoming_added_a_row = false;
        while let Some(row) = rows.next()? {
            let count = |index| row.get::<_, i64>(index).map(|count| count as u64);
            let found = RowCopies { base: count(1)?, present: count(2)?, incoming: count(3)? };
            both_removed_a_row |= found.removed_on_both_sides();
            incoming_added_a_row |= found.incoming > found.base;
            let gain = found.merged(self.purpose) as i64 - found.present as i64;
            choose.execute((
                row.get_ref(0)?.as_str().map_err(rusqlite::Error::from)?,
                if gain < 0 { PRESENT } else { INCOMING },
                gain.abs(),
            ))?;
        }
        drop(rows);
        if both_removed_a_row && incoming_added_a_row {
            let with_present =
                self.matcher(&matcher.name, &[&schemas.base, &schemas.present, &schemas.incoming])?;
            if with_present.changes("main", "incoming")?.is_none() {
                return Ok(());
            }
            let in_present = with_present.changes("base", "main")?;
            if in_present.is_some_and(|changes| changes.counts.added + changes.counts.changed > 0) {
                match self.winner(&matcher.name) {
                    None => self.conflict(&matcher.name, REPLACED_ON_BOTH_SIDES),
                    Some(_) => self.notes.push(kept_both_note(&matcher.name)),
                }
            }
        }
        db.execute_batch(&format!(
            "DELETE FROM {} WHERE {rowid} IN (SELECT k0 FROM {chosen} WHERE version = {PRESENT})",
            matcher.table("main")
        ))?;
        self.insert(matcher, &format!("{chosen} WHERE version = {INCOMING}"))
    }
}

fn is_violation(cause: &rusqlite::Error) -> bool {
    cause.sqlite_error_code() == Some(ErrorCode::ConstraintViolation)
}

/// The incoming row whose key starts `row`, for people: its key or, if the table has none, all of
/// it.
fn describe_incoming_row(matcher: &RowMatcher, row: &rusqlite::Row) -> SqliteResult<String> {
    if !matcher.is_keyless {
        return Ok(matcher.describe_key(row));
    }
    let source = format!(
        "* FROM {} WHERE {} = {}",
        matcher.table("incoming"),
        column_list(&matcher.key, ""),
        row.get::<_, i64>(0)?
    );
    Ok(describe_first_row(matcher.db, &source)?.unwrap_or_default())
}
