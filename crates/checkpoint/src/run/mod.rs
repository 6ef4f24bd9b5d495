//! Running a command in a plan.

mod bisect;
mod check;
mod child;
mod command;
mod confinement;
mod diversions;
mod engine_socket;
mod entrance;
mod landlock_alone;
mod process;
mod running;
mod scratch;
mod spawn;
mod view;

pub use bisect::Bisection;
pub(crate) use bisect::bisect;
pub(crate) use check::apply_checked;
pub use command::Command;
pub(crate) use confinement::STRICT_VARIABLE;
pub use confinement::probe_confinement;
pub use running::{Finished, Running};
