//! Checkpoints around each step of a coding agent: installing the hook, and handling its calls.

mod call;
mod checkouts;
mod deferred_notices;
mod install;
mod settings_location;

pub use call::{HandledCall, HookCall, handle};
pub use install::{EditedSettings, Installed, install, uninstall};
