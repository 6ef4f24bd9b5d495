//! Making a database: as the server's own copy of another, or from a saved state.

use std::{
    collections::BTreeSet,
    io::{self, BufRead},
};

use postgres::{Client, error::SqlState};
use retake_sandbox_core::{Error, ErrorKind, text};
use retake_store::{ContentReader, Store};

use super::{
    capture,
    ddl_equivalences::DdlEquivalences,
    dump::{Entry, EntryKey, entries},
    error::{PgError, PgResult},
    other_connections::OtherConnections,
    properties::DatabaseProperties,
    query::{alter, select_texts},
    restore_script::{self, Scope, Step},
    server::Server,
    state::SavedDatabase,
    table::SavedTable,
};
use crate::sql::quote;

/// What a rebuilt database does not have exactly as it was saved, for people.
pub(super) type Differences = Vec<String>;

/// Makes the database `name`, with these `properties`.
pub(super) struct Builder<'a> {
    pub(super) store: &'a Store,
    pub(super) server: &'a Server,
    pub(super) admin: &'a mut Client,
    pub(super) properties: &'a DatabaseProperties,
    pub(super) name: &'a str,
    /// The settings that the role may not give the new database.
    pub(super) refused_settings: Vec<String>,
}

pub(super) fn drop_database(admin: &mut Client, name: &str) -> PgResult<()> {
    let drop = format!("DROP DATABASE IF EXISTS {}", quote(name));
    match alter(admin, &format!("{drop} WITH (FORCE)")) {
        // FORCE ends no process if even one is not the role's, such as autovacuum's. A plain DROP
        // stops autovacuum, and gives the other processes five seconds to leave.
        Err(refusal) if refusal.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => {
            let end_own = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                           WHERE datname = $1 AND usename = current_user";
            admin.execute(end_own, &[&name])?;
            alter(admin, &drop).map_err(|failure| {
                if failure.is(&[SqlState::OBJECT_IN_USE]) { refusal } else { failure }
            })
        }
        outcome => outcome,
    }
}

pub(super) fn database_exists(admin: &mut Client, name: &str) -> PgResult<bool> {
    Ok(admin.query_opt("SELECT FROM pg_database WHERE datname = $1", &[&name])?.is_some())
}

impl Builder<'_> {
    /// Has the server copy `source`, and says whether it could. That is quick and exact, but takes
    /// the owner's rights, and would shut out an application that is connected.
    pub(super) fn copy(&mut self, source: &str) -> PgResult<bool> {
        if !database_exists(self.admin, source)?
            || !OtherConnections::find(self.admin, source, None)?.is_empty()
        {
            return Ok(false);
        }
        match self.properties.create(self.admin, self.name, Some(source)) {
            Err(failure)
                if failure.is(&[SqlState::OBJECT_IN_USE, SqlState::INSUFFICIENT_PRIVILEGE]) =>
            {
                return Ok(false);
            }
            created => created?,
        }
        self.refused_settings = self.properties.open_clone(self.admin, self.name)?;
        Ok(true)
    }

    /// Builds `saved` from nothing.
    pub(super) fn rebuild(&mut self, saved: &SavedDatabase, scope: Scope) -> PgResult<Differences> {
        self.properties.with_locale_of(&saved.properties).create(self.admin, self.name, None)?;
        self.refused_settings = self.properties.open_clone(self.admin, self.name)?;
        self.fill(saved, scope)
    }

    /// Builds `saved` from nothing or, if the role may not, in a copy of the database `similar`.
    pub(super) fn rebuild_beside(
        &mut self,
        saved: &SavedDatabase,
        similar: &str,
    ) -> PgResult<Differences> {
        match self.rebuild(saved, Scope::ALL) {
            Err(refusal) if refusal.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => {
                drop_database(self.admin, self.name)?;
                if self.copy(similar)? { self.rebuild_in_copy(saved) } else { Err(refusal) }
            }
            outcome => outcome,
        }
    }

    /// Builds `saved` as a new sandbox. While the original is in use it cannot be copied, and the
    /// sandbox then goes without other roles' default privileges. The original keeps those in an
    /// apply.
    pub(super) fn rebuild_as_sandbox(&mut self, saved: &SavedDatabase) -> PgResult<Differences> {
        match self.rebuild_beside(saved, self.server.original()) {
            Err(refusal) if refusal.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => {
                drop_database(self.admin, self.name)?;
                self.rebuild(saved, Scope { may_lack_defaults: true, ..Scope::ALL })
            }
            outcome => outcome,
        }
    }

    /// Builds `saved` in the database that [`copy`](Self::copy) has made. All that the role can
    /// make is dropped and made again. The rest, such as a superuser's extension, is taken over.
    pub(super) fn rebuild_in_copy(&self, saved: &SavedDatabase) -> PgResult<Differences> {
        self.server.connect(self.name)?.batch_execute(include_str!("queries/empty.sql"))?;
        let existing = capture::read(self.store, self.server, self.name)?;
        self.fill(saved, Scope { existing: Some(&existing), ..Scope::ALL })
    }

    /// Loads `saved` into the new database, and reads that back to see what did not come out
    /// exactly.
    fn fill(&self, saved: &SavedDatabase, scope: Scope) -> PgResult<Differences> {
        let store = self.store;
        let mut client = self.server.connect(self.name)?;
        let application = saved.application_or_present(&mut client, self.server)?;
        for step in restore_script::steps(store, saved, &application, scope)? {
            run(store, &mut client, &step)?;
        }
        let mut differences = select_texts(&mut client, "TABLE pg_temp.retake_differences")?;
        drop(client);

        let rebuilt = capture::read(store, self.server, self.name)?;
        if scope.with_rows {
            require_same_rows(saved, &rebuilt)?;
        }
        let saved_definition = saved.definition_text(store)?;
        let rebuilt_definition = rebuilt.definition_text(store)?;
        DdlEquivalences::of(store).learn(&saved_definition, &rebuilt_definition)?;
        // The differences that loading reported would be named a second time, in other words.
        if differences.is_empty() {
            differences = differing_objects(store, &saved_definition, &rebuilt_definition);
        }
        // A copy of another database keeps that one's locale.
        if !rebuilt.properties.has_locale_of(&saved.properties) {
            differences.push(format!(
                "the database has {}, and had {}",
                rebuilt.properties.locale(),
                saved.properties.locale()
            ));
        }
        Ok(differences)
    }
}

/// Adds to an error of [`Builder::rebuild`] what was being done.
pub(super) fn explain_rebuild_failure(failure: PgError) -> PgError {
    let lacks_privilege = failure.is(&[SqlState::INSUFFICIENT_PRIVILEGE]);
    let error =
        Error::from(failure).with_context("the database cannot be rebuilt from its saved state");
    if !lacks_privilege {
        return error.into();
    }
    let hint = "Connect as a role that may make all that it holds. While nothing is connected \
                to the original, its owner can sandbox it without that.";
    error.with_hint(hint).into()
}

fn run(store: &Store, client: &mut Client, step: &Step) -> PgResult<()> {
    match step {
        Step::Sql(sql) => match str::from_utf8(sql) {
            Ok(sql) => client.batch_execute(sql)?,
            // A SQL_ASCII database takes any bytes, but the client sends only UTF-8.
            Err(_) => {
                let digits: String = sql.iter().map(|byte| format!("{byte:02x}")).collect();
                client.batch_execute(&format!(
                    "DO $$ BEGIN EXECUTE convert_from(decode('{digits}', 'hex'), 'SQL_ASCII'); END $$"
                ))?;
            }
        },
        Step::Copy { statement, rows } => {
            let mut writer = client.copy_in(statement)?;
            io::copy(&mut ContentReader::new(store, *rows), &mut writer)?;
            writer.finish()?;
        }
        Step::LargeObjects(calls) => {
            // A large object stays open only within a transaction.
            client.batch_execute("BEGIN")?;
            for call in ContentReader::new(store, *calls).lines() {
                client.batch_execute(&call?)?;
            }
            client.batch_execute("COMMIT")?;
        }
    }
    Ok(())
}

fn require_same_rows(saved: &SavedDatabase, rebuilt: &SavedDatabase) -> PgResult<()> {
    let differing =
        saved.tables.iter().find(|(name, version)| rebuilt.tables.get(*name) != Some(version));
    let subject = match differing {
        Some((_, SavedTable { table, .. })) => {
            format!("the rows of {}", text::escape(&table.display_name))
        }
        None if !saved.has_large_objects_of(rebuilt) => "the large objects".to_owned(),
        None => return Ok(()),
    };
    let error =
        Error::new(ErrorKind::Database, format!("{subject} do not load as they were saved"));
    Err(error.with_hint("`retake plan export` writes out what was saved.").into())
}

fn differing_objects(store: &Store, saved: &str, rebuilt: &str) -> Differences {
    let saved = entries(saved);
    let rebuilt = entries(rebuilt);
    let equivalences = DdlEquivalences::of(store);
    let same = |a: &Entry, b: &Entry| equivalences.same(&a.sql, &b.sql);
    let mut differences = Vec::new();
    for key @ EntryKey { kind, name, .. } in
        saved.keys().chain(rebuilt.keys()).collect::<BTreeSet<_>>()
    {
        // A refresh that fails says so itself, and a rebuild without rows makes none.
        let is_same = *kind == "MATERIALIZED VIEW DATA"
            || saved.get(key).zip(rebuilt.get(key)).is_some_and(|(a, b)| same(a, b));
        if !is_same {
            differences.push(format!("the {kind} {name} does not come back as it was saved"));
        }
    }
    differences
}
