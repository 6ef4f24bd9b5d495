//! Making containers and images on the engine, and writing trees into containers and volumes.

pub(crate) mod clone;
mod files;
mod networks;
pub(crate) mod spec;
mod stand_in_image;
