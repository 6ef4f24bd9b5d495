//! Keeping git and jj repositories whole when they are saved and restored as files.

mod changed;
mod drift;
pub(crate) mod jj;
mod layout;
pub(crate) mod processes;
mod transient;
mod worktrees;

pub(crate) use changed::changed_repositories;
pub(crate) use drift::{Drift, Drifted, drift_of};
pub(crate) use layout::{TABLE_LIST, is_jj_directory, is_repository, refuse_part};
pub use transient::without_transient_files;
pub(crate) use transient::{is_transient_entry, snapshot_to_write_out};
pub(crate) use worktrees::Worktrees;
