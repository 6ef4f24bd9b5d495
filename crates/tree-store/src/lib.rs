//! Stored content, and file trees as values: scan, restore, diff and three-way merge.
//!
//! This is the one copy of a directory sandbox's logic. A strategy implements
//! [`DirectoryStrategy`] to populate and destroy, and [`DirectoryBackend`] does the rest.
//!
//! The crate serves retake's other crates, and is not a stable interface.

mod backend;
mod content;
pub mod database;
mod derived;
mod diff;
mod edit;
pub mod fault;
#[cfg(feature = "testing")]
pub mod fuzz;
mod git;
mod identity;
mod interrupt;
mod kinds;
mod lines;
mod merge;
mod missing_root;
mod note_file;
mod patch;
mod patterns;
mod protected;
mod repositories;
mod rules;
mod sandbox;
mod scan;
mod selection;
mod site;
mod snapshot;
mod states;
mod store;
mod stream;
pub mod sys;
mod transition;
pub mod tree;
mod uncovered;
mod watch;
mod write;

use std::{os::unix::ffi::OsStrExt, path::Path};

pub use backend::{DirectoryBackend, DirectoryStrategy, Part, is_directory};
pub use derived::Derived;
pub use diff::{Differ, kind_of, runs_code};
pub use edit::Edits;
pub use git::GitState;
pub use identity::{Identity, Whereabouts, resembles};
pub use interrupt::{Interrupt, Stretch};
pub use kinds::KINDS;
pub use lines::read_text;
pub use merge::{GitMerge, Merger, Versions, choose, merge_text};
pub use missing_root::is_missing;
pub use note_file::{
    clear_unfinished_notes, create_durable_directory, read_note, replace_file, require_note,
    write_note,
};
pub use patch::unified;
pub use patterns::{Presence, presence};
pub use rules::Coverage;
pub use scan::{Omissions, Scanned, Trust, scan};
pub use selection::Selection;
pub use site::{Fill, Site};
pub use snapshot::{Links, Snapshot};
pub use states::{Merged, States};
pub use store::{
    Batch, Graph, Held, Reach, Scratch, Settings, Store, blocking, create_private_directory,
    joined, lock,
};
pub use stream::{ContentReader, ContentWriter, Cut};
pub use uncovered::{Uncovered, uncovered};
pub use watch::{Watching, serve_stdin as serve_watcher};
pub use write::{
    Judge, Origin, Rewrite, Role, Root, populate, refuse_open_databases, remove_tree,
    temporary_name,
};

/// How deep directories may be nested.
pub const MAX_DEPTH: usize = 1024;

/// Starts the name of a directory that holds a sandbox outside `$RETAKE_HOME`. No scan
/// enters one.
pub const STATE_DIRECTORY_PREFIX: &str = ".retake-sandbox-";

/// Starts the name of a sandbox's registration in a repository's `worktrees`, and of its
/// branch. Scans leave both out, so no rollback of that repository can break the sandbox.
pub const WORKTREE_PREFIX: &str = "retake-sandbox-";

/// Whether `path` is one of the things that sandboxes keep outside `$RETAKE_HOME`.
fn belongs_to_a_sandbox(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_in_git = || {
        path.parent()
            .is_some_and(|parent| parent.ends_with("worktrees") || parent.ends_with("refs/heads"))
    };
    name.starts_with(STATE_DIRECTORY_PREFIX.as_bytes())
        || (name.starts_with(WORKTREE_PREFIX.as_bytes()) && is_in_git())
}
