//! File trees as values (diff, merge) and on disk (scan, write, watch).
//!
//! | Part | Modules |
//! |---|---|
//! | Which paths count | `rules`, `derived`, `selection`, `patterns` |
//! | Trees as values | `diff`, `merge`, `lines` |
//! | Trees on disk | `scan`, `write`, `watch`, `entries`, `own_names` |
//! | Git and jj repositories in a tree | `repositories`, `git` |
//! | The sandbox that directory strategies share | `sandbox` |
//!
//! A strategy implements [`DirectoryStrategy`] to make and remove its directory, and
//! [`DirectoryBackend`] does the rest.
//!
//! The crate serves retake's other crates, and is not a stable interface.

mod derived;
mod diff;
mod entries;
#[cfg(test)]
mod fixture;
#[cfg(feature = "testing")]
pub mod fuzz;
mod git;
mod lines;
mod merge;
mod own_names;
mod patterns;
mod raw_path;
mod repositories;
mod rules;
mod sandbox;
mod scan;
mod selection;
mod watch;
mod write;

pub use derived::Derived;
pub use diff::{Differ, kind_of, patch::unified, runs_code};
pub use entries::{is_directory, open_root};
pub use git::GitState;
pub use lines::read_text;
pub use merge::{GitMerge, Merger, ThreeWay, Versions, choose, merge_text};
use own_names::belongs_to_a_sandbox;
pub use own_names::{STATE_DIRECTORY_PREFIX, WORKTREE_PREFIX, temporary_name};
pub use patterns::{Presence, presence};
pub use repositories::without_transient_files;
pub use retake_store::Edits;
pub use rules::Coverage;
pub use sandbox::{
    DirectoryBackend, DirectoryStrategy, Fill, Identity, KINDS, Merged, Part, Site, States,
    Uncovered, Whereabouts, is_missing, resembles, uncovered,
};
pub use scan::{
    Omissions, Scanned, Trust,
    cache::{forget_directory, is_useful_cache},
    scan,
};
pub use selection::Selection;
pub use watch::{Watching, serve_stdin as serve_watcher};
pub use write::{Judge, Origin, Rewrite, Role, Root, populate, refuse_open_databases};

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
