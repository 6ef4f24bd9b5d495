//! Remembering, outside the catalog, that content is stored.
//!
//! Such a memory holds nothing alive. It is void once the store has lost something to damage,
//! and after a sweep it is good only for objects that are still in the index.

use std::{fs, path::PathBuf};

use retake_sandbox_core::{ContentId, Result, SandboxRecord};

use super::{Batch, Store, encode, hash, scratch::entries_of};
use crate::{read_note, remove_tree, require_note, scan::cache::StatCache, write_note};

const MEMO_PREFIX: &str = "memo-";

impl Batch<'_> {
    fn memo(&self, key: &str) -> PathBuf {
        self.store().home().join(format!("cache/{MEMO_PREFIX}{}", hash(key.as_bytes())))
    }

    /// Remembers a committed snapshot under `key`, for any process.
    pub fn remember(&self, key: &str, snapshot: ContentId) -> Result<()> {
        self.store().write_cache(&self.memo(key), &[&encode(&(self.epoch()?.damage, snapshot))?])
    }

    /// The snapshot that was remembered under `key`, if the store still has it whole.
    pub fn recall(&self, key: &str) -> Result<Option<ContentId>> {
        Ok(match read_memo(&self.memo(key)) {
            Some((damage, id)) if damage == self.epoch()?.damage && self.has(id)? => Some(id),
            _ => None,
        })
    }
}

fn read_memo(path: &std::path::Path) -> Option<(ContentId, ContentId)> {
    postcard::from_bytes(&fs::read(path).ok()?).ok()
}

impl Store {
    /// Removes the files under `cache` that speak only of content which is gone.
    pub(super) fn forget_dead_caches(&self) -> Result<()> {
        let batch = self.batch()?;
        for path in entries_of(&self.home.join("cache"))?.iter().filter(|path| path.is_file()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_useful = match name.starts_with(MEMO_PREFIX) {
                true => read_memo(path).map_or(Ok(false), |(_, id)| batch.has(id))?,
                false => StatCache::is_useful(&batch, path)?,
            };
            if !is_useful {
                remove_tree(path)?;
            }
        }
        Ok(())
    }
}

/// The snapshots that a sandbox needs beyond those of its checkpoints, by name. They live as long
/// as it does.
pub struct Held(PathBuf);

impl Held {
    /// Those of one sandbox.
    pub fn by(record: &SandboxRecord) -> Self {
        Self(record.state_dir.join("held"))
    }

    /// All that the sandboxes of one plan hold, given the directory that has their own.
    pub fn by_all_in(plan_directory: &std::path::Path) -> Result<Vec<ContentId>> {
        let mut snapshots = Vec::new();
        for sandbox in entries_of(plan_directory)?.iter().filter(|path| path.is_dir()) {
            snapshots.extend(Self(sandbox.join("held")).all()?);
        }
        Ok(snapshots)
    }

    /// Holds `snapshot`.
    pub fn set(&self, name: &str, snapshot: ContentId) -> Result<()> {
        let path = self.0.join(name);
        if read_note(&path)? == Some(snapshot) { Ok(()) } else { write_note(&path, &snapshot) }
    }

    /// The one called `name`.
    pub fn get(&self, name: &str) -> Result<ContentId> {
        require_note(&self.0.join(name))
    }

    /// All of them.
    pub fn all(&self) -> Result<Vec<ContentId>> {
        let notes =
            entries_of(&self.0)?.into_iter().filter(|path| !crate::note_file::is_unfinished(path));
        notes.filter_map(|path| read_note(&path).transpose()).collect()
    }
}
