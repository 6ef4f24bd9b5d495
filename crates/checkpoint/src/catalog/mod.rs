//! The SQLite database of plans, checkpoints and the journal.

mod connection;
mod copy;
mod first_release;
mod known_original;
mod loss;
mod plans;
mod records;
mod relative;
pub(crate) mod resolve;
pub(crate) mod restore;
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
#[cfg(feature = "remote")]
pub(crate) use {known_original::KnownOriginal, records::Ancestor};
