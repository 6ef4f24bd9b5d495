//! The engines of this build.

use std::{ffi::OsString, io, sync::Arc};

use retake_sandbox_core::Backend;
use retake_store::Store;

use crate::{
    backend::DatabaseBackend,
    engine::Engine,
    transaction::{self, TransactionStrategy},
};

fn engines() -> Vec<Arc<dyn Engine>> {
    vec![
        #[cfg(feature = "sqlite")]
        Arc::new(crate::sqlite::Sqlite),
        #[cfg(feature = "postgres")]
        Arc::new(crate::pg::Postgres),
    ]
}

/// The backends of this build: `snapshot` and `transaction_rollback` for each engine. `keeper` is
/// the command that runs [`keep`]; without one, threads of this process hold the transactions.
pub fn backends(store: &Arc<Store>, keeper: Option<Vec<OsString>>) -> Vec<Arc<dyn Backend>> {
    let mut backends = Vec::new();
    for engine in engines() {
        let transaction =
            TransactionStrategy { engine: Arc::clone(&engine), keeper: keeper.clone() };
        backends.push(DatabaseBackend::shared(store, engine));
        backends.push(DatabaseBackend::shared(store, Arc::new(transaction)));
    }
    backends
}

/// The main function of a keeper's process.
pub fn keep() -> io::Result<()> {
    transaction::keep(&engines())
}
