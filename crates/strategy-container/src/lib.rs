//! Sandboxes of Docker containers, volumes and dev containers.
//!
//! A state is a file tree in the store, as for a directory: a volume's files, or all that a
//! container sees, with its volumes in their places. No image is committed. A container is
//! made anew from its own image, and given what the state has beyond that. A state of an
//! original also describes it, so that it can be recognised, and made again if it is removed.
//!
//! Each of these modules builds on those before it: `engine`, `trees`, `archive`, `context`,
//! `state`, `write`, `transition` and `backend`.
//!
//! The crate serves retake's other crates, and is not a stable interface.

#[cfg(feature = "backends")]
mod archive;
#[cfg(feature = "backends")]
mod backend;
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
mod reserve;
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

#[cfg(all(feature = "backends", feature = "testing"))]
pub use archive::read::fuzz;
#[cfg(feature = "backends")]
pub use backend::backends;
pub use kinds::KINDS;
