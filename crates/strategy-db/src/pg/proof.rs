//! Finding out whether a saved state can be made again, by making it under another name.

use std::path::PathBuf;

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind, text};
use retake_tree_store::{read_note, remove_tree, write_note};

use super::{
    build::{Builder, Differences, drop_database},
    clone_name,
    dump::entries,
    recipe::Scope,
    server::{Attempt, Server},
    state::Saved,
};
use crate::strategy::Site;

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

pub(super) struct Proof<'a> {
    site: &'a Site,
    server: &'a Server,
    database: String,
}

impl<'a> Proof<'a> {
    pub(super) fn new(site: &'a Site, server: &'a Server) -> Self {
        Self { site, server, database: format!("{}_try", clone_name(&site.record)) }
    }

    /// It exists from before the database is made until after that is dropped.
    fn note_path(&self) -> PathBuf {
        self.site.record.state_dir.join("trial")
    }

    /// Drops the database of a proof, if there is one.
    pub(super) fn clear(&self) -> Attempt<()> {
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
        saved: &Saved,
        successor: &str,
    ) -> Attempt<Differences> {
        let mut differences =
            self.attempt(admin, saved, |builder| builder.rebuild_beside(saved, successor))?;
        differences.extend(saved.stale_columns.iter().map(|column| {
            format!("the generated column {column} holds values that its expression does not give")
        }));
        Ok(differences)
    }

    /// What a checkpoint must name as not covered. Each definition is tried once for a sandbox,
    /// with its rows if loading them runs the schema's own code.
    pub(super) fn of_definition(&self, saved: &Saved) -> Attempt<Vec<String>> {
        let definition = saved.definition_text(&self.site.store)?;
        let is_plain = entries(&definition).values().all(|entry| PLAIN_KINDS.contains(&entry.kind));
        // What is beyond the role is named already.
        if is_plain || !saved.beyond_role.is_empty() {
            return Ok(Vec::new());
        }
        let hash = blake3::hash(definition.as_bytes()).to_hex();
        let path = self.site.record.state_dir.join("proofs").join(hash.as_str());
        let differences = match read_note::<Differences>(&path)? {
            Some(known) => known,
            None => {
                let tried = self.server.admin().and_then(|mut admin| {
                    self.attempt(&mut admin, saved, |builder| {
                        builder.rebuild(
                            saved,
                            Scope { with_rows: saved.rows_run_own_code, ..Scope::ALL },
                        )
                    })
                });
                match tried {
                    Ok(found) => write_note(&path, &found).map(|()| found)?,
                    // The state is saved all the same, and the next checkpoint tries again.
                    Err(fault) => {
                        vec![format!("it could not be tried: {}", Error::from(fault).describe())]
                    }
                }
            }
        };
        let name = |difference| {
            format!("an exact rollback of a change of schema: {}", text::escape(difference))
        };
        Ok(differences.iter().map(name).collect())
    }

    /// That the server refuses a step is a result. Any other failure is an error.
    fn attempt(
        &self,
        admin: &mut Client,
        saved: &Saved,
        build: impl FnOnce(&mut Builder) -> Attempt<Differences>,
    ) -> Attempt<Differences> {
        self.clear()?;
        write_note(&self.note_path(), &true)?;
        let mut builder = Builder {
            store: &self.site.store,
            server: self.server,
            admin,
            identity: &saved.identity,
            name: &self.database,
            refused: Vec::new(),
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
