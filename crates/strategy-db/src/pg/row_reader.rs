//! Reading every row of a database's tables as of one moment.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use postgres::Client;
use retake_sandbox_core::{Error, ErrorKind};
use retake_store::{Batch, ContentWriter, Cut};
use serde::Deserialize;

use super::{
    application::ApplicationSession,
    error::{PgError, PgResult},
    other_connections::OtherConnections,
    query::{select_json, select_texts},
    recent_rows::{EarlierTable, StoredRows},
    table::Table,
};

/// How long to keep trying for the lock that lifting row security takes.
const PATIENCE: Duration = Duration::from_secs(5);

/// Selects this role's tables whose row security policies bind even their owner.
const FORCED_ROW_SECURITY: &str = "
    SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relforcerowsecurity
    AND CASE WHEN pg_has_role(relowner, 'USAGE') THEN row_security_active(oid) END";

/// Starts a transaction, and returns the tables. It locks them against being emptied or rewritten,
/// after which its snapshot would show them empty.
pub(super) fn begin_reading(client: &mut Client) -> PgResult<BTreeMap<String, Table>> {
    let mut names: Vec<String> = Table::read_all(client)?.into_keys().collect();
    let access = if select_texts(client, FORCED_ROW_SECURITY)?.is_empty() {
        "READ ONLY"
    } else {
        "READ WRITE"
    };
    for _ in 0..5 {
        // The snapshot is taken after the locks are.
        let lock = if names.is_empty() {
            String::new()
        } else {
            format!("LOCK ONLY {} IN ACCESS SHARE MODE", names.join(", ONLY "))
        };
        client.batch_execute(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ {access}; {lock}"))?;
        let tables = Table::read_all(client)?;
        if tables.keys().eq(&names) {
            return Ok(tables);
        }
        client.batch_execute("ROLLBACK")?;
        names = tables.into_keys().collect();
    }
    Err(Error::new(ErrorKind::Busy, "the database's tables keep coming and going").into())
}

/// A place where writing a row runs one of the schema's own functions.
#[derive(Deserialize)]
struct OwnCode {
    /// These three fields are given only for a stored generated column.
    table: Option<String>,
    column: Option<String>,
    /// A query that says whether any value differs from what the expression gives today.
    #[serde(rename = "is_stale")]
    staleness_query: Option<String>,
}

/// Reads tables within the transaction of [`begin_reading`].
pub(super) struct RowReader<'a> {
    client: &'a mut Client,
    database: &'a str,
    /// The tables with forced row security.
    forced: Vec<String>,
    own_code: Vec<OwnCode>,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(client: &'a mut Client, database: &'a str) -> PgResult<Self> {
        let forced = select_texts(client, FORCED_ROW_SECURITY)?;
        let own_code = select_json::<Option<_>>(client, include_str!("queries/own_code.sql"), &[])?;
        Ok(Self { client, database, forced, own_code: own_code.unwrap_or_default() })
    }

    pub(super) fn rows_run_own_code(&self) -> bool {
        !self.own_code.is_empty()
    }

    pub(super) fn store(
        &mut self,
        batch: &Batch,
        name: &str,
        table: &Table,
        encoding: &str,
    ) -> PgResult<StoredRows> {
        let statement = table.select_sorted(&format!("ONLY {name}"), encoding);
        self.seeing_all_rows(name, |client| store_stream(batch, client.copy_out(&statement)?))
    }

    /// [`store`](Self::store), reading only what was written since `earlier` if that is enough.
    pub(super) fn store_again(
        &mut self,
        batch: &Batch,
        earlier: &EarlierTable,
        encoding: &str,
    ) -> PgResult<StoredRows> {
        let name = earlier.name;
        match self
            .seeing_all_rows(name, |client| earlier.bring_up_to_date(batch, client, encoding))?
        {
            Some(rows) => Ok(rows),
            None => self.store(batch, name, &earlier.saved.table, encoding),
        }
    }

    /// The table's generated columns that would get other values if its rows were written again,
    /// as happens when a function is replaced or reads another table.
    pub(super) fn stale_columns(
        &mut self,
        name: &str,
        session: &ApplicationSession,
    ) -> PgResult<Vec<String>> {
        let generated: Vec<(String, String)> = self
            .own_code
            .iter()
            .filter(|code| code.table.as_deref() == Some(name))
            .filter_map(|code| code.column.clone().zip(code.staleness_query.clone()))
            .collect();
        let mut stale = Vec::new();
        for (column, query) in generated {
            let is_stale = self.seeing_all_rows(name, |client| {
                client.batch_execute(&format!("SAVEPOINT retake_try; {}", session.set_all()))?;
                let answer = client.query_one(&query, &[]).and_then(|row| row.try_get(0));
                client.batch_execute("ROLLBACK TO retake_try; RELEASE retake_try")?;
                match answer {
                    // The function would fail for a rebuild too.
                    Err(cause) if cause.as_db_error().is_some() => Ok(true),
                    answer => Ok(answer?),
                }
            })?;
            if is_stale {
                stale.push(column);
            }
        }
        Ok(stale)
    }

    /// Runs `read` with all rows of the table `name` visible. An owner escapes forced row security
    /// only by lifting it. That is rolled back after `read`, so nobody else sees it, but it locks
    /// the table until then.
    fn seeing_all_rows<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Client) -> PgResult<T>,
    ) -> PgResult<T> {
        if !self.forced.iter().any(|forced| forced == name) {
            return read(self.client);
        }
        let take_back = "ROLLBACK TO retake_unforced; RELEASE retake_unforced";
        // All others queue behind a wait for this lock, so each wait is short.
        let lift = format!(
            "SAVEPOINT retake_unforced; SET LOCAL lock_timeout = '400ms';
             ALTER TABLE ONLY {name} NO FORCE ROW LEVEL SECURITY"
        );
        let start = Instant::now();
        while let Err(failure) = self.client.batch_execute(&lift).map_err(PgError::from) {
            if !failure.is_lock() {
                return Err(failure);
            }
            self.client.batch_execute(take_back)?;
            if start.elapsed() > PATIENCE {
                let others =
                    OtherConnections::find(self.client, self.database, Some(&[name.to_owned()]))?;
                let hint = "The table has forced row security, which takes a lock to lift. End \
                            their transactions, or connect as a role that has BYPASSRLS.";
                return Err(others.in_the_way(self.database).with_hint(hint).into());
            }
            thread::sleep(Duration::from_millis(100));
        }
        let value = read(self.client)?;
        self.client.batch_execute(take_back)?;
        Ok(value)
    }
}

fn store_stream(batch: &Batch, mut rows: impl std::io::BufRead) -> PgResult<StoredRows> {
    let mut writer = ContentWriter::new(batch, Cut::Content);
    let mut count = 0;
    while let bytes @ [_, ..] = rows.fill_buf()? {
        writer.write(bytes)?;
        count += memchr::memchr_iter(b'\n', bytes).count() as u64;
        let length = bytes.len();
        rows.consume(length);
    }
    Ok(StoredRows { content: writer.finish()?, count })
}
