//! Making the JSON replies of [`retake_wire`] from the library's values.

mod changes;
mod encoding;
mod failure;
mod machine;
mod plans;
mod processes;
mod sql;

pub use changes::{change_with_patch, diff, finished, outcome};
pub use encoding::EncodedText;
pub use failure::failure;
pub use machine::{check, collected, doctor, strategies, verification};
pub use plans::{PlanSizes, checkpoint, exported, log, plan, plan_list, sandbox_path, status};
pub use processes::{ports, processes};
pub use sql::sql;
