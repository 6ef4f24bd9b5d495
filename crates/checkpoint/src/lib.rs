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

mod brief;
mod cancellation;
mod catalog;
mod checkpoint;
mod command;
mod confinement;
mod confirmation;
mod context;
mod database;
mod diff;
mod factory;
mod info;
mod keeper;
mod kinds;
mod lock;
mod manager;
mod mask;
mod moved;
mod operations;
mod options;
mod ownership;
mod plan;
mod registry;
mod request;
mod resolve;
mod resource;
mod running;
mod secrets;
mod session;
mod upkeep;

#[doc(hidden)]
pub use brief::dedicate_this_thread;
pub use cancellation::Cancellation;
pub use checkpoint::{ChangeCounts, Checkpoint, CheckpointedSandbox, Trigger};
pub use command::Command;
pub use confinement::probe_confinement;
pub use confirmation::Confirmation;
pub use database::Database;
pub use diff::PlanDiff;
pub use factory::{FactoryBuilder, SandboxFactory};
pub use info::{PassedOver, PlanInfo, SandboxInfo};
#[doc(hidden)]
pub use keeper::Role;
#[doc(hidden)]
pub use kinds::{kind_of, kinds};
pub use manager::CheckpointManager;
#[doc(hidden)]
pub use mask::mask_secrets;
pub use options::{
    ApplyOptions, CheckpointOptions, DiffOptions, ForkOptions, Outcome, ResourcePath,
    RollbackOptions, WriteOptions,
};
pub use plan::Plan;
pub use request::{PlanRequest, ResourceRequest};
pub use resource::{detect, parse_resource};
#[doc(hidden)]
pub use retake_os::open_files::raise_open_file_limit;
pub use retake_sandbox_core::{
    Change, ChangeKind, CheckpointId, Conflict, Error, ErrorKind, Location, Patch, Phase, PlanId,
    PlanStatus, Prefer, Progress, Resource, ResourceType, Result, RowCounts, Rows, Rules,
    SUPPORT_TABLE, SandboxStrategy, Secret, Side, Support, Value, Watch,
};
pub use running::{Finished, Running};
pub use upkeep::{Collected, Damage, GcOptions, Policy, Verification};

/// What it takes to write a strategy of your own. Register it with
/// [`FactoryBuilder::backend`].
pub mod backend {
    pub use retake_sandbox_core::{
        Backend, Capabilities, Committed, ContentId, Diff, Difference, Goal, Mount, Overlay,
        Prepared, Sandbox, SandboxRecord, SandboxRequest, SavedState, Transition, async_trait,
    };
}
