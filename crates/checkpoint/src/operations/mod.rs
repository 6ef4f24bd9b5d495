//! The operations on a plan. Those that write a resource all go through `journal`.

mod answers;
mod apply;
mod check;
mod close;
mod create;
mod describe;
mod diff;
mod escapes;
mod export;
mod history;
mod into_parent;
mod moved;
mod reserve;
mod revert;
mod rollback;
mod sql;
mod update;

pub use answers::require_no_markers;
pub(crate) use create::create;
pub(crate) use describe::{describe, describe_all};
pub use diff::PlanDiff;
pub(crate) use moved::find_moved_plan;
pub(crate) use reserve::add_companions;
