//! A plan with its sandboxes open, and what every operation needs of it: its states, its originals
//! and the checks that come first. Nothing here writes a resource.

mod bases;
mod confirmed;
mod coverage;
mod disk_usage;
mod lineage;
mod member;
mod network;
mod open;
mod originals;
mod processes;
mod removal;
mod requirements;
mod saving;
pub(crate) mod started;
mod states;

pub(crate) use disk_usage::measure_sandboxes;
pub(crate) use lineage::release_forks;
pub(crate) use member::{Member, require_ability};
pub use network::Port;
pub(crate) use network::open_network;
pub(crate) use open::Session;
pub use processes::ProcessInfo;
pub(crate) use processes::{processes_of, signal_in_container};
pub(crate) use removal::{erase, erase_abandoned, erase_check_plans, erase_half_made};
pub(crate) use states::Selected;
