//! The engines of this build.

use std::{ffi::OsString, sync::Arc};

use retake_sandbox_core::Backend;
use retake_tree_store::Store;

use crate::{
    backend::DatabaseBackend,
    transaction::{Engine, Transactional},
};

/// The backends of this build. `keeper` is the command that runs [`keep`](crate::keep); without one,
/// threads of this process hold the transactions.
pub fn backends(store: &Arc<Store>, keeper: Option<Vec<OsString>>) -> Vec<Arc<dyn Backend>> {
    let transactional =
        |engine: &'static dyn Engine| Transactional { engine, keeper: keeper.clone() };
    vec![
        #[cfg(feature = "sqlite")]
        DatabaseBackend::shared(store, crate::sqlite::Sqlite),
        #[cfg(feature = "sqlite")]
        DatabaseBackend::shared(store, transactional(&crate::sqlite::Sqlite)),
        #[cfg(feature = "postgres")]
        DatabaseBackend::shared(store, crate::pg::Postgres),
        #[cfg(feature = "postgres")]
        DatabaseBackend::shared(store, transactional(&crate::pg::Postgres)),
    ]
}
