//! Making a database: as the server's own copy of another, or from a saved state.

use std::{
    collections::BTreeSet,
    io::{self, BufRead},
};

use postgres::{Client, error::SqlState};
use retake_sandbox_core::{Error, ErrorKind, text};
use retake_tree_store::{ContentReader, Store};

use super::{
    dump::{Entry, Wordings, entries},
    identity::Identity,
    others::Others,
    recipe::{self, Scope, Step},
    server::{Attempt, Fault, Server, alter, texts},
    state::{self, Saved},
};
use crate::report::quote;

/// What a rebuilt database does not have exactly as it was saved, for people.
pub(super) type Differences = Vec<String>;

pub(super) struct Builder<'a> {
    pub(super) store: &'a Store,
    pub(super) server: &'a Server,
    pub(super) admin: &'a mut Client,
    pub(super) identity: &'a Identity,
    pub(super) name: &'a str,
    /// The settings that the new database lacks.
    pub(super) refused: Vec<String>,
}

pub(super) fn drop_database(admin: &mut Client, name: &str) -> Attempt<()> {
    let drop = format!("DROP DATABASE IF EXISTS {}", quote(name));
    match alter(admin, &format!("{drop} WITH (FORCE)")) {
        // Force ends nothing if one process is not the role's, even autovacuum's. A plain drop
        // stops autovacuum, and gives the rest five seconds to leave.
        Err(refusal) if refusal.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => {
            let end_own = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                           WHERE datname = $1 AND usename = current_user";
            admin.execute(end_own, &[&name])?;
            alter(admin, &drop)
                .map_err(|fault| if fault.is(&[SqlState::OBJECT_IN_USE]) { refusal } else { fault })
        }
        outcome => outcome,
    }
}

pub(super) fn exists(admin: &mut Client, name: &str) -> Attempt<bool> {
    Ok(admin.query_opt("SELECT FROM pg_database WHERE datname = $1", &[&name])?.is_some())
}

impl Builder<'_> {
    /// Has the server copy `source`, and says whether it could. That is quick and exact, but takes
    /// the owner's rights, and would shut out an application that is connected.
    pub(super) fn copy(&mut self, source: &str) -> Attempt<bool> {
        if !exists(self.admin, source)? || !Others::find(self.admin, source, None)?.is_empty() {
            return Ok(false);
        }
        match self.identity.create(self.admin, self.name, Some(source)) {
            Err(fault)
                if fault.is(&[SqlState::OBJECT_IN_USE, SqlState::INSUFFICIENT_PRIVILEGE]) =>
            {
                return Ok(false);
            }
            created => created?,
        }
        self.refused = self.identity.open_clone(self.admin, self.name)?;
        Ok(true)
    }

    /// Builds `saved` from nothing.
    pub(super) fn rebuild(&mut self, saved: &Saved, scope: Scope) -> Attempt<Differences> {
        self.identity.with_locale_of(&saved.identity).create(self.admin, self.name, None)?;
        self.refused = self.identity.open_clone(self.admin, self.name)?;
        self.fill(saved, scope)
    }

    /// Builds `saved` from nothing or, if the role may not, in a copy of the database `similar`.
    pub(super) fn rebuild_beside(&mut self, saved: &Saved, similar: &str) -> Attempt<Differences> {
        match self.rebuild(saved, Scope::ALL) {
            Err(refusal) if refusal.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => {
                drop_database(self.admin, self.name)?;
                if self.copy(similar)? { self.rebuild_in_copy(saved) } else { Err(refusal) }
            }
            outcome => outcome,
        }
    }

    /// Builds `saved` as a new sandbox. While the original is in use it cannot be copied, and the
    /// sandbox then goes without other roles' default privileges. An apply leaves the original those.
    pub(super) fn rebuild_as_sandbox(&mut self, saved: &Saved) -> Attempt<Differences> {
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
    pub(super) fn rebuild_in_copy(&self, saved: &Saved) -> Attempt<Differences> {
        self.server.connect(self.name)?.batch_execute(include_str!("queries/empty.sql"))?;
        let existing = state::read(self.store, self.server, self.name)?;
        self.fill(saved, Scope { existing: Some(&existing), ..Scope::ALL })
    }

    fn fill(&self, saved: &Saved, scope: Scope) -> Attempt<Differences> {
        let (store, mut client) = (self.store, self.server.connect(self.name)?);
        let application = saved.application_or_present(&mut client, self.server)?;
        for step in recipe::steps(store, saved, &application, scope)? {
            run(store, &mut client, &step)?;
        }
        let mut differences = texts(&mut client, "TABLE pg_temp.retake_differences")?;
        drop(client);

        let rebuilt = state::read(store, self.server, self.name)?;
        if scope.with_rows {
            require_same_rows(saved, &rebuilt)?;
        }
        // A copy of another database keeps that one's.
        let lost_locale = (!rebuilt.identity.has_locale_of(&saved.identity)).then(|| {
            format!(
                "the database has {}, and had {}",
                rebuilt.identity.locale(),
                saved.identity.locale()
            )
        });
        let (saved, rebuilt) = (saved.definition_text(store)?, rebuilt.definition_text(store)?);
        Wordings::of(store).learn(&saved, &rebuilt)?;
        // Those that are known would be named a second time, in other words.
        if differences.is_empty() {
            differences = differing_objects(store, &saved, &rebuilt);
        }
        differences.extend(lost_locale);
        Ok(differences)
    }
}

/// Adds to an error of [`Builder::rebuild`] what was being done.
pub(super) fn explain(fault: Fault) -> Fault {
    let lacks_privilege = fault.is(&[SqlState::INSUFFICIENT_PRIVILEGE]);
    let error =
        Error::from(fault).with_context("the database cannot be rebuilt from its saved state");
    if !lacks_privilege {
        return error.into();
    }
    let hint = "Connect as a role that may make all that it holds. While nothing is connected \
                to the original, its owner can sandbox it without that.";
    error.with_hint(hint).into()
}

fn run(store: &Store, client: &mut Client, step: &Step) -> Attempt<()> {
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
        Step::Copy(statement, rows) => {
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

fn require_same_rows(saved: &Saved, rebuilt: &Saved) -> Attempt<()> {
    let differing =
        saved.tables.iter().find(|(name, version)| rebuilt.tables.get(*name) != Some(version));
    let subject = match differing {
        Some((_, (table, _))) => format!("the rows of {}", text::escape(&table.shown)),
        None if !saved.has_large_objects_of(rebuilt) => "the large objects".to_owned(),
        None => return Ok(()),
    };
    let error =
        Error::new(ErrorKind::Database, format!("{subject} do not load as they were saved"));
    Err(error.with_hint("`retake plan export` writes out what was saved.").into())
}

fn differing_objects(store: &Store, saved: &str, rebuilt: &str) -> Differences {
    let (saved, rebuilt, wordings) = (entries(saved), entries(rebuilt), Wordings::of(store));
    let same = |a: &Entry, b: &Entry| wordings.same(&a.sql, &b.sql);
    let mut differences = Vec::new();
    for key @ (kind, _, name) in saved.keys().chain(rebuilt.keys()).collect::<BTreeSet<_>>() {
        // A refresh that fails says so itself, and a rebuild without rows makes none.
        let is_same = *kind == "MATERIALIZED VIEW DATA"
            || saved.get(key).zip(rebuilt.get(key)).is_some_and(|(a, b)| same(a, b));
        if !is_same {
            differences.push(format!("the {kind} {name} does not come back as it was saved"));
        }
    }
    differences
}
