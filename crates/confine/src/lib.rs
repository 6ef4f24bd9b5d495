//! Turns a description of mounts into namespaces and Landlock rules, in the child process.
//!
//! This guards against accidents, not against hostile code. The crate serves retake's other
//! crates, and is not a stable interface.
//!
//! Nothing may allocate between `fork` and `exec`, since another thread may have held the
//! allocator's lock. So each `Ready*` type is built in the parent, with every path as a C string, and
//! the child only makes system calls. They go through nix, or through rustix or libc where nix lacks
//! the call or allocates for it.
#![cfg(target_os = "linux")]

mod binds;
mod capture;
mod child;
#[cfg(coverage)]
mod coverage;
mod covers;
mod descriptors;
mod detached;
mod engine_socket;
mod engines;
mod holder;
mod intercept;
mod namespaces;
mod network;
mod overlay;
mod processes;
mod setup;
mod stand_ins;
mod step;
mod writes;

pub use capture::{CONTROL, Capture, Reach};
pub use covers::{COVER_PREFIX, Cover, covers, mounts_below};
pub use engine_socket::{EngineGuard, EngineSocket, SocketRequest, StartedContainer};
pub use engines::{
    ENGINE_VARIABLES, USUAL_ENGINE, engine_sockets, named_engine, selected_engine,
    variable_to_reach_engine,
};
pub use intercept::{
    Connection, Diversions, DivertedFile, LayeredCache, ReadyInterception, Relay,
    probe_interception, supervise,
};
pub use network::{NetworkSettings, PrivateNetwork, PublishedPort, keep_network, probe_network};
pub use overlay::{is_mounted, open_overlay};
pub use processes::Family;
pub use setup::{Confinement, Namespaces, probe_namespaces};
pub use stand_ins::StandIn;
pub use step::{directory_failure, explain};
pub use writes::{Writes, can_deny_sockets, probe_landlock};
