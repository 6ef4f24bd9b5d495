//! Pushing plans to a remote, and pulling them.
//!
//! A pull makes a plan with a new id, so no two stores ever push the same plan. What ties the plans
//! together is a `KnownOriginal` for each original that the work has left, with what that had then.

mod destinations;
mod history;
mod listing;
mod originals;
mod pull;
mod push;
mod push_notes;
mod relatives;
mod relocation;
mod remote;
mod upkeep;

pub use listing::RemotePlan;
pub(crate) use listing::list;
pub use pull::PullOptions;
pub(crate) use pull::pull;
pub use push::Pushed;
pub(crate) use push::push;
pub use push_notes::PushStatus;
pub(crate) use push_notes::{note_failure, statuses};
pub use remote::Remote;
pub use upkeep::{RemoteCollected, RemoteDamage, RemoteGcOptions, RemoteVerification};
pub(crate) use upkeep::{collect, mend, verify};
