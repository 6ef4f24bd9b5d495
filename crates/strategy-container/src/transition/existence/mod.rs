//! Transitions of an in-place plan from or to a state in which the original does not exist.
//!
//! The tree of such an absent state holds only the volumes that a removed container has left
//! behind.

mod commit;
mod prepare;
mod volumes;

pub(super) use prepare::involves_absence;
