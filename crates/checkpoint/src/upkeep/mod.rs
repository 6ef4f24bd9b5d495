//! Keeping the store small and sound: retention, collection and verification.

mod budget;
mod gc;
mod holdings;
mod retention;
mod retire;
mod schedule;
mod verify;

pub(crate) use gc::collect_on_request;
pub use gc::{Collected, GcOptions};
pub(crate) use holdings::measure_plans;
pub(crate) use schedule::{run_due_retention, start_retention_if_due};
pub(crate) use verify::verify_store;
pub use verify::{Damage, Verification};
