//! The session settings that the user's application runs with, which a schema's own functions may
//! depend on.

use std::collections::BTreeMap;

use postgres::Client;
use serde::{Deserialize, Serialize};

use super::{
    dump::entries,
    error::PgResult,
    query::{literal, select_json},
    server::Server,
};
use crate::sql::quote;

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
    /// The settings that a new connection like `client` gets, with the search path that the URL
    /// names.
    pub(super) fn read(client: &mut Client, server: &Server) -> PgResult<Self> {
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

/// The statements that make a session run a schema's own code as the application's sessions do.
pub(super) struct ApplicationSession {
    usual_path: String,
    /// An application may set a search path of its own on each connection, so all the database's
    /// schemas follow the usual ones.
    all_schemas: String,
    others: String,
}

impl ApplicationSession {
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

    /// The statement that gives the schema's functions the search path as a setting of their own.
    pub(super) fn pin_functions(&self, only_immutable: bool) -> String {
        let usual = literal(&self.usual_path);
        let all = literal(&self.all_schemas);
        format!("CALL pg_temp.retake_pin({only_immutable}, {usual}, {all});\n")
    }
}

/// For the export of a state that was saved without these settings.
impl Default for ApplicationSettings {
    fn default() -> Self {
        Self { search_path: "\"$user\", public".to_owned(), others: BTreeMap::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_schemas_follow_the_usual_search_path() {
        let definition =
            "\n--\n-- Name: app; Type: SCHEMA; Schema: -; Owner: me\n--\n\nCREATE SCHEMA app;\n";
        let session = ApplicationSession::new(&ApplicationSettings::default(), definition);
        assert_eq!(
            session.set_path(),
            "SELECT pg_catalog.set_config('search_path', E'\"$user\", public, \"public\", \"app\"', false);\n"
        );
    }
}
