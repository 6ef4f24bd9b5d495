//! Finding out which paths a plan's mounts hide from this process.

use std::path::{Path, PathBuf};

use retake_os::mounts::{self, Mount, OWN_TABLE};
use retake_sandbox_core::{IoContext, Result};

use crate::capture::CONTROL;

/// With a plan's id, names the empty mount that is put under each of its directories, and the
/// symlink that is put over each of its files. By that a process can tell which of its paths
/// are not what they seem.
pub const COVER_PREFIX: &str = "retake-cover-";

/// An original that a sandbox hides from this process.
#[derive(Clone, Debug)]
pub struct Cover {
    /// The id of the sandbox's plan.
    pub plan: String,
    /// The original's path.
    pub path: PathBuf,
}

impl Cover {
    /// Whether it stands for the whole machine, since the plan captures all writes.
    pub fn is_capture(&self) -> bool {
        self.path == Path::new(CONTROL)
    }

    pub(crate) fn of(entry: Mount) -> Option<Self> {
        let names = [Some(entry.source.as_os_str()), entry.root.file_name()];
        let plan = names.into_iter().find_map(|name| name?.to_str()?.strip_prefix(COVER_PREFIX));
        let plan = plan?.to_owned();
        Some(Self { plan, path: entry.target })
    }
}

/// The originals that are hidden, because this process descends from a plan's command.
pub fn covers() -> Result<Vec<Cover>> {
    Ok(mounts::own().context("read", OWN_TABLE)?.into_iter().filter_map(Cover::of).collect())
}

/// The mount points strictly below `directory`.
pub fn mounts_below(directory: &Path) -> Result<Vec<PathBuf>> {
    mounts::targets_below(directory).context("read", OWN_TABLE)
}
