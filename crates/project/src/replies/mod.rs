//! Making the JSON replies of [`retake_wire`] from the library's values.

mod changes;
mod encoding;
mod failure;
mod history;
mod machine;
mod plans;
mod processes;
mod sql;

pub use changes::{
    Detail, change_with_patch, changes_of, diff, finished, outcome, plan_diff, with_parts,
};
pub use encoding::EncodedText;
pub(crate) use encoding::timestamp;
pub use failure::failure;
pub use history::{bisected, log, turn};
pub use machine::{check, collected, doctor, strategies, verification};
pub use plans::{PlanSizes, checkpoint, exported, plan, plan_list, sandbox_path, status};
pub use processes::{ports, processes};
pub use sql::sql;
