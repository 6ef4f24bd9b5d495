//! Checkpoints around each step of a coding agent: installing the hook, and handling its calls.

mod activity;
mod attribution;
mod call;
mod checkouts;
mod deferred_notices;
mod git_exclude;
mod install;
mod saving;
mod settings_location;
mod state;
mod tracking;

pub use call::{HandledCall, HookCall, handle};
pub use install::{EditedSettings, Installed, install, uninstall};
pub use state::{HookState, states};
