//! Each SQLite strategy. A value is a row.

use std::path::Path;

use libtest_mimic::Trial;
use retake::{
    FactoryBuilder, Location, Plan, Resource, SandboxStrategy, Value,
    backend::{Capabilities, async_trait},
};
use retake_conformance::{Key, Result, Subject};
use rusqlite::Connection;

use crate::support::{World, test};

const FILE_NAME: &str = "app.db";
const WRITE: &str = "INSERT OR REPLACE INTO setting VALUES (?1, ?2)";
const READ: &str = "SELECT value FROM setting WHERE id = ?1";

pub(super) fn tests() -> Vec<Trial> {
    vec![
        // None of them can limit a transition to some paths.
        conforms("isolated", Sqlite::Isolated, 1),
        // Nothing is applied in place, so there is no isolation to check, and nothing to merge.
        conforms("inplace", Sqlite::InPlace, 11),
        // A transaction locks other writers out, only goes back, is never undone, and has no
        // lasting states.
        conforms("transaction", Sqlite::Transaction, 21),
    ]
}

fn conforms(name: &str, subject: Sqlite, not_applicable: usize) -> Trial {
    test(&format!("conformance_kit::sqlite::{name}::conforms"), move || {
        super::conforms(&World::with(""), &subject, not_applicable);
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sqlite {
    Isolated,
    InPlace,
    Transaction,
}

fn id(key: Key) -> i64 {
    match key {
        Key::First => 1,
        Key::Second => 2,
    }
}

#[async_trait]
impl Subject for Sqlite {
    fn register(&self, factory: FactoryBuilder) -> FactoryBuilder {
        factory
    }

    fn strategy(&self) -> SandboxStrategy {
        match self {
            Self::Isolated | Self::InPlace => SandboxStrategy::Snapshot,
            Self::Transaction => SandboxStrategy::TransactionRollback,
        }
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.sql = true;
        capabilities.transaction = *self == Self::Transaction;
        capabilities.lasting_states = *self != Self::Transaction;
        capabilities
    }

    fn has_second_key(&self) -> bool {
        true
    }

    fn in_place(&self) -> bool {
        *self == Self::InPlace
    }

    async fn create_resource(&self, directory: &Path) -> Result<Resource> {
        let file = directory.join(FILE_NAME);
        let schema = "CREATE TABLE setting (id integer PRIMARY KEY, value text)";
        Connection::open(&file)?.execute_batch(schema)?;
        Ok(retake::detect(file).await?)
    }

    async fn write(&self, location: &Location, key: Key, value: &str) -> Result<()> {
        Connection::open(location.as_os_str())?.execute(WRITE, (id(key), value))?;
        Ok(())
    }

    async fn read(&self, location: &Location, key: Key) -> Result<String> {
        Ok(Connection::open(location.as_os_str())?.query_row(READ, [id(key)], |row| row.get(0))?)
    }

    async fn read_export(&self, directory: &Path, key: Key) -> Result<String> {
        self.read(&Location::Path(directory.join(FILE_NAME)), key).await
    }

    async fn write_through_plan(&self, plan: &Plan, key: Key, value: &str) -> Result<()> {
        plan.database(None).query(WRITE, &[id(key).into(), value.into()]).await?;
        Ok(())
    }

    async fn read_through_plan(&self, plan: &Plan, key: Key) -> Result<String> {
        let result = plan.database(None).query(READ, &[id(key).into()]).await?;
        match &result.rows[0][0] {
            Value::Text(value) => Ok(value.clone()),
            other => Err(format!("{other:?} is no text").into()),
        }
    }
}
