//! The types that a program holds. Each method hands its work to the layers below.

mod cancellation;
mod database;
mod factory;
mod manager;
mod plan;
#[cfg(feature = "remote")]
mod remotes;

pub use cancellation::Cancellation;
pub use database::Database;
pub use factory::{FactoryBuilder, SandboxFactory};
pub use manager::CheckpointManager;
pub use plan::Plan;
