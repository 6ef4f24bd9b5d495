//! What a plan's commands meet beyond its resources.

use std::path::PathBuf;

use retake_sandbox_core::{Error, ErrorKind, IoContext, Resource, Result, text};
use serde::{Deserialize, Serialize};

/// What becomes of a command's writes outside the plan's resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outside {
    /// They happen, and are not covered.
    #[default]
    Allow,
    /// They go into a layer, which is the plan's resource `outside`. Its paths are absolute.
    Capture,
}

/// The network that a plan's commands use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Network {
    /// The machine's.
    #[default]
    Host,
    /// One that only they share, with a way out through the `pasta` program. It lasts until the
    /// plan is closed, or the process that started it ends.
    Private,
}

/// What a plan's commands meet beyond its resources. A fork has its parent's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Surroundings {
    /// What becomes of their writes there.
    pub outside: Outside,
    /// Their network.
    pub network: Network,
    /// The ports of a private network to open on the machine's loopback address.
    /// [`Plan::ports`](crate::Plan::ports) says under which numbers.
    pub publish: Vec<u16>,
    /// Files and directories that they cannot read, in the resources or elsewhere. Each must exist.
    #[serde(with = "text::serde_paths")]
    pub hide: Vec<PathBuf>,
}

impl Surroundings {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Checks that they make sense for these resources, and resolves paths.
    pub(super) fn validate(&mut self, resources: &[&Resource]) -> Result<()> {
        let invalid =
            |message: String, hint| Error::new(ErrorKind::InvalidInput, message).with_hint(hint);
        if self.publish.contains(&0) {
            return Err(invalid(
                "there is no port 0".into(),
                "Name the port that the server listens on.",
            ));
        }
        if !self.publish.is_empty() && self.network != Network::Private {
            let message = "only a private network has ports to publish".into();
            return Err(invalid(message, "Add `--network private`."));
        }
        self.publish.sort_unstable();
        self.publish.dedup();

        for path in &mut self.hide {
            let resolved = path.canonicalize().context("hide", &*path);
            *path = resolved
                .map_err(|error| error.with_hint("Only a path that exists can be hidden."))?;
            let mut roots = resources.iter().filter_map(|resource| resource.location.as_path());
            if let Some(root) = roots.find(|root| root.starts_with(&*path)) {
                let message = format!(
                    "hiding {} would hide the resource {}",
                    text::path(&*path),
                    text::path(root)
                );
                return Err(invalid(
                    message,
                    "Name the files or directories that hold the secrets.",
                ));
            }
        }
        self.hide.sort();
        self.hide.dedup_by(|path, above| path.starts_with(above));
        Ok(())
    }
}
