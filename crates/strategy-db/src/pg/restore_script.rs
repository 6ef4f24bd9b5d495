//! The steps that make a saved database again. A rebuild runs them, and an export writes them out.
//!
//! A dump does not always load as it stands. Loading runs the schema's own functions and checks,
//! which may need the application's search path, other tables, or a time that has passed, and its
//! grants may take from the owner the right to load. The routines in `queries/loading.sql` deal
//! with those.

use std::collections::BTreeSet;

use retake_sandbox_core::Result;
use retake_store::{Store, tree::Content};

use super::{
    application::{ApplicationSession, ApplicationSettings},
    dump::{Sections, ascii_shadow, tables_with_generated_columns},
    lexer,
    query::literal,
    sequence::Position,
    state::SavedDatabase,
    table::SavedTable,
};

/// Defines the routines that the steps call, for the rest of the session.
pub(super) const ROUTINES: &str = include_str!("queries/loading.sql");

/// A batch is one transaction, and a server has only so many locks.
const STATEMENTS_PER_BATCH: usize = 50;
/// A statement with one of these words gets the application's search path. `check` to `partition`
/// may run functions. `case` to `using` stand for an operator, to which a dump cannot give a
/// schema. All other statements are safest with an empty search path, as pg_dump wrote them.
const WORDS_THAT_NEED_A_PATH: [&str; 9] =
    ["check", "exclude", "generated", "index", "partition", "case", "distinct", "nullif", "using"];

pub(super) enum Step {
    /// Statements, in the encoding of the dump.
    Sql(Vec<u8>),
    /// A `COPY` statement, and its rows.
    Copy { statement: String, rows: Content },
    /// Statements that fill large objects, one on each line.
    LargeObjects(Content),
}

/// What to make.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) with_rows: bool,
    /// Whether default privileges that the role may not set are left out, rather than an error.
    pub(super) may_lack_defaults: bool,
    /// What the database holds already.
    pub(super) existing: Option<&'a SavedDatabase>,
}

impl Scope<'_> {
    pub(super) const ALL: Self = Self { with_rows: true, may_lack_defaults: false, existing: None };
}

pub(super) fn steps(
    store: &Store,
    saved: &SavedDatabase,
    application: &ApplicationSettings,
    scope: Scope,
) -> Result<Vec<Step>> {
    let Sections { pre_data, post_data } = saved.raw_sections(store)?;
    let definition = saved.definition_text(store)?;
    let mut existing = BTreeSet::new();
    if let Some(database) = scope.existing {
        let dump = database.raw_sections(store)?.concat();
        let made = statements(&dump).into_iter().filter(|statement| !statement.is_setting());
        existing.extend(made.map(|statement| statement.sql));
    }
    let mut script = ScriptBuilder {
        steps: Vec::new(),
        batch: Vec::new(),
        session: ApplicationSession::new(application, &definition),
        has_path: false,
        has_new_functions: true,
        existing,
        may_lack_defaults: scope.may_lack_defaults,
        grantor: None,
        attachments: Vec::new(),
        grants: Vec::new(),
        refreshes: Vec::new(),
        event_triggers: Vec::new(),
    };
    script.add_alone(ROUTINES);
    script.add(script.session.set_others().to_owned());
    if saved.lacks_public_schema {
        script.add("DROP SCHEMA IF EXISTS public;\n");
    }
    script.define(&pre_data);
    if scope.with_rows {
        script.load(saved, &definition, scope.existing);
        if let Some(properties) = saved.large_object_properties {
            script.define(&store.read(properties)?);
        }
    }
    script.define(&post_data);
    Ok(script.finish(scope.with_rows))
}

struct ScriptBuilder {
    steps: Vec<Step>,
    /// The statements for the next step.
    batch: Vec<Vec<u8>>,
    session: ApplicationSession,
    /// Whether the session has the application's search path at this point of the script.
    has_path: bool,
    /// Whether functions may have been made since they were last given that path.
    has_new_functions: bool,
    /// The statements whose work is there already.
    existing: BTreeSet<Vec<u8>>,
    may_lack_defaults: bool,
    /// The role that the dump has switched to, as its name in SQL.
    grantor: Option<Vec<u8>>,
    /// Attaching a partition reads the functions of its checks, so it waits for the other tables.
    attachments: Vec<Vec<u8>>,
    /// These three kinds of statement wait until all else is made.
    grants: Vec<Vec<u8>>,
    refreshes: Vec<Vec<u8>>,
    event_triggers: Vec<Vec<u8>>,
}

impl ScriptBuilder {
    fn add(&mut self, sql: impl Into<Vec<u8>>) {
        self.batch.push(sql.into());
        if self.batch.len() == STATEMENTS_PER_BATCH {
            self.end_batch();
        }
    }

    fn add_alone(&mut self, sql: impl Into<Vec<u8>>) {
        self.end_batch();
        self.steps.push(Step::Sql(sql.into()));
    }

    fn end_batch(&mut self) {
        if !self.batch.is_empty() {
            self.steps.push(Step::Sql(std::mem::take(&mut self.batch).concat()));
        }
    }

    /// Switches between the application's search path and an empty one.
    fn use_path(&mut self, is_needed: bool) {
        if is_needed && self.has_new_functions {
            self.add(self.session.pin_functions(true));
            self.has_new_functions = false;
        }
        if is_needed && !self.has_path {
            self.add(self.session.set_path());
        } else if !is_needed && self.has_path {
            self.add("SET search_path = '';\n");
        }
        self.has_path = is_needed;
    }

    /// Adds the statements of one section of a dump.
    fn define(&mut self, dump: &[u8]) {
        for statement in statements(dump) {
            if !self.existing.contains(&statement.sql) {
                self.add_statement(&statement);
            }
        }
        for attachment in std::mem::take(&mut self.attachments) {
            self.use_path(true);
            self.add(attachment);
        }
    }

    /// Adds one statement of a dump: as it is, wrapped in a routine, or put off until later.
    fn add_statement(&mut self, statement: &DumpStatement) {
        let words: Vec<&str> = statement.words.iter().map(String::as_str).collect();
        let whole = [&statement.sql[..], b";\n"].concat();
        match words[..] {
            // Whoever runs the steps has chosen the encoding, and `use_path` the search path.
            ["set", "client_encoding", ..] | ["select", "pg_catalog", "set_config"] => {}
            // It decides how a whole batch is read.
            ["set", "standard_conforming_strings", ..] => self.add_alone(whole),
            // This statement takes a superuser, so `retake_grant` switches roles instead.
            ["set", "session", "authorization", ..] => {
                let name = statement.sql.strip_prefix(b"SET SESSION AUTHORIZATION ");
                self.grantor = name.map(<[u8]>::to_vec);
            }
            ["reset", "session", "authorization"] => self.grantor = None,
            ["grant" | "revoke", ..] => {
                let grant = match &self.grantor {
                    Some(grantor) => call("retake_grant", &[&statement.sql, grantor]),
                    None => whole,
                };
                // An object can be given only to a role that may create it in its schema.
                if statement.has_phrase(["on", "schema"]) {
                    self.add(grant);
                } else {
                    self.grants.push(grant);
                }
            }
            ["refresh", ..] => self.refreshes.push(call("retake_refresh", &[&statement.sql])),
            ["create" | "alter", "event", "trigger", ..]
            | ["comment", "on", "event", "trigger", ..] => self.event_triggers.push(whole),
            ["alter", "default", "privileges", ..] if self.may_lack_defaults => {
                self.add(call("retake_if_allowed", &[&statement.sql]));
            }
            ["alter", "table", ..] if statement.has_phrase(["attach", "partition"]) => {
                self.attachments.push(whole);
            }
            // Rows may have been written while the key's triggers were off.
            ["alter", "table", ..]
                if statement.has_phrase(["foreign", "key"])
                    && !words.ends_with(&["not", "valid"]) =>
            {
                self.add(call("retake_add", &[&statement.sql]));
            }
            ["set", ..] | ["comment", ..] | ["alter", .., "owner", "to", _] => self.add(whole),
            _ => {
                self.use_path(words.iter().any(|word| WORDS_THAT_NEED_A_PATH.contains(word)));
                self.add(whole);
                self.has_new_functions |= words.starts_with(&["create", "function"]);
            }
        }
    }

    /// Adds the steps that load rows, large objects and the positions of sequences.
    fn load(&mut self, saved: &SavedDatabase, definition: &str, existing: Option<&SavedDatabase>) {
        self.use_path(true);
        self.add("CALL pg_temp.retake_suspend(NULL, NULL, false);\n");
        let generating = tables_with_generated_columns(definition);
        let mut tables: Vec<_> = saved.tables.iter().collect();
        tables.sort_by_key(|(_, saved)| generating.contains(&saved.table.display_name));
        for (name, version @ SavedTable { table, rows }) in tables {
            if existing.and_then(|existing| existing.tables.get(name)) == Some(version) {
                continue;
            }
            if table.of_extension {
                self.add(format!("DELETE FROM ONLY {name};\n"));
            }
            self.end_batch();
            let statement = table.copy_from(name, saved.properties.encoding());
            self.steps.push(Step::Copy { statement, rows: *rows });
        }
        if let Some(calls) = saved.large_objects {
            self.end_batch();
            self.steps.push(Step::LargeObjects(calls));
        }
        for (name, sequence) in &saved.sequences {
            if existing.and_then(|existing| existing.sequences.get(name)) != Some(sequence) {
                let Position { last_value, is_called } = sequence.position;
                let name = literal(name);
                self.add(format!(
                    "SELECT pg_catalog.setval({name}, '{last_value}', {is_called});\n"
                ));
            }
        }
        self.add_alone("CALL pg_temp.retake_resume();\n");
    }

    fn finish(mut self, with_rows: bool) -> Vec<Step> {
        self.use_path(true);
        let refreshes = std::mem::take(&mut self.refreshes);
        for grant in std::mem::take(&mut self.grants) {
            self.add(grant);
        }
        if with_rows {
            if !refreshes.is_empty() {
                self.add(self.session.pin_functions(false));
            }
            for refresh in refreshes {
                self.add_alone(refresh);
            }
            self.add_alone("ANALYZE;\n");
        }
        self.add("CALL pg_temp.retake_unpin();\n");
        for trigger in std::mem::take(&mut self.event_triggers) {
            self.add(trigger);
        }
        self.end_batch();
        self.steps
    }
}

/// A call of one of [`ROUTINES`], whose arguments are text.
fn call(routine: &str, arguments: &[&[u8]]) -> Vec<u8> {
    let mut sql = format!("CALL pg_temp.{routine}(").into_bytes();
    for (index, argument) in arguments.iter().enumerate() {
        sql.extend_from_slice(if index == 0 { b"E'" } else { b", E'" });
        for byte in *argument {
            if matches!(byte, b'\'' | b'\\') {
                sql.push(*byte);
            }
            sql.push(*byte);
        }
        sql.push(b'\'');
    }
    sql.extend_from_slice(b");\n");
    sql
}

/// A statement of a dump, without the comments before it and the semicolon after it.
struct DumpStatement {
    sql: Vec<u8>,
    /// Its words in lower case, without those in quotes, which are the user's.
    words: Vec<String>,
}

impl DumpStatement {
    fn has_phrase(&self, phrase: [&str; 2]) -> bool {
        self.words.windows(2).any(|pair| pair == phrase)
    }

    fn is_setting(&self) -> bool {
        self.words.first().is_some_and(|word| word == "set" || word == "reset")
    }
}

fn statements(dump: &[u8]) -> Vec<DumpStatement> {
    let shadow = ascii_shadow(dump);
    let statement = |found: lexer::Statement| {
        let code = lexer::without_leading_comments(found.text);
        DumpStatement {
            sql: dump[found.end - code.len()..found.end].to_vec(),
            words: lexer::bare_words(code),
        }
    };
    lexer::split(&shadow).into_iter().map(statement).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dumps_statements_keep_their_bytes() {
        let found =
            statements(b"SET a = 1;\n--\n-- Name: t\n--\n\nCOMMENT ON TABLE \"on\" IS '\xff;';\n");
        assert_eq!(found.len(), 2);
        assert!(found[0].is_setting());
        assert_eq!(found[1].sql, b"COMMENT ON TABLE \"on\" IS '\xff;'");
        assert_eq!(found[1].words, ["comment", "on", "table", "is"]);
    }

    #[test]
    fn a_call_escapes_its_arguments() {
        assert_eq!(call("f", &[b"it's", br"a\b"]), b"CALL pg_temp.f(E'it''s', E'a\\\\b');\n");
    }
}
