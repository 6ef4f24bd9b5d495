//! Deciding which parts of the machine get a layer.
//!
//! Root layers `/` and each mount. Without root, an overlay cannot be put on a directory that has a
//! mount below it, and cannot copy up what others own. So all is read-only then, but for the
//! topmost directories that the user can write. Those are looked for near the top and on the way to
//! each wanted directory, and never inside one that gets a layer.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use retake_os::{
    self as os,
    fs::Access,
    mounts::{self, Mount, OWN_TABLE},
};
use retake_sandbox_core::{IoContext, Result};

use super::Capture;
use crate::namespaces::is_privileged;

/// Where the search for writable directories starts, besides at each mount.
const SEARCHED: [&str; 2] = ["/", "/usr/local"];
const SEARCH_DEPTH: usize = 2;
/// Containers' roots, of which there may be hundreds, and what is mounted only on demand.
const NEVER_LAYERED: [&str; 3] = ["overlay", "nsfs", "autofs"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    /// Read-only if no overlay can be put on it.
    Layered,
    ReadOnly,
    Passed,
}

pub(super) struct Layout {
    /// A path is treated as the nearest of these above it is, and is read-only if there is none.
    pub(super) places: BTreeMap<PathBuf, Treatment>,
    /// Writable directories that stay read-only, since they have mounts below them.
    pub(super) cramped: Vec<PathBuf>,
    mounts: Vec<Mount>,
    state: PathBuf,
}

impl Layout {
    pub(super) fn of(capture: &Capture) -> Result<Self> {
        let mut mounts = mounts::own().context("read", OWN_TABLE)?;
        mounts.sort_by(|a, b| a.target.cmp(&b.target));
        let state = capture.state.clone();
        let mut layout = Self { places: BTreeMap::new(), cramped: Vec::new(), mounts, state };
        for path in capture.reach.passed.iter().filter(|path| path.exists()) {
            layout.places.insert(path.clone(), Treatment::Passed);
        }
        let mut wanted: Vec<&PathBuf> = capture.reach.wanted.iter().collect();
        wanted.retain(|path| path.is_dir() && !path.starts_with(&capture.state));
        wanted.sort();
        if is_privileged() {
            layout.layer_everything(&wanted);
        } else {
            layout.layer_what_is_writable(&wanted);
        }
        for path in capture.reach.linked.iter().filter(|path| path.exists()) {
            // The link to such a path is made in the layer, where that is possible.
            let has_layer =
                path.parent().map(|it| layout.treatment(it)) == Some(Treatment::Layered);
            if !has_layer || layout.mounts.iter().any(|mount| mount.target.starts_with(path)) {
                let path = path.canonicalize().context("resolve", path)?;
                layout.places.retain(|place, _| !place.starts_with(&path));
                layout.places.insert(path, Treatment::Passed);
            }
        }
        Ok(layout)
    }

    pub(super) fn treatment(&self, path: &Path) -> Treatment {
        let nearest = path.ancestors().find_map(|above| self.places.get(above));
        nearest.copied().unwrap_or(Treatment::ReadOnly)
    }

    pub(super) fn passes(&self, path: &Path) -> bool {
        self.treatment(path) == Treatment::Passed
    }

    /// The directories that have a layer. `/` stands for those of its entries that are not passed.
    pub(super) fn layered(&self) -> Vec<PathBuf> {
        let places = self.places.iter().filter(|(_, treatment)| **treatment == Treatment::Layered);
        let mut paths: Vec<PathBuf> = places.map(|(path, _)| path.clone()).collect();
        if paths.first().is_some_and(|first| first == "/") {
            let entries = subdirectories(&paths.remove(0));
            paths.extend(entries.into_iter().filter(|path| !self.passes(path)));
        }
        paths
    }

    fn layer_everything(&mut self, wanted: &[&PathBuf]) {
        self.places.insert("/".into(), Treatment::Layered);
        for path in wanted {
            if self.passes(path) {
                self.places.insert(path.to_path_buf(), Treatment::Layered);
            }
        }
        // Of several mounts at one path, the last is seen.
        for mounts in self.mounts.chunk_by(|a, b| a.target == b.target) {
            let Some(Mount { target, filesystem, is_read_only, .. }) = mounts.last() else {
                continue;
            };
            if self.places.contains_key(target)
                || self.passes(target)
                || target.starts_with(&self.state)
            {
                continue;
            }
            if !is_read_only && !NEVER_LAYERED.contains(&filesystem.as_str()) && target.is_dir() {
                self.places.insert(target.clone(), Treatment::Layered);
            } else if self.treatment(target) == Treatment::Layered {
                self.places.insert(target.clone(), Treatment::ReadOnly);
            }
        }
    }

    fn layer_what_is_writable(&mut self, wanted: &[&PathBuf]) {
        for path in wanted {
            if self.passes(path) {
                self.places.insert(path.to_path_buf(), Treatment::ReadOnly);
            }
        }
        for start in SEARCHED {
            self.search(Path::new(start), SEARCH_DEPTH);
        }
        let mounts =
            self.mounts.iter().filter(|it| !NEVER_LAYERED.contains(&it.filesystem.as_str()));
        for target in Vec::from_iter(mounts.map(|mount| mount.target.clone())) {
            self.search(&target, 1);
        }
        for path in wanted {
            for above in Vec::from_iter(path.ancestors()).into_iter().rev() {
                self.search(above, 0);
            }
            // Nothing below another user's directory can be copied up, so it needs its own layer.
            let in_layer = |it: &&Path| !self.places.contains_key(*it);
            let is_foreign = |it: &Path| it.metadata().is_ok_and(|it| !os::user::is(it.uid()));
            if self.treatment(path) == Treatment::Layered
                && path.ancestors().take_while(in_layer).any(is_foreign)
                && is_writable(path)
            {
                self.places.insert(path.to_path_buf(), Treatment::Layered);
            }
        }
    }

    /// Layers `directory` if it is writable, or else looks for such directories `depth` levels down.
    fn search(&mut self, directory: &Path, mut depth: usize) {
        if self.treatment(directory) != Treatment::ReadOnly || directory.starts_with(&self.state) {
            return;
        }
        if is_writable(directory) {
            let is_below = |it: &Mount| it.target != directory && it.target.starts_with(directory);
            if !self.mounts.iter().any(is_below) {
                self.places.insert(directory.to_owned(), Treatment::Layered);
                return;
            }
            if self.cramped.iter().any(|known| known == directory) {
                return;
            }
            self.cramped.push(directory.to_owned());
            depth = depth.max(1);
        }
        if depth > 0 {
            for below in subdirectories(directory) {
                self.search(&below, depth - 1);
            }
        }
    }
}

fn is_writable(directory: &Path) -> bool {
    os::fs::check_access(os::fs::CURRENT_DIRECTORY, directory, Access::W_OK | Access::X_OK).is_ok()
        && directory.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// What cannot be listed stays read-only.
fn subdirectories(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    directories.map(|entry| entry.path()).collect()
}
