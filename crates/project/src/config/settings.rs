//! The settings, whichever source they come from.

use std::{collections::BTreeMap, path::PathBuf};

use retake::{Policy, Rules, SandboxStrategy, Secret};
use serde::{Deserialize, Serialize};

use crate::surroundings::SurroundingsOptions;

/// The settings in force.
#[derive(Debug, Default)]
pub struct Config {
    /// The directory of the project's `retake.toml`, if there is one.
    pub directory: Option<PathBuf>,
    /// The strategy for the resources that it serves, unless they name their own.
    pub strategy: Option<SandboxStrategy>,
    /// Which paths are saved.
    pub rules: Rules,
    /// What commands meet beyond the resources.
    pub surroundings: SurroundingsOptions,
    /// How much is kept, and whether a watcher runs.
    pub policy: Policy,
    /// Whether the hook leaves the text of prompts out of checkpoints.
    pub omits_prompts: bool,
    /// Where plans are pushed to, and how.
    pub remote: RemoteSettings,
    /// The `[[resource]]` tables.
    pub resources: Vec<ConfiguredResource>,
    /// What a plan that is made under this config remembers of it.
    pub(crate) retention: RememberedRetention,
}

/// The `[remote]` table.
#[derive(Debug, Default)]
pub struct RemoteSettings {
    /// The default remote.
    pub url: Option<String>,
    /// Where a relative path in `url` starts, if not at the current directory.
    pub url_directory: Option<PathBuf>,
    /// Whether `url` is from the project's file, and so need not be the user's own choice.
    pub is_url_of_project: bool,
    /// Whether the hook pushes the project after each turn.
    pub pushes_turns: bool,
    /// The file that has the password.
    pub key_file: Option<PathBuf>,
    /// Whether encryption is switched off.
    pub is_unencrypted: bool,
}

/// One `[[resource]]` table.
#[derive(Debug, Default)]
pub struct ConfiguredResource {
    /// The resource as on the command line. A path is relative to the config file.
    pub spec: String,
    /// The file and line, for errors.
    pub origin: String,
    /// The name, if it is not to be taken from the location.
    pub name: Option<String>,
    /// The strategy for this resource alone.
    pub strategy: Option<SandboxStrategy>,
    /// The variables that give a command the location of the sandbox.
    pub env: Vec<String>,
    /// The variable that has the password for its URL.
    pub password_env: Option<String>,
    /// For a compose project: how to log in to the database server of a service, by its name.
    pub logins: BTreeMap<String, Login>,
}

/// How to log in to the database server of a service.
#[derive(Debug)]
pub enum Login {
    /// `USER:PASSWORD`.
    Given(Secret),
    /// With the password from a variable.
    FromVariable {
        /// The user's name.
        user: String,
        /// The variable's name.
        password_env: String,
    },
}

/// The keys of `[retention]` that one source sets, each with its value as text.
pub(crate) type RetentionValues = BTreeMap<String, String>;

/// The retention settings that a plan last saw, kept in its metadata.
///
/// When retention runs, the plan's project may be away, as on an unmounted disk, and the variables
/// may be another project's. Remembered settings only ever make a plan keep more.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RememberedRetention {
    /// From the project's `retake.toml`.
    pub(crate) file: RetentionValues,
    /// From `RETAKE_RETENTION_*`.
    pub(crate) variables: RetentionValues,
}
