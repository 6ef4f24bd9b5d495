//! Putting snapshots on disk.
//!
//! Everything is done relative to directory descriptors, so no symlink is followed. An
//! existing file is written to only if it has one name, so no hard link is written through.

mod as_written;
mod attributes;
mod build;
mod check;
mod clone;
mod foreign;
mod in_place;
mod inherit;
mod losses;
mod method;
mod names;
mod plan;
mod rescue;
mod rewrite;
mod swap;
mod sync;
mod times;

pub use build::{Origin, populate};
pub use check::refuse_open_databases;
pub(crate) use foreign::spare_foreign_directories;
pub use rewrite::{Rewrite, Root};
pub use times::{Judge, Role};

const TEMPORARY_PREFIX: &str = ".retake-tmp-";

/// The name under which entry `number` of the rewrite `tag` waits beside its place.
pub fn temporary_name(tag: u64, number: usize) -> Vec<u8> {
    format!("{TEMPORARY_PREFIX}{tag:016x}-{number}").into_bytes()
}

/// A second name for entry `number`, for a filesystem that cannot exchange two names at once.
fn spare_name(tag: u64, number: usize) -> Vec<u8> {
    format!("{TEMPORARY_PREFIX}{tag:016x}-0{number}").into_bytes()
}

/// Whether `name` was made by [`temporary_name`]. Scans pass over these.
pub(crate) fn is_temporary_name(name: &[u8]) -> bool {
    name.strip_prefix(TEMPORARY_PREFIX.as_bytes())
        .and_then(|rest| rest.split_at_checked(16))
        .is_some_and(|(tag, rest)| match rest {
            [b'-', number @ ..] => {
                tag.iter().all(u8::is_ascii_hexdigit) && number.iter().all(u8::is_ascii_digit)
            }
            _ => false,
        })
}
