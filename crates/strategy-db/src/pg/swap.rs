//! Putting a new database in the place of one whose schema changes.
//!
//! Two renames in one transaction swap them, so the name is never missing. The new one stays
//! closed until the whole operation stands: until then, swapping back loses nothing. The old one
//! is dropped only if its saved state has been seen to bring it back.

use std::path::PathBuf;

use postgres::{Client, error::SqlState};
use retake_sandbox_core::{Error, ErrorKind, Side, text};
use retake_tree_store::{read_note, remove_tree, write_note};
use serde::{Deserialize, Serialize};

use super::{
    build::{Builder, Differences, drop_database, exists, explain},
    clone_name, database_of,
    identity::Identity,
    origin::Origin,
    others::Others,
    proof::Proof,
    recipe::Scope,
    server::{Attempt, Server, alter},
    state::{self, Saved, Sequence},
};
use crate::{
    report::quote,
    strategy::{Site, Staged},
};

/// Stored from before anything is made until all is settled.
#[derive(Serialize, Deserialize)]
struct Note {
    database: String,
    /// Whether there was a database of that name.
    replaces: bool,
    is_template: bool,
    /// The name to keep the old one under, if its saved state could not bring it back.
    keep_as: Option<String>,
    /// What would not come back.
    #[serde(default)]
    differences: Differences,
    #[serde(default)]
    origin: Origin,
}

pub(super) struct Swap<'a> {
    site: &'a Site,
    server: &'a Server,
    new: String,
    old: String,
}

impl<'a> Swap<'a> {
    pub(super) fn new(site: &'a Site, server: &'a Server) -> Self {
        let stem = clone_name(&site.record);
        Self { site, server, new: format!("{stem}_new"), old: format!("{stem}_old") }
    }

    fn note_path(&self) -> PathBuf {
        self.site.record.state_dir.join("swap")
    }

    pub(super) fn begin(
        &self,
        staged: &Staged,
        from: Option<&Saved>,
        to: &Saved,
    ) -> Attempt<Differences> {
        let (store, database) =
            (&*self.site.store, database_of(&self.site.record, self.server, staged.side));
        let mut admin = self.server.admin()?;
        let live = Identity::read(&mut admin, &database)?;
        let changed = || {
            Error::new(
                ErrorKind::Busy,
                format!("the database {database} changed after it was saved"),
            )
            .with_hint("Stop the program that is writing there, then try again.")
        };
        if live.is_some() != from.is_some() {
            return Err(changed().into());
        }
        refuse_replication(&mut admin, &database)?;
        if !staged.disconnect {
            self.clear(&mut admin, &database, false)?;
        }
        let identity = live.as_ref().unwrap_or(&to.identity);
        let mut note = Note {
            database: database.clone(),
            replaces: live.is_some(),
            is_template: identity.is_template(),
            keep_as: None,
            differences: Vec::new(),
            origin: Origin::of(&staged.from.data),
        };
        write_note(&self.note_path(), &note)?;
        let differences = self.make_new(&mut admin, identity, staged, to)?;
        if let Some(from) = from {
            note.differences =
                Proof::new(self.site, self.server).of_state(&mut admin, from, &self.new)?;
        }
        if !note.differences.is_empty() {
            note.keep_as = Some(format!("{}_{:08x}", self.old, staged.tag as u32));
            write_note(&self.note_path(), &note)?;
        }

        let [name, new, old] = [&database, &self.new, &self.old].map(|name| quote(name));
        let Some(from) = from else {
            alter(&mut admin, &format!("ALTER DATABASE {new} RENAME TO {name}"))?;
            return Ok(differences);
        };
        alter(&mut admin, &format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"))?;
        self.clear(&mut admin, &database, staged.disconnect)?;
        alter(
            &mut admin,
            &format!(
                "ALTER DATABASE {name} RENAME TO {old}; ALTER DATABASE {new} RENAME TO {name};
             ALTER DATABASE {old} ALLOW_CONNECTIONS true"
            ),
        )?;
        // Only now that nobody knows its name can the old one be read for the last time.
        let last = state::read(store, self.server, &self.old)?;
        if last.holds_the_same(store, from)? && last.sequences == from.sequences {
            Ok(differences)
        } else {
            Err(changed().into())
        }
    }

    fn make_new(
        &self,
        admin: &mut Client,
        identity: &Identity,
        staged: &Staged,
        to: &Saved,
    ) -> Attempt<Differences> {
        let (store, server, name) = (&*self.site.store, self.server, self.new.as_str());
        let mut builder = Builder { store, server, admin, identity, name, refused: Vec::new() };
        let differences = if self.copy_twin(&mut builder, staged.side, to)? {
            Vec::new()
        } else {
            self.rebuild(&mut builder, staged, to).map_err(explain)?
        };
        let hint =
            "Connect as a role that may give a database all of the original's grants and settings.";
        identity.bestow(admin, name).map_err(|fault| {
            Error::from(fault)
                .with_context("the new database cannot be made like the old")
                .with_hint(hint)
        })?;
        Ok(differences)
    }

    /// Copies the sandbox or a former database that was kept, if one of them holds `to`.
    fn copy_twin(&self, builder: &mut Builder, side: Side, to: &Saved) -> Attempt<bool> {
        let mut candidates = Vec::new();
        if side == Side::Original {
            candidates.push(clone_name(&self.site.record));
        }
        let kept = "SELECT datname::text FROM pg_database WHERE starts_with(datname, $1) ORDER BY oid DESC";
        for row in builder.admin.query(kept, &[&format!("{}_", self.old)])? {
            candidates.push(row.try_get(0)?);
        }
        for candidate in candidates {
            if builder.copy(&candidate)?
                && state::read(builder.store, self.server, &self.new)?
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
    fn rebuild(&self, builder: &mut Builder, staged: &Staged, to: &Saved) -> Attempt<Differences> {
        let refusal = match builder.rebuild(to, Scope::ALL) {
            Err(fault) if fault.is(&[SqlState::INSUFFICIENT_PRIVILEGE]) => fault,
            outcome => return outcome,
        };
        let database = database_of(&self.site.record, self.server, staged.side);
        if !exists(builder.admin, &database)? {
            return Err(refusal);
        }
        drop_database(builder.admin, &self.new)?;
        // The server copies only a database that nobody is connected to.
        let allow =
            |is_open| format!("ALTER DATABASE {} ALLOW_CONNECTIONS {is_open}", quote(&database));
        alter(builder.admin, &allow(false))?;
        self.clear(builder.admin, &database, staged.disconnect)?;
        let is_copied = builder.copy(&database)?;
        alter(builder.admin, &allow(true))?;
        if is_copied { builder.rebuild_in_copy(to) } else { Err(refusal) }
    }

    fn clear(&self, admin: &mut Client, database: &str, disconnect: bool) -> Attempt<()> {
        match Others::find(admin, database, None)? {
            others if others.is_empty() || disconnect => others.end(admin),
            others => Err(others.in_the_way(database).into()),
        }
    }

    /// Takes back a swap that was begun and not concluded, if there is one.
    pub(super) fn abandon(&self) -> Attempt<()> {
        let Some(note) = read_note::<Note>(&self.note_path())? else { return Ok(()) };
        let mut admin = self.server.admin()?;
        note.origin.require(&Origin::read(&mut admin)?, self.server)?;
        let [name, new, old] = [&note.database, &self.new, &self.old].map(|name| quote(name));
        let is_closed = admin
            .query_opt(
                "SELECT FROM pg_database WHERE datname = $1 AND NOT datallowconn",
                &[&note.database],
            )?
            .is_some();
        if is_closed && exists(&mut admin, &self.old)? {
            alter(
                &mut admin,
                &format!(
                    "ALTER DATABASE {name} RENAME TO {new}; ALTER DATABASE {old} RENAME TO {name}"
                ),
            )?;
        } else if is_closed && note.replaces {
            alter(&mut admin, &format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"))?;
        } else if is_closed && !exists(&mut admin, &self.new)? {
            alter(&mut admin, &format!("ALTER DATABASE {name} RENAME TO {new}"))?;
        }
        drop_database(&mut admin, &self.new)?;
        Proof::new(self.site, self.server).clear()?;
        Ok(remove_tree(&self.note_path())?)
    }

    /// Opens the new database, and lets go of the old.
    pub(super) fn conclude(&self) -> Attempt<Vec<String>> {
        let Some(Note { database, is_template, keep_as, differences, origin, .. }) =
            read_note(&self.note_path())?
        else {
            return Ok(Vec::new());
        };
        let (mut admin, old) = (self.server.admin()?, quote(&self.old));
        origin.require(&Origin::read(&mut admin)?, self.server)?;
        alter(
            &mut admin,
            &format!(
                "ALTER DATABASE {} ALLOW_CONNECTIONS true IS_TEMPLATE {is_template}",
                quote(&database)
            ),
        )?;
        if exists(&mut admin, &self.old)? {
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
        let reasons: String = differences
            .iter()
            .map(|reason| format!(": {}", text::escape(reason)))
            .take(1)
            .collect();
        let kept = |name| {
            format!(
                "The former {database} is kept as the database {name}, since it could not be rebuilt exactly{reasons}. \
                 Going back to that state copies it. Drop it when you no longer need that."
            )
        };
        Ok(keep_as.map(kept).into_iter().collect())
    }
}

/// Slots and subscriptions belong to the database itself, and would not follow its name.
fn refuse_replication(admin: &mut Client, database: &str) -> Attempt<()> {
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
