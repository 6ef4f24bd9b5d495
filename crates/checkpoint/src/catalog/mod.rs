//! The SQLite database of plans, checkpoints and the journal.

mod connection;
mod first_release;
mod loss;
mod plans;
mod records;
mod relative;
pub(crate) mod resolve;
mod unknown;
mod upkeep;

pub(crate) use connection::Catalog;
pub(crate) use plans::{Journal, Stage};
pub(crate) use records::{
    Applied, AppliedInto, ForkOrigin, JournalEntry, JournalOutcome, Limits, PlanRecord, ReusedSave,
    SandboxEntry,
};
pub(crate) use unknown::UnknownPlan;
pub(crate) use upkeep::{Upkeep, UpkeepStatus};
