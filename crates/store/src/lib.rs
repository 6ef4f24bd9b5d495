//! Content-addressed storage: BLAKE3 ids, zstd, append-only packs and an index.
//!
//! It defines how files and trees are stored, and finds what is no longer needed. Reading and
//! writing a user's directories is the job of `retake-tree-store`.
//!
//! The crate serves retake's other crates, and is not a stable interface.

mod batch;
mod chunks;
mod compact;
pub mod content;
pub mod database;
mod decoded;
mod edit;
pub mod fault;
mod files;
mod gc_roots;
mod graph;
mod index;
mod memo;
mod notes;
pub mod object;
mod operation;
mod pack;
mod packed;
mod rebuild;
mod recover;
mod reflink;
mod scratch;
mod snapshot;
mod store;
mod stream;
mod threads;
pub mod tree;

pub use batch::{Batch, Epoch};
pub use chunks::{ChunkReader, Position, Splice};
pub use edit::Edits;
pub use files::{
    create_durable_directory, create_private_directory, entries_of, random, remove_entry,
    remove_tree, sync_directory,
};
pub use gc_roots::GcRoots;
pub use graph::{Graph, Kind as ObjectKind, Reach, children_of};
pub use notes::{clear_unfinished_notes, read_note, replace_file, require_note, write_note};
pub use operation::{as_operation, is_stop_due, stopped_by};
pub use packed::{Located, Packed};
pub use scratch::Scratch;
pub use snapshot::{Links, Snapshot, state_of};
pub use store::{Settings, Store};
pub use stream::{ContentReader, ContentWriter, Cut};
pub use threads::{blocking, joined, lock, with_readers};

/// How deep directories may be nested.
pub const MAX_DEPTH: usize = 1024;
