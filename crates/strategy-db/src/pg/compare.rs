//! Comparing two saved databases. That needs no server.

use std::{collections::BTreeSet, sync::Arc};

use retake_sandbox_core::{ChangedRow, Result, SavedState};
use retake_store::Store;

use super::{
    ddl_equivalences::DdlEquivalences,
    dump::{Entry, EntryKey, display_name, entries},
    error::PgResult,
    state::SavedDatabase,
    table::{SavedTable, Table, cells},
    walk::{Found, walk_differences, walk_one},
};
use crate::{
    context::DatabaseContext,
    report::{Item, Report, SAMPLES, WHOLE_DATABASE, counts},
    versions::Pair,
};

/// The name in a report that stands for all large objects.
const LARGE_OBJECTS: &str = "large objects";
/// The kinds of entry whose name is their table's, a space, and their own.
const PARTS_OF_TABLES: [&str; 7] =
    ["CONSTRAINT", "CHECK CONSTRAINT", "FK CONSTRAINT", "DEFAULT", "POLICY", "RULE", "TRIGGER"];

/// [`compare`], unless the result is known already.
pub(super) fn cached_report(
    context: &DatabaseContext,
    states: Pair<&SavedState>,
) -> Result<Arc<Report>> {
    context.cached_report(states, || compare(&context.store, states))
}

pub(super) fn compare(store: &Store, states: Pair<&SavedState>) -> Result<Report> {
    let loaded = states.try_map(|state| SavedDatabase::load(store, state))?;
    let Pair { old: Some(old), new: Some(new) } = &loaded else {
        return Ok(Report::about_whole_database("the whole database", loaded.absent()));
    };
    let databases = Pair { old, new };
    let mut report = Report::default();
    if !old.properties.has_locale_of(&new.properties) {
        let item = report.item(WHOLE_DATABASE);
        item.remarks.push("encoding or locale".to_owned());
        item.define_old(old.properties.locale());
        item.define_new(new.properties.locale());
    }
    if old.definition != new.definition {
        compare_definitions(store, databases, &mut report)?;
    }
    compare_tables(store, databases, &mut report)?;
    compare_sequences(databases, &mut report);
    if !old.has_large_objects_of(new) {
        report.item(LARGE_OBJECTS);
    }
    Ok(report)
}

fn compare_tables(
    store: &Store,
    databases: Pair<&SavedDatabase>,
    report: &mut Report,
) -> PgResult<()> {
    let names: BTreeSet<&String> =
        databases.old.tables.keys().chain(databases.new.tables.keys()).collect();
    for name in names {
        let versions = databases.map(|saved| saved.tables.get(name));
        if versions.old != versions.new
            && let Some(latest) = versions.latest()
        {
            let item = report.item(&latest.table.display_name);
            item.absent = versions.absent();
            compare_rows(store, versions)?.report_in(item);
        }
    }
    Ok(())
}

/// Reports the sequences that moved, except those of a table that is in the report already.
fn compare_sequences(databases: Pair<&SavedDatabase>, report: &mut Report) {
    for (name, new) in &databases.new.sequences {
        let Some(old) = databases.old.sequences.get(name) else { continue };
        let table_is_reported =
            new.table.as_ref().is_some_and(|table| report.items.contains_key(table));
        if old.position != new.position && !table_is_reported {
            let remark =
                format!("sequence {} -> {}", old.position.last_value, new.position.last_value);
            report.item(&new.display_name).remarks.push(remark);
        }
    }
}

fn compare_definitions(
    store: &Store,
    databases: Pair<&SavedDatabase>,
    report: &mut Report,
) -> PgResult<()> {
    let dumps = databases.try_map(|saved| saved.definition_text(store))?;
    let parsed = dumps.as_ref().map(|dump| entries(dump));
    let equivalences = DdlEquivalences::of(store);
    let keys: BTreeSet<&EntryKey> = parsed.old.keys().chain(parsed.new.keys()).collect();
    // Tables come before their parts.
    let (tables, others): (Vec<_>, Vec<_>) = keys.into_iter().partition(|key| key.kind == "TABLE");
    for key in tables.into_iter().chain(others) {
        let versions = parsed.as_ref().map(|entries| entries.get(key));
        if let Pair { old: Some(old), new: Some(new) } = versions
            && equivalences.same(&old.sql, &new.sql)
        {
            continue;
        }
        let Some(entry) = versions.latest() else { continue };
        let own_name = display_name(entry.schema, entry.name);
        let parent = parent_of(entry, databases);
        let item = report.item(parent.as_ref().unwrap_or(&own_name));
        if parent.is_none() {
            item.absent = versions.absent();
            if entry.kind != "TABLE" {
                item.remarks.push(entry.kind.to_lowercase());
            }
        }
        if let Some(old) = versions.old {
            item.define_old(&old.sql);
        }
        if let Some(new) = versions.new {
            item.define_new(&new.sql);
        }
    }
    Ok(())
}

/// The display name of the table or other object that an entry is a part of.
fn parent_of(entry: &Entry, databases: Pair<&SavedDatabase>) -> Option<String> {
    let Pair { old, new } = databases;
    let tables = || old.tables.iter().chain(&new.tables);
    // The table with the longest name that is all of `name`, or its start before a `separator`.
    let table_starting = |name: &str, separator: char| {
        let name = display_name(entry.schema, name).replace('"', "");
        let fits = |table: &&String| {
            name.strip_prefix(&table.replace('"', ""))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(separator))
        };
        tables()
            .map(|(_, saved)| &saved.table.display_name)
            .filter(fits)
            .max_by_key(|table| table.len())
            .cloned()
    };
    let table_of_sequence = |name: &str| {
        let name = display_name(entry.schema, name);
        let mut sequences = old.sequences.values().chain(new.sequences.values());
        sequences.find(|sequence| sequence.display_name == name)?.table.clone()
    };
    match entry.kind {
        kind if PARTS_OF_TABLES.contains(&kind) => table_starting(entry.name, ' '),
        "INDEX" => tables()
            .find(|(name, _)| entry.sql.contains(&format!(" {name} USING ")))
            .map(|(_, saved)| saved.table.display_name.clone()),
        "SEQUENCE" => table_of_sequence(entry.name),
        "SEQUENCE OWNED BY" => {
            table_of_sequence(entry.name).or(Some(display_name(entry.schema, entry.name)))
        }
        "ROW SECURITY" | "TABLE ATTACH" | "MATERIALIZED VIEW DATA" => {
            Some(display_name(entry.schema, entry.name))
        }
        "BLOB" | "BLOB METADATA" => Some(LARGE_OBJECTS.to_owned()),
        "ACL" | "COMMENT" => {
            // Such as `COLUMN users.name` or `MATERIALIZED VIEW totals`.
            let name = entry.name.trim_start_matches(|c: char| c.is_ascii_uppercase() || c == ' ');
            table_starting(name, '.')
                .or_else(|| table_of_sequence(name))
                .or(Some(display_name(entry.schema, name)))
        }
        _ => None,
    }
}

/// How the rows of one table differ.
#[derive(Default)]
struct RowDifference {
    deleted: SampledRows,
    changed: SampledRows,
    added: SampledRows,
}

/// How many rows changed in one way, and the first few of them.
#[derive(Default)]
struct SampledRows {
    count: u64,
    samples: Vec<ChangedRow>,
}

impl SampledRows {
    /// Counts `count` more rows. `describe` is called only while samples are needed.
    fn add(&mut self, count: u64, describe: impl FnOnce() -> ChangedRow) {
        if self.count < SAMPLES {
            self.samples.push(describe());
        }
        self.count += count;
    }
}

impl RowDifference {
    fn report_in(self, item: &mut Item) {
        let Self { deleted, changed, added } = self;
        if deleted.count + changed.count + added.count > 0 {
            item.rows = Some(counts(added.count, changed.count, deleted.count));
        }
        item.samples = [deleted.samples, changed.samples, added.samples].concat();
    }
}

fn compare_rows(store: &Store, versions: Pair<Option<&SavedTable>>) -> PgResult<RowDifference> {
    if let Pair { old: Some(old), new: Some(new) } = versions
        && old.table.key() == new.table.key()
    {
        return compare_by_key(store, Pair { old, new });
    }
    // No rows can be matched, so all the old ones count as deleted and all the new ones as added.
    let all_rows = |version: Option<&SavedTable>, is_added: bool| -> PgResult<SampledRows> {
        let mut rows = SampledRows::default();
        if let Some(version) = version {
            walk_one(store, version, |found| {
                rows.add(found.copies, || {
                    let cells = Some(version.table.cells_of(&found.row.line, usize::MAX));
                    let (old, new) = if is_added { (None, cells) } else { (cells, None) };
                    ChangedRow { key: None, old, new }
                });
                Ok(())
            })?;
        }
        Ok(rows)
    };
    Ok(RowDifference {
        deleted: all_rows(versions.old, false)?,
        changed: SampledRows::default(),
        added: all_rows(versions.new, true)?,
    })
}

fn compare_by_key(store: &Store, versions: Pair<&SavedTable>) -> PgResult<RowDifference> {
    let tables = versions.map(|version| &version.table);
    let has_same_columns = tables.old.columns == tables.new.columns;
    let shared = shared_columns(tables);
    let differ = |old: &[u8], new: &[u8]| {
        if has_same_columns {
            return old != new;
        }
        shared.iter().any(|position| cells(old).nth(position.old) != cells(new).nth(position.new))
    };
    let mut difference = RowDifference::default();
    walk_differences(store, versions, |Pair { old, new }| {
        let before = || Some(tables.old.cells_of(&old.row.line, usize::MAX));
        let after = || Some(tables.new.cells_of(&new.row.line, usize::MAX));
        let key = |found: &Found| tables.new.key_of(&found.row.line);
        if old.copies > new.copies {
            difference.deleted.add(old.copies - new.copies, || ChangedRow {
                key: key(old),
                old: before(),
                new: None,
            });
        } else if old.copies < new.copies {
            difference.added.add(new.copies - old.copies, || ChangedRow {
                key: key(new),
                old: None,
                new: after(),
            });
        } else if differ(&old.row.line, &new.row.line) {
            difference.changed.add(1, || ChangedRow { key: key(new), old: before(), new: after() });
        }
        Ok(())
    })?;
    Ok(difference)
}

/// For each column that both versions of a table have, its position in each.
fn shared_columns(tables: Pair<&Table>) -> Vec<Pair<usize>> {
    let mut shared = Vec::new();
    for (old, column) in tables.old.columns.iter().enumerate() {
        if let Some(new) = tables.new.columns.iter().position(|other| other.name == column.name) {
            shared.push(Pair { old, new });
        }
    }
    shared
}
