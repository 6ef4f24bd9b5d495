//! Saving a container or a volume as a state, and telling it from another of the same name.

pub(crate) mod description;
mod fetch;
pub(crate) mod fingerprint;
mod identity;
mod read;
mod save;
pub(crate) mod size;
pub(crate) mod unchanged;
