//! Merging the numbers that a database keeps outside its tables.

use std::collections::{BTreeMap, BTreeSet};

use retake_sandbox_core::Prefer;
use retake_tree_store::ThreeWay;

use super::{Merger, Schemas};
use crate::sqlite::{
    error::SqliteResult,
    schema::{PRAGMAS, Schema, table_key},
};

impl Merger<'_> {
    pub(super) fn merge_pragmas(&mut self, schemas: &Schemas) -> SqliteResult<()> {
        let db = self.db;
        for pragma in PRAGMAS {
            let base = schemas.base.pragma(db, pragma)?;
            let present = schemas.present.pragma(db, pragma)?;
            let incoming = schemas.incoming.pragma(db, pragma)?;
            let values = ThreeWay { base, present, incoming };
            let name = format!("PRAGMA {pragma}");
            match values.choose(self.winner(&name)) {
                Some(value) if value == present => {}
                Some(value) => db.execute_batch(&format!("PRAGMA main.{pragma} = {value}"))?,
                None => {
                    self.conflict(&name, format!("the sides set it to {present} and {incoming}"))
                }
            }
        }
        Ok(())
    }

    /// Merges the AUTOINCREMENT counters. `present` has them as they were before the merge wrote
    /// any rows, since writing rows moves them.
    pub(super) fn merge_sequences(
        &self,
        schemas: &Schemas,
        present: &BTreeMap<String, i64>,
    ) -> SqliteResult<()> {
        let db = self.db;
        let base = schemas.base.sequences(db)?;
        let incoming = schemas.incoming.sequences(db)?;
        let after_writing = schemas.present.sequences(db)?;
        let merged_schema = Schema::read(db, "main")?;
        let names: BTreeSet<&String> =
            present.keys().chain(incoming.keys()).chain(after_writing.keys()).collect();
        for name in names {
            let in_present = present.get(name);
            let in_incoming = incoming.get(name);
            // An id that either side has handed out is never handed out again.
            let values =
                ThreeWay { base: base.get(name), present: in_present, incoming: in_incoming };
            // A row that has won a conflict keeps its id, so the counter must not go back then.
            let chosen = values.choose(None).filter(|_| self.prefer != Some(Prefer::Original));
            let value = chosen.unwrap_or(in_present.max(in_incoming));
            let table = merged_schema.table(&table_key(name));
            if value != after_writing.get(name)
                && table.is_some_and(|table| table.mentions("autoincrement"))
            {
                db.execute("DELETE FROM main.sqlite_sequence WHERE name = ?", [name])?;
                db.execute(
                    "INSERT INTO main.sqlite_sequence SELECT ?1, ?2 WHERE ?2 NOTNULL",
                    (name, value),
                )?;
            }
        }
        Ok(())
    }
}
