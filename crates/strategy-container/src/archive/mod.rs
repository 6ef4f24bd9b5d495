//! Tar archives: the only form in which the engine gives out and takes in files.

pub(crate) mod cost;
mod entries;
pub(crate) mod read;
pub(crate) mod write;
