//! The steps that make a saved database again. A rebuild runs them, and an export writes them out.
//!
//! A dump does not always load as it stands. Loading runs the schema's own functions and checks,
//! which may need the application's search path, other tables, or a time that has passed, and its
//! grants may take from the owner the right to load. The routines in `queries/loading.sql` deal
//! with those.

use std::collections::BTreeSet;

use retake_sandbox_core::Result;
use retake_tree_store::{Store, tree::Content};

use super::{
    compare::shown,
    dump::{ascii_shadow, entries},
    lexer,
    server::literal,
    session::{ApplicationSettings, Surroundings},
    state::Saved,
};

pub(super) const ROUTINES: &str = include_str!("queries/loading.sql");

/// A batch is one transaction, and a server has only so many locks.
const STATEMENTS_PER_BATCH: usize = 50;
/// A statement with one of these words gets the application's search path. The first ones may run
/// functions. The others stand for an operator, which a dump cannot give a schema. All other
/// statements are safest with none, as pg_dump wrote them.
const WORDS_THAT_NEED_A_PATH: [&str; 9] =
    ["check", "exclude", "generated", "index", "partition", "case", "distinct", "nullif", "using"];

pub(super) enum Step {
    /// Statements, in the encoding of the dump.
    Sql(Vec<u8>),
    /// A `COPY` statement, and its rows.
    Copy(String, Content),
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
    pub(super) existing: Option<&'a Saved>,
}

impl Scope<'_> {
    pub(super) const ALL: Self = Self { with_rows: true, may_lack_defaults: false, existing: None };
}

pub(super) fn steps(
    store: &Store,
    saved: &Saved,
    application: &ApplicationSettings,
    scope: Scope,
) -> Result<Vec<Step>> {
    let [before, after] = saved.raw_sections(store)?;
    let definition = saved.definition_text(store)?;
    let mut existing = BTreeSet::new();
    if let Some(held) = scope.existing {
        let dump = held.raw_sections(store)?.concat();
        let made = statements(&dump).into_iter().filter(|statement| !statement.is_setting());
        existing.extend(made.map(|statement| statement.sql));
    }
    let mut recipe = Recipe {
        steps: Vec::new(),
        batch: Vec::new(),
        surroundings: Surroundings::new(application, &definition),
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
    recipe.add_alone(ROUTINES);
    recipe.add(recipe.surroundings.set_others().to_owned());
    if saved.lacks_public_schema {
        recipe.add("DROP SCHEMA IF EXISTS public;\n");
    }
    recipe.define(&before);
    if scope.with_rows {
        recipe.load(saved, &definition, scope.existing);
        if let Some(properties) = saved.large_object_properties {
            recipe.define(&store.read(properties)?);
        }
    }
    recipe.define(&after);
    Ok(recipe.finish(scope.with_rows))
}

struct Recipe {
    steps: Vec<Step>,
    batch: Vec<Vec<u8>>,
    surroundings: Surroundings,
    has_path: bool,
    has_new_functions: bool,
    /// The statements whose work is there already.
    existing: BTreeSet<Vec<u8>>,
    may_lack_defaults: bool,
    /// The role that the dump has switched to, as its name in SQL.
    grantor: Option<Vec<u8>>,
    /// Attaching a partition reads the functions of its checks, so it waits for the other tables.
    attachments: Vec<Vec<u8>>,
    /// These three wait until all else is made.
    grants: Vec<Vec<u8>>,
    refreshes: Vec<Vec<u8>>,
    event_triggers: Vec<Vec<u8>>,
}

impl Recipe {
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

    fn use_path(&mut self, is_needed: bool) {
        if is_needed && self.has_new_functions {
            self.add(self.surroundings.pin_functions(true));
            self.has_new_functions = false;
        }
        if is_needed && !self.has_path {
            self.add(self.surroundings.set_path());
        } else if !is_needed && self.has_path {
            self.add("SET search_path = '';\n");
        }
        self.has_path = is_needed;
    }

    fn define(&mut self, dump: &[u8]) {
        for statement in statements(dump) {
            if !self.existing.contains(&statement.sql) {
                self.take(&statement);
            }
        }
        for attachment in std::mem::take(&mut self.attachments) {
            self.use_path(true);
            self.add(attachment);
        }
    }

    fn take(&mut self, statement: &Statement) {
        let words: Vec<&str> = statement.words.iter().map(String::as_str).collect();
        let whole = [&statement.sql[..], b";\n"].concat();
        match words[..] {
            // Whoever runs the steps has chosen the encoding, and `use_path` the search path.
            ["set", "client_encoding", ..] | ["select", "pg_catalog", "set_config"] => {}
            // It decides how a whole batch is read.
            ["set", "standard_conforming_strings", ..] => self.add_alone(whole),
            // That statement takes a superuser.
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

    fn load(&mut self, saved: &Saved, definition: &str, existing: Option<&Saved>) {
        self.use_path(true);
        self.add("CALL pg_temp.retake_suspend(NULL, NULL, false);\n");
        let generating = tables_that_generate(definition);
        let mut tables: Vec<_> = saved.tables.iter().collect();
        tables.sort_by_key(|(_, (table, _))| generating.contains(&table.shown));
        for (name, version @ (table, rows)) in tables {
            if existing.and_then(|held| held.tables.get(name)) == Some(version) {
                continue;
            }
            if table.of_extension {
                self.add(format!("DELETE FROM ONLY {name};\n"));
            }
            self.end_batch();
            self.steps.push(Step::Copy(table.copy_from(name, saved.identity.encoding()), *rows));
        }
        if let Some(calls) = saved.large_objects {
            self.end_batch();
            self.steps.push(Step::LargeObjects(calls));
        }
        for (name, sequence) in &saved.sequences {
            if existing.and_then(|held| held.sequences.get(name)) != Some(sequence) {
                let (value, is_used) = sequence.position;
                let name = literal(name);
                self.add(format!("SELECT pg_catalog.setval({name}, '{value}', {is_used});\n"));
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
                self.add(self.surroundings.pin_functions(false));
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

/// The tables with a generated column, as they are shown. Its function may read other tables, so
/// these are written last.
pub(super) fn tables_that_generate(definition: &str) -> BTreeSet<String> {
    entries(definition)
        .values()
        .filter(|entry| entry.kind == "TABLE" && entry.sql.contains(" GENERATED ALWAYS AS ("))
        .map(|entry| shown(entry.schema, entry.name))
        .collect()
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

/// One of a dump's, without the comments before it and the semicolon after it.
struct Statement {
    sql: Vec<u8>,
    /// In lower case, and without those in quotes, which are the user's.
    words: Vec<String>,
}

impl Statement {
    fn has_phrase(&self, phrase: [&str; 2]) -> bool {
        self.words.windows(2).any(|pair| pair == phrase)
    }

    fn is_setting(&self) -> bool {
        self.words.first().is_some_and(|word| word == "set" || word == "reset")
    }
}

fn statements(dump: &[u8]) -> Vec<Statement> {
    let shadow = ascii_shadow(dump);
    let statement = |found: lexer::Statement| {
        let code = lexer::without_leading_comments(found.text);
        Statement {
            sql: dump[found.end - code.len()..found.end].to_vec(),
            words: lexer::bare_words(code),
        }
    };
    lexer::split(&shadow).into_iter().map(statement).collect()
}
