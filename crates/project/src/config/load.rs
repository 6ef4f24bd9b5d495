//! Reading the sources in their order.

use std::{env, path::PathBuf};

use retake::Result;

use super::{
    file::ConfigFile,
    settings::Config,
    variables::{Variables, merge_variables, process_variable},
};
use crate::root::PROJECT_FILE;

const USER_TABLES: [&str; 4] = ["sandbox", "hooks", "retention", "remote"];
const PROJECT_TABLES: [&str; 5] = ["sandbox", "resource", "hooks", "retention", "remote"];

impl Config {
    /// Reads every source. `directory` is the one that has the project's `retake.toml`.
    pub fn load(directory: Option<PathBuf>) -> Result<Self> {
        Self::load_files(directory)?.with_variables(&process_variable)
    }

    /// The settings of a `retake.toml` that has these bytes, and of no other source.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut config = Self::default();
        let file = ConfigFile::decode(PROJECT_FILE.into(), bytes)?;
        config.retention.file = file.merge_into(&mut config, &PROJECT_TABLES)?;
        Ok(config)
    }

    /// Like [`Self::load`], without the variables.
    pub(crate) fn load_files(directory: Option<PathBuf>) -> Result<Self> {
        Self::from_files(find_user_file(), directory)
    }

    fn from_files(user_file: Option<PathBuf>, directory: Option<PathBuf>) -> Result<Self> {
        let mut config = Self::default();
        if let Some(path) = user_file {
            // Plans need not remember its retention keys, since this file is always at hand.
            ConfigFile::read(path)?.merge_into(&mut config, &USER_TABLES)?;
        }
        if let Some(directory) = &directory {
            let file = ConfigFile::read(directory.join(PROJECT_FILE))?;
            config.retention.file = file.merge_into(&mut config, &PROJECT_TABLES)?;
        }
        config.directory = directory;
        Ok(config)
    }

    fn with_variables(mut self, variables: Variables) -> Result<Self> {
        self.retention.variables = merge_variables(&mut self, variables)?;
        Ok(self)
    }
}

/// The user's own config file, if it exists.
fn find_user_file() -> Option<PathBuf> {
    let config_home = match env::var_os("XDG_CONFIG_HOME").map(PathBuf::from) {
        Some(directory) if directory.is_absolute() => directory,
        _ => env::home_dir()?.join(".config"),
    };
    Some(config_home.join("retake/config.toml")).filter(|path| path.exists())
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, fs};

    use retake::{Error, ErrorKind, Policy, SandboxStrategy, Watch};

    use super::*;

    fn load(user: &str, project: &str, variables: &[(&str, &str)]) -> Result<Config> {
        let directory = tempfile::tempdir().unwrap();
        let user_file = directory.path().join("config.toml");
        fs::write(&user_file, user).unwrap();
        fs::write(directory.path().join(PROJECT_FILE), project).unwrap();
        let variables: BTreeMap<&str, &str> = variables.iter().copied().collect();
        Config::from_files(Some(user_file), Some(directory.path().to_owned()))?
            .with_variables(&|name| variables.get(name).map(ToString::to_string))
    }

    fn error_of(text: &str) -> Error {
        let error = Config::parse(text.as_bytes()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        error
    }

    #[test]
    fn what_is_hidden_adds_up_and_other_surroundings_are_replaced() {
        let user = "sandbox = { hide = '~/.ssh', outside = 'capture', publish = [80] }";
        let project = "[sandbox]\nhide = ['.env']\nnetwork = 'Private'\npublish = [8000, '8_1']";
        assert!(load(user, project, &[]).unwrap_err().to_string().contains("`8_1` is no port"));

        let variables = [("RETAKE_SANDBOX_HIDE", "a, b"), ("RETAKE_SANDBOX_OUTSIDE", "allow")];
        let found = load(user, &project.replace("8_1", "81"), &variables).unwrap().surroundings;
        assert_eq!(found.hide, ["~/.ssh", ".env", "a", "b"].map(std::path::PathBuf::from));
        assert_eq!(found.outside, Some(retake::Outside::Allow));
        assert_eq!(found.network, Some(retake::Network::Private));
        assert_eq!(found.publish, [8000, 81]);
    }

    #[test]
    fn with_no_source_the_library_s_defaults_hold() {
        let config = load("", "", &[]).unwrap();
        assert_eq!(config.policy, Policy::default());
        assert_eq!(config.strategy, None);
        assert!(config.resources.is_empty());
    }

    #[test]
    fn a_later_source_replaces_only_the_keys_that_it_sets() {
        let user = "[sandbox]\nstrategy = 'overlay'\nexclude = ['user']\ninclude = ['user']\nwatch = 'off'";
        let project = "[sandbox]\nexclude = ['project']\ninclude = ['project']";
        let config = load(user, project, &[("RETAKE_SANDBOX_INCLUDE", "a, b")]).unwrap();
        assert_eq!(config.strategy, Some(SandboxStrategy::Overlay));
        assert_eq!(config.policy.watch, Watch::Off);
        assert_eq!(config.rules.exclude, ["project"]);
        assert_eq!(config.rules.include, ["a", "b"]);
    }

    #[test]
    fn an_empty_variable_replaces_nothing() {
        let config = load("", "sandbox.exclude = 'a'", &[("RETAKE_SANDBOX_EXCLUDE", "")]).unwrap();
        assert_eq!(config.rules.exclude, ["a"]);
    }

    #[test]
    fn plans_remember_retention_from_the_project_and_the_variables_apart() {
        let variables = [("RETAKE_RETENTION_CHECKPOINTS", "7")];
        let config =
            load("retention.budget = '1 KiB'", "retention.checkpoints = 5_000", &variables)
                .unwrap();
        assert_eq!(config.policy.checkpoints, 7);
        assert_eq!(config.policy.budget, 1024);
        assert_eq!(
            serde_json::to_string(&config.retention).unwrap(),
            r#"{"file":{"checkpoints":"5000"},"variables":{"checkpoints":"7"}}"#
        );
    }

    #[test]
    fn only_a_project_lists_resources() {
        let error = load("[[resource]]\nlocation = '.'", "", &[]).unwrap_err();
        assert!(error.to_string().ends_with("config.toml, line 1: unknown key `resource`"));
    }

    #[test]
    fn a_resource_s_type_goes_before_its_location() {
        let text = "\n[[resource]]\nlocation = 'app.db'\ntype = 'sqlite'\nname = 'db'\nenv = 'DB'";
        let config = Config::parse(text.as_bytes()).unwrap();
        let [resource] = &config.resources[..] else { panic!("{config:?}") };
        assert_eq!(resource.spec, "sqlite:app.db");
        assert_eq!(resource.origin, "retake.toml, line 2");
        assert_eq!(resource.name.as_deref(), Some("db"));
        assert_eq!(resource.env, ["DB"]);
    }

    #[test]
    fn an_error_in_a_file_gives_the_line() {
        for (text, message) in [
            ("[sandbox]\nexclud = []", "line 2: unknown key `sandbox.exclud`"),
            ("\n\nsandbox.exclude = [1]", "line 3: `exclude` has the wrong type: integer"),
            ("sandbox.watch = 'no'", "line 1: unknown value `no` for `sandbox.watch`"),
            ("retention.budget = 20", "line 1: `20` is no value for `retention.budget`"),
            ("[resource]", "line 1: `resource` has the wrong type: table"),
            ("[[resource]]\nname = 'db'", "line 1: this resource has no `location`"),
        ] {
            assert_eq!(error_of(text).to_string(), format!("retake.toml, {message}"));
        }
        assert!(error_of("\nsandbox = ").to_string().starts_with("retake.toml, line 2: "));
    }

    #[test]
    fn a_mistyped_key_gets_the_nearest_one() {
        assert!(error_of("sandbox.exclud = []").hint().starts_with("Did you mean `exclude`?"));
    }

    #[test]
    fn an_error_in_a_variable_names_it() {
        let error = load("", "", &[("RETAKE_RETENTION_CLOSED_DAYS", "soon")]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "RETAKE_RETENTION_CLOSED_DAYS: `soon` is no value for `retention.closed_days`"
        );
    }

    #[test]
    fn files_from_windows_editors_are_read() {
        let text = "\u{feff}[sandbox]\r\nexclude = 'é'\r\n";
        let little_endian: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), &little_endian, &big_endian] {
            assert_eq!(Config::parse(bytes).unwrap().rules.exclude, ["é"]);
        }
        let error = Config::parse(b"# \xe9").unwrap_err();
        assert_eq!(error.to_string(), "retake.toml is not UTF-8 text");
    }
}
