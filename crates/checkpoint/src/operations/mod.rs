//! The operations on a plan. Those that write a resource all go through `journal`.

mod answers;
mod apply;
#[cfg(feature = "remote")]
mod arrival;
mod check;
mod close;
mod contents;
mod create;
mod describe;
mod diff;
mod divide;
mod escapes;
mod export;
mod file_changes;
mod history;
mod into_parent;
mod join;
mod moved;
mod reserve;
mod revert;
mod rollback;
mod scratch;
mod settled;
mod spans;
mod sql;
mod update;

pub use answers::require_no_markers;
pub use contents::Version;
pub(crate) use create::{Source, create};
pub(crate) use describe::{describe, describe_all};
pub use diff::PlanDiff;
pub use file_changes::Entry;
pub(crate) use moved::find_moved_plan;
pub(crate) use reserve::add_companions;
#[cfg(feature = "remote")]
pub(crate) use {
    arrival::{Arrival, ArrivingResource},
    create::name_is_taken,
};
