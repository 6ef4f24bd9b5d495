//! Putting snapshots on disk.
//!
//! Everything is done relative to directory descriptors, so no symlink is followed. An
//! existing file is written to only if it has one name, so no hard link is written through.

mod as_written;
mod attributes;
mod build;
mod check;
mod clone;
mod contents;
mod foreign;
mod in_place;
mod inherit;
mod losses;
mod method;
mod names;
mod plan;
mod prune;
mod rescue;
mod rewrite;
mod root;
mod swap;
mod sync;
mod times;

pub(crate) use attributes::set_root_attributes;
pub(crate) use build::refill;
pub use build::{Origin, populate};
pub use check::{DatabaseFile, refuse_open_databases};
pub use clone::{Duplication, duplicate_cache};
pub(crate) use foreign::spare_foreign_directories;
pub(crate) use prune::{Pruned, prune};
pub use rewrite::Rewrite;
pub use root::Root;
pub use times::{BuildRole, BuildRoleOf};
