//! Finding what one side made that builds on what the other side changed.

use std::collections::BTreeMap;

use super::{Merger, Schemas};
use crate::sqlite::{
    error::SqliteResult,
    schema::{Kind, Object, ObjectKey, Schema, table_key},
    shape::TableShape,
};

impl Merger<'_> {
    /// Finds the indexes, views and triggers that one side made for a table which the other side
    /// has dropped or cut down. SQLite would let most of them be made, and fail later.
    pub(super) fn check_dependents(
        &mut self,
        schemas: &Schemas,
        wanted: &BTreeMap<ObjectKey, Object>,
    ) -> SqliteResult<()> {
        let Schemas { present, incoming, .. } = schemas;
        for (key, dependent) in wanted {
            if !matches!(dependent.kind, Kind::Index | Kind::View | Kind::Trigger) {
                continue;
            }
            let is_in = |schema: &Schema| schema.objects.get(key) == Some(dependent);
            if is_in(present) && !is_in(incoming) {
                self.check_dependent(key, dependent, present, incoming, wanted)?;
            } else if is_in(incoming) && !is_in(present) {
                self.check_dependent(key, dependent, incoming, present, wanted)?;
            }
        }
        Ok(())
    }

    /// Checks the tables and views that `dependent` uses. The side `maker` has `dependent`, and the
    /// side `other` does not.
    fn check_dependent(
        &mut self,
        key: &ObjectKey,
        dependent: &Object,
        maker: &Schema,
        other: &Schema,
        wanted: &BTreeMap<ObjectKey, Object>,
    ) -> SqliteResult<()> {
        for (used_key, used) in &maker.objects {
            let is_used = matches!(used.kind, Kind::Table | Kind::Virtual | Kind::View)
                && used_key != key
                && (table_key(&dependent.table) == *used_key
                    || (dependent.kind != Kind::Index && dependent.mentions(&used.name)));
            if !is_used || wanted.get(used_key) == Some(used) {
                continue;
            }
            let columns = |schema: &Schema| {
                TableShape::read(self.db, schema.name, &used.name).map(|shape| shape.columns)
            };
            let only_gained_columns = used.kind == Kind::Table
                && other.table(used_key).is_some()
                && dependent.kind != Kind::Trigger
                && columns(other)?.starts_with(&columns(maker)?);
            if !only_gained_columns {
                let reason = format!(
                    "one side redefined or dropped it, and the other's {} depends on it",
                    dependent.name
                );
                self.conflict(&used.name, reason);
            }
        }
        Ok(())
    }

    /// Finds the virtual tables that one side built from rows which the other side has changed.
    pub(super) fn check_new_indexes(
        &mut self,
        Schemas { base, present, incoming }: &Schemas,
    ) -> SqliteResult<()> {
        for (maker, other) in [(present, incoming), (incoming, present)] {
            let is_new = |(key, object): &(&ObjectKey, &Object)| {
                object.kind == Kind::Virtual
                    && [base, other].iter().all(|schema| schema.objects.get(*key) != Some(object))
            };
            for (_, index) in maker.objects.iter().filter(is_new) {
                if self.same(&maker.sources(index).iter().collect(), base, other)? {
                    continue;
                }
                if self.winner(&index.name).is_some() {
                    self.notes.push(format!(
                        "The virtual table {} lacks the other side's rows. Rebuild it.",
                        index.name
                    ));
                } else {
                    self.conflict(
                        &index.name,
                        "one side made this index of a table whose rows the other side changed",
                    );
                }
            }
        }
        Ok(())
    }
}
