//! The three-way merge of saved databases.

use std::collections::HashSet;

use retake_sandbox_core::{Prefer, Result, Side};
use retake_store::{Batch, ContentWriter, Cut, Store, tree::Content};
use retake_tree_store::ThreeWay;

use super::{
    compare,
    dump::default_privileges,
    error::PgResult,
    saved_rows::Row,
    server::Server,
    server_id::ServerId,
    state::SavedDatabase,
    table::{SavedTable, Table},
    walk::{Found, walk_pair, walk_three_way},
};
use crate::{
    context::DatabaseContext,
    portions::SelectedRows,
    report::WHOLE_DATABASE,
    row_merge::{NAMED_CONFLICTS, REPLACED_ON_BOTH_SIDES, RowCopies, kept_both_note},
    strategy::{Merge, Planned, Purpose},
    versions::Pair,
};

pub(super) fn plan(context: &DatabaseContext, merge: &Merge) -> PgResult<Planned> {
    let store = &*context.store;
    if merge.base.content == merge.incoming.content {
        return Ok(Planned::unchanged(merge));
    }
    let refuse =
        |reason| Ok(Planned::refused(merge, vec![context.conflict(WHOLE_DATABASE, reason)]));
    match merge.states().try_map(|state| SavedDatabase::load(store, state))? {
        ThreeWay { base: Some(base), present: Some(present), incoming: Some(incoming) } => {
            merge_databases(
                context,
                merge,
                ThreeWay { base: &base, present: &present, incoming: &incoming },
            )
        }
        ThreeWay { base: None, present: None, .. } => Ok(Planned::replacing_with(merge.incoming)),
        ThreeWay { incoming: None, .. } => {
            refuse("it did not exist then, and retake drops no database of yours")
        }
        _ => refuse("one side changed it, and the other dropped it"),
    }
}

fn merge_databases(
    context: &DatabaseContext,
    merge: &Merge,
    databases: ThreeWay<&SavedDatabase>,
) -> PgResult<Planned> {
    let store = &*context.store;
    let ThreeWay { base, present, incoming } = databases;
    let batch = &store.batch()?;
    let mut merger = Merger { context, merge, batch, planned: Planned::default() };
    let mut merged = present.clone();
    if !merge.portions.is_everything() {
        // The sequences stay, since other rows may have their values.
        merger.merge_tables(base, &mut merged, incoming)?;
        return merger.finish(&merged);
    }
    if base.is_defined_like(store, incoming)? {
        merger.merge_tables(base, &mut merged, incoming)?;
    } else {
        let defaults = default_privileges_only_in_present(store, databases)?;
        let base = with_default_privileges(store, base, &defaults)?;
        let incoming = with_default_privileges(store, incoming, &defaults)?;
        if !present.holds_the_same(store, &incoming)? {
            if !merger.may_swap(&base, present)? {
                return merger.finish(&merged);
            }
            merged = replacement(present, incoming);
            merger.planned.replaces_database = true;
        }
    }
    merge_sequences(databases, merge.prefer, &mut merged);
    merger.finish(&merged)
}

/// The database that takes the place of `present`: the content of `incoming`, with the present
/// owner, grants and settings.
fn replacement(present: &SavedDatabase, incoming: SavedDatabase) -> SavedDatabase {
    let properties = present.properties.with_locale_of(&incoming.properties);
    let mut merged = SavedDatabase { properties, ..incoming };
    // A state that does not record the large objects' properties must not take those away.
    if merged.large_objects == present.large_objects {
        merged.large_object_properties =
            merged.large_object_properties.or(present.large_object_properties);
    }
    merged
}

fn merge_sequences(
    databases: ThreeWay<&SavedDatabase>,
    prefer: Option<Prefer>,
    merged: &mut SavedDatabase,
) {
    // A row that has won a conflict may hold a value that the incoming side would hand out again.
    let may_go_back =
        prefer != Some(Prefer::Original) || merged.tables == databases.incoming.tables;
    for (name, sequence) in &mut merged.sequences {
        let Some(present) = databases.present.sequences.get(name) else { continue };
        let Some(incoming) = databases.incoming.sequences.get(name) else { continue };
        let base = databases.base.sequences.get(name);
        let chosen = base.filter(|_| may_go_back).and_then(|base| {
            ThreeWay { base, present, incoming }.map(|side| side.position).choose(None)
        });
        // A value that either side has handed out is never handed out again.
        sequence.position = chosen.unwrap_or(present.further(incoming.position));
    }
}

/// Fails if a merge would change the original with the states of another server's database.
pub(super) fn require_one_server(
    context: &DatabaseContext,
    server: &Server,
    merge: &Merge,
    planned: &Planned,
) -> Result<()> {
    if merge.side != Side::Original && !context.record.in_place {
        return Ok(());
    }
    let present = ServerId::of(&merge.present.data);
    for state in [merge.base, merge.incoming] {
        let saved_from = ServerId::of(&state.data);
        if !saved_from.differs_from(&present) {
            continue;
        }
        let changes =
            compare::cached_report(context, Pair { old: merge.present, new: &planned.to })?;
        if !changes.is_empty() || !planned.conflicts.is_empty() {
            return saved_from.require(&present, server);
        }
    }
    Ok(())
}

/// The parts of a dump that set the default privileges which only the present has. A sandbox lacks
/// those that its role could not set, which must neither be a conflict nor be lost.
fn default_privileges_only_in_present(
    store: &Store,
    databases: ThreeWay<&SavedDatabase>,
) -> Result<String> {
    let in_present = databases.present.definition_text(store)?;
    let in_others =
        databases.base.definition_text(store)? + &databases.incoming.definition_text(store)?;
    let known = default_privileges(&in_others);
    let mut added = default_privileges(&in_present);
    added.retain(|header, _| !known.contains_key(header));
    Ok(added.into_values().collect())
}

/// `saved`, with `defaults` at the end of its definition.
fn with_default_privileges(
    store: &Store,
    saved: &SavedDatabase,
    defaults: &str,
) -> Result<SavedDatabase> {
    let mut extended = saved.clone();
    if !defaults.is_empty() {
        let batch = store.batch()?;
        let post_data = [&store.read(saved.definition.post_data)?, defaults.as_bytes()].concat();
        extended.definition.post_data = batch.put_bytes(&post_data)?;
        extended.store(&batch)?;
    }
    Ok(extended)
}

struct Merger<'a> {
    context: &'a DatabaseContext,
    merge: &'a Merge<'a>,
    batch: &'a Batch<'a>,
    planned: Planned,
}

impl Merger<'_> {
    fn finish(self, merged: &SavedDatabase) -> PgResult<Planned> {
        let Self { merge, batch, mut planned, .. } = self;
        planned.to =
            if planned.conflicts.is_empty() { merged.store(batch)? } else { merge.present.clone() };
        Ok(planned)
    }

    /// Whether the incoming database may replace the present one. A change of schema replaces all
    /// of it, so the present must still be the base, unless the incoming side is preferred.
    fn may_swap(&mut self, base: &SavedDatabase, present: &SavedDatabase) -> PgResult<bool> {
        if present.holds_the_same(&self.context.store, base)? {
            return Ok(true);
        }
        let name = &self.context.record.resource.name;
        let states = Pair { old: self.merge.base, new: self.merge.present };
        let report = compare::cached_report(self.context, states)?;
        let mut changed: Vec<&str> = report.items.keys().map(String::as_str).collect();
        if changed.is_empty() {
            changed.push(WHOLE_DATABASE);
        }
        // It goes to one side whole, so the choices for all that changed must agree.
        let first = self.merge.winner(changed[0]);
        let winner = first.filter(|_| changed.iter().all(|it| self.merge.winner(it) == first));
        match winner {
            Some(Prefer::Sandbox) => self.planned.notes.push(format!(
                "The schema changed, so all of `{name}` is replaced, \
                 and others' changes to it with that."
            )),
            Some(Prefer::Original) => self.planned.notes.push(format!(
                "The schema changed, so `{name}` is left as it is, \
                 with none of the incoming changes."
            )),
            None => {
                let reason = "it changed meanwhile, and the other side's change of schema \
                              would replace the whole database";
                for table in changed {
                    self.planned.conflicts.push(self.context.conflict(table, reason));
                }
            }
        }
        Ok(winner == Some(Prefer::Sandbox))
    }

    /// Brings the incoming changes of rows into `merged`, which starts as the present. `base` and
    /// `incoming` define the tables that take part alike.
    fn merge_tables(
        &mut self,
        base: &SavedDatabase,
        merged: &mut SavedDatabase,
        incoming: &SavedDatabase,
    ) -> PgResult<()> {
        for (name, base) in &base.tables {
            let Some(incoming) = incoming.tables.get(name).filter(|it| *it != base) else {
                continue;
            };
            let narrowed;
            let incoming = match self.merge.portions.rows_of(&base.table.display_name) {
                SelectedRows::None => continue,
                SelectedRows::WithKeys(keys) => {
                    narrowed = self.with_rows_of(base, incoming, &keys)?;
                    &narrowed
                }
                SelectedRows::All => incoming,
            };
            match merged.tables.get_mut(name).filter(|present| present.table == base.table) {
                Some(present) if present.rows == base.rows => present.rows = incoming.rows,
                Some(present) if present.rows == incoming.rows => {}
                Some(present) if base.table.key_length == 0 => {
                    present.rows = self.merge_keyless_rows(ThreeWay { base, present, incoming })?;
                }
                Some(present) => {
                    present.rows = self.merge_rows_by_key(ThreeWay { base, present, incoming })?;
                }
                None if self.merge.winner(&base.table.display_name) == Some(Prefer::Original) => {}
                None => {
                    let reason = "one side changed its definition or dropped it, and the other changed its rows";
                    self.conflict(&base.table, reason.into());
                }
            }
        }
        Ok(())
    }

    /// `base`, in which the rows with these `keys` are as `incoming` has them.
    fn with_rows_of(
        &self,
        base: &SavedTable,
        incoming: &SavedTable,
        keys: &HashSet<&str>,
    ) -> PgResult<SavedTable> {
        let mut writer = ContentWriter::new(self.batch, Cut::Content);
        walk_pair(self.batch.store(), Pair { old: base, new: incoming }, |Pair { old, new }| {
            let key = base.table.key_of((&old.row.line).max(&new.row.line));
            let is_selected = key.is_some_and(|key| keys.contains(key.as_str()));
            let chosen = if is_selected { new } else { old };
            Ok(chosen.row.write(|part| writer.write(part))?)
        })?;
        let rows = writer.finish()?;
        self.batch.commit()?;
        Ok(SavedTable { rows, ..base.clone() })
    }

    fn conflict(&mut self, table: &Table, reason: String) {
        self.planned.conflicts.push(self.context.conflict(&table.display_name, reason));
    }

    fn merge_rows_by_key(&mut self, versions: ThreeWay<&SavedTable>) -> PgResult<Content> {
        let table = &versions.base.table;
        let mut writer = ContentWriter::new(self.batch, Cut::Content);
        let mut conflicts = 0;
        walk_three_way(self.batch.store(), versions, |found| {
            let rows = found.map(|found| &found.row);
            let mut write = |row: &Row| Ok(row.write(|part| writer.write(part))?);
            if let Some(chosen) = rows.choose(self.merge.prefer) {
                return write(chosen);
            }
            let key = table.describe(&any_row(found).line, table.key_length);
            let name = &table.display_name;
            if let Some(chosen) = rows.choose(self.merge.choices.side_for_row(name, &key)) {
                return write(chosen);
            }
            conflicts += 1;
            if conflicts <= NAMED_CONFLICTS {
                let rows = rows.map(|row| {
                    row.exists().then(|| table.describe(&row.line, table.columns.len()))
                });
                self.planned.conflicts.push(self.context.row_conflict(name, key, rows));
            }
            write(rows.present)
        })?;
        if conflicts > NAMED_CONFLICTS {
            self.conflict(table, format!("{} more rows conflict", conflicts - NAMED_CONFLICTS));
        }
        Ok(writer.finish()?)
    }

    fn merge_keyless_rows(&mut self, versions: ThreeWay<&SavedTable>) -> PgResult<Content> {
        let table = &versions.base.table;
        let purpose = self.merge.purpose;
        let mut writer = ContentWriter::new(self.batch, Cut::Content);
        let mut both_removed_a_row = false;
        let mut present_added_a_row = false;
        let mut incoming_added_a_row = false;
        walk_three_way(self.batch.store(), versions, |found| {
            let copies = RowCopies {
                base: found.base.copies,
                present: found.present.copies,
                incoming: found.incoming.copies,
            };
            both_removed_a_row |= copies.removed_on_both_sides();
            present_added_a_row |= copies.present > copies.base;
            incoming_added_a_row |= copies.incoming > copies.base;
            let row = any_row(found);
            for _ in 0..copies.merged(purpose) {
                row.write(|part| writer.write(part))?;
            }
            Ok(())
        })?;
        if both_removed_a_row
            && present_added_a_row
            && incoming_added_a_row
            && purpose != Purpose::Undo
        {
            match self.merge.winner(&table.display_name) {
                None => self.conflict(table, REPLACED_ON_BOTH_SIDES.into()),
                Some(_) => self.planned.notes.push(kept_both_note(&table.display_name)),
            }
        }
        Ok(writer.finish()?)
    }
}

/// The row as some version has it.
fn any_row<'a, 'b>(found: ThreeWay<&'a Found<'b>>) -> &'a Row<'b> {
    let others = [found.present, found.incoming];
    &others.into_iter().find(|found| found.row.exists()).unwrap_or(found.base).row
}
