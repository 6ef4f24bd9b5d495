//! Makes what a program does to your project reversible.
//!
//! A [`SandboxFactory`] makes a [`Plan`]: one sandbox for each [`Resource`] of a piece of
//! work. The plan's [`CheckpointManager`] saves states and goes back to them. In the end
//! the plan is applied to the originals, as one unit, or discarded.
//!
//! ```
//! use retake::{ApplyOptions, CheckpointOptions, Command, PlanRequest, RollbackOptions, SandboxFactory};
//!
//! # #[cfg(not(feature = "fs"))] fn main() {}
//! # #[cfg(feature = "fs")]
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let factory = SandboxFactory::open(home.path()).await?;
//! let plan = factory.create_plan(PlanRequest::new([retake::detect(&project).await?])).await?;
//! let checkpoints = plan.checkpoints();
//!
//! plan.run(Command::new("touch").arg("kept")).await?;
//! let good = checkpoints.create_checkpoint(CheckpointOptions::labelled("good")).await?;
//! plan.run(Command::new("rm").arg("kept")).await?;
//! checkpoints.rollback_to(&good.id, RollbackOptions::default()).await?;
//!
//! plan.apply(ApplyOptions::default()).await?;
//! assert!(project.path().join("kept").exists());
//! # Ok(())
//! # }
//! ```
//!
//! Plans live on disk, so any later process can open one, and dropping a handle discards
//! nothing. Every call needs a tokio runtime with its I/O and time drivers. An operation
//! that has begun to write goes on to its end even if its future is dropped; a
//! [`Cancellation`] stops it.
//!
//! The library never prints, prompts or reads a config file.

// The modules form layers. Each uses only those that are listed before it:
//
// blocking, mask, kinds, registry, keeper   small tools, and the backends of this build
// model                                     the values that callers pass in and get back
// catalog, home, info, context              what is stored, and what a factory's handles share
// session                                   one open plan
// journal                                   writing all or nothing, and recovery
// operations, upkeep                        apply, rollback and the others; retention
// sharing                                   push, pull, and the upkeep of remotes
// handle, run                               running an operation; running a command
// api                                       the factory, and the public handles on a plan

mod api;
mod blocking;
mod catalog;
mod context;
#[cfg(test)]
mod fixtures;
mod handle;
mod home;
mod info;
mod journal;
mod keeper;
mod kinds;
mod mask;
mod model;
mod operations;
mod registry;
mod run;
mod session;
#[cfg(feature = "remote")]
mod sharing;
mod upkeep;

pub use api::{Cancellation, CheckpointManager, Database, FactoryBuilder, Plan, SandboxFactory};
#[doc(hidden)]
pub use blocking::dedicate_this_thread;
pub use info::{PlanInfo, SandboxInfo};
#[doc(hidden)]
pub use keeper::Role;
#[doc(hidden)]
pub use kinds::{kind_of, kinds};
#[doc(hidden)]
pub use mask::mask_secrets;
pub use model::{
    ApplyOptions, ChangeCounts, Checkpoint, CheckpointOptions, CheckpointedSandbox, Confirmation,
    DiffOptions, ForkOptions, Hunk, Line, Network, Outcome, Outside, Parts, PlanRequest, Policy,
    ResourcePath, ResourceRequest, Reversal, RevertOptions, RollbackOptions, Row, Span,
    Surroundings, Trigger, UpdateOptions, WriteOptions, detect, parse_resource,
};
#[doc(hidden)]
pub use model::{Division, MOVED_RESOURCES_KEY, Share};
#[doc(hidden)]
pub use operations::require_no_markers;
pub use operations::{Entry, PlanDiff, Version};
pub use registry::PassedOver;
pub use retake_confine::StartedContainer;
#[doc(hidden)]
pub use retake_os::open_files::raise_open_file_limit;
pub use retake_sandbox_core::{
    Cell, Change, ChangeKind, CheckpointId, Conflict, Error, ErrorKind, Location, Patch, Phase,
    PlanId, PlanStatus, Prefer, Progress, Resource, ResourceType, Result, RowCounts, Rows, Rules,
    SUPPORT_TABLE, SandboxStrategy, Secret, Side, Support, Value, Watch,
};
pub use retake_tree_store::LineCounts;
#[doc(hidden)]
pub use retake_tree_store::{ThreeWay, with_markers};
pub use run::{Bisection, Command, Finished, Running, probe_confinement};
pub use session::{Port, ProcessInfo};
#[cfg(feature = "remote")]
#[doc(hidden)]
pub use sharing::PushStatus;
#[cfg(feature = "remote")]
pub use sharing::{
    PullOptions, Pushed, Remote, RemoteCollected, RemoteDamage, RemoteGcOptions, RemotePlan,
    RemoteVerification,
};
pub use upkeep::{Collected, Damage, GcOptions, Repaired, Verification};

/// What it takes to write a strategy of your own. Register it with
/// [`FactoryBuilder::backend`].
pub mod backend {
    pub use retake_sandbox_core::{
        Backend, Capabilities, Committed, ContentId, Diff, Difference, Goal, Mount, Overlay,
        Prepared, Sandbox, SandboxRecord, SandboxRequest, SavedState, Transition, async_trait,
    };
}
