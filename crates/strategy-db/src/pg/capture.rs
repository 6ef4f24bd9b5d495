//! Saving a live database.

use std::collections::BTreeMap;

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, SavedState, text};
use retake_store::{Batch, Store};

use super::{
    application::{ApplicationSession, ApplicationSettings},
    dump::{Sections, as_text, entries},
    error::PgResult,
    large_objects,
    other_connections::OtherConnections,
    pg_dump::{Dump, PgDump},
    properties::DatabaseProperties,
    query::{major_version, select_texts},
    row_reader::{RowReader, begin_reading},
    sequence::Sequence,
    server::Server,
    server_id::ServerId,
    state::{Definition, SavedDatabase},
    table::SavedTable,
};

/// A database that has just been saved.
pub(super) struct Captured {
    pub(super) saved: SavedDatabase,
    /// The state from which `saved` can be loaded again.
    pub(super) state: SavedState,
}

/// Saves a database as it is at one moment, while others go on using it.
pub(super) fn save(store: &Store, server: &Server, database: &str) -> PgResult<Captured> {
    let mut client = server.connect(database)?;
    let batch = store.batch()?;
    let saved = capture(&batch, server, &mut client, database)?;
    let mut state = saved.store(&batch)?;
    ServerId::read(&mut client)?.record_in(&mut state.data);
    state.not_covered = select_texts(&mut client, UNSAVED_ROWS)?;
    if !saved.beyond_role.is_empty() {
        state.not_covered.push(format!(
            "making the database again once it is dropped, and a change of schema that touches these: this role cannot make {} again",
            saved.beyond_role.join(", ")
        ));
    }
    for column in &saved.stale_columns {
        state.not_covered.push(format!(
            "the values of the generated column {column}: its expression gives others today, which a row gets when it is written again"
        ));
    }
    Ok(Captured { saved, state })
}

/// [`save`], for a database that is only compared.
pub(super) fn read(store: &Store, server: &Server, database: &str) -> PgResult<SavedDatabase> {
    save(store, server, database).map(|captured| captured.saved)
}

fn capture(
    batch: &Batch,
    server: &Server,
    client: &mut Client,
    database: &str,
) -> PgResult<SavedDatabase> {
    let tables = match begin_reading(client) {
        Err(failure) if failure.is_lock() => {
            client.batch_execute("ROLLBACK")?;
            return Err(OtherConnections::blocking_readers(client, database)?
                .in_the_way(database)
                .into());
        }
        tables => tables?,
    };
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
    let Sections { pre_data, post_data } = dump.definition(client)?;
    let definition = as_text(&pre_data);
    let application = ApplicationSettings::read(client, server)?;
    let session = ApplicationSession::new(&application, &definition);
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
        application: Some(application),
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
    let mut reader = RowReader::new(client, database)?;
    saved.rows_run_own_code = reader.rows_run_own_code();
    for (name, table) in tables {
        let display_name = text::escape(&table.display_name);
        let rows = reader.store(batch, &name, &table, encoding).map_err(|failure| {
            Error::from(failure).with_context(format!("cannot read the table {display_name}"))
        })?;
        for column in reader.stale_columns(&name, &session)? {
            saved.stale_columns.push(format!("{display_name}.{}", text::escape(column)));
        }
        saved.tables.insert(name, SavedTable { table, rows });
    }
    // Sequences are read last, so they have handed out at least the values that the rows hold.
    for (name, sequence) in &mut saved.sequences {
        sequence.position = Sequence::read_position(client, name)?;
    }
    Ok(saved)
}

/// Selects, for people, the rows that a saved state does not cover.
const UNSAVED_ROWS: &str = "
    SELECT format(CASE relkind
        WHEN 'm' THEN 'the rows of the materialized view %s: an apply or rollback leaves them or refreshes them'
        ELSE 'the rows of the foreign table %s' END, oid::regclass)
    FROM pg_class WHERE relkind IN ('m', 'f') ORDER BY 1 LIMIT 10";
