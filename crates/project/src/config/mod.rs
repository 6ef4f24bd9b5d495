//! Settings from the user's config file, the project's `retake.toml` and `RETAKE_*` variables, in
//! that order. A later source replaces a key of an earlier one.

mod environment;
mod file;
mod load;
mod settings;
mod values;
mod variables;

pub(crate) use environment::{password_from, project_variable};
#[cfg(feature = "remote")]
pub(crate) use file::decode_text;
pub(crate) use file::read_text;
pub(crate) use settings::RememberedRetention;
pub use settings::{Config, ConfiguredResource, Login, RemoteSettings};
pub(crate) use values::{parse_built_in, set_retention};
pub(crate) use variables::{Variables, merge_variables, process_variable};
