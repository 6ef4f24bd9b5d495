//! Comparing two saved databases.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use retake_sandbox_core::{ChangedRow, Result, RowCounts, SavedState};
use retake_store::{Store, database::immutable_uri};
use rusqlite::Connection;

use super::{
    changed_pages::{Suspects, SuspectsByName, find_suspects},
    connection::{attach, open_read_only, prepare_for_copying, select_number},
    error::SqliteResult,
    image::Image,
    pages::SavedPages,
    row_text::{KeyedRow, read_keyed_rows},
    rows::{ROWID, RowMatcher},
    schema::{Kind, Object, ObjectKey, PRAGMAS, Schema},
    scratch::ScratchCopies,
    virtual_file::VirtualFile,
};
use crate::{
    context::DatabaseContext,
    report::{Report, SAMPLES, counts},
    sql::quote,
    versions::Pair,
};

/// The names that the two versions are attached as.
const SCHEMAS: Pair<&str> = Pair { old: "old", new: "main" };
/// Matching all rows of a larger table jumps about too much for the store, so it is done on copies.
const LARGE_TABLE_BYTES: usize = 8 << 20;

/// [`compare`], unless the result is known already.
pub(super) fn cached_report(
    context: &DatabaseContext,
    states: Pair<&SavedState>,
) -> Result<Arc<Report>> {
    context.cached_report(states, || compare(&context.store, states))
}

pub(super) fn compare(store: &Store, states: Pair<&SavedState>) -> Result<Report> {
    let images = states.try_map(|state| Image::of(store, state))?;
    let absent = images.map(|image| image == Image::Absent);
    if images.old == Image::Unreadable || images.new == Image::Unreadable {
        return Ok(Report::about_whole_database("SQLite cannot open one of the two files", absent));
    }
    if absent.old || absent.new {
        return Ok(Report::about_whole_database("the whole database", absent));
    }
    let report = match compare_changed_pages(store, images) {
        // Reading everything gives SQLite's own reason, if there is one.
        Err(failure) if failure.obstacle().is_some() => None,
        report => report.map_err(|failure| failure.at(store.home()))?,
    };
    if let Some(report) = report {
        return Ok(report);
    }
    let copies = ScratchCopies::of_pair(store, states)?;
    compare_files(&copies.paths).or_else(|failure| match failure.obstacle() {
        Some(reason) => Ok(Report::about_whole_database(
            format!("its tables cannot be compared: {reason}"),
            absent,
        )),
        None => Err(failure.at(&copies.paths.new)),
    })
}

/// Compares the two where they are in the store, if the pages that differ narrow that down enough.
fn compare_changed_pages(store: &Store, images: Pair<Image>) -> SqliteResult<Option<Report>> {
    let Pair { old: Image::Database(old), new: Image::Database(new) } = images else {
        return Ok(None);
    };
    if store.rehashes() {
        return Ok(None);
    }
    let pages =
        Pair { old, new }.try_map(|content| SavedPages::new(store, content).map(Arc::new))?;
    let files = pages.as_ref().try_map(|pages| VirtualFile::new(pages.clone()))?;
    let compare = || {
        let db = &open_both(files.as_ref().map(|file| format!("{}&immutable=1", file.uri())))?;
        let Some(suspects) = find_suspects(db, SCHEMAS, pages.as_ref().map(Arc::as_ref))? else {
            return Ok(None);
        };
        let schemas = SCHEMAS.try_map(|name| Schema::read(db, name))?;
        let comparison = Comparison { db, schemas: schemas.as_ref(), suspects };
        if comparison.reads_a_large_table(old.size.max(new.size) as usize) {
            return Ok(None);
        }
        comparison.report().map(Some)
    };
    let report = compare();
    files.as_ref().try_map(VirtualFile::check)?;
    report
}

fn compare_files(paths: &Pair<PathBuf>) -> SqliteResult<Report> {
    let db = &open_both(paths.as_ref().map(|path| immutable_uri(path)))?;
    let schemas = SCHEMAS.try_map(|name| Schema::read(db, name))?;
    Comparison { db, schemas: schemas.as_ref(), suspects: SuspectsByName::new() }.report()
}

fn open_both(uris: Pair<String>) -> SqliteResult<Connection> {
    let db = open_read_only(&uris.new)?;
    attach(&db, SCHEMAS.old, &uris.old)?;
    prepare_for_copying(&db)?;
    Ok(db)
}

struct Comparison<'a> {
    db: &'a Connection,
    schemas: Pair<&'a Schema>,
    /// Any row of a table that is not in here may differ.
    suspects: SuspectsByName,
}

impl Comparison<'_> {
    /// Those of the table `key`, if its pages tell. Under another definition, the same bytes may be
    /// another row.
    fn suspects_in(&self, key: &ObjectKey) -> Option<&Suspects> {
        let suspects = self.suspects.get(&key.name)?;
        match self.schemas.map(|schema| schema.table(key)) {
            Pair { old: Some(old), new: Some(new) } if old != new || new.mentions(ROWID) => None,
            _ => Some(suspects),
        }
    }

    /// Whether all of a table must be read that may be large, in a database of this `size`.
    fn reads_a_large_table(&self, size: usize) -> bool {
        let Pair { old, new } = self.schemas;
        let tables = [old, new].into_iter().flat_map(|schema| &schema.objects);
        tables.filter(|(_, object)| object.kind == Kind::Table).any(|(key, _)| {
            match self.suspects_in(key) {
                Some(Suspects::None | Suspects::Listed(_)) => false,
                Some(Suspects::All(bytes)) => *bytes > LARGE_TABLE_BYTES,
                None => size > LARGE_TABLE_BYTES,
            }
        })
    }

    fn report(&self) -> SqliteResult<Report> {
        let Self { db, schemas, .. } = *self;
        let mut report = Report::default();
        let keys: BTreeSet<&ObjectKey> =
            schemas.old.objects.keys().chain(schemas.new.objects.keys()).collect();
        for key in keys {
            self.compare_object(key, &mut report)?;
        }
        compare_counters(db, schemas, &mut report)?;
        Ok(report)
    }

    fn compare_object(&self, key: &ObjectKey, report: &mut Report) -> SqliteResult<()> {
        let Self { db, schemas, .. } = *self;
        let versions = schemas.map(|schema| schema.objects.get(key));
        let Some(object) = versions.latest() else { return Ok(()) };
        // A table that stores a virtual table's data is reported as that virtual table.
        let owner = schemas.map(|schema| schema.objects.get(schema.owner(key)?)).latest();
        if versions.old != versions.new && owner.is_none() {
            report_definitions(versions, object, report);
        }
        let among = match self.suspects_in(key) {
            Some(Suspects::None) => return Ok(()),
            Some(Suspects::Listed(tables)) => Some(tables.as_ref().map(String::as_str)),
            Some(Suspects::All(_)) | None => None,
        };
        let Some(difference) = compare_rows(db, schemas, key, &object.name, among)? else {
            return Ok(());
        };
        let item = report.item(&owner.unwrap_or(object).name);
        // Of a virtual table's storage, only these tables have one row for each of its own.
        if owner.is_none() || key.name.ends_with("_content") || key.name.ends_with("_rowid") {
            item.rows = Some(difference.counts);
            item.samples = difference.samples;
        }
        if owner.is_some() && item.remarks.is_empty() {
            item.remarks.push("virtual table".to_owned());
        }
        Ok(())
    }
}

fn report_definitions(versions: Pair<Option<&Object>>, latest: &Object, report: &mut Report) {
    if let Some(old) = versions.old {
        report.item(&old.table).define_old(&format!("{};", old.sql));
    }
    if let Some(new) = versions.new {
        report.item(&new.table).define_new(&format!("{};", new.sql));
    }
    if !matches!(latest.kind, Kind::Index | Kind::Trigger) {
        let item = report.item(&latest.name);
        item.absent = versions.absent();
        if latest.kind == Kind::View {
            item.remarks.push("view".to_owned());
        }
    }
}

/// Reports the pragmas that differ, and the AUTOINCREMENT counters of tables that differ in
/// nothing else.
fn compare_counters(
    db: &Connection,
    schemas: Pair<&Schema>,
    report: &mut Report,
) -> SqliteResult<()> {
    for pragma in PRAGMAS {
        let Pair { old, new } = schemas.try_map(|schema| schema.pragma(db, pragma))?;
        if old != new {
            report.item(&format!("PRAGMA {pragma}")).remarks.push(format!("{old} -> {new}"));
        }
    }
    let sequences = schemas.try_map(|schema| schema.sequences(db))?;
    for name in sequences.old.keys().chain(sequences.new.keys()) {
        let values = sequences.as_ref().map(|counters| counters.get(name));
        if values.old != values.new && !report.items.contains_key(name) {
            let Pair { old, new } = values.map(|value| value.unwrap_or(&0));
            report.item(name).remarks.push(format!("AUTOINCREMENT {old} -> {new}"));
        }
    }
    Ok(())
}

struct RowDifference {
    counts: RowCounts,
    samples: Vec<ChangedRow>,
}

/// The rows that differ in the object `name`, if it is a table and any do. See
/// [`RowMatcher::changes_among`].
fn compare_rows(
    db: &Connection,
    schemas: Pair<&Schema>,
    key: &ObjectKey,
    name: &str,
    among: Option<Pair<&str>>,
) -> SqliteResult<Option<RowDifference>> {
    let is_table = schemas.map(|schema| schema.table(key).is_some());
    let Pair { old, new } = schemas;
    if is_table.old
        && is_table.new
        && let Some(matcher) = RowMatcher::new(db, name, &[old, new])?
    {
        let Some(changes) = matcher.changes_among(old.name, new.name, among)? else {
            return Ok(None);
        };
        let samples = matcher.samples(&changes, old.name, new.name)?;
        return Ok(Some(RowDifference { counts: changes.counts, samples }));
    }
    // No rows can be matched, so all the old ones count as deleted and all the new ones as added.
    let mut samples = Vec::new();
    let mut count_and_sample = |schema: &Schema,
                                sample: fn(KeyedRow) -> ChangedRow|
     -> SqliteResult<u64> {
        let table = format!("{}.{}", schema.name, quote(name));
        let count = select_number(db, &format!("SELECT count(*) FROM {table}"))?;
        let rows = read_keyed_rows(db, &format!("SELECT NULL, * FROM {table} LIMIT {SAMPLES}"))?;
        samples.extend(rows.into_iter().map(sample));
        Ok(count as u64)
    };
    let deleted = if is_table.old { count_and_sample(old, KeyedRow::deleted)? } else { 0 };
    let added = if is_table.new { count_and_sample(new, KeyedRow::added)? } else { 0 };
    if deleted == 0 && added == 0 {
        return Ok(None);
    }
    Ok(Some(RowDifference { counts: counts(added, 0, deleted), samples }))
}
