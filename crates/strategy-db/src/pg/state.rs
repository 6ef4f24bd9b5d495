//! A saved database: its definition from `pg_dump`, and each table's rows in COPY's text format,
//! sorted by key. Rows that did not change are stored once.

use std::collections::BTreeMap;

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, Result, SavedState, text};
use retake_tree_store::{Batch, Store, tree::Content};
use serde::{Deserialize, Serialize};

use super::{
    dump::{Dump, Dumper, Wordings, as_text, entries, without_settings},
    identity::Identity,
    large_objects,
    origin::Origin,
    others::Others,
    rows::{Reader, begin_reading},
    server::{Attempt, Server, select_json, texts},
    session::{ApplicationSettings, Surroundings},
    table::{Table, USER_SCHEMAS},
};
use crate::files::Files;

const MANIFEST: &str = "manifest.json";

/// The stored format: fields may be added, with a default, but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) identity: Identity,
    /// What must exist before the rows are loaded, and what is made after.
    pub(super) definition: [Content; 2],
    /// The statements that fill the large objects, if there are any.
    pub(super) large_objects: Option<Content>,
    /// By their names in SQL, like the sequences.
    pub(super) tables: BTreeMap<String, (Table, Content)>,
    pub(super) sequences: BTreeMap<String, Sequence>,
    /// What this role could not make again, if it had to rebuild the database.
    pub(super) beyond_role: Vec<String>,
    /// The statements that give the large objects their owners, comments and grants. Before
    /// version 17, pg_dump puts those in the definition.
    #[serde(default)]
    pub(super) large_object_properties: Option<Content>,
    #[serde(default)]
    pub(super) application: Option<ApplicationSettings>,
    /// The locale in which amounts of money are written.
    #[serde(default)]
    pub(super) monetary_locale: Option<String>,
    /// A new database has that schema, and a dump does not say that it was dropped.
    #[serde(default)]
    pub(super) lacks_public_schema: bool,
    /// Whether writing a row may run one of the schema's own functions.
    #[serde(default)]
    pub(super) rows_run_own_code: bool,
    /// The generated columns that would get other values if their rows were written again.
    #[serde(default)]
    pub(super) stale_columns: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Sequence {
    pub(super) shown: String,
    /// The table that it numbers, as that is shown.
    pub(super) table: Option<String>,
    pub(super) increment: i64,
    /// The last value, and whether that was handed out.
    #[serde(default)]
    pub(super) position: (i64, bool),
}

impl Sequence {
    /// The position that has handed out all that either has.
    pub(super) fn further(&self, other: (i64, bool)) -> (i64, bool) {
        std::cmp::max_by_key(self.position, other, |(value, is_used)| {
            (i128::from(*value) * i128::from(self.increment.signum()), *is_used)
        })
    }

    pub(super) fn read_position(client: &mut Client, name: &str) -> Attempt<(i64, bool)> {
        let row = client.query_one(&format!("SELECT last_value, is_called FROM {name}"), &[])?;
        Ok((row.try_get(0)?, row.try_get(1)?))
    }

    pub(super) fn set_position(
        client: &mut Client,
        name: &str,
        (value, is_used): (i64, bool),
    ) -> Attempt<()> {
        Ok(client
            .execute(
                "SELECT pg_catalog.setval($1::text::regclass, $2, $3)",
                &[&name, &value, &is_used],
            )
            .map(drop)?)
    }
}

pub(super) fn major_version(client: &mut Client) -> Attempt<u32> {
    Ok(client
        .query_one("SELECT current_setting('server_version_num')::int / 10000", &[])?
        .try_get::<_, i32>(0)? as u32)
}

impl Saved {
    /// `None` is the state of a database that does not exist.
    pub(super) fn load(store: &Store, state: &SavedState) -> Result<Option<Self>> {
        let Some(manifest) = Files::load(store, state)?.get(MANIFEST) else { return Ok(None) };
        let malformed = |cause| {
            Error::new(ErrorKind::Damaged, "a saved database is malformed").with_source(cause)
        };
        serde_json::from_slice(&store.read(manifest)?).map(Some).map_err(malformed)
    }

    pub(super) fn store(&self, batch: &Batch) -> Result<SavedState> {
        let manifest = serde_json::to_vec(self).map_err(|cause| {
            Error::new(ErrorKind::Io, "cannot encode a database's state").with_source(cause)
        })?;
        // Listing all content keeps it from being collected.
        let all = self
            .definition
            .iter()
            .chain(&self.large_objects)
            .chain(&self.large_object_properties)
            .chain(self.tables.values().map(|(_, rows)| rows));
        let mut files =
            Files(all.enumerate().map(|(index, content)| (index.to_string(), *content)).collect());
        files.0.insert(MANIFEST.to_owned(), batch.put_bytes(&manifest)?);
        files.save(batch)
    }

    pub(super) fn raw_sections(&self, store: &Store) -> Result<[Vec<u8>; 2]> {
        Ok([store.read(self.definition[0])?, store.read(self.definition[1])?])
    }

    pub(super) fn definition_text(&self, store: &Store) -> Result<String> {
        let [before, after] = self.raw_sections(store)?;
        // The settings that start the second section are no part of the first one's last entry.
        Ok(as_text(&[&before, without_settings(&after)].concat()))
    }

    /// The saved settings or, for a state that has none, those that `client` started with.
    pub(super) fn application_or_present(
        &self,
        client: &mut Client,
        server: &Server,
    ) -> Attempt<ApplicationSettings> {
        match &self.application {
            Some(saved) => Ok(saved.clone()),
            None => ApplicationSettings::read(client, server),
        }
    }

    /// Properties count only if both states have them.
    pub(super) fn has_large_objects_of(&self, other: &Self) -> bool {
        let properties = self.large_object_properties.zip(other.large_object_properties);
        self.large_objects == other.large_objects && properties.is_none_or(|(a, b)| a == b)
    }

    /// Whether the two differ at most in rows and in the positions of sequences.
    pub(super) fn is_defined_like(&self, store: &Store, other: &Self) -> Result<bool> {
        let has_same_tables = self.tables.len() == other.tables.len()
            && self.tables.iter().zip(&other.tables).all(|(a, b)| a.0 == b.0 && a.1.0 == b.1.0);
        if !has_same_tables
            || !self.has_large_objects_of(other)
            || !self.identity.has_locale_of(&other.identity)
        {
            return Ok(false);
        }
        if self.definition == other.definition {
            return Ok(true);
        }
        let wordings = Wordings::of(store);
        if wordings.same_dumps(&self.definition_text(store)?, &other.definition_text(store)?) {
            return Ok(true);
        }
        // retake 0.1 learnt the wording of one entry together with the settings that follow it.
        let (ours, theirs) = (self.raw_sections(store)?, other.raw_sections(store)?);
        Ok(wordings.same_dumps(&as_text(&ours.concat()), &as_text(&theirs.concat())))
    }

    /// Whether the two differ at most in the positions of sequences.
    pub(super) fn holds_the_same(&self, store: &Store, other: &Self) -> Result<bool> {
        Ok(self.tables == other.tables && self.is_defined_like(store, other)?)
    }
}

/// Saves a database as it is at one moment, while others go on using it.
pub(super) fn save(store: &Store, server: &Server, database: &str) -> Attempt<(Saved, SavedState)> {
    let (mut client, batch) = (server.connect(database)?, store.batch()?);
    let saved = capture(&batch, server, &mut client, database)?;
    let mut state = saved.store(&batch)?;
    Origin::read(&mut client)?.note_in(&mut state.data);
    state.not_covered = texts(&mut client, UNSAVED)?;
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
    Ok((saved, state))
}

/// [`save`], for a database that is only compared.
pub(super) fn read(store: &Store, server: &Server, database: &str) -> Attempt<Saved> {
    save(store, server, database).map(|(saved, _)| saved)
}

fn capture(batch: &Batch, server: &Server, client: &mut Client, database: &str) -> Attempt<Saved> {
    let tables = match begin_reading(client) {
        Err(fault) if fault.is_lock() => {
            client.batch_execute("ROLLBACK")?;
            return Err(Others::barring_readers(client, database)?.in_the_way(database).into());
        }
        tables => tables?,
    };
    let identity = Identity::read(client, database)?.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("the database {database} is gone"))
    })?;
    let encoding = identity.encoding();
    let facts = client.query_one(
        "SELECT pg_export_snapshot(), current_setting('lc_monetary'), to_regnamespace('public') ISNULL",
        &[],
    )?;
    let dumper = Dumper::find(major_version(client)?)?;
    let dump = Dump { dumper, server, database, encoding, snapshot: facts.try_get(0)? };
    let [before, after] = dump.definition(client)?;
    let (definition, application) = (as_text(&before), ApplicationSettings::read(client, server)?);
    let surroundings = Surroundings::new(&application, &definition);
    let mut saved = Saved {
        identity,
        definition: [batch.put_bytes(&before)?, batch.put_bytes(&after)?],
        large_objects: None,
        tables: BTreeMap::new(),
        sequences: select_json::<Option<_>>(client, &sequences_query(), &[])?.unwrap_or_default(),
        beyond_role: texts(client, include_str!("queries/beyond_role.sql"))?,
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
    let mut reader = Reader::new(client, database)?;
    saved.rows_run_own_code = reader.rows_run_own_code();
    for (name, table) in tables {
        let shown = text::escape(&table.shown);
        let rows = reader.store(batch, &name, &table, encoding).map_err(|fault| {
            Error::from(fault).with_context(format!("cannot read the table {shown}"))
        })?;
        for column in reader.stale_columns(&name, &surroundings)? {
            saved.stale_columns.push(format!("{shown}.{}", text::escape(column)));
        }
        saved.tables.insert(name, (table, rows));
    }
    // Read last, they have handed out at least the values that the rows hold.
    for (name, sequence) in &mut saved.sequences {
        sequence.position = Sequence::read_position(client, name)?;
    }
    Ok(saved)
}

fn sequences_query() -> String {
    format!(
        "SELECT json_object_agg(format('%I.%I', nspname, relname), json_build_object(
            'shown', concat(nullif(nspname, 'public') || '.', relname),
            'increment', seqincrement,
            'table', (SELECT concat(nullif(nspname, 'public') || '.', t.relname) FROM pg_depend JOIN pg_class t ON t.oid = refobjid
                      WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = classid AND deptype IN ('a', 'i') LIMIT 1)
        ))::text FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE {USER_SCHEMAS}"
    )
}

const UNSAVED: &str = "
    SELECT format(CASE relkind
        WHEN 'm' THEN 'the rows of the materialized view %s: an apply or rollback leaves them or refreshes them'
        ELSE 'the rows of the foreign table %s' END, oid::regclass)
    FROM pg_class WHERE relkind IN ('m', 'f') ORDER BY 1 LIMIT 10";
