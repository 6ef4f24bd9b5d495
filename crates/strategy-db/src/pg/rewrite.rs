//! Changing a live database's rows from one saved state to another, in one transaction.
//!
//! The rows that differ are deleted, and their new versions copied in, while triggers and cascades
//! are suspended so that they do not act on those rows again.

use std::{
    io::{BufWriter, Write},
    thread,
    time::{Duration, Instant},
};

use postgres::{Client, error::SqlState};
use retake_sandbox_core::{Conflict, Error, ErrorKind, Result};

use super::{
    application::ApplicationSession,
    build::Differences,
    checks::write_past_checks,
    constraints::{Orphans, SuspendedConstraints, WrittenTable},
    dump::tables_with_generated_columns,
    error::{PgError, PgResult},
    other_connections::OtherConnections,
    query::select_texts,
    restore_script::ROUTINES,
    row_reader::RowReader,
    sequence::Sequence,
    server::{OWN_SETTINGS, Server},
    state::SavedDatabase,
    table::{SavedTable, Table},
    walk::walk_differences,
};
use crate::{context::DatabaseContext, report::WHOLE_DATABASE, sql::quote, versions::Pair};

/// How long to keep trying for the locks.
const PATIENCE: Duration = Duration::from_secs(5);
/// Shorter than the usual `deadlock_timeout`, so that in a deadlock it is we who give way.
const LOCK_WAIT: &str = "'400ms'";
/// The types of key that have `=` whatever the search path is.
const PLAIN_KEYS: [&str; 5] = ["smallint", "integer", "bigint", "uuid", "text"];

/// Takes the rows of `database` from those of `from` to those of `to`. Both have the same tables.
pub(super) struct Rewrite<'a> {
    pub(super) context: &'a DatabaseContext,
    pub(super) server: &'a Server,
    pub(super) database: &'a str,
    pub(super) from: &'a SavedDatabase,
    pub(super) to: &'a SavedDatabase,
    /// Whether `to` has rows of two sides, which no database has held together yet.
    pub(super) is_merge: bool,
}

/// Why the rows are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// To find conflicts. It is never committed.
    Rehearsal,
    Usual,
    /// For a saved state that its own foreign keys have refused.
    WithOrphans,
}

/// A table whose rows differ.
struct TableChange<'a> {
    name: &'a str,
    from: &'a SavedTable,
    to: &'a SavedTable,
    /// How many rows are deleted.
    removed: u64,
}

impl Rewrite<'_> {
    /// The conflicts that only the server can find, such as a row that would lose its parent.
    pub(super) fn rehearse(&self) -> PgResult<Vec<Conflict>> {
        let mut client = self.server.connect(self.database)?;
        let changes = self.table_changes()?;
        match self.attempt(&mut client, &changes, Pass::Rehearsal) {
            Ok(_) => Ok(Vec::new()),
            // The real write waits for the locks, and checks again.
            Err(failure) if failure.is_lock() || failure.own_kind() == Some(ErrorKind::Busy) => {
                Ok(Vec::new())
            }
            Err(PgError::Other(error)) if error.kind() == ErrorKind::Conflict => {
                Ok(error.conflicts().to_vec())
            }
            Err(failure) => Err(failure),
        }
    }

    /// Writes the rows and commits. `before_commit` gets the transaction's id.
    pub(super) fn commit(
        &self,
        disconnect: bool,
        before_commit: impl FnOnce(String) -> Result<()>,
    ) -> PgResult<Differences> {
        let mut client = self.server.connect(self.database)?;
        let changes = self.table_changes()?;
        let differences = self.write_with_retries(&mut client, &changes, disconnect)?;
        before_commit(
            client.query_one("SELECT pg_catalog.pg_current_xact_id()::text", &[])?.try_get(0)?,
        )?;
        client.batch_execute("COMMIT")?;
        Ok(differences)
    }

    /// Repeats [`attempt`](Self::attempt) while others hold locks, and once more to accept orphans
    /// that the saved state has.
    fn write_with_retries(
        &self,
        client: &mut Client,
        changes: &[TableChange],
        disconnect: bool,
    ) -> PgResult<Differences> {
        let mut needs_locks: Vec<String> =
            changes.iter().map(|change| change.name.to_owned()).collect();
        needs_locks.extend(self.moved_sequences().map(|(name, _)| name.clone()));
        let mut waiting_since = None;
        let mut pass = Pass::Usual;
        loop {
            let failure = match self.attempt(client, changes, pass) {
                Ok(differences) => return Ok(differences),
                Err(failure) => failure,
            };
            if failure.own_kind() == Some(ErrorKind::Conflict)
                && !self.is_merge
                && pass == Pass::Usual
            {
                client.batch_execute("ROLLBACK")?;
                pass = Pass::WithOrphans;
                continue;
            }
            // A table changed after it was saved, so name those who may have changed it.
            if failure.own_kind() == Some(ErrorKind::Busy) {
                client.batch_execute("ROLLBACK")?;
                let others = OtherConnections::find(client, self.database, None)?;
                if others.is_empty() {
                    return Err(failure);
                }
                return Err(others
                    .in_the_way(self.database)
                    .with_source(Error::from(failure))
                    .into());
            }
            if !failure.is_lock() {
                return Err(failure);
            }
            client.batch_execute("ROLLBACK")?;
            needs_locks.extend(find_constraints(client, changes, pass)?.tables());
            let others = OtherConnections::find(client, self.database, Some(&needs_locks))?;
            if waiting_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(others.in_the_way(self.database).into());
            }
            if disconnect {
                others.terminate(client)?;
            }
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// The tables whose rows differ, those with generated columns last.
    fn table_changes(&self) -> PgResult<Vec<TableChange<'_>>> {
        let mut changes = Vec::new();
        for ((name, from), to) in self.from.tables.iter().zip(self.to.tables.values()) {
            if from != to {
                let removed = self.send_rows(from, to, &mut std::io::sink())?;
                changes.push(TableChange { name, from, to, removed });
            }
        }
        let generating =
            tables_with_generated_columns(&self.to.definition_text(&self.context.store)?);
        changes.sort_by_key(|change| generating.contains(&change.from.table.display_name));
        Ok(changes)
    }

    /// Writes to `out` the rows that `source` has and `except` lacks, and counts them.
    fn send_rows(
        &self,
        source: &SavedTable,
        except: &SavedTable,
        out: &mut dyn Write,
    ) -> PgResult<u64> {
        let mut total = 0;
        let versions = Pair { old: source, new: except };
        walk_differences(&self.context.store, versions, |Pair { old: found, new: other }| {
            let shared = if found.row == other.row { other.copies } else { 0 };
            let count = found.copies.saturating_sub(shared);
            total += count;
            for _ in 0..count {
                found.row.write(|part| out.write_all(part).map_err(PgError::from))?;
            }
            Ok(())
        })?;
        Ok(total)
    }

    /// Copies into the table `target` the rows that `source` has and `except` lacks.
    fn copy_rows(
        &self,
        client: &mut Client,
        target: &str,
        source: &SavedTable,
        except: &SavedTable,
    ) -> PgResult<()> {
        let statement = source.table.copy_from(target, self.from.properties.encoding());
        let mut out = BufWriter::with_capacity(1 << 16, client.copy_in(&statement)?);
        self.send_rows(source, except, &mut out)?;
        Ok(out.into_inner().map_err(|error| error.into_error())?.finish().map(drop)?)
    }

    /// Does all but the commit. A rehearsal leaves the sequences alone too, since no rollback would
    /// take a change to them back.
    fn attempt(
        &self,
        client: &mut Client,
        changes: &[TableChange],
        pass: Pass,
    ) -> PgResult<Differences> {
        client.batch_execute(&format!("BEGIN; SET LOCAL lock_timeout = {LOCK_WAIT}"))?;
        let locked = find_constraints(client, changes, pass)?;
        locked.lock(client)?;
        // Under the locks, the constraints and the columns can no longer change.
        let constraints = find_constraints(client, changes, pass)?;
        let tables = Table::read_all(client)?;
        for change in changes {
            if tables.get(change.name) != Some(&change.from.table) {
                return Err(changed_meanwhile(&change.from.table));
            }
        }
        let application = self.to.application_or_present(client, self.server)?;
        let definition = self.to.definition_text(&self.context.store)?;
        client.batch_execute(&ApplicationSession::new(&application, &definition).set_all())?;
        let differences = self
            .write_past_constraints(client, changes, &constraints, pass)
            .map_err(|failure| self.as_conflict(failure))?;
        if pass != Pass::Rehearsal {
            self.move_sequences(client)?;
        }
        locked.finish(client)?;
        Ok(differences)
    }

    /// Suspends `constraints`, writes the rows, and puts the constraints back.
    fn write_past_constraints(
        &self,
        client: &mut Client,
        changes: &[TableChange],
        constraints: &SuspendedConstraints,
        pass: Pass,
    ) -> PgResult<Differences> {
        let validations = constraints.suspend(client, pass == Pass::Rehearsal)?;
        let tables: Vec<&str> = changes.iter().map(|change| change.name).collect();
        let mut has_routines = write_past_checks(client, &tables, self.is_merge, |client| {
            self.write_rows(client, changes, &constraints.order)
        })?;
        if pass == Pass::WithOrphans {
            self.require_as_saved(client, constraints)?;
            if !has_routines {
                client.batch_execute(ROUTINES)?;
                has_routines = true;
            }
        }
        constraints.resume(client, &validations)?;
        if has_routines {
            select_texts(client, "TABLE pg_temp.retake_differences")
        } else {
            Ok(Vec::new())
        }
    }

    /// Fails unless the tables of the dropped constraints hold exactly the saved rows. Orphans are
    /// accepted only if they are the saved state's own, and not a late writer's.
    fn require_as_saved(
        &self,
        client: &mut Client,
        constraints: &SuspendedConstraints,
    ) -> PgResult<()> {
        client.batch_execute(OWN_SETTINGS)?;
        let batch = self.context.store.batch()?;
        let mut reader = RowReader::new(client, self.database)?;
        for name in constraints.related_tables() {
            // A partitioned table has no rows of its own.
            let Some(SavedTable { table, rows }) = self.to.tables.get(name) else { continue };
            if reader.store(&batch, name, table, self.to.properties.encoding())?.content != *rows {
                let reason = "the rows of both sides do not fit together: it was written meanwhile";
                return Err(Error::conflict(vec![
                    self.context.conflict(&table.display_name, reason),
                ])
                .into());
            }
        }
        Ok(())
    }

    fn write_rows(
        &self,
        client: &mut Client,
        changes: &[TableChange],
        order: &[usize],
    ) -> PgResult<()> {
        for change in changes.iter().filter(|change| change.removed > 0) {
            self.delete_rows(client, change)?;
        }
        for change in order.iter().map(|index| &changes[*index]) {
            self.copy_rows(client, change.name, change.to, change.from)?;
        }
        Ok(client.batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?)
    }

    /// Deletes the rows that `change.to` lacks, and fails if the table no longer has them all.
    fn delete_rows(&self, client: &mut Client, change: &TableChange) -> PgResult<()> {
        let name = change.name;
        let table = &change.from.table;
        client.batch_execute(&format!(
            "CREATE TEMP TABLE retake_old AS SELECT {} FROM ONLY {name} LIMIT 0",
            table.column_list("")
        ))?;
        self.copy_rows(client, "pg_temp.retake_old", change.from, change.to)?;
        let row_text = |prefix| format!("ROW({})::text COLLATE \"C\"", table.column_list(prefix));
        let live = row_text("t.");
        let old = row_text("o.");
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
        if client.execute(&sql, &[])? != change.removed {
            return Err(changed_meanwhile(table));
        }
        Ok(client.batch_execute("DROP TABLE pg_temp.retake_old")?)
    }

    /// Turns a constraint's refusal of a row into a conflict. Other failures stay as they are.
    fn as_conflict(&self, failure: PgError) -> PgError {
        let violations = [
            SqlState::UNIQUE_VIOLATION,
            SqlState::FOREIGN_KEY_VIOLATION,
            SqlState::EXCLUSION_VIOLATION,
            SqlState::CHECK_VIOLATION,
            SqlState::NOT_NULL_VIOLATION,
        ];
        let refusal = match &failure {
            PgError::Server(cause) if failure.is(&violations) => cause.as_db_error(),
            _ => None,
        };
        let Some(refusal) = refusal else { return failure };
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
            self.context.conflict(
                &format!("{schema}{}", refusal.table().unwrap_or(WHOLE_DATABASE)),
                reason,
            ),
        ])
        .into()
    }

    fn moved_sequences(&self) -> impl Iterator<Item = (&String, &Sequence)> {
        self.to
            .sequences
            .iter()
            .filter(|(name, sequence)| self.from.sequences.get(*name) != Some(sequence))
    }

    fn move_sequences(&self, client: &mut Client) -> PgResult<()> {
        for (name, wanted) in self.moved_sequences() {
            let saved = self.from.sequences.get(name).map(|sequence| sequence.position);
            let goes_back = saved.is_some_and(|saved| wanted.further(saved) == saved);
            if goes_back {
                // This locks the sequence, and makes setting it a part of the transaction.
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

fn find_constraints(
    client: &mut Client,
    changes: &[TableChange],
    pass: Pass,
) -> PgResult<SuspendedConstraints> {
    let orphans = if pass == Pass::WithOrphans { Orphans::Accept } else { Orphans::Refuse };
    let tables: Vec<WrittenTable> = changes
        .iter()
        .map(|change| WrittenTable { name: change.name, loses_rows: change.removed > 0 })
        .collect();
    SuspendedConstraints::find(client, &tables, orphans)
}

fn changed_meanwhile(table: &Table) -> PgError {
    let error = Error::new(
        ErrorKind::Busy,
        format!("the table {} changed after it was saved", table.display_name),
    );
    error.with_hint("Stop the program that is writing there, then try again.").into()
}
