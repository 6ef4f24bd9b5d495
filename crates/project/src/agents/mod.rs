//! What is known of each coding agent: its settings file, the events that it sends to a hook, and
//! the answers that it reads. Nothing here touches a plan; [`crate::hooks`] does.

mod agent;
pub(crate) mod answer;
pub(crate) mod command;
mod event;
mod fields;
mod json_stream;
mod moment;
mod obstacles;
mod plugin;
mod settings;
mod settings_file;

pub use agent::{Agent, HookPoint};
pub(crate) use agent::{EXCLUDE_FILE, exclusion_comment};
pub use event::Event;
pub(crate) use event::to_label;
pub(crate) use fields::MAX_PATCHED_FILES;
pub(crate) use moment::Moment;
pub(crate) use obstacles::find_obstacle;
pub(crate) use settings_file::{SettingsFile, replace_atomically};
