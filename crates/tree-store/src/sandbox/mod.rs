//! The backend and the sandbox that all directory strategies share.
//!
//! From the bottom up: a [`DirectoryContext`] is one sandbox's paths and record, and a [`DirectoryStrategy`] is
//! what differs between strategies. [`States`] compares and merges saved states, and `transition`
//! writes the result to disk. `opened` and `lifecycle` implement the traits of `sandbox-core`.

mod backend;
mod context;
mod git;
mod hidden;
mod identity;
mod in_use;
mod kinds;
mod lifecycle;
mod links_out;
mod missing_root;
mod native_snapshot;
mod new_original;
mod opened;
mod protected;
mod saved_merge;
mod spare;
mod states;
mod strategy;
mod transition;
mod uncovered;

pub use backend::DirectoryBackend;
pub use context::{DirectoryContext, unique_name};
pub use git::{CommitRequest, GitState};
pub use hidden::with_hidden_paths;
pub use identity::{Identity, Whereabouts, resembles};
pub use kinds::KINDS;
pub use links_out::{LinkOut, links_leading_out};
pub use missing_root::is_missing;
pub use spare::Spares;
pub use states::{Merged, States};
pub use strategy::{DirectoryStrategy, Part};
pub use uncovered::{Uncovered, uncovered};
