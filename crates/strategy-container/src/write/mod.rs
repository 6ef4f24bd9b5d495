//! Making containers and images on the engine, and writing trees into containers and volumes.

mod files;
pub(crate) mod spec;
mod stand_in_image;
