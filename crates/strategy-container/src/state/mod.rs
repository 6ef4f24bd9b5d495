//! Saving a container or a volume as a state, and telling it from another of the same name.

pub(crate) mod description;
mod fetch;
mod identity;
mod read;
mod save;
pub(crate) mod size;
