//! Taking a volume or a container from one state to another.
//!
//! A transition is prepared, then committed, and at last either concluded or undone. A container
//! is replaced by a new one, and the old one stays until the conclusion. Whatever uses a volume
//! is stopped while that is written.

mod checks;
mod commit;
mod conclude;
mod differences;
mod existence;
mod merge;
mod prepare;
pub(crate) mod saved_merge;
pub(crate) mod staged;
mod undo;
