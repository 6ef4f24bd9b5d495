//! Making the JSON replies of [`retake_wire`] from the library's values.

mod changes;
mod encoding;
mod failure;
mod history;
mod machine;
mod plans;
mod processes;
#[cfg(feature = "remote")]
mod remotes;
mod sql;

pub use changes::{
    Detail, change_with_patch, changes_of, diff, finished, outcome, plan_diff, with_parts,
};
pub use encoding::EncodedText;
pub(crate) use encoding::timestamp;
pub use failure::failure;
pub use history::{bisected, log, turn};
pub use machine::{check, collected, doctor, repaired, strategies, verification};
pub use plans::{PlanSizes, checkpoint, exported, plan, plan_list, sandbox_path, status};
pub use processes::{ports, processes};
#[cfg(feature = "remote")]
pub use remotes::{push_status, pushed, remote_collected, remote_plans, remote_verification};
pub use sql::sql;
