//! A saved database: its definition from `pg_dump`, and each table's rows in COPY's text format,
//! sorted by key. Rows that did not change are stored once.

use std::collections::BTreeMap;

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, Result, SavedState};
use retake_store::{Batch, Store, tree::Content};
use serde::{Deserialize, Serialize};

use super::{
    application::ApplicationSettings,
    ddl_equivalences::DdlEquivalences,
    dump::{Sections, as_text, without_settings},
    error::PgResult,
    properties::DatabaseProperties,
    sequence::Sequence,
    server::Server,
    table::SavedTable,
};
use crate::files::StateFiles;

const MANIFEST: &str = "manifest.json";

/// The stored format: fields may be added, with a default, but not changed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedDatabase {
    #[serde(rename = "identity")]
    pub(super) properties: DatabaseProperties,
    pub(super) definition: Definition,
    /// The statements that fill the large objects, if there are any.
    pub(super) large_objects: Option<Content>,
    /// By their names in SQL, like the sequences.
    pub(super) tables: BTreeMap<String, SavedTable>,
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

/// The two [`Sections`] of a dump, in the store. It is stored as an array of its fields, in this
/// order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "[Content; 2]")]
pub(super) struct Definition {
    pub(super) pre_data: Content,
    pub(super) post_data: Content,
}

impl From<Definition> for [Content; 2] {
    fn from(definition: Definition) -> Self {
        [definition.pre_data, definition.post_data]
    }
}

impl SavedDatabase {
    /// `None` is the state of a database that does not exist.
    pub(super) fn load(store: &Store, state: &SavedState) -> Result<Option<Self>> {
        let Some(manifest) = StateFiles::load(store, state)?.get(MANIFEST) else { return Ok(None) };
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
        let all = [self.definition.pre_data, self.definition.post_data]
            .into_iter()
            .chain(self.large_objects)
            .chain(self.large_object_properties)
            .chain(self.tables.values().map(|table| table.rows));
        let mut files = StateFiles::default();
        for (index, content) in all.enumerate() {
            files.insert(index.to_string(), content);
        }
        files.insert(MANIFEST, batch.put_bytes(&manifest)?);
        files.save(batch)
    }

    pub(super) fn raw_sections(&self, store: &Store) -> Result<Sections> {
        Ok(Sections {
            pre_data: store.read(self.definition.pre_data)?,
            post_data: store.read(self.definition.post_data)?,
        })
    }

    pub(super) fn definition_text(&self, store: &Store) -> Result<String> {
        let Sections { pre_data, post_data } = self.raw_sections(store)?;
        // The settings that start the second section are no part of the first one's last entry.
        Ok(as_text(&[&pre_data, without_settings(&post_data)].concat()))
    }

    /// The saved settings or, for a state that has none, those that `client` started with.
    pub(super) fn application_or_present(
        &self,
        client: &mut Client,
        server: &Server,
    ) -> PgResult<ApplicationSettings> {
        match &self.application {
            Some(saved) => Ok(saved.clone()),
            None => ApplicationSettings::read(client, server),
        }
    }

    /// Whether the two have the same large objects. Their properties count only if both states
    /// record them.
    pub(super) fn has_large_objects_of(&self, other: &Self) -> bool {
        let properties = self.large_object_properties.zip(other.large_object_properties);
        self.large_objects == other.large_objects && properties.is_none_or(|(a, b)| a == b)
    }

    /// Whether the two differ at most in rows and in the positions of sequences.
    pub(super) fn is_defined_like(&self, store: &Store, other: &Self) -> Result<bool> {
        let has_same_tables = self.tables.len() == other.tables.len()
            && self.tables.iter().zip(&other.tables).all(
                |((our_name, ours), (their_name, theirs))| {
                    our_name == their_name && ours.table == theirs.table
                },
            );
        if !has_same_tables
            || !self.has_large_objects_of(other)
            || !self.properties.has_locale_of(&other.properties)
        {
            return Ok(false);
        }
        if self.definition == other.definition {
            return Ok(true);
        }
        let equivalences = DdlEquivalences::of(store);
        if equivalences.same_dumps(&self.definition_text(store)?, &other.definition_text(store)?) {
            return Ok(true);
        }
        // retake 0.1 learnt the wording of one entry together with the settings that follow it.
        let ours = self.raw_sections(store)?;
        let theirs = other.raw_sections(store)?;
        Ok(equivalences.same_dumps(&as_text(&ours.concat()), &as_text(&theirs.concat())))
    }

    /// Whether the two differ at most in the positions of sequences.
    pub(super) fn holds_the_same(&self, store: &Store, other: &Self) -> Result<bool> {
        Ok(self.tables == other.tables && self.is_defined_like(store, other)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_and_tables_are_stored_as_arrays() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), Default::default()).unwrap();
        let batch = store.batch().unwrap();
        let pre_data = batch.put_bytes(b"before").unwrap();
        let post_data = batch.put_bytes(b"after").unwrap();

        let stored = serde_json::json!([pre_data, post_data]);
        let definition: Definition = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(definition.pre_data, pre_data);
        assert_eq!(serde_json::to_value(definition).unwrap(), stored);

        let stored = serde_json::json!([{"shown": "t", "columns": [], "key_length": 0, "of_extension": false}, pre_data]);
        let table: SavedTable = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(table).unwrap(), stored);
    }
}
