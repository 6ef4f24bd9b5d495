//! File trees as values (diff, merge) and on disk (scan, write, watch).
//!
//! | Part | Modules |
//! |---|---|
//! | Which paths count | `rules`, `derived`, `selection`, `patterns` |
//! | Trees as values | `diff`, `merge`, `lines` |
//! | Trees on disk | `scan`, `write`, `watch`, `entries`, `own_names` |
//! | Git and jj repositories in a tree | `repositories` |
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
pub use diff::{
    Differ, RepositoryDiff, kind_of,
    patch::{patch, unified},
    runs_code,
    stats::{
        FileVersions, LineCounts, LoneFile, Renamed, count_lines, describe_change, find_renames,
    },
};
pub use entries::{is_directory, open_root, read_attributes};
pub use lines::read_text;
pub use merge::{
    GitMerge, Merger, RepositoryMerge, ThreeWay, Versions, first_marker, merge_text, with_markers,
};
use own_names::belongs_to_a_sandbox;
pub use own_names::{STATE_DIRECTORY_PREFIX, WORKTREE_PREFIX, is_temporary_name, temporary_name};
pub use patterns::{Presence, presence};
pub use repositories::without_transient_files;
pub use rules::{CACHE_TAG, Coverage};
pub use sandbox::{
    CommitRequest, DirectoryBackend, DirectoryContext, DirectoryStrategy, GitState, Identity,
    KINDS, LinkOut, Merged, Part, Spares, States, Uncovered, Whereabouts, is_missing,
    links_leading_out, resembles, uncovered, unique_name, with_hidden_paths,
};
pub use scan::{
    Omissions, Scanned, Trust,
    cache::{Stamp, forget_directory, is_useful_cache},
    leaf::save_leaf,
    scan,
};
pub use selection::Selection;
pub use watch::{Watching, serve_stdin as serve_watcher};
pub use write::{
    BuildRole, BuildRoleOf, DatabaseFile, Duplication, Origin, Rewrite, Root, duplicate_cache,
    populate, refuse_open_databases,
};
