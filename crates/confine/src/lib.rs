//! Turns a description of mounts into namespaces and Landlock rules, in the child process.
//!
//! This guards against accidents, not against hostile code. The crate serves retake's other
//! crates, and is not a stable interface.
#![cfg(target_os = "linux")]

#[cfg(coverage)]
mod coverage;
mod engines;
mod mount_table;
mod namespaces;
mod overlay;
mod processes;
mod setup;
mod step;
mod writes;

pub use engines::{
    ENGINE_VARIABLES, USUAL_ENGINE, engine_sockets, named_engine, selected_engine,
    variable_to_reach_engine,
};
pub use mount_table::{COVER_PREFIX, Cover, covers, mounts_below};
pub use overlay::open_overlay;
pub use processes::kill_family;
pub use setup::{Confinement, Namespaces, probe_namespaces};
pub use step::explain;
pub use writes::{Writes, can_deny_sockets, probe_landlock};
