//! Changing a live database's rows from one saved state to another, in one transaction.
//!
//! The rows that differ are deleted, and their new versions copied in, while `restraints` keeps
//! triggers and cascades from acting on them again.

use std::{
    io::{BufWriter, Write},
    thread,
    time::{Duration, Instant},
};

use postgres::{Client, error::SqlState};
use retake_sandbox_core::{Conflict, Error, ErrorKind, Result};
use retake_tree_store::tree::Content;

use super::{
    build::Differences,
    checks::write_past_checks,
    others::Others,
    recipe::{ROUTINES, tables_that_generate},
    restraints::{Orphans, Restraints},
    rows::Reader,
    server::{Attempt, Fault, Server, texts},
    session::{OWN_SETTINGS, Surroundings},
    state::{Saved, Sequence},
    table::{Table, walk},
};
use crate::{report::quote, strategy::Site};

/// How long to keep trying for the locks.
const PATIENCE: Duration = Duration::from_secs(5);
/// Shorter than the usual `deadlock_timeout`, so that in a deadlock it is we who give way.
const LOCK_WAIT: &str = "'400ms'";
/// The types of key that have `=` whatever the search path is.
const PLAIN_KEYS: [&str; 5] = ["smallint", "integer", "bigint", "uuid", "text"];

pub(super) struct Rewrite<'a> {
    pub(super) site: &'a Site,
    pub(super) server: &'a Server,
    pub(super) database: &'a str,
    pub(super) from: &'a Saved,
    pub(super) to: &'a Saved,
    /// Whether `to` has rows of two sides, which no database has held together yet.
    pub(super) is_merge: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// It is never committed.
    Rehearsal,
    Usual,
    /// For a saved state that its own foreign keys have refused.
    WithOrphans,
}

struct Step<'a> {
    name: &'a str,
    versions: [&'a (Table, Content); 2],
    /// How many rows go.
    removed: u64,
}

impl Rewrite<'_> {
    /// The conflicts that only the server can find, such as a row that would lose its parent.
    pub(super) fn rehearse(&self) -> Attempt<Vec<Conflict>> {
        match self.attempt(
            &mut self.server.connect(self.database)?,
            &self.steps()?,
            Pass::Rehearsal,
        ) {
            // The real thing waits for the locks, and checks again.
            Err(fault) if fault.is_lock() => Ok(Vec::new()),
            Err(Fault::Other(error)) if error.kind() == ErrorKind::Busy => Ok(Vec::new()),
            Err(Fault::Other(error)) if error.kind() == ErrorKind::Conflict => {
                Ok(error.conflicts().to_vec())
            }
            outcome => outcome.map(|_| Vec::new()),
        }
    }

    /// `before_commit` gets the transaction's id.
    pub(super) fn commit(
        &self,
        disconnect: bool,
        before_commit: impl FnOnce(String) -> Result<()>,
    ) -> Attempt<Differences> {
        let (mut client, steps) = (self.server.connect(self.database)?, self.steps()?);
        let mut start = None;
        let mut wanted: Vec<String> = steps
            .iter()
            .map(|step| step.name.to_owned())
            .chain(self.moved_sequences().map(|(name, _)| name.clone()))
            .collect();
        let mut pass = Pass::Usual;
        let differences = loop {
            let fault = match self.attempt(&mut client, &steps, pass) {
                Ok(differences) => break differences,
                Err(fault) => fault,
            };
            let is_conflict =
                matches!(&fault, Fault::Other(error) if error.kind() == ErrorKind::Conflict);
            if is_conflict && !self.is_merge && pass == Pass::Usual {
                client.batch_execute("ROLLBACK")?;
                pass = Pass::WithOrphans;
                continue;
            }
            let is_overtaken =
                matches!(&fault, Fault::Other(error) if error.kind() == ErrorKind::Busy);
            if !fault.is_lock() && !is_overtaken {
                return Err(fault);
            }
            client.batch_execute("ROLLBACK")?;
            if is_overtaken {
                let others = Others::find(&mut client, self.database, None)?;
                return Err(if others.is_empty() {
                    fault
                } else {
                    others.in_the_way(self.database).with_source(Error::from(fault)).into()
                });
            }
            wanted.extend(self.restraints(&mut client, &steps, pass)?.tables());
            let others = Others::find(&mut client, self.database, Some(&wanted))?;
            if start.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(others.in_the_way(self.database).into());
            }
            if disconnect {
                others.end(&mut client)?;
            }
            thread::sleep(Duration::from_millis(50));
        };
        before_commit(
            client.query_one("SELECT pg_catalog.pg_current_xact_id()::text", &[])?.try_get(0)?,
        )?;
        client.batch_execute("COMMIT")?;
        Ok(differences)
    }

    fn steps(&self) -> Attempt<Vec<Step<'_>>> {
        let mut steps = Vec::new();
        for ((name, from), to) in self
            .from
            .tables
            .iter()
            .zip(self.to.tables.values())
            .filter(|((_, from), to)| from != to)
        {
            let removed = self.send_rows([from, to], &mut std::io::sink())?;
            steps.push(Step { name, versions: [from, to], removed });
        }
        let generating = tables_that_generate(&self.to.definition_text(&self.site.store)?);
        steps.sort_by_key(|step| generating.contains(&step.versions[0].0.shown));
        Ok(steps)
    }

    /// Writes the rows that the first version has and the second lacks, and counts them.
    fn send_rows(&self, versions: [&(Table, Content); 2], out: &mut dyn Write) -> Attempt<u64> {
        let mut total = 0;
        walk(&self.site.store, versions, |[first, second]| {
            let count = first.copies.saturating_sub(if first.line == second.line {
                second.copies
            } else {
                0
            });
            total += count;
            Ok((0..count).try_for_each(|_| out.write_all(&first.line))?)
        })?;
        Ok(total)
    }

    fn copy_rows(
        &self,
        client: &mut Client,
        target: &str,
        versions: [&(Table, Content); 2],
    ) -> Attempt<()> {
        let statement = versions[0].0.copy_from(target, self.from.identity.encoding());
        let mut out = BufWriter::with_capacity(1 << 16, client.copy_in(&statement)?);
        self.send_rows(versions, &mut out)?;
        Ok(out.into_inner().map_err(|error| error.into_error())?.finish().map(drop)?)
    }

    fn restraints(&self, client: &mut Client, steps: &[Step], pass: Pass) -> Attempt<Restraints> {
        let orphans = if pass == Pass::WithOrphans { Orphans::Accept } else { Orphans::Refuse };
        let tables = steps.iter().map(|step| (step.name, step.removed > 0)).collect();
        Restraints::find(client, tables, orphans)
    }

    /// Does all but the commit. A rehearsal leaves the sequences too, which no rollback takes back.
    fn attempt(&self, client: &mut Client, steps: &[Step], pass: Pass) -> Attempt<Differences> {
        client.batch_execute(&format!("BEGIN; SET LOCAL lock_timeout = {LOCK_WAIT}"))?;
        let locked = self.restraints(client, steps, pass)?;
        locked.lock(client)?;
        // Under the locks, these can no longer change.
        let (restraints, tables) =
            (self.restraints(client, steps, pass)?, Table::read_all(client)?);
        if let Some(step) =
            steps.iter().find(|step| tables.get(step.name) != Some(&step.versions[0].0))
        {
            return Err(changed_meanwhile(&step.versions[0].0));
        }
        let application = self.to.application_or_present(client, self.server)?;
        let definition = self.to.definition_text(&self.site.store)?;
        client.batch_execute(&Surroundings::new(&application, &definition).set_all())?;
        let write = |client: &mut Client| {
            let trials = restraints.lift(client, pass == Pass::Rehearsal)?;
            let tables: Vec<&str> = steps.iter().map(|step| step.name).collect();
            let has_routines = write_past_checks(client, &tables, self.is_merge, |client| {
                self.write_rows(client, steps, &restraints.order)
            })?;
            if pass == Pass::WithOrphans {
                self.require_as_saved(client, &restraints)?;
                if !has_routines {
                    client.batch_execute(ROUTINES)?;
                }
            }
            restraints.restore(client, &trials)?;
            if has_routines || pass == Pass::WithOrphans {
                texts(client, "TABLE pg_temp.retake_differences")
            } else {
                Ok(Vec::new())
            }
        };
        let differences = write(client).map_err(|fault| self.as_conflict(fault))?;
        if pass != Pass::Rehearsal {
            self.move_sequences(client)?;
        }
        locked.finish(client)?;
        Ok(differences)
    }

    /// Orphans are accepted only if they are the saved state's own, and not a late writer's.
    fn require_as_saved(&self, client: &mut Client, restraints: &Restraints) -> Attempt<()> {
        client.batch_execute(OWN_SETTINGS)?;
        let (batch, mut reader) = (self.site.store.batch()?, Reader::new(client, self.database)?);
        for name in restraints.related_tables() {
            // A partitioned table has no rows of its own.
            let Some((table, rows)) = self.to.tables.get(name) else { continue };
            if reader.store(&batch, name, table, self.to.identity.encoding())? != *rows {
                let reason = "the rows of both sides do not fit together: it was written meanwhile";
                return Err(Error::conflict(vec![self.site.conflict(&table.shown, reason)]).into());
            }
        }
        Ok(())
    }

    fn write_rows(&self, client: &mut Client, steps: &[Step], order: &[usize]) -> Attempt<()> {
        for step in steps.iter().filter(|step| step.removed > 0) {
            self.remove(client, step)?;
        }
        for step in order.iter().map(|index| &steps[*index]) {
            self.copy_rows(client, step.name, [step.versions[1], step.versions[0]])?;
        }
        Ok(client.batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?)
    }

    fn remove(&self, client: &mut Client, step: &Step) -> Attempt<()> {
        let (name, table) = (step.name, &step.versions[0].0);
        client.batch_execute(&format!(
            "CREATE TEMP TABLE retake_old AS SELECT {} FROM ONLY {name} LIMIT 0",
            table.list("")
        ))?;
        self.copy_rows(client, "pg_temp.retake_old", step.versions)?;
        let [live, old] =
            ["t.", "o."].map(|prefix| format!("ROW({})::text COLLATE \"C\"", table.list(prefix)));
        let sql = if table.key_length > 0 {
            let is_plain = |kind: &str| PLAIN_KEYS.contains(&kind) || kind.starts_with("character");
            let keys = table
                .key()
                .iter()
                .filter(|column| is_plain(&column.kind))
                .map(|column| format!("t.{0} = o.{0} AND ", quote(&column.name)));
            format!(
                "DELETE FROM ONLY {name} t USING pg_temp.retake_old o WHERE {}{live} = {old}",
                keys.collect::<String>()
            )
        } else {
            format!(
                "DELETE FROM ONLY {name} d WHERE d.ctid IN (SELECT place FROM (
                    SELECT t.ctid place, g.copies, row_number() OVER (PARTITION BY g.line) number FROM ONLY {name} t
                    JOIN (SELECT {old} line, count(*) copies FROM pg_temp.retake_old o GROUP BY 1) g ON {live} = g.line
                ) found WHERE number <= copies)"
            )
        };
        client.batch_execute("ANALYZE pg_temp.retake_old")?;
        if client.execute(&sql, &[])? != step.removed {
            return Err(changed_meanwhile(table));
        }
        Ok(client.batch_execute("DROP TABLE pg_temp.retake_old")?)
    }

    fn as_conflict(&self, fault: Fault) -> Fault {
        let violations = [
            SqlState::UNIQUE_VIOLATION,
            SqlState::FOREIGN_KEY_VIOLATION,
            SqlState::EXCLUSION_VIOLATION,
            SqlState::CHECK_VIOLATION,
            SqlState::NOT_NULL_VIOLATION,
        ];
        let refusal = match &fault {
            Fault::Server(cause) if fault.is(&violations) => cause.as_db_error(),
            _ => None,
        };
        let Some(refusal) = refusal else { return fault };
        let schema = refusal
            .schema()
            .filter(|schema| *schema != "public")
            .map(|schema| format!("{schema}."))
            .unwrap_or_default();
        let reason = format!(
            "the rows of both sides do not fit together: {}",
            refusal.detail().unwrap_or(refusal.message()).trim_end_matches('.')
        );
        Error::conflict(vec![
            self.site.conflict(&format!("{schema}{}", refusal.table().unwrap_or(".")), reason),
        ])
        .into()
    }

    fn moved_sequences(&self) -> impl Iterator<Item = (&String, &Sequence)> {
        self.to
            .sequences
            .iter()
            .filter(|(name, sequence)| self.from.sequences.get(*name) != Some(sequence))
    }

    fn move_sequences(&self, client: &mut Client) -> Attempt<()> {
        for (name, wanted) in self.moved_sequences() {
            let saved = self.from.sequences.get(name).map(|sequence| sequence.position);
            let goes_back = saved.is_some_and(|saved| wanted.further(saved) == saved);
            if goes_back {
                // This locks it, and makes what follows a part of the transaction.
                client.batch_execute(&format!(
                    "ALTER SEQUENCE {name} INCREMENT BY {}",
                    wanted.increment
                ))?;
            }
            let live = Sequence::read_position(client, name)?;
            let position = if Some(live) == saved { wanted.position } else { wanted.further(live) };
            if position != live {
                Sequence::set_position(client, name, position)?;
            }
        }
        Ok(())
    }
}

fn changed_meanwhile(table: &Table) -> Fault {
    let error = Error::new(
        ErrorKind::Busy,
        format!("the table {} changed after it was saved", table.shown),
    );
    error.with_hint("Stop the program that is writing there, then try again.").into()
}
