//! The types of resource that are databases. Each engine's `kind.rs` is in every build, whether or
//! not the rest of its folder is.

#[path = "pg/kind.rs"]
pub(crate) mod postgres;
#[path = "sqlite/kind.rs"]
pub(crate) mod sqlite;

use retake_sandbox_core::ResourceKind;

/// One for each engine.
pub const KINDS: &[&dyn ResourceKind] = &[&sqlite::SqliteKind, &postgres::PostgresKind];
