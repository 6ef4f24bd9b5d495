//! An open transaction on a PostgreSQL database.

use std::{collections::BTreeMap, fs, path::Path};

use postgres::Client;
use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Result, Rows, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Value,
};
use serde::Deserialize;

use super::{
    Postgres, connect_to_original,
    error::{PgError, PgResult},
    outline::{self, CATALOGS_NAME, Outline, OutlinedObject, Tally},
    query::{select_json, try_out},
    record_for, require_supported_version,
    server::{self, Server},
    statements, tls,
};
use crate::{
    context::DatabaseContext,
    engine::{Engine, OpenTransaction},
    files::StateFiles,
    report::Report,
    script::ScriptMode,
    strategy::Staged,
    versions::Pair,
};

const LIMITS: [&str; 4] = [
    "other connections: the rows and tables that it writes stay locked until the plan closes",
    "sequences, which advance whatever becomes of it, and functions that write outside the database",
    "taking back an apply: no copy of the original is saved",
    "which rows changed: a diff counts them by table, and only outlines the schema",
];
const OUTLINE: &str = "outline.json";
/// The table id under which the system's catalogs are counted together.
const CATALOGS_ID: &str = "0";

/// By table id.
type Tallies = BTreeMap<String, Tally>;

/// The server's own counts for one table in this transaction, which include work that was rolled
/// back. `queries/counters.sql` gives them as an array, in this order.
#[derive(Clone, Copy, Default, Deserialize)]
struct Counters {
    inserted: i64,
    updated: i64,
    deleted: i64,
    /// The table's file, which changes when the table is emptied or rewritten.
    file: i64,
}

/// Adds to `tally` what a script did, from the table's counters before and after it.
fn add_to_tally(tally: &mut Tally, before: Option<Counters>, after: Counters) {
    let before = before.unwrap_or(Counters { file: after.file, ..Counters::default() });
    // Emptying a table sets its counts back to zero.
    let gain = |before: i64, after: i64| if after < before { after } else { after - before };
    tally.inserted += gain(before.inserted, after.inserted);
    tally.updated += gain(before.updated, after.updated);
    tally.deleted += gain(before.deleted, after.deleted);
    tally.rewrites += i64::from(before.file != after.file);
}

impl Engine for Postgres {
    fn probe_transaction(&self, request: &SandboxRequest) -> Result<()> {
        let mut client = connect_to_original(request)?;
        require_supported_version(&mut client)?;
        let sql = "SELECT to_json(current_setting('track_counts')::bool)::text";
        if select_json(&mut client, sql, &[])? {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            "the server has `track_counts` off, so a transaction's changes cannot be listed",
        )
        .with_hint("Turn it on."))
    }

    fn reserve_transaction(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut record = record_for(request, SandboxStrategy::TransactionRollback)?;
        record.not_covered.extend(LIMITS.map(String::from));
        Ok(record)
    }

    fn begin(&self, record: &SandboxRecord) -> Result<Box<dyn OpenTransaction>> {
        let server = Server::of(record)?;
        let mut client =
            server.connect_as(server.original(), &format!("retake plan {}", record.plan_id))?;
        client
            .batch_execute(
                "SET idle_in_transaction_session_timeout = 0;
                 SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings
                 WHERE name = 'transaction_timeout'",
            )
            .and_then(|()| client.batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED"))
            .map_err(PgError::from)?;
        let tls = tls::configure(&server.settings)?.connector;
        Ok(Box::new(PostgresTransaction {
            client,
            tls,
            is_open: true,
            tallies: Tallies::new(),
            before_script: Tallies::new(),
            at_savepoints: BTreeMap::new(),
        }))
    }

    fn capture(
        &self,
        context: &DatabaseContext,
        _: Option<&SavedState>,
        write_state: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<SavedState> {
        let scratch = context.store.scratch()?;
        let batch = context.store.batch()?;
        let path = scratch.path().join(OUTLINE);
        write_state(&path)?;
        let outline = fs::read(&path).context("read", &path)?;
        let mut files = StateFiles::default();
        files.insert(OUTLINE, batch.put_bytes(&outline)?);
        files.save(&batch)
    }

    fn compare_captured(
        &self,
        context: &DatabaseContext,
        states: Pair<&SavedState>,
    ) -> Result<Report> {
        let load = |state| -> Result<Outline> {
            let outline = StateFiles::load(&context.store, state)?.get(OUTLINE);
            let outline = outline.ok_or_else(|| {
                Error::new(ErrorKind::Unsupported, "a transaction can be compared only with itself")
            })?;
            serde_json::from_slice(&context.store.read(outline)?).map_err(|cause| {
                Error::new(ErrorKind::Damaged, "a transaction's state is malformed")
                    .with_source(cause)
            })
        };
        Ok(outline::compare(states.try_map(load)?.as_ref()))
    }

    fn captures_snapshots(&self) -> bool {
        false
    }

    fn has_committed(
        &self,
        context: &DatabaseContext,
        transaction_id: &str,
        _: &Staged,
    ) -> Result<bool> {
        Ok(Server::of(&context.record)?.has_committed(transaction_id)?)
    }
}

struct PostgresTransaction {
    client: Client,
    tls: tokio_postgres_rustls::MakeRustlsConnect,
    is_open: bool,
    /// What the statements that still count have done.
    tallies: Tallies,
    /// `tallies` before the latest script, and at each savepoint, to go back to.
    before_script: Tallies,
    at_savepoints: BTreeMap<usize, Tallies>,
}

impl PostgresTransaction {
    /// By table id.
    fn counters(&mut self) -> PgResult<BTreeMap<String, Counters>> {
        select_json(&mut self.client, include_str!("queries/counters.sql"), &[])
    }

    fn outline(&mut self) -> PgResult<Outline> {
        // A statement may have set another search path, which would reword definitions.
        self.client.batch_execute("SAVEPOINT retake_outline; SET LOCAL search_path = public")?;
        let outline = select_json::<Option<Outline>>(
            &mut self.client,
            include_str!("queries/outline.sql"),
            &[],
        );
        self.client.batch_execute("ROLLBACK TO retake_outline; RELEASE retake_outline")?;
        let mut outline = outline?.unwrap_or_default();
        let catalogs = OutlinedObject { id: CATALOGS_ID.to_owned(), ..OutlinedObject::default() };
        outline.insert(CATALOGS_NAME.to_owned(), catalogs);
        for object in outline.values_mut() {
            object.tally = self.tallies.get(&object.id).copied().unwrap_or_default();
        }
        Ok(outline)
    }
}

impl OpenTransaction for PostgresTransaction {
    fn control(&mut self, sql: &str) -> Result<()> {
        // A COMMIT that fails ends the transaction too.
        if matches!(sql, "COMMIT" | "ROLLBACK") {
            self.is_open = false;
        }
        Ok(self.client.batch_execute(sql).map_err(PgError::from)?)
    }

    fn run(&mut self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>> {
        let admitted = statements::admit(script, parameters, ScriptMode::InTransaction)?;
        let before = self.counters()?;
        let results =
            statements::run(&mut self.client, &admitted, parameters, ScriptMode::InTransaction)?;
        self.before_script.clone_from(&self.tallies);
        for (id, after) in self.counters()? {
            let before = before.get(&id).copied();
            add_to_tally(self.tallies.entry(id).or_default(), before, after);
        }
        Ok(results)
    }

    fn on_script_rolled_back(&mut self) {
        self.tallies.clone_from(&self.before_script);
    }

    fn is_open(&mut self) -> bool {
        self.is_open && self.client.batch_execute("").is_ok()
    }

    fn on_savepoint(&mut self, savepoint: usize) {
        self.tallies =
            self.at_savepoints.entry(savepoint).or_insert_with(|| self.tallies.clone()).clone();
    }

    fn write_state(&mut self, path: &Path) -> Result<()> {
        fs::write(path, serde_json::to_vec(&self.outline()?).context("write", path)?)
            .context("write", path)
    }

    fn check_constraints(&mut self) -> Result<()> {
        try_out(&mut self.client, "SET CONSTRAINTS ALL IMMEDIATE")
            .map_err(|failure| Error::from(failure).with_context("the transaction cannot commit"))
    }

    fn id(&mut self) -> Result<String> {
        Ok(select_json(
            &mut self.client,
            "SELECT pg_catalog.to_json(pg_catalog.pg_current_xact_id()::text)::text",
            &[],
        )?)
    }

    fn canceller(&self) -> Box<dyn Fn() + Send + Sync> {
        Box::new(server::canceller(&self.client, self.tls.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_adds_what_the_counters_gained() {
        let counters = |inserted, file| Counters { inserted, updated: 0, deleted: 0, file };
        let mut tally = Tally::default();
        add_to_tally(&mut tally, None, counters(5, 100));
        add_to_tally(&mut tally, Some(counters(5, 100)), counters(7, 100));
        assert_eq!(tally, Tally { inserted: 7, ..Tally::default() });

        // The table is emptied, and gets one row.
        add_to_tally(&mut tally, Some(counters(7, 100)), counters(1, 101));
        assert_eq!(tally, Tally { inserted: 8, rewrites: 1, ..Tally::default() });
    }
}
