//! Sandboxes of Docker containers, volumes, dev containers and compose projects.
//!
//! A state is a file tree in the store, as for a directory: a volume's files, or all that a
//! container sees, with its volumes in their places. No image is committed. A container is
//! made anew from its own image, and given what the state has beyond that. A state of an
//! original also describes it, so that it can be recognised, and made again if it is removed.
//!
//! Each of these modules builds on those before it: `labels`, `engine`, `trees`, `archive`,
//! `context`, `state`, `write`, `transition`, `backend`, and `compose`, whose sandbox is made of the
//! others. `socket` stands apart: it is the engine as a plan's commands reach it.
//!
//! The crate serves retake's other crates, and is not a stable interface.

#[cfg(feature = "backends")]
mod all_backends;
#[cfg(feature = "backends")]
mod archive;
#[cfg(feature = "backends")]
mod backend;
#[cfg(feature = "backends")]
mod compose;
#[cfg(feature = "backends")]
mod context;
#[cfg(feature = "backends")]
mod create;
#[cfg(feature = "backends")]
mod devcontainer;
#[cfg(feature = "backends")]
mod engine;
mod kinds;
#[cfg(feature = "backends")]
mod labels;
#[cfg(feature = "backends")]
mod new_original;
#[cfg(feature = "backends")]
mod parallel;
#[cfg(feature = "backends")]
mod reserve;
#[cfg(feature = "backends")]
mod socket;
#[cfg(feature = "backends")]
mod state;
#[cfg(feature = "backends")]
mod stored_as_array;
#[cfg(feature = "backends")]
mod transition;
#[cfg(feature = "backends")]
mod trees;
#[cfg(feature = "backends")]
mod write;

#[cfg(feature = "backends")]
pub use all_backends::backends;
#[cfg(all(feature = "backends", feature = "testing"))]
pub use archive::read::fuzz;
pub use kinds::KINDS;
#[cfg(feature = "backends")]
pub use socket::Guard;
#[cfg(feature = "backends")]
pub use state::fingerprint::print_fingerprints;
