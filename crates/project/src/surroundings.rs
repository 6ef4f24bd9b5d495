//! What a user asks of a plan's surroundings, and how that adds to config.

use std::{
    env,
    path::{Path, PathBuf},
};

use retake::{Network, Outside, Surroundings};

/// Options on what a plan's commands meet beyond its resources.
#[derive(Clone, Debug, Default)]
pub struct SurroundingsOptions {
    /// What becomes of their writes there.
    pub outside: Option<Outside>,
    /// Their network.
    pub network: Option<Network>,
    /// Ports to publish.
    pub publish: Vec<u16>,
    /// Paths to hide, as they were written.
    pub hide: Vec<PathBuf>,
}

/// `path` from `directory`. No shell has expanded a `~` that is in config, or follows a `=`.
pub(crate) fn locate(directory: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => directory.join(path),
    }
}

impl SurroundingsOptions {
    /// These options, whose paths start at `cwd`, over the `configured` ones, whose paths start at
    /// `project`.
    pub(crate) fn over(self, cwd: &Path, configured: &Self, project: &Path) -> Surroundings {
        let mut surroundings = Surroundings::default();
        surroundings.outside = self.outside.or(configured.outside).unwrap_or_default();
        surroundings.network = self.network.or(configured.network).unwrap_or_default();
        surroundings.publish = self.publish;
        if self.network != Some(Network::Host) {
            surroundings.publish.extend(&configured.publish);
        }
        // Config serves many machines and projects, and not each has every secret.
        let known =
            configured.hide.iter().filter(|path| *path != "").map(|path| locate(project, path));
        surroundings.hide = known.filter(|path| path.exists()).collect();
        surroundings.hide.extend(self.hide.iter().map(|path| locate(cwd, path)));
        surroundings
    }
}
