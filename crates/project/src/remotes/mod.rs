//! Remotes: finding the one that the user means, pulling under config, and pushing after a turn.

mod background;
mod choice;
mod mending;

pub use background::run_push;
pub use choice::RemoteOptions;
