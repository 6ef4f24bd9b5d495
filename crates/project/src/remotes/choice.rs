//! Turning options, variables and config into a remote with its password.

use std::{
    env,
    fs::File,
    io::Read,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use retake::{PlanInfo, PullOptions, Remote, Result};
use retake_sandbox_core::{IoContext, text};

use crate::{
    config::{Config, RemoteSettings, decode_text},
    context::ProjectContext,
    error::invalid_input,
    policy::config_directory_of,
    root::find_config_directory,
    surroundings::{SurroundingsOptions, locate},
};

const PASSWORD_VARIABLE: &str = "RETAKE_REMOTE_PASSWORD";
const MAX_KEY_BYTES: u64 = 1 << 20;

/// What a user says of a remote. It takes precedence over config.
#[derive(Clone, Debug, Default)]
pub struct RemoteOptions {
    /// Its URL.
    pub url: Option<String>,
    /// The file that has its password.
    pub key_file: Option<PathBuf>,
    /// Whether to do without encryption.
    pub is_unencrypted: bool,
}

impl ProjectContext {
    /// The remote that `options` and config name. The config is that of the project of `plan`, or
    /// else that of the current directory.
    pub fn remote(&self, options: &RemoteOptions, plan: Option<&PlanInfo>) -> Result<Remote> {
        let settings = self.config_for(plan)?.remote;
        let remote = match &options.url {
            Some(url) => Remote::seen_from(url, &self.cwd)?,
            None => configured(&settings, &self.cwd)?.ok_or_else(|| {
                invalid_input(
                    "no remote is named",
                    "Give one, such as s3://BUCKET/PREFIX or file:///PATH, or set `remote.url` in config.",
                )
            })?,
        };
        unlock(remote, options, &settings, &self.cwd)
    }

    /// Fills in what config says of any new plan. `surroundings` take precedence over that.
    pub fn pull_options(
        &self,
        mut options: PullOptions,
        surroundings: SurroundingsOptions,
    ) -> Result<PullOptions> {
        let config = self.config_for(None)?;
        let project = config.directory.as_deref().unwrap_or(&self.cwd);
        options.surroundings = surroundings.over(&self.cwd, &config.surroundings, project);
        options.strategy = options.strategy.or(config.strategy);
        options.directory = Some(self.cwd.clone());
        Ok(options)
    }

    pub(super) fn config_for(&self, plan: Option<&PlanInfo>) -> Result<Config> {
        Config::load(
            plan.and_then(config_directory_of).or_else(|| find_config_directory(&self.cwd)),
        )
    }
}

/// The default remote, if there is one. It has no password yet.
pub(super) fn configured(settings: &RemoteSettings, cwd: &Path) -> Result<Option<Remote>> {
    let directory = settings.url_directory.as_deref().unwrap_or(cwd);
    let remote = settings.url.as_ref().map(|url| Remote::seen_from(url, directory));
    remote.transpose().map_err(|error| error.with_context("`remote.url`"))
}

/// Options come first, then the password's variable, and then config.
pub(super) fn unlock(
    remote: Remote,
    options: &RemoteOptions,
    settings: &RemoteSettings,
    cwd: &Path,
) -> Result<Remote> {
    if options.is_unencrypted {
        return Ok(remote.unencrypted());
    }
    let in_variable = env::var_os(PASSWORD_VARIABLE).filter(|password| !password.is_empty());
    let password = match (&options.key_file, in_variable, &settings.key_file) {
        (Some(path), ..) => read_key_file(&locate(cwd, path))?,
        (None, Some(password), _) => password.into_vec(),
        (None, None, _) if settings.is_unencrypted && !settings.is_url_of_project => {
            return Ok(remote.unencrypted());
        }
        (None, None, Some(path)) => read_key_file(&locate(cwd, path))?,
        (None, None, None) => return Ok(remote),
    };
    Ok(remote.with_password(as_typed(password)))
}

/// It may be a pipe.
fn read_key_file(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_KEY_BYTES + 1).read_to_end(&mut bytes));
    read.context("read the key file", path)
        .map_err(|error| error.with_hint("Check `--key-file`, or `remote.key_file` in config."))?;
    if bytes.len() as u64 > MAX_KEY_BYTES {
        let message = format!("the key file {} is larger than 1 MiB", text::path(path));
        return Err(invalid_input(message, "Check that it is the right file."));
    }
    Ok(bytes)
}

/// Text is the same password however an editor has saved it. Other bytes count as they are.
fn as_typed(bytes: Vec<u8>) -> Vec<u8> {
    decode_text(&bytes).map_or(bytes, |text| text.trim().as_bytes().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_the_same_however_its_file_was_saved() {
        let utf16 = "\u{feff}sé same\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in
            ["sé same".into(), "sé same\n".into(), "\u{feff}sé same \r\n\r\n".into(), utf16]
        {
            assert_eq!(as_typed(saved), "sé same".as_bytes());
        }
        assert_eq!(as_typed(b"\x80key\n".into()), b"\x80key\n");
    }
}
