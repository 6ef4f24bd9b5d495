//! An open transaction on a PostgreSQL database.

use std::{collections::BTreeMap, fs, path::Path};

use postgres::Client;
use retake_sandbox_core::{
    Error, ErrorKind, IoContext, Result, Rows, SandboxRecord, SandboxRequest, SandboxStrategy,
    SavedState, Value,
};

use super::{
    Postgres, has_committed,
    outline::{Outline, Outlined, compare},
    probe_server, record_for,
    restraints::try_out,
    server::{Attempt, Fault, Server, select_json},
    statements, tls,
};
use crate::{
    files::Files,
    report::Report,
    script::Setting,
    strategy::{Site, Staged},
    transaction::{Engine, Held},
};

const LIMITS: [&str; 4] = [
    "other connections: the rows and tables that it writes stay locked until the plan closes",
    "sequences, which advance whatever becomes of it, and functions that write outside the database",
    "taking back an apply: no copy of the original is saved",
    "which rows changed: a diff counts them by table, and only outlines the schema",
];
const OUTLINE: &str = "outline.json";
/// Stands for the system's catalogs.
const CATALOGS: &str = "0";

/// The rows inserted, updated and deleted, and how often it was emptied or rewritten, by table id.
type Tallies = BTreeMap<String, [i64; 4]>;

impl Engine for Postgres {
    fn probe_transaction(&self, request: &SandboxRequest) -> Result<()> {
        let (_, mut client) = probe_server(request)?;
        if select_json(
            &mut client,
            "SELECT to_json(current_setting('track_counts')::bool)::text",
            &[],
        )? {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            "the server has `track_counts` off, so a transaction's changes cannot be listed",
        )
        .with_hint("Turn it on."))
    }

    fn reserve_transaction(&self, request: &SandboxRequest) -> Result<SandboxRecord> {
        let mut record = record_for(request, SandboxStrategy::TransactionRollback, false)?;
        record.not_covered.extend(LIMITS.map(String::from));
        Ok(record)
    }

    fn begin(&self, record: &SandboxRecord) -> Result<Box<dyn Held>> {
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
            .map_err(Fault::from)?;
        let tls = tls::configure(&server.settings)?.1;
        Ok(Box::new(Transaction {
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
        site: &Site,
        _: Option<&SavedState>,
        describe: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<SavedState> {
        let (scratch, batch) = (site.store.scratch()?, site.store.batch()?);
        let path = scratch.path().join(OUTLINE);
        describe(&path)?;
        Files(
            [(OUTLINE.to_owned(), batch.put_bytes(&fs::read(&path).context("read", &path)?)?)]
                .into(),
        )
        .save(&batch)
    }

    fn compare_captured(&self, site: &Site, states: [&SavedState; 2]) -> Result<Report> {
        let load = |state| -> Result<Outline> {
            let outline = Files::load(&site.store, state)?.get(OUTLINE);
            let outline = outline.ok_or_else(|| {
                Error::new(ErrorKind::Unsupported, "a transaction can be compared only with itself")
            })?;
            serde_json::from_slice(&site.store.read(outline)?).map_err(|cause| {
                Error::new(ErrorKind::Damaged, "a transaction's state is malformed")
                    .with_source(cause)
            })
        };
        Ok(compare([&load(states[0])?, &load(states[1])?]))
    }

    fn captures_snapshots(&self) -> bool {
        false
    }

    fn has_committed(&self, site: &Site, identity: &str, _: &Staged) -> Result<bool> {
        Ok(has_committed(&Server::of(&site.record)?, identity)?)
    }
}

struct Transaction {
    client: Client,
    tls: tokio_postgres_rustls::MakeRustlsConnect,
    is_open: bool,
    tallies: Tallies,
    before_script: Tallies,
    at_savepoints: BTreeMap<usize, Tallies>,
}

impl Transaction {
    /// The server's own counts, which include work that was rolled back. The fourth is the table's
    /// file, which changes when it is emptied.
    fn counters(&mut self) -> Attempt<Tallies> {
        select_json(&mut self.client, include_str!("queries/counters.sql"), &[])
    }

    fn outline(&mut self) -> Attempt<Outline> {
        // A statement may have set another search path, which would reword definitions.
        self.client.batch_execute("SAVEPOINT retake_outline; SET LOCAL search_path = public")?;
        let outline = select_json::<Option<Outline>>(
            &mut self.client,
            include_str!("queries/outline.sql"),
            &[],
        );
        self.client.batch_execute("ROLLBACK TO retake_outline; RELEASE retake_outline")?;
        let mut outline = outline?.unwrap_or_default();
        outline.insert(String::new(), Outlined { id: CATALOGS.to_owned(), ..Outlined::default() });
        outline.values_mut().for_each(|object| {
            object.tally = self.tallies.get(&object.id).copied().unwrap_or_default()
        });
        Ok(outline)
    }
}

impl Held for Transaction {
    fn control(&mut self, sql: &str) -> Result<()> {
        // A COMMIT that fails ends it too.
        self.is_open &= !matches!(sql, "COMMIT" | "ROLLBACK");
        Ok(self.client.batch_execute(sql).map_err(Fault::from)?)
    }

    fn run(&mut self, script: &str, parameters: &[Value]) -> Result<Vec<Rows>> {
        let (admitted, before) =
            (statements::admit(script, parameters, Setting::Transaction)?, self.counters()?);
        let results =
            statements::run(&mut self.client, &admitted, parameters, Setting::Transaction)?;
        self.before_script.clone_from(&self.tallies);
        for (id, after) in self.counters()? {
            let before = before.get(&id).copied().unwrap_or([0, 0, 0, after[3]]);
            let (is_new_file, tally) = (before[3] != after[3], self.tallies.entry(id).or_default());
            // Emptying a table sets its counts back.
            (0..3).for_each(|index| {
                tally[index] += if after[index] < before[index] {
                    after[index]
                } else {
                    after[index] - before[index]
                }
            });
            tally[3] += i64::from(is_new_file);
        }
        Ok(results)
    }

    fn forget_script(&mut self) {
        self.tallies.clone_from(&self.before_script);
    }

    fn is_open(&mut self) -> bool {
        self.is_open && self.client.batch_execute("").is_ok()
    }

    fn is_at(&mut self, savepoint: usize) {
        self.tallies =
            self.at_savepoints.entry(savepoint).or_insert_with(|| self.tallies.clone()).clone();
    }

    fn describe(&mut self, path: &Path) -> Result<()> {
        fs::write(path, serde_json::to_vec(&self.outline()?).context("write", path)?)
            .context("write", path)
    }

    fn check(&mut self) -> Result<()> {
        try_out(&mut self.client, "SET CONSTRAINTS ALL IMMEDIATE")
            .map_err(|fault| Error::from(fault).with_context("the transaction cannot commit"))
    }

    fn identity(&mut self) -> Result<String> {
        Ok(select_json(
            &mut self.client,
            "SELECT pg_catalog.to_json(pg_catalog.pg_current_xact_id()::text)::text",
            &[],
        )?)
    }

    fn canceller(&self) -> Box<dyn Fn() + Send + Sync> {
        Box::new(super::server::canceller(&self.client, self.tls.clone()))
    }
}
