//! The entries that a saved state has left out.

use std::{
    fmt, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use retake_sandbox_core::{Error, Result, Rules, SavedState, text};
use retake_store::{
    Snapshot, Store,
    tree::{Node, Reason},
};

use crate::{Derived, scan::pattern_for};

/// An entry that a state has left out. It is displayed like a line of the state's `not_covered`.
#[derive(Clone)]
pub struct Uncovered {
    path: PathBuf,
    reason: Reason,
    /// Whether a tool makes it from other files, so that no work is in it.
    pub is_derived: bool,
}

/// All that `state` has left out.
pub fn uncovered(store: &Store, state: &SavedState, rules: &Rules) -> Result<Vec<Uncovered>> {
    let derived = Derived::new(rules)?;
    let is_left_out = |_: &Path, node: &Node| matches!(node, Node::LeftOut(_));
    let mut entries = Vec::new();
    for (path, node) in store.find_all(Snapshot::root_of(store, state)?, &is_left_out)? {
        if let Node::LeftOut(reason) = node {
            let is_derived = derived.includes(&path, reason == Reason::Cache);
            entries.push(Uncovered { path, reason, is_derived });
        }
    }
    Ok(entries)
}

impl fmt::Display for Uncovered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", text::path(&self.path), self.reason)
    }
}

impl Uncovered {
    /// The `include` pattern that would cover it, if any would.
    pub fn pattern_to_include(&self) -> Option<String> {
        let may_be_included = matches!(self.reason, Reason::Cache | Reason::Excluded);
        if may_be_included { Some(pattern_for(&self.path)) } else { None }
    }

    /// Whether it or anything in it has changed since `time`, in the directory `root`.
    pub fn was_written(&self, root: &Path, time: SystemTime) -> Result<bool> {
        // No sandbox starts with anything else that is left out.
        if self.reason != Reason::Cache {
            return Ok(true);
        }
        let mut pending = vec![root.join(&self.path)];
        while let Some(path) = pending.pop() {
            let found = match path.symlink_metadata() {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(true),
                found => found.map_err(|cause| Error::io("read", &path, cause))?,
            };
            let changed = Duration::new(found.ctime() as u64, found.ctime_nsec() as u32);
            if SystemTime::UNIX_EPOCH + changed >= time {
                return Ok(true);
            }
            if found.is_dir() {
                // What cannot be looked into may have been written.
                let Ok(entries) = fs::read_dir(&path) else { return Ok(true) };
                for entry in entries {
                    pending.push(entry.map_err(|cause| Error::io("read", &path, cause))?.path());
                }
            }
        }
        Ok(false)
    }
}
