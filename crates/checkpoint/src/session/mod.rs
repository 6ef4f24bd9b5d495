//! A plan with its sandboxes open, and what every operation needs of it: its states, its originals
//! and the checks that come first. Nothing here writes a resource.

mod confirmed;
mod coverage;
mod lineage;
mod member;
mod open;
mod originals;
mod removal;
mod requirements;
mod states;

pub(crate) use lineage::release_forks;
pub(crate) use member::{Member, require_ability};
pub(crate) use open::Session;
pub(crate) use removal::{erase, erase_abandoned, erase_half_made};
pub(crate) use states::Selected;
