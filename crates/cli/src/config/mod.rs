//! Settings from `retake.toml`, the user's config and `RETAKE_*` variables.

mod policy;
mod project;
mod source;

use std::{collections::BTreeMap, env, path::PathBuf, str::FromStr, time::Duration};

pub(crate) use policy::{Remembered, policy_of};
pub(crate) use project::{find_checkout, find_project, is_vast, project_root};
use retake::{Error, Policy, Result, Rules, SandboxStrategy, Watch};
use retake_sandbox_core::text;
use source::Source;

use crate::failure::invalid;

const PROJECT_FILE: &str = "retake.toml";
const PROJECT_TABLES: [&str; 3] = ["sandbox", "resource", "retention"];
const RETENTION_KEYS: [&str; 3] = ["checkpoints", "closed_days", "budget"];

/// The settings in force. A later source replaces a key of an earlier one.
#[derive(Default)]
pub(crate) struct Config {
    /// The directory of the project's `retake.toml`.
    pub(crate) project: Option<PathBuf>,
    /// For the resources that support it.
    pub(crate) strategy: Option<SandboxStrategy>,
    pub(crate) rules: Rules,
    pub(crate) policy: Policy,
    pub(crate) resources: Vec<ConfiguredResource>,
    pub(crate) remembered: Remembered,
    /// The retention keys of the source that is being read.
    retention: BTreeMap<String, String>,
}

#[derive(Default)]
pub(crate) struct ConfiguredResource {
    /// As on the command line, relative to the file.
    pub(crate) spec: String,
    /// The file and line, for errors.
    pub(crate) origin: String,
    pub(crate) name: Option<String>,
    pub(crate) strategy: Option<SandboxStrategy>,
    pub(crate) env: Vec<String>,
}

impl Config {
    pub(crate) fn load(project: Option<PathBuf>) -> Result<Self> {
        let mut config = Self::load_files(project)?;
        config.merge_variables()?;
        config.remembered.variables = std::mem::take(&mut config.retention);
        Ok(config)
    }

    fn load_files(project: Option<PathBuf>) -> Result<Self> {
        let mut config = Self::default();
        let base =
            env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let base = base.or_else(|| Some(env::home_dir()?.join(".config")));
        if let Some(path) =
            base.map(|base| base.join("retake/config.toml")).filter(|path| path.exists())
        {
            Source::read(path)?.merge_into(&mut config, &["sandbox", "retention"])?;
        }
        config.retention.clear();
        if let Some(directory) = &project {
            Source::read(directory.join(PROJECT_FILE))?.merge_into(&mut config, &PROJECT_TABLES)?;
        }
        (config.project, config.remembered.file) = (project, std::mem::take(&mut config.retention));
        Ok(config)
    }

    #[cfg(feature = "testing")]
    pub(crate) fn parse(bytes: &[u8]) -> Result<()> {
        Source::decode(PROJECT_FILE.into(), bytes)?
            .merge_into(&mut Self::default(), &PROJECT_TABLES)
    }

    fn merge_variables(&mut self) -> Result<()> {
        for key in ["strategy", "exclude", "include", "derived", "watch"] {
            let name = format!("RETAKE_SANDBOX_{}", key.to_uppercase());
            let Some(value) = env::var_os(&name).filter(|value| !value.is_empty()) else {
                continue;
            };
            let value = value.to_string_lossy();
            let list = || value.split(',').map(|pattern| pattern.trim().to_owned()).collect();
            match key {
                "exclude" => self.rules.exclude = list(),
                "include" => self.rules.include = list(),
                "derived" => self.rules.derived = list(),
                _ => self.set_word(key, &value).map_err(|error| error.with_context(&name))?,
            }
        }
        for key in RETENTION_KEYS {
            let name = format!("RETAKE_RETENTION_{}", key.to_uppercase());
            if let Some(value) = env::var_os(&name).filter(|value| !value.is_empty()) {
                self.set_retention(key, &value.to_string_lossy())
                    .map_err(|error| error.with_context(&name))?;
            }
        }
        Ok(())
    }

    fn set_word(&mut self, key: &str, value: &str) -> Result<()> {
        if key == "strategy" {
            self.strategy = Some(parse_built_in(value)?);
            return Ok(());
        }
        self.policy.watch = match value.trim().to_lowercase().as_str() {
            "auto" => Watch::Auto,
            "on" => Watch::On,
            "off" => Watch::Off,
            _ => {
                let message = format!("unknown value `{value}` for `sandbox.watch`");
                return Err(invalid(message, text::choices(value, &["auto", "on", "off"])));
            }
        };
        Ok(())
    }

    fn set_retention(&mut self, key: &str, value: &str) -> Result<()> {
        let wrong = |hint| invalid(format!("`{value}` is no value for `retention.{key}`"), hint);
        let plain = value.trim().replace('_', "");
        self.retention.insert(key.to_owned(), plain.clone());
        match key {
            "checkpoints" => {
                self.policy.checkpoints =
                    plain.parse().map_err(|_| wrong("Write a whole number, such as 200."))?;
            }
            "closed_days" => {
                let time = plain
                    .parse()
                    .ok()
                    .and_then(|days: f64| Duration::try_from_secs_f64(days * 86_400.0).ok());
                self.policy.closed_for =
                    time.ok_or_else(|| wrong("Write a number of days, such as 14."))?;
            }
            _ => {
                self.policy.budget = parse_size(&plain)
                    .ok_or_else(|| wrong("Write a size with its unit, such as \"20 GiB\"."))?
            }
        }
        Ok(())
    }
}

/// The unit is required: a bare 20 that was meant as gigabytes would drop nearly everything.
fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = unit.to_lowercase();
    let power = "bkmgt".find(unit.chars().next()?)?;
    let base: f64 = match &unit[1..] {
        "" | "ib" => 1024.0,
        "b" => 1000.0,
        _ => return None,
    };
    let number: f64 = number.trim().parse().ok().filter(|number| *number >= 0.0)?;
    Some((number * base.powi(power as i32)) as u64)
}

/// Parses a strategy or a resource type. The command has no custom backends.
pub(crate) fn parse_built_in<T: FromStr<Err = Error>>(name: &str) -> Result<T> {
    name.replace(':', " ").parse()
}
