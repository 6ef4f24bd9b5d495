//! The vocabulary of retake, and the two traits that a backend implements.
//!
//! This crate does no I/O. Programs use it through the `retake` crate; start at
//! [`Backend`] to add a strategy.

mod backend;
mod change;
mod choice;
mod error;
mod id;
mod kind;
mod mount;
mod named;
mod new_original;
pub mod paths;
mod progress;
mod record;
mod redirect;
mod resource;
mod saved_merge;
mod secret;
mod service;
mod sql;
mod state;
mod status;
mod strategy;
mod table;
pub mod text;
mod transition;

pub use async_trait::async_trait;
pub use backend::{Backend, Capabilities, Sandbox};
pub use change::{
    Cell, Change, ChangeKind, ChangedRow, Conflict, Diff, Difference, Patch, RowCounts, TreePair,
};
pub use choice::{Answer, Choice, Choices, ConflictSides, ConflictTexts};
pub use error::{Error, ErrorKind, IoContext, Result};
pub use id::{CheckpointId, ContentId, PlanId};
pub use kind::{LocationForm, ResourceKind, Variable, WriteRank};
pub use mount::{Mount, Overlay};
pub use new_original::{MovedDirectory, NewOriginal};
pub use progress::{Phase, Progress};
pub use record::{ProtectedFile, SandboxRecord, SandboxRequest};
pub use redirect::Redirect;
pub use resource::{Location, Resource, Rules, Watch};
pub use saved_merge::{Extent, MergedState, Portion, SavedMerge};
pub use secret::{Secret, Url};
pub use service::{
    DataDirectory, NetworkHold, ReadFile, ServerAccess, ServiceEngine, ServicePort, ServiceServer,
    Survey,
};
pub use sql::{Rows, Value};
pub use state::SavedState;
pub use status::PlanStatus;
pub use strategy::SandboxStrategy;
pub use table::{ResourceType, SUPPORT_TABLE, Support};
pub use transition::{Committed, Goal, MergeKind, Prefer, Prepared, Side, Transition};
