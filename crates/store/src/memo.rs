//! Remembering, outside the catalog, that content is stored.
//!
//! A memo keeps nothing from being collected. It is void once the store has lost something to damage,
//! and after a sweep it is good only for objects that are still in the index.

use std::{
    fs,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, IoContext, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Batch, Store, entries_of,
    object::{encode, hash},
    remove_tree,
};

const MEMO_PREFIX: &str = "memo-";

impl Batch<'_> {
    fn memo(&self, key: &str) -> PathBuf {
        self.store().home().join(format!("cache/{MEMO_PREFIX}{}", hash(key.as_bytes())))
    }

    /// Remembers a committed snapshot under `key`, for any process.
    pub fn remember(&self, key: &str, snapshot: ContentId) -> Result<()> {
        let memo = Memo { damage: self.epoch()?.damage, snapshot };
        self.store().write_cache(&self.memo(key), &[&encode(&memo)?])
    }

    /// The snapshot that was remembered under `key`, if the store still has it whole.
    pub fn recall(&self, key: &str) -> Result<Option<ContentId>> {
        let Some(memo) = Memo::read(&self.memo(key)) else { return Ok(None) };
        Ok(self.is_whole(&memo)?.then_some(memo.snapshot))
    }

    fn is_whole(&self, memo: &Memo) -> Result<bool> {
        Ok(memo.damage == self.epoch()?.damage && self.has(memo.snapshot)?)
    }

    /// [`remember`](Self::remember), with the `evidence` by which a later save can prove that its
    /// source still holds that snapshot, or most of it.
    pub fn remember_with(
        &self,
        key: &str,
        snapshot: ContentId,
        evidence: &impl Serialize,
    ) -> Result<()> {
        let path = self.memo(key);
        let mut body = encode(&Memo { damage: self.epoch()?.damage, snapshot })?;
        serde_json::to_writer(&mut body, evidence).context("write", &path)?;
        self.store().write_cache(&path, &[&body, &hash(&body).0])
    }

    /// What [`remember_with`](Self::remember_with) was given, if the store still has the snapshot
    /// whole. A store that rehashes recalls nothing.
    pub fn recall_with<T: DeserializeOwned>(&self, key: &str) -> Result<Option<(ContentId, T)>> {
        let Some((memo, evidence)) = Memo::read_with_evidence(&self.memo(key)) else {
            return Ok(None);
        };
        let is_usable = !self.store().rehashes() && self.is_whole(&memo)?;
        Ok(is_usable.then_some((memo.snapshot, evidence)))
    }
}

/// Stored by position.
#[derive(Serialize, Deserialize)]
struct Memo {
    /// [`Epoch::damage`](crate::Epoch::damage) when it was written.
    damage: ContentId,
    snapshot: ContentId,
}

impl Memo {
    fn read(path: &Path) -> Option<Self> {
        postcard::from_bytes(&fs::read(path).ok()?).ok()
    }

    /// The file is written without a sync, so it ends with a checksum.
    fn read_with_evidence<T: DeserializeOwned>(path: &Path) -> Option<(Self, T)> {
        let bytes = fs::read(path).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        if hash(body).0 != *checksum {
            return None;
        }
        let (memo, evidence) = postcard::take_from_bytes(body).ok()?;
        Some((memo, serde_json::from_slice(evidence).ok()?))
    }
}

/// Whether a file that another crate has written under `cache` still speaks of stored content.
pub(crate) type IsUsefulCache = fn(&Batch, &Path) -> Result<bool>;

impl Store {
    /// Removes the files under `cache` that speak only of content which is gone.
    pub(super) fn forget_dead_caches(&self, is_useful_cache: IsUsefulCache) -> Result<()> {
        let batch = self.batch()?;
        for path in entries_of(&self.home.join("cache"))?.iter().filter(|path| path.is_file()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_useful = if !name.starts_with(MEMO_PREFIX) {
                is_useful_cache(&batch, path)?
            } else if let Some(memo) = Memo::read(path) {
                batch.has(memo.snapshot)?
            } else {
                false
            };
            if !is_useful {
                remove_tree(path)?;
            }
        }
        Ok(())
    }
}
