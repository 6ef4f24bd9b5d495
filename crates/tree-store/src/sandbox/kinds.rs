//! The types of resource that are directories.

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::{
    IoContext, LocationForm, ResourceKind, ResourceType, Result, SandboxStrategy,
};

/// The kinds of directory. The most specific comes first, since a path gets the first kind that
/// detects it.
pub const KINDS: &[&dyn ResourceKind] =
    &[&DirectoryKind::Checkout, &DirectoryKind::Mount, &DirectoryKind::Plain];

enum DirectoryKind {
    Checkout,
    Mount,
    Plain,
}

impl ResourceKind for DirectoryKind {
    fn resource_type(&self) -> ResourceType {
        match self {
            Self::Checkout => ResourceType::GitCheckout,
            Self::Mount => ResourceType::FsMount,
            Self::Plain => ResourceType::FsDirectory,
        }
    }

    fn feature(&self, strategy: &SandboxStrategy) -> Option<&'static str> {
        match strategy {
            SandboxStrategy::GitWorktree => Some("git"),
            _ => Some("fs"),
        }
    }

    fn location_form(&self) -> LocationForm {
        LocationForm::Directory
    }

    fn accepts_path(&self, path: &Path) -> Result<bool> {
        match self {
            Self::Checkout => Ok(path.join(".git").symlink_metadata().is_ok()),
            Self::Mount if path.is_dir() => {
                let stat = os::fs::stat_path(path);
                Ok(stat.context("read", path)?.mount_root)
            }
            Self::Mount => Ok(false),
            Self::Plain => Ok(path.is_dir()),
        }
    }

    fn detects_path(&self, path: &Path) -> Result<bool> {
        self.accepts_path(path)
    }
}
