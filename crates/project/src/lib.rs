//! What retake's front ends share: config, finding the current plan, hooks, turns and JSON replies.
//!
//! A front end opens a [`ProjectContext`], and asks it for the plan of the current directory, or for
//! the request that config and its own arguments amount to. This crate never prints or prompts. It
//! returns values, and hands the sentences that a user should read to [`OpenOptions::on_notice`].

// The modules form layers. Each group uses only itself and the groups above it.

// Small helpers.
mod error;
mod metadata;
mod notices;
mod root;
pub mod shell;
mod surroundings;

// Files and values, with no factory at hand.
pub mod agents;
pub mod config;
mod paths;
mod patterns;
mod policy;
mod selected;
mod workplace;

// Turns, and the JSON of every reply.
pub mod history;
pub mod replies;

// Work on plans.
mod context;
pub mod doctor;
mod follow_config;
mod in_place_plan;
mod lookup;
mod recording;
#[cfg(feature = "remote")]
mod remotes;
mod request;

// Checkpoints around an agent's steps, and setting a project up.
pub mod hooks;
pub mod init;

pub use context::{KEEPER_ARGUMENT, OpenOptions, ProjectContext, run_retention};
pub use error::invalid_input;
pub use in_place_plan::FoundOrMade;
pub use notices::NoticeLog;
pub use paths::resolve_paths;
pub use patterns::Patterns;
pub use recording::step_label;
#[cfg(feature = "remote")]
pub use remotes::{RemoteOptions, run_push};
pub use request::{PlanOptions, apply_chosen_strategies, parse_strategy};
pub use root::{find_checkout, project_root};
pub use selected::SelectedPlan;
pub use surroundings::SurroundingsOptions;
