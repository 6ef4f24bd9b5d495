//! Putting a new database in the place of one whose schema changes.
//!
//! Two renames in one transaction swap them, so the name is never missing. The new one stays
//! closed until the whole operation stands: until then, swapping back loses nothing. The old one
//! is dropped only if its saved state has been seen to bring it back.

use std::path::PathBuf;

use postgres::{Client, error::SqlState};
use retake_sandbox_core::{Error, ErrorKind, Side, text};
use retake_store::{read_note, remove_tree, write_note};
use serde::{Deserialize, Serialize};

use super::{
    build::{Builder, Differences, database_exists, drop_database, explain_rebuild_failure},
    capture,
    error::{PgError, PgResult},
    names::{clone_name, database_of},
    other_connections::OtherConnections,
    properties::DatabaseProperties,
    query::alter,
    restore_script::Scope,
    sequence::Sequence,
    server::Server,
    server_id::ServerId,
    state::SavedDatabase,
    trial_restore::TrialRestore,
};
use crate::{context::DatabaseContext, sql::quote, strategy::Staged};

/// What it takes to conclude or abandon a swap. It is on disk from before any database is made
/// until the swap is settled.
#[derive(Serialize, Deserialize)]
struct SwapNote {
    database: String,
    /// Whether there was a database of that name.
    replaces: bool,
    is_template: bool,
    /// The name to keep the old one under, if its saved state could not bring it back.
    keep_as: Option<String>,
    /// What would not come back.
    #[serde(default)]
    differences: Differences,
    #[serde(default, rename = "origin")]
    server_id: ServerId,
}

pub(super) struct Swap<'a> {
    context: &'a DatabaseContext,
    server: &'a Server,
    /// The name that the new database has before the swap.
    new: String,
    /// The name that the old database has after the swap.
    old: String,
}

impl<'a> Swap<'a> {
    pub(super) fn new(context: &'a DatabaseContext, server: &'a Server) -> Self {
        let stem = clone_name(&context.record);
        Self { context, server, new: format!("{stem}_new"), old: format!("{stem}_old") }
    }

    fn note_path(&self) -> PathBuf {
        self.context.record.state_dir.join("swap")
    }

    /// Builds `to`, and swaps it for the live database, which must still hold `from`. The new
    /// database stays closed until [`conclude`](Self::conclude).
    pub(super) fn begin(
        &self,
        staged: &Staged,
        from: Option<&SavedDatabase>,
        to: &SavedDatabase,
    ) -> PgResult<Differences> {
        let database = database_of(&self.context.record, self.server, staged.side);
        let mut admin = self.server.admin()?;
        let live = DatabaseProperties::read(&mut admin, &database)?;
        if live.is_some() != from.is_some() {
            return Err(changed_meanwhile(&database));
        }
        refuse_replication(&mut admin, &database)?;
        if !staged.disconnect {
            require_no_connections(&mut admin, &database, false)?;
        }
        let properties = live.as_ref().unwrap_or(&to.properties);
        let mut note = SwapNote {
            database: database.clone(),
            replaces: live.is_some(),
            is_template: properties.is_template(),
            keep_as: None,
            differences: Vec::new(),
            server_id: ServerId::of(&staged.from.data),
        };
        write_note(&self.note_path(), &note)?;
        let differences = self.make_new(&mut admin, properties, staged, to)?;
        if let Some(from) = from {
            note.differences = TrialRestore::new(self.context, self.server)
                .of_state(&mut admin, from, &self.new)?;
        }
        if !note.differences.is_empty() {
            note.keep_as = Some(format!("{}_{:08x}", self.old, staged.tag as u32));
            write_note(&self.note_path(), &note)?;
        }

        match from {
            Some(from) => self.exchange(&mut admin, &database, from, staged.disconnect)?,
            None => {
                let rename =
                    format!("ALTER DATABASE {} RENAME TO {}", quote(&self.new), quote(&database));
                alter(&mut admin, &rename)?;
            }
        }
        Ok(differences)
    }

    /// Gives the name `database` to the new database, and fails if the old one no longer holds
    /// `from`.
    fn exchange(
        &self,
        admin: &mut Client,
        database: &str,
        from: &SavedDatabase,
        disconnect: bool,
    ) -> PgResult<()> {
        let store = &*self.context.store;
        let name = quote(database);
        let new = quote(&self.new);
        let old = quote(&self.old);
        alter(admin, &format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"))?;
        require_no_connections(admin, database, disconnect)?;
        alter(
            admin,
            &format!(
                "ALTER DATABASE {name} RENAME TO {old}; ALTER DATABASE {new} RENAME TO {name};
             ALTER DATABASE {old} ALLOW_CONNECTIONS true"
            ),
        )?;
        // Only now that nobody knows its name can the old one be read for the last time.
        let last = capture::read(store, self.server, &self.old)?;
        if !last.holds_the_same(store, from)? || last.sequences != from.sequences {
            return Err(changed_meanwhile(database));
        }
        Ok(())
    }

    fn make_new(
        &self,
        admin: &mut Client,
        properties: &DatabaseProperties,
        staged: &Staged,
        to: &SavedDatabase,
    ) -> PgResult<Differences> {
        let store = &*self.context.store;
        let server = self.server;
        let name = self.new.as_str();
        let mut builder =
            Builder { store, server, admin, properties, name, refused_settings: Vec::new() };
        let differences = if self.copy_identical(&mut builder, staged.side, to)? {
            Vec::new()
        } else {
            self.rebuild(&mut builder, staged, to).map_err(explain_rebuild_failure)?
        };
        let hint =
            "Connect as a role that may give a database all of the original's grants and settings.";
        properties.apply_to(admin, name).map_err(|failure| {
            Error::from(failure)
                .with_context("the new database cannot be made like the old")
                .with_hint(hint)
        })?;
        Ok(differences)
    }

    /// Copies the sandbox or a former database that was kept, if one of them holds `to`.
    fn copy_identical(
        &self,
        builder: &mut Builder,
        side: Side,
        to: &SavedDatabase,
    ) -> PgResult<bool> {
        let mut candidates = Vec::new();
        if side == Side::Original {
            candidates.push(clone_name(&self.context.record));
        }
        let kept = "SELECT datname::text FROM pg_database WHERE starts_with(datname, $1) ORDER BY oid DESC";
        for row in builder.admin.query(kept, &[&format!("{}_", self.old)])? {
            candidates.push(row.try_get(0)?);
        }
        for candidate in candidates {
            if builder.copy(&candidate)?
                && capture::read(builder.store, self.server, &self.new)?
                    .holds_the_same(builder.store, to)?
            {
                let mut client = self.server.connect(&self.new)?;
                for (name, sequence) in &to.sequences {
                    Sequence::set_position(&mut client, name, sequence.position)?;
                }
                return Ok(true);
            }
            drop_database(builder.admin, &self.new)?;
        }
        Ok(false)
    }

    /// Builds `to` from nothing or, if the role may not, in a copy of the database to be replaced.
    fn rebuild(
        &self,
        builder: &mut Builder,
        staged: &Staged,
        to: &SavedDatabase,
    ) -> PgResult<Differences> {
        let refusal = match builder.rebuild(to, Scope::ALL) {
            Err(failure) if failure.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => failure,
            outcome => return outcome,
        };
        let database = database_of(&self.context.record, self.server, staged.side);
        if !database_exists(builder.admin, &database)? {
            return Err(refusal);
        }
        drop_database(builder.admin, &self.new)?;
        // The server copies only a database that nobody is connected to.
        let allow =
            |is_open| format!("ALTER DATABASE {} ALLOW_CONNECTIONS {is_open}", quote(&database));
        alter(builder.admin, &allow(false))?;
        require_no_connections(builder.admin, &database, staged.disconnect)?;
        let is_copied = builder.copy(&database)?;
        alter(builder.admin, &allow(true))?;
        if is_copied { builder.rebuild_in_copy(to) } else { Err(refusal) }
    }

    /// Takes back a swap that was begun and not concluded, if there is one.
    pub(super) fn abandon(&self) -> PgResult<()> {
        let Some(note) = read_note::<SwapNote>(&self.note_path())? else { return Ok(()) };
        let mut admin = self.server.admin()?;
        note.server_id.require(&ServerId::read(&mut admin)?, self.server)?;
        let name = quote(&note.database);
        let new = quote(&self.new);
        let old = quote(&self.old);
        let is_closed = admin
            .query_opt(
                "SELECT FROM pg_database WHERE datname = $1 AND NOT datallowconn",
                &[&note.database],
            )?
            .is_some();
        if is_closed && database_exists(&mut admin, &self.old)? {
            // The two were swapped.
            alter(
                &mut admin,
                &format!(
                    "ALTER DATABASE {name} RENAME TO {new}; ALTER DATABASE {old} RENAME TO {name}"
                ),
            )?;
        } else if is_closed && note.replaces {
            // The old database was closed, and still has its name.
            alter(&mut admin, &format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"))?;
        } else if is_closed && !database_exists(&mut admin, &self.new)? {
            // The new database took a name that none had.
            alter(&mut admin, &format!("ALTER DATABASE {name} RENAME TO {new}"))?;
        }
        drop_database(&mut admin, &self.new)?;
        TrialRestore::new(self.context, self.server).clear()?;
        Ok(remove_tree(&self.note_path())?)
    }

    /// Opens the new database, and lets go of the old.
    pub(super) fn conclude(&self) -> PgResult<Vec<String>> {
        let Some(SwapNote { database, is_template, keep_as, differences, server_id, .. }) =
            read_note(&self.note_path())?
        else {
            return Ok(Vec::new());
        };
        let mut admin = self.server.admin()?;
        let old = quote(&self.old);
        server_id.require(&ServerId::read(&mut admin)?, self.server)?;
        alter(
            &mut admin,
            &format!(
                "ALTER DATABASE {} ALLOW_CONNECTIONS true IS_TEMPLATE {is_template}",
                quote(&database)
            ),
        )?;
        if database_exists(&mut admin, &self.old)? {
            alter(
                &mut admin,
                &format!(
                    "ALTER DATABASE {old} IS_TEMPLATE false; REVOKE ALL ON DATABASE {old} FROM PUBLIC"
                ),
            )?;
            match &keep_as {
                Some(name) => {
                    alter(&mut admin, &format!("ALTER DATABASE {old} RENAME TO {}", quote(name)))?
                }
                None => drop_database(&mut admin, &self.old)?,
            }
        }
        remove_tree(&self.note_path())?;
        let Some(name) = keep_as else { return Ok(Vec::new()) };
        let reason = match differences.first() {
            Some(difference) => format!(": {}", text::escape(difference)),
            None => String::new(),
        };
        Ok(vec![format!(
            "The former {database} is kept as the database {name}, since it could not be rebuilt exactly{reason}. \
             Going back to that state copies it. Drop it when you no longer need that."
        )])
    }
}

/// Fails if others are connected to `database`, unless `disconnect` allows ending their
/// connections.
fn require_no_connections(admin: &mut Client, database: &str, disconnect: bool) -> PgResult<()> {
    let others = OtherConnections::find(admin, database, None)?;
    if !others.is_empty() && !disconnect {
        return Err(others.in_the_way(database).into());
    }
    others.terminate(admin)
}

fn changed_meanwhile(database: &str) -> PgError {
    let error =
        Error::new(ErrorKind::Busy, format!("the database {database} changed after it was saved"));
    error.with_hint("Stop the program that is writing there, then try again.").into()
}

/// Slots and subscriptions belong to the database itself, and would not follow its name.
fn refuse_replication(admin: &mut Client, database: &str) -> PgResult<()> {
    let sql = "SELECT FROM pg_replication_slots WHERE database = $1
               UNION ALL SELECT FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = $1";
    if admin.query(sql, &[&database])?.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the database {database} takes part in logical replication, which replacing it would break"
    );
    Err(Error::new(ErrorKind::Unsupported, message)
        .with_hint("Make the change of schema on it directly, or by `transaction_rollback`.")
        .into())
}
