//! File trees as values (diff, merge) and on disk (scan, write, watch).
//!
//! This is the one copy of a directory sandbox's logic. A strategy implements
//! [`DirectoryStrategy`] to populate and destroy, and [`DirectoryBackend`] does the rest.
//!
//! The crate serves retake's other crates, and is not a stable interface.

mod backend;
mod derived;
mod diff;
mod entries;
#[cfg(feature = "testing")]
pub mod fuzz;
mod git;
mod identity;
mod kinds;
mod lines;
mod merge;
mod missing_root;
mod patch;
mod patterns;
mod protected;
mod raw_path;
mod repositories;
mod rules;
mod sandbox;
mod scan;
mod selection;
mod site;
mod states;
mod transition;
mod uncovered;
mod watch;
mod write;

use std::{os::unix::ffi::OsStrExt, path::Path};

pub use backend::{DirectoryBackend, DirectoryStrategy, Part, is_directory};
pub use derived::Derived;
pub use diff::{Differ, kind_of, runs_code};
pub use entries::open_root;
pub use git::GitState;
pub use identity::{Identity, Whereabouts, resembles};
pub use kinds::KINDS;
pub use lines::read_text;
pub use merge::{GitMerge, Merger, Versions, choose, merge_text};
pub use missing_root::is_missing;
pub use patch::unified;
pub use patterns::{Presence, presence};
pub use repositories::without_transient_files;
pub use retake_store::Edits;
pub use rules::Coverage;
pub use scan::{
    Omissions, Scanned, Trust,
    cache::{forget_directory, is_useful_cache},
    scan,
};
pub use selection::Selection;
pub use site::{Fill, Site};
pub use states::{Merged, States};
pub use uncovered::{Uncovered, uncovered};
pub use watch::{Watching, serve_stdin as serve_watcher};
pub use write::{
    Judge, Origin, Rewrite, Role, Root, populate, refuse_open_databases, temporary_name,
};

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

// TEMPORARY
pub use retake_store::{
    Batch, ContentReader, ContentWriter, Cut, GcRoots as Held, Graph, Links, MAX_DEPTH, Reach,
    Scratch, Settings, Snapshot, Store, blocking, clear_unfinished_notes, create_durable_directory,
    create_private_directory, database, fault, joined, lock, read_note, remove_tree, replace_file,
    require_note, tree, write_note,
};
#[doc(hidden)]
pub mod sys {
    pub use crate::open_root;
    pub use retake_os::{
        background::detach,
        clock::now,
        data::clone_file,
        fs::{join, list, open_beneath, open_directory, stat, unnamed_file},
        open_files::*,
        user::{is_root, may_own},
    };
    pub use retake_store::{random, sync_directory};
}
