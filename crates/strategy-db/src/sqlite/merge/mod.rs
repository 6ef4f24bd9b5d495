//! The three-way merge of schema and rows, in one transaction on the present database.

mod counters;
mod dependents;
mod objects;
mod orphans;
mod portions;
mod rows;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use orphans::{Orphan, Orphans};
use retake_sandbox_core::{Choices, Conflict, Prefer};
use retake_tree_store::ThreeWay;
use rusqlite::{Connection, ErrorCode};

use super::{
    connection::{attach_saved, prepare_for_copying},
    error::{SqliteError, SqliteResult, reason},
    rows::{Changes, RowMatcher},
    schema::{Kind, Object, ObjectKey, Schema},
    shape::TableShape,
};
use crate::{
    context::DatabaseContext,
    portions::Portions,
    sql::quote,
    strategy::{Merge, Purpose},
};

/// Merges into the database that `db` has open as `main`, which holds the present version.
pub(super) struct Merger<'a> {
    context: &'a DatabaseContext,
    db: &'a Connection,
    prefer: Option<Prefer>,
    choices: &'a Choices,
    portions: Portions<'a>,
    purpose: Purpose,
    pub(super) conflicts: Vec<Conflict>,
    pub(super) notes: Vec<String>,
}

type Schemas = ThreeWay<Schema>;

/// What the incoming side did to the rows of a table whose definition it kept.
struct TableEdit<'a> {
    matcher: RowMatcher<'a>,
    changes: Changes,
}

type Edits<'a> = BTreeMap<ObjectKey, TableEdit<'a>>;

impl<'a> Merger<'a> {
    pub(super) fn new(context: &'a DatabaseContext, db: &'a Connection, purpose: Purpose) -> Self {
        let choices = Choices::NONE;
        Self {
            context,
            db,
            prefer: None,
            choices,
            portions: Portions::default(),
            purpose,
            conflicts: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// The same, with the portions and the winners of conflicts that `merge` has.
    pub(super) fn settled_as(self, merge: &Merge<'a>) -> Self {
        Self { prefer: merge.prefer, choices: merge.choices, portions: merge.portions, ..self }
    }

    /// Who wins a conflict over a table or another object.
    fn winner(&self, name: &str) -> Option<Prefer> {
        self.prefer.or_else(|| self.choices.side(name))
    }

    /// Merges the changes between two saved copies. The transaction is left open, for the caller
    /// to commit if there is no conflict.
    pub(super) fn merge(&mut self, base: &Path, incoming: &Path) -> SqliteResult<()> {
        let db = self.db;
        attach_saved(db, "base", base)?;
        attach_saved(db, "incoming", incoming)?;
        prepare_for_copying(db)?;
        let base = Schema::read(db, "base")?;
        let incoming = Schema::read(db, "incoming")?;
        // The slow part comes before other writers are locked out.
        let mut edits = self.find_edits(&base, &incoming)?;
        db.execute_batch("BEGIN IMMEDIATE")?;
        let schemas = Schemas { base, present: Schema::read(db, "main")?, incoming };
        if !self.portions.is_everything() {
            return self.merge_portions(&schemas, edits);
        }
        let taken = self.choose_objects(&schemas, &mut edits)?;
        let wanted = merged_objects(&schemas, &taken);
        self.check_dependents(&schemas, &wanted)?;
        self.check_new_indexes(&schemas)?;
        if !self.conflicts.is_empty() {
            // Nothing is written, but the rows that conflict are named too.
            for edit in edits.values() {
                self.resolve_row_conflicts(&edit.matcher, &edit.changes)?;
            }
            return Ok(());
        }

        let written = taken.iter().chain(edits.keys()).cloned().collect();
        let orphans = Orphans::before_merge(db, &schemas.present, written)?;
        let sequences = schemas.present.sequences(db)?;
        schemas.present.drop_from(db, |key, _| taken.contains(key))?;
        for edit in edits.values() {
            self.merge_rows(&edit.matcher, &edit.changes, &schemas)?;
        }
        self.create_missing(&Schema { name: "main", objects: wanted })?;
        self.merge_pragmas(&schemas)?;
        self.merge_sequences(&schemas, &sequences)?;
        self.refuse_orphans(orphans, &schemas)
    }

    fn refuse_orphans(&mut self, orphans: Orphans, schemas: &Schemas) -> SqliteResult<()> {
        if self.conflicts.is_empty() {
            for Orphan { table, row, parent } in
                orphans.made_by_merge(self.db, &schemas.incoming)?
            {
                self.conflict(&table, format!("the row {row} would lose its parent in {parent}"));
            }
        }
        Ok(())
    }

    fn find_edits(&self, base: &Schema, incoming: &Schema) -> SqliteResult<Edits<'a>> {
        let mut edits = Edits::new();
        for (key, table) in &incoming.objects {
            if base.table(key) != Some(table) {
                continue;
            }
            let matcher = self.matcher(&table.name, &[base, incoming])?;
            if let Some(changes) = matcher.changes("base", "incoming")? {
                edits.insert(key.clone(), TableEdit { matcher, changes });
            }
        }
        Ok(edits)
    }

    fn conflict(&mut self, table: &str, reason: impl Into<String>) {
        self.conflicts.push(self.context.conflict(table, reason));
    }

    fn matcher(&self, table: &str, schemas: &[&Schema]) -> SqliteResult<RowMatcher<'a>> {
        let failure = || {
            rusqlite::Error::InvalidColumnName(format!("nothing identifies the rows of {table}"))
        };
        Ok(RowMatcher::new(self.db, table, schemas)?.ok_or_else(failure)?)
    }

    /// Whether two versions agree on the definitions and the rows of `members`.
    fn same(&self, members: &BTreeSet<&ObjectKey>, a: &Schema, b: &Schema) -> SqliteResult<bool> {
        if members.iter().any(|key| a.objects.get(*key) != b.objects.get(*key)) {
            return Ok(false);
        }
        for table in members.iter().filter_map(|key| a.table(key)) {
            if self.matcher(&table.name, &[a, b])?.changes(a.name, b.name)?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Creates the objects of `wanted` that the database lacks. Those include the indexes and
    /// triggers that were dropped with a table.
    fn create_missing(&mut self, wanted: &Schema) -> SqliteResult<()> {
        let db = self.db;
        for object in wanted.missing_from(db)? {
            match object.create(db) {
                Err(SqliteError::Engine(cause))
                    if cause.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) =>
                {
                    self.conflict(
                        &object.table,
                        format!(
                            "the rows of both sides do not fit the index {}: {}",
                            object.name,
                            reason(&cause)
                        ),
                    );
                }
                created => created?,
            }
            if object.kind == Kind::Table {
                let columns = TableShape::read(db, "incoming", &object.name)?.all_names();
                let name = quote(&object.name);
                // The incoming table may hold rows that fail a CHECK, and is copied as it is.
                db.execute_batch(&format!(
                    "PRAGMA ignore_check_constraints = ON;
                     INSERT OR ABORT INTO main.{name} ({columns}) SELECT {columns} FROM incoming.{name};
                     PRAGMA ignore_check_constraints = OFF"
                ))?;
            }
        }
        Ok(())
    }
}

/// The objects of the merged schema: the present ones, with those in `taken` as the incoming side
/// has them.
fn merged_objects(schemas: &Schemas, taken: &BTreeSet<ObjectKey>) -> BTreeMap<ObjectKey, Object> {
    let mut objects = schemas.present.objects.clone();
    for key in taken {
        match schemas.incoming.objects.get(key) {
            Some(object) => objects.insert(key.clone(), object.clone()),
            None => objects.remove(key),
        };
    }
    // They are created in the incoming side's order, and after that those which it lacks.
    for (key, object) in &mut objects {
        object.rank = match schemas.incoming.objects.get(key) {
            Some(incoming) => incoming.rank,
            None => object.rank.saturating_add(i32::MAX.into()),
        };
    }
    objects
}
