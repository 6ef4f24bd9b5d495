//! Looking at a project, and proposing a `retake.toml` for it.

mod compose_file;
mod databases;
mod proposal;
mod survey;

pub use proposal::{Proposal, ProposedResource};
pub use survey::propose;
