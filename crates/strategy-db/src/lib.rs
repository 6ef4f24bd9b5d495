//! `snapshot` and `transaction_rollback` for SQLite and PostgreSQL.
//!
//! A database's state is a few files in the store, read through its engine. The crate serves
//! retake's other crates, and is not a stable interface.

#[cfg(feature = "backends")]
mod backend;
#[cfg(feature = "backends")]
mod cancel;
#[cfg(feature = "backends")]
mod context;
#[cfg(feature = "backends")]
mod engine;
#[cfg(feature = "backends")]
mod engines;
#[cfg(feature = "backends")]
mod files;
mod kinds;
#[cfg(feature = "postgres")]
mod pg;
#[cfg(feature = "backends")]
mod portions;
#[cfg(feature = "backends")]
mod report;
#[cfg(feature = "backends")]
mod row_merge;
#[cfg(feature = "backends")]
mod script;
#[cfg(feature = "backends")]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "backends")]
mod strategy;
#[cfg(feature = "backends")]
mod transaction;
#[cfg(feature = "backends")]
mod versions;

#[cfg(feature = "backends")]
pub use engines::{backends, keep};
pub use kinds::KINDS;
#[cfg(all(feature = "testing", feature = "postgres"))]
pub use pg::fuzz;
#[cfg(feature = "postgres")]
pub use pg::{relay, service_engine};
