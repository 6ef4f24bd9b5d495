//! The values that callers pass in and get back.

mod bases;
mod checkpoint;
mod confirmation;
mod options;
mod parts;
mod policy;
mod request;
mod resource;
mod reversal;
mod share;
mod surroundings;

pub(crate) use bases::{OriginalsBase, ParentBase};
pub(crate) use checkpoint::snapshots_in;
pub use checkpoint::{ChangeCounts, Checkpoint, CheckpointedSandbox, Trigger};
pub use confirmation::Confirmation;
pub(crate) use options::MergeInputs;
pub use options::{
    ApplyOptions, CheckpointOptions, DiffOptions, ForkOptions, Outcome, ResourcePath,
    RollbackOptions, UpdateOptions, WriteOptions,
};
pub(crate) use parts::without_hunks;
pub use parts::{Hunk, Line, Parts, Row};
pub use policy::Policy;
pub(crate) use policy::is_recent;
#[cfg(feature = "remote")]
pub(crate) use request::check_resource;
pub use request::{MOVED_RESOURCES_KEY, PlanRequest, ResourceRequest};
pub(crate) use request::{check_label, check_pair, encloses, location_variable};
pub(crate) use resource::verify_resource;
pub use resource::{detect, parse_resource};
pub use reversal::{Reversal, RevertOptions, Span};
pub use share::{Division, Share};
pub use surroundings::{Network, Outside, Surroundings};
