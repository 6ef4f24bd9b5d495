//! Keeps content and plans' histories on object storage, encrypted.
//!
//! A remote is a set of files that are written once, each under a new random name. Nothing is ever
//! overwritten, so it needs no conditional writes. `docs/store-format.md` has the format.
//!
//! Every call blocks. The crate serves the `retake` library, and is not a stable interface.

// The modules form layers. Each group uses only the groups above it.

// Reaching the storage.
mod address;
mod bucket;
mod failure;
mod s3;

// Encryption.
mod connection;
mod keys;
mod seal;

// The kinds of file.
mod bundle;
mod claim;
mod inventory;
mod manifest;

// The operations.
mod collect;
mod fetch;
mod push;
mod verify;
mod walk;

pub use address::Address;
pub use collect::Collection;
pub use connection::{Access, Connection};
pub use keys::Encryption;
pub use manifest::{Listed, Manifest, Version, is_id};
pub use push::{Outgoing, Sent};
pub use verify::Findings;
