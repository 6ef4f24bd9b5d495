//! Running a command in a plan.

mod command;
mod confinement;
mod landlock_alone;
mod process;
mod running;

pub use command::Command;
pub(crate) use confinement::STRICT_VARIABLE;
pub use confinement::probe_confinement;
pub(crate) use running::MARKER_VARIABLE;
pub use running::{Finished, Running};
