//! Finding out whether a saved state can be made again, by making it under another name.

use std::path::PathBuf;

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, text};
use retake_store::{read_note, remove_tree, write_note};

use super::{
    build::{Builder, Differences, drop_database},
    dump::entries,
    error::PgResult,
    names::clone_name,
    restore_script::Scope,
    server::Server,
    state::SavedDatabase,
};
use crate::context::DatabaseContext;

/// A definition with only these kinds of entries has no code and no grants, so it always loads.
const PLAIN_KINDS: [&str; 13] = [
    "CHECK CONSTRAINT",
    "COMMENT",
    "CONSTRAINT",
    "DEFAULT",
    "FK CONSTRAINT",
    "INDEX",
    "INDEX ATTACH",
    "SCHEMA",
    "SEQUENCE",
    "SEQUENCE OWNED BY",
    "TABLE",
    "TABLE ATTACH",
    "TYPE",
];

/// Restores a saved state into a database of its own, which is dropped again.
pub(super) struct TrialRestore<'a> {
    context: &'a DatabaseContext,
    server: &'a Server,
    database: String,
}

impl<'a> TrialRestore<'a> {
    pub(super) fn new(context: &'a DatabaseContext, server: &'a Server) -> Self {
        Self { context, server, database: format!("{}_try", clone_name(&context.record)) }
    }

    /// This note exists from before the trial's database is made until after it is dropped.
    fn note_path(&self) -> PathBuf {
        self.context.record.state_dir.join("trial")
    }

    /// Drops the database of a trial that was cut short, if there is one.
    pub(super) fn clear(&self) -> PgResult<()> {
        if read_note::<bool>(&self.note_path())?.is_some() {
            drop_database(&mut self.server.admin()?, &self.database)?;
            remove_tree(&self.note_path())?;
        }
        Ok(())
    }

    /// What a rebuild of `saved` would not bring back, after `successor` has taken its place.
    pub(super) fn of_state(
        &self,
        admin: &mut Client,
        saved: &SavedDatabase,
        successor: &str,
    ) -> PgResult<Differences> {
        let mut differences =
            self.attempt(admin, saved, |builder| builder.rebuild_beside(saved, successor))?;
        differences.extend(saved.stale_columns.iter().map(|column| {
            format!("the generated column {column} holds values that its expression does not give")
        }));
        Ok(differences)
    }

    /// What a checkpoint must name as not covered, since its definition would not come back
    /// exactly. Each definition is tried once for a sandbox, with its rows if loading them runs the
    /// schema's own code.
    pub(super) fn of_definition(&self, saved: &SavedDatabase) -> PgResult<Vec<String>> {
        let definition = saved.definition_text(&self.context.store)?;
        let is_plain = entries(&definition).values().all(|entry| PLAIN_KINDS.contains(&entry.kind));
        // What the role cannot make again is named as not covered already.
        if is_plain || !saved.beyond_role.is_empty() {
            return Ok(Vec::new());
        }
        let hash = blake3::hash(definition.as_bytes()).to_hex();
        let path = self.context.record.state_dir.join("proofs").join(hash.as_str());
        let differences = match read_note::<Differences>(&path)? {
            Some(known) => known,
            None => {
                match self.try_definition(saved) {
                    Ok(found) => {
                        write_note(&path, &found)?;
                        found
                    }
                    // The state is saved all the same, and the next checkpoint tries again.
                    Err(failure) => {
                        vec![format!("it could not be tried: {}", Error::from(failure).describe())]
                    }
                }
            }
        };
        let name = |difference| {
            format!("an exact rollback of a change of schema: {}", text::escape(difference))
        };
        Ok(differences.iter().map(name).collect())
    }

    fn try_definition(&self, saved: &SavedDatabase) -> PgResult<Differences> {
        let scope = Scope { with_rows: saved.rows_run_own_code, ..Scope::ALL };
        self.attempt(&mut self.server.admin()?, saved, |builder| builder.rebuild(saved, scope))
    }

    /// Runs `build`, and drops what it has made. If the server refuses a step, that is returned as
    /// a difference. Any other failure is an error.
    fn attempt(
        &self,
        admin: &mut Client,
        saved: &SavedDatabase,
        build: impl FnOnce(&mut Builder) -> PgResult<Differences>,
    ) -> PgResult<Differences> {
        self.clear()?;
        write_note(&self.note_path(), &true)?;
        let mut builder = Builder {
            store: &self.context.store,
            server: self.server,
            admin,
            properties: &saved.properties,
            name: &self.database,
            refused_settings: Vec::new(),
        };
        let outcome = build(&mut builder).map_err(Error::from);
        drop_database(admin, &self.database)?;
        remove_tree(&self.note_path())?;
        match outcome {
            Err(error) if matches!(error.kind(), ErrorKind::Database | ErrorKind::Denied) => {
                Ok(vec![error.describe()])
            }
            outcome => Ok(outcome?),
        }
    }
}
