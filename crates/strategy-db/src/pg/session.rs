//! The settings of retake's own connections, and those of the application's.

use std::collections::BTreeMap;

use postgres::Client;
use serde::{Deserialize, Serialize};

use super::{
    dump::entries,
    server::{Attempt, Server, literal, select_json},
};
use crate::report::quote;

/// Whatever the server, the database and the role have set, with these a value has one text form
/// which reads back exactly, and no timeout cuts the work short. Some exist only in later versions.
pub(super) const OWN_SETTINGS: &str = "\
SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET lock_timeout = '10s';
SET search_path = ''; SET standard_conforming_strings = on;
SELECT set_config(name, '0', false) FROM unnest('{transaction_timeout,idle_session_timeout}'::text[]) name
WHERE current_setting(name, true) NOTNULL;
SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = 3;
SET bytea_output = hex; SET xmloption = content; SET array_nulls = on; SET transform_null_equals = off;
SET row_security = off; SET check_function_bodies = off; SET exit_on_error = off;
SET default_transaction_read_only = off; SET default_transaction_isolation = 'read committed';
SET quote_all_identifiers = off; SET synchronous_commit = on; SET client_min_messages = error;
";

/// The parameters by which drivers take a search path from a URL.
const PATH_PARAMETERS: [&str; 3] = ["search_path", "currentSchema", "schema"];

/// The settings that the schema's own functions count on when a row is written. The saved text of
/// a row reads the same under all of them. Part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ApplicationSettings {
    search_path: String,
    others: BTreeMap<String, String>,
}

impl ApplicationSettings {
    /// Those that a new connection like this one gets.
    pub(super) fn read(client: &mut Client, server: &Server) -> Attempt<Self> {
        let sql = "SELECT json_build_object(
            'search_path', min(reset_val) FILTER (WHERE name = 'search_path'),
            'others', json_object_agg(name, reset_val) FILTER (WHERE name IN ('TimeZone', 'DateStyle'))
        )::text FROM pg_settings";
        let mut settings: Self = select_json(client, sql, &[])?;
        let in_url = PATH_PARAMETERS.iter().filter_map(|key| server.settings.get(key));
        let schemas = in_url.flat_map(|list| list.split(','));
        let mut path: Vec<_> = schemas.map(|name| quote(name.trim().trim_matches('"'))).collect();
        if !settings.search_path.trim().is_empty() {
            path.push(settings.search_path);
        }
        settings.search_path = if path.is_empty() { "public".to_owned() } else { path.join(", ") };
        Ok(settings)
    }
}

/// How to run a schema's own code as the application does.
pub(super) struct Surroundings {
    usual_path: String,
    /// An application may set a search path of its own on each connection, so all the database's
    /// schemas follow the usual ones.
    all_schemas: String,
    others: String,
}

impl Surroundings {
    pub(super) fn new(settings: &ApplicationSettings, definition: &str) -> Self {
        let entries = entries(definition);
        let schemas = entries.values().filter(|entry| entry.kind == "SCHEMA");
        let schemas = ["public"].into_iter().chain(schemas.map(|entry| entry.name));
        let set = |(name, value): (&String, &String)| {
            format!("SET {} = {};\n", quote(name), literal(value))
        };
        Self {
            usual_path: settings.search_path.clone(),
            all_schemas: schemas.map(quote).collect::<Vec<_>>().join(", "),
            others: settings.others.iter().map(set).collect(),
        }
    }

    /// The statement that sets the search path.
    pub(super) fn set_path(&self) -> String {
        let path = literal(&format!("{}, {}", self.usual_path, self.all_schemas));
        format!("SELECT pg_catalog.set_config('search_path', {path}, false);\n")
    }

    /// The statements that set all but the search path.
    pub(super) fn set_others(&self) -> &str {
        &self.others
    }

    pub(super) fn set_all(&self) -> String {
        self.set_path() + &self.others
    }

    /// The statement that gives functions the search path as their own.
    pub(super) fn pin_functions(&self, only_immutable: bool) -> String {
        let (usual, all) = (literal(&self.usual_path), literal(&self.all_schemas));
        format!("CALL pg_temp.retake_pin({only_immutable}, {usual}, {all});\n")
    }
}

/// For the export of a state that was saved without them.
impl Default for ApplicationSettings {
    fn default() -> Self {
        Self { search_path: "\"$user\", public".to_owned(), others: BTreeMap::new() }
    }
}
