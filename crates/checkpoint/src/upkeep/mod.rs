//! Keeping the store small and sound: retention, collection and verification.

mod budget;
mod gc;
mod holdings;
mod repair;
mod retention;
mod retire;
mod schedule;
mod verify;

pub(crate) use gc::collect_on_request;
pub use gc::{Collected, GcOptions};
#[cfg(feature = "remote")]
pub(crate) use holdings::all_snapshots;
pub(crate) use holdings::measure_plans;
pub use repair::Repaired;
pub(crate) use repair::{mend_databases, mend_index};
pub(crate) use schedule::{run_due_retention, start_retention_if_due};
pub(crate) use verify::verify_store;
pub use verify::{Damage, Verification};
