//! The catalog's schema, and its one connection.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use retake_sandbox_core::Result;
use retake_store::{Store, database, fault, lock};
use rusqlite::{Connection, TransactionBehavior, params_from_iter};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    copy::{self, ChangedRows},
    loss,
};
use crate::blocking::blocking_short;

pub(super) const FORMAT_VERSION: u32 = 1;

// The columns beside `record` repeat what is searched for. A plan's `stage` is `creating`,
// `open` or `closed`.
pub(super) const SCHEMA: &str = "
    CREATE TABLE plans (
        sequence INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT,
        stage TEXT NOT NULL,
        record TEXT NOT NULL
    );
    CREATE INDEX plans_by_stage ON plans (stage);
    CREATE UNIQUE INDEX open_plans_by_name ON plans (name) WHERE stage != 'closed';
    CREATE TABLE checkpoints (
        sequence INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        plan_id TEXT NOT NULL REFERENCES plans (id) ON DELETE CASCADE,
        label TEXT,
        record TEXT NOT NULL
    );
    CREATE INDEX checkpoints_by_plan ON checkpoints (plan_id);
    CREATE TABLE journal (
        plan_id TEXT PRIMARY KEY REFERENCES plans (id) ON DELETE CASCADE,
        record TEXT NOT NULL
    );
    CREATE TABLE upkeep (record TEXT NOT NULL);
    INSERT INTO upkeep VALUES (json_object(
        'sequence', 0, 'size', 0, 'backlog', 0,
        'time', json_object('secs_since_epoch', unixepoch(), 'nanos_since_epoch', 0)
    ))";

#[derive(Clone)]
pub(crate) struct Catalog {
    store: Arc<Store>,
    pub(super) path: PathBuf,
    pub(super) connection: Arc<Mutex<Connection>>,
    changed: Arc<Mutex<ChangedRows>>,
}

pub(super) fn path(home: &Path) -> PathBuf {
    home.join("catalog.db")
}

/// Opens the catalog in `home`, unless it has been lost or lacks writes.
pub(super) fn open_checked(home: &Path) -> Result<Connection> {
    let path = path(home);
    loss::require_present(home, &path)?;
    let connection = database::open(&path, FORMAT_VERSION, SCHEMA)?;
    loss::require_current(home, &path, &connection).map(|()| connection)
}

impl Catalog {
    pub(crate) fn open(store: &Arc<Store>) -> Result<Self> {
        let path = path(store.home());
        let mut connection = open_checked(store.home())?;
        let changed: Arc<Mutex<ChangedRows>> = Arc::default();
        let noted = Arc::clone(&changed);
        let note_change = move |_, _: &str, table: &str, row| {
            lock(&noted).insert((table.to_owned(), row));
        };
        connection.update_hook(Some(note_change)).map_err(|cause| database::error(&path, cause))?;
        let connection = Arc::new(Mutex::new(connection));
        Ok(Self { store: Arc::clone(store), path, connection, changed })
    }

    /// Fails if the catalog has been lost since it was opened.
    pub(crate) async fn require_current(&self) -> Result<()> {
        let Self { store, path, connection, .. } = self.clone();
        blocking_short(move || {
            loss::require_present(store.home(), &path)?;
            loss::require_current(store.home(), &path, &lock(&connection))
        })
        .await
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { path, connection, .. } = self.clone();
        blocking_short(move || {
            work(&mut lock(&connection)).map_err(|cause| database::error(&path, cause))
        })
        .await
    }

    /// Runs `work` all or nothing, and durably.
    pub(super) async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        fault::point("write the catalog")?;
        let Self { store, changed, .. } = self.clone();
        self.with(move |db| {
            let changes_before = db.total_changes();
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&transaction)?;
            if transaction.total_changes() == changes_before {
                return transaction.commit().map(|()| value);
            }
            let count = loss::count_write(&transaction)?;
            let changed = std::mem::take(&mut *lock(&changed));
            // The catalog itself matters more, so this does not keep it from being written.
            if let Err(error) = copy::follow(store.home(), &transaction, count, &changed) {
                store.notice(&format!("The catalog's copy is behind: {}.", error.describe()));
            }
            transaction.commit()?;
            // The write is committed, so a failure here must not be reported as a failed write.
            if let Err(error) = loss::witness_write(store.home(), count) {
                store.notice(&format!(
                    "A loss of the catalog may go unnoticed: {}.",
                    error.describe()
                ));
            }
            Ok(value)
        })
        .await
    }

    /// Gives free pages back, and leaves nothing that was deleted in the catalog or in its copy.
    pub(crate) async fn shrink(&self) -> Result<()> {
        let home = self.store.home().to_owned();
        self.with(move |db| {
            database::shrink(db)?;
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            Ok(copy::renew(&home, &transaction, loss::count_of_writes(&transaction)?))
        })
        .await?
    }

    pub(super) async fn select<T: DeserializeOwned + Send + 'static>(
        &self,
        sql: &'static str,
        arguments: &[&str],
    ) -> Result<Vec<T>> {
        let arguments: Vec<String> =
            arguments.iter().map(|argument| (*argument).to_owned()).collect();
        self.with(move |db| {
            let mut statement = db.prepare_cached(sql)?;
            let rows = statement.query_map(params_from_iter(arguments), |row| {
                serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(json_error)
            })?;
            rows.collect()
        })
        .await
    }
}

pub(super) fn json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(json_error)
}

pub(super) fn json_error(cause: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(cause.into())
}
