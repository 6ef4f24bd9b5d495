//! Naming what a write could not keep.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Mutex,
};

use retake_os as os;
use retake_sandbox_core::text;
use retake_store::{Store, lock};

use crate::entries::is_in_git_directory;

/// How many paths of one kind are named. The rest are counted.
const NAMED_PATHS: usize = 3;

/// Something that a written entry lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Owner,
    Mode,
    Xattrs,
    PrivilegedXattrs,
    HardLinks,
    Flags,
    Protection,
    Project,
    Label,
    OutsideLinks,
    BindMount,
}

impl Loss {
    fn describe(self) -> &'static str {
        match self {
            Self::Owner => "the owner or group, which you may not set there",
            Self::Mode => "the mode, which you may not set or the filesystem does not store",
            Self::Xattrs => "extended attributes, which the filesystem does not store",
            Self::PrivilegedXattrs => "extended attributes that only root may set",
            Self::HardLinks => "hard links, which the filesystem lacks, so each name is a copy",
            Self::Flags => "`chattr` flags that you may not set or the filesystem does not store",
            Self::Protection => "the immutable or append-only flag, which `chattr` can set again",
            Self::Project => "the project id",
            Self::Label => "the SELinux label",
            Self::OutsideLinks => {
                "hard links from outside the resource, which still have the replaced content"
            }
            Self::BindMount => {
                "a bind mount elsewhere, which shows what was replaced until it is mounted again"
            }
        }
    }

    /// Whether every copy that this user makes would lack it. A new sandbox does not name those,
    /// since the original still has them.
    fn is_usual_in_a_copy(self) -> bool {
        match self {
            Self::Owner => !os::user::is_root(),
            Self::PrivilegedXattrs | Self::Flags | Self::Protection => true,
            _ => false,
        }
    }
}

/// The losses of one write.
#[derive(Default)]
pub(super) struct Losses(Mutex<BTreeMap<Loss, BTreeSet<PathBuf>>>);

impl Losses {
    pub(super) fn add(&self, losses: impl IntoIterator<Item = Loss>, path: &Path) {
        for loss in losses {
            // Git works with whatever modes its filesystem gives.
            if loss == Loss::Mode && is_in_git_directory(path) {
                continue;
            }
            lock(&self.0).entry(loss).or_default().insert(path.to_owned());
        }
    }

    pub(super) fn forget_those_usual_in_a_copy(&self) {
        lock(&self.0).retain(|loss, _| !loss.is_usual_in_a_copy());
    }

    /// Gives one notice for each kind.
    pub(super) fn announce(&self, store: &Store) {
        for (loss, paths) in lock(&self.0).iter() {
            let named: Vec<_> = paths.iter().take(NAMED_PATHS).map(text::path).collect();
            let mut named = named.join(", ");
            if paths.len() > NAMED_PATHS {
                named.push_str(&format!(" and {} more", paths.len() - NAMED_PATHS));
            }
            store.notice(&format!("Not kept for {named}: {}.", loss.describe()));
        }
    }
}
