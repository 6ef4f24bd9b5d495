//! Saving a live database.

use std::collections::BTreeMap;

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, SavedState, text};
use retake_store::{Batch, Store};

use super::{
    application::{ApplicationSession, ApplicationSettings},
    dump::{Sections, as_text, entries},
    error::PgResult,
    evidence::{Catalogs, Earlier, Evidence, Moment, Storage},
    large_objects,
    other_connections::OtherConnections,
    pg_dump::{Dump, PgDump},
    properties::DatabaseProperties,
    query::{major_version, select_texts},
    recent_rows::EarlierTable,
    row_reader::{RowReader, begin_reading},
    sequence::Sequence,
    server::Server,
    server_id::ServerId,
    state::{Definition, SavedDatabase},
    table::{SavedTable, Table},
};

/// A database that has just been saved.
pub(super) struct Captured {
    pub(super) saved: SavedDatabase,
    /// The state from which `saved` can be loaded again.
    pub(super) state: SavedState,
}

/// Saves a database as it is at one moment, while others go on using it. What is proven to be as it
/// was last saved is not read again.
pub(super) fn save(store: &Store, server: &Server, database: &str) -> PgResult<Captured> {
    match save_once(store, server, database) {
        // It was the earlier save's. Now that the store knows of the damage, that save is void.
        Err(failure) if failure.own_kind() == Some(ErrorKind::Damaged) => {
            save_once(store, server, database)
        }
        outcome => outcome,
    }
}

fn save_once(store: &Store, server: &Server, database: &str) -> PgResult<Captured> {
    let client = &mut server.connect(database)?;
    let batch = &store.batch()?;
    let now = Moment::read(client)?;
    let earlier = Earlier::recall(batch, &now)?;
    let (saved, evidence) = match earlier {
        Some(Earlier { mut saved, evidence })
            if now.is_still(&evidence.moment)
                && changes_only_in_transactions(&saved, &evidence) =>
        {
            saved.application = Some(ApplicationSettings::read(client, server)?);
            Sequence::read_positions(client, &mut saved.sequences)?;
            (saved, evidence)
        }
        earlier => Capture { batch, server, database }.read(client, earlier.as_ref())?,
    };
    let mut state = saved.store(batch)?;
    evidence.remember(batch, &state)?;
    ServerId::read(client)?.record_in(&mut state.data);
    state.not_covered = evidence.not_covered;
    Ok(Captured { saved, state })
}

/// Whether that holds for all but its sequences and settings. The schema's own functions may give
/// other results at any time.
fn changes_only_in_transactions(saved: &SavedDatabase, evidence: &Evidence) -> bool {
    saved.tables.keys().all(|name| evidence.tables.contains_key(name)) && !saved.rows_run_own_code
}

/// Reads all of a database that is only compared.
pub(super) fn read(store: &Store, server: &Server, database: &str) -> PgResult<SavedDatabase> {
    let batch = &store.batch()?;
    let (saved, _) =
        Capture { batch, server, database }.read(&mut server.connect(database)?, None)?;
    batch.commit()?;
    Ok(saved)
}

struct Capture<'a> {
    batch: &'a Batch<'a>,
    server: &'a Server,
    database: &'a str,
}

impl Capture<'_> {
    fn read(
        &self,
        client: &mut Client,
        earlier: Option<&Earlier>,
    ) -> PgResult<(SavedDatabase, Evidence)> {
        let database = self.database;
        let tables = match begin_reading(client) {
            Err(failure) if failure.is_lock() => {
                client.batch_execute("ROLLBACK")?;
                return Err(OtherConnections::blocking_readers(client, database)?
                    .in_the_way(database)
                    .into());
            }
            tables => tables?,
        };
        let moment = Moment::read(client)?;
        let earlier = earlier.filter(|earlier| moment.follows(&earlier.evidence.moment));
        let catalogs = Catalogs::read(client, earlier.map(|earlier| &earlier.evidence.moment))?;
        let defined_alike = earlier.filter(|earlier| catalogs.are_as_in(&earlier.evidence));
        let (mut saved, definition) = self.read_definition(client, defined_alike)?;
        let application = ApplicationSettings::read(client, self.server)?;
        let session = ApplicationSession::new(&application, &definition);
        saved.application = Some(application);

        let encoding = saved.properties.encoding();
        let mut storages = Storage::read_all(client)?;
        let mut counted = BTreeMap::new();
        let mut reader = RowReader::new(client, database)?;
        saved.rows_run_own_code = reader.rows_run_own_code();
        for (name, table) in tables {
            let display_name = text::escape(&table.display_name);
            let storage = storages.remove(&name);
            let known = storage.as_ref().and_then(|storage| {
                let earlier = if storage.has_own_types { defined_alike? } else { earlier? };
                earlier_table(earlier, &name, &table, storage)
            });
            let rows = match known {
                Some(known) => reader.store_again(self.batch, &known, encoding),
                None => reader.store(self.batch, &name, &table, encoding),
            };
            let rows = rows.map_err(|failure| {
                Error::from(failure).with_context(format!("cannot read the table {display_name}"))
            })?;
            for column in reader.stale_columns(&name, &session)? {
                saved.stale_columns.push(format!("{display_name}.{}", text::escape(column)));
            }
            counted.extend(storage.map(|storage| (name.clone(), (storage, rows.count))));
            saved.tables.insert(name, SavedTable { table, rows: rows.content });
        }
        // Sequences are read last, so they have handed out at least the values that the rows hold.
        Sequence::read_positions(client, &mut saved.sequences)?;
        let not_covered = describe_gaps(client, &saved)?;
        Ok((saved, Evidence { moment, catalogs: catalogs.tally, tables: counted, not_covered }))
    }

    /// The database without its tables' rows, and the text of what must exist before those. The
    /// definition of `defined_alike` is taken over.
    fn read_definition(
        &self,
        client: &mut Client,
        defined_alike: Option<&Earlier>,
    ) -> PgResult<(SavedDatabase, String)> {
        let Self { batch, server, database } = *self;
        let properties = DatabaseProperties::read(client, database)?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the database {database} is gone"))
        })?;
        let encoding = properties.encoding();
        let facts = client.query_one(
            "SELECT pg_export_snapshot(), current_setting('lc_monetary'), to_regnamespace('public') ISNULL",
            &[],
        )?;
        let program = PgDump::of(server, major_version(client)?)?;
        let dump = Dump { program, server, database, encoding, snapshot: facts.try_get(0)? };
        let Sections { pre_data, post_data } = match defined_alike {
            Some(earlier) => earlier.saved.raw_sections(batch.store())?,
            None => dump.definition(client)?,
        };
        let definition = as_text(&pre_data);
        let mut saved = SavedDatabase {
            properties,
            definition: Definition {
                pre_data: batch.put_bytes(&pre_data)?,
                post_data: batch.put_bytes(&post_data)?,
            },
            large_objects: None,
            tables: BTreeMap::new(),
            sequences: Sequence::read_all(client)?,
            beyond_role: select_texts(client, include_str!("queries/beyond_role.sql"))?,
            large_object_properties: None,
            application: None,
            monetary_locale: facts.try_get(1)?,
            lacks_public_schema: facts.try_get(2)?,
            rows_run_own_code: false,
            stale_columns: Vec::new(),
        };
        if large_objects::exist(client)? {
            saved.large_objects = Some(large_objects::store_content(batch, &dump)?);
            if !entries(&definition).values().any(|entry| entry.kind.starts_with("BLOB")) {
                saved.large_object_properties =
                    Some(large_objects::store_properties(batch, client, encoding)?);
            }
        }
        Ok((saved, definition))
    }
}

/// What `earlier` has of a table, if that is still defined and stored alike.
fn earlier_table<'a>(
    earlier: &'a Earlier,
    name: &'a str,
    table: &Table,
    storage: &Storage,
) -> Option<EarlierTable<'a>> {
    let saved = earlier.saved.tables.get(name).filter(|saved| saved.table == *table)?;
    let (_, count) = earlier.evidence.tables.get(name).filter(|(known, _)| known == storage)?;
    Some(EarlierTable { name, saved, count: *count, moment: &earlier.evidence.moment })
}

/// What `saved` does not cover, for people.
fn describe_gaps(client: &mut Client, saved: &SavedDatabase) -> PgResult<Vec<String>> {
    let mut gaps = select_texts(client, UNSAVED_ROWS)?;
    if !saved.beyond_role.is_empty() {
        gaps.push(format!(
            "making the database again once it is dropped, and a change of schema that touches these: this role cannot make {} again",
            saved.beyond_role.join(", ")
        ));
    }
    for column in &saved.stale_columns {
        gaps.push(format!(
            "the values of the generated column {column}: its expression gives others today, which a row gets when it is written again"
        ));
    }
    Ok(gaps)
}

/// Selects, for people, the rows that a saved state does not cover.
const UNSAVED_ROWS: &str = "
    SELECT format(CASE relkind
        WHEN 'm' THEN 'the rows of the materialized view %s: an apply or rollback leaves them or refreshes them'
        ELSE 'the rows of the foreign table %s' END, oid::regclass)
    FROM pg_class WHERE relkind IN ('m', 'f') ORDER BY 1 LIMIT 10";
