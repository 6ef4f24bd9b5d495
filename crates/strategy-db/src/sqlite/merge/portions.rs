//! Merging only some tables' rows. The definitions, pragmas and counters stay as they are.

use retake_sandbox_core::Prefer;

use super::{Edits, Merger, Orphans, Schemas, TableEdit};
use crate::{
    portions::SelectedRows,
    sqlite::{error::SqliteResult, rows::temporary_table},
};

impl Merger<'_> {
    pub(super) fn merge_portions(&mut self, schemas: &Schemas, edits: Edits) -> SqliteResult<()> {
        let mut selected = Edits::new();
        for (key, edit) in edits {
            if !self.narrow(&edit)? {
                continue;
            }
            if schemas.present.table(&key) == schemas.base.table(&key) {
                selected.insert(key, edit);
            } else if self.prefer != Some(Prefer::Original) {
                let reason =
                    "one side changed its definition or dropped it, and the other changed its rows";
                self.conflict(&edit.matcher.name, reason);
            }
        }
        let orphans =
            Orphans::before_merge(self.db, &schemas.present, selected.keys().cloned().collect())?;
        for edit in selected.values() {
            self.merge_rows(&edit.matcher, &edit.changes, schemas)?;
        }
        self.refuse_orphans(orphans, schemas)
    }

    /// Takes the rows that are not selected out of `edit`. Returns whether its table takes part.
    fn narrow(&self, TableEdit { matcher, changes }: &TableEdit) -> SqliteResult<bool> {
        let keys = match self.portions.rows_of(&matcher.name) {
            SelectedRows::None => return Ok(false),
            SelectedRows::All => return Ok(true),
            SelectedRows::WithKeys(keys) => keys,
        };
        let wanted = temporary_table();
        self.db.execute_batch(&format!("CREATE TABLE {wanted} (digest PRIMARY KEY)"))?;
        for key in keys {
            self.db.execute(&format!("INSERT INTO {wanted} VALUES (?)"), [key])?;
        }
        let (changed, digest) = (&changes.table, matcher.key_digest());
        self.db
            .execute_batch(&format!("DELETE FROM {changed} AS c WHERE {digest} NOT IN {wanted}"))?;
        Ok(true)
    }
}
