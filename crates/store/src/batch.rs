//! Adding objects to the store.

use std::{collections::HashSet, sync::Mutex};

use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Result};
use serde::Serialize;

use crate::{
    Store,
    index::{Generation, PackSize},
    lock,
    object::{encode, hash},
    pack::{self, Appender},
    tree::Tree,
};

/// A batch commits by itself after this many objects, which bounds its memory.
const MAX_PENDING_OBJECTS: usize = 100_000;

/// Objects on their way into the store. Threads may share it.
///
/// They can be read back, and are durable, after [`Batch::commit`]. After any error the
/// batch must be dropped.
pub struct Batch<'a> {
    store: &'a Store,
    truncated: Vec<PackSize>,
    pending: Mutex<Pending>,
}

/// Whoever remembers that content is stored must doubt that when this changes.
#[derive(Clone, Copy)]
pub struct Epoch {
    /// Changes when damage is found, after which any object may lack what it holds.
    pub damage: ContentId,
    /// Grows when objects are collected. Those that remain are whole.
    pub sweeps: i64,
}

#[derive(Default)]
struct Pending {
    appender: Option<Appender>,
    ids: HashSet<ContentId>,
}

impl Store {
    /// Starts adding objects.
    pub fn batch(&self) -> Result<Batch<'_>> {
        let truncated = self.packs.truncated(&self.index)?;
        Ok(Batch { store: self, truncated, pending: Mutex::default() })
    }

    /// Whether the index has this object.
    pub fn has(&self, id: ContentId) -> Result<bool> {
        self.batch()?.has(id)
    }
}

impl<'a> Batch<'a> {
    /// The store that it adds to.
    pub fn store(&self) -> &'a Store {
        self.store
    }

    /// What the store has lost so far.
    pub fn epoch(&self) -> Result<Epoch> {
        let Generation { token, sweeps } = self.store.index.generation()?;
        Ok(Epoch { damage: hash(&encode(&(token, &self.truncated))?), sweeps })
    }

    /// Whether the store has this object, or will after the commit.
    pub fn has(&self, id: ContentId) -> Result<bool> {
        if lock(&self.pending).ids.contains(&id) {
            return Ok(true);
        }
        let Some(place) = self.store.index.find(id)? else { return Ok(false) };
        if place.is_cut_off(&self.truncated) {
            return Ok(false);
        }
        if !self.store.rehashes() {
            return Ok(true);
        }
        match self.store.get_at(id, place) {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Adds an object, unless the store has it.
    pub fn put(&self, bytes: &[u8]) -> Result<ContentId> {
        let id = hash(bytes);
        if self.has(id)? {
            return Ok(id);
        }
        let length = u32::try_from(bytes.len()).map_err(|_| {
            Error::new(ErrorKind::Unsupported, "a directory has too many entries to store")
                .with_hint("Leave it out with --exclude.")
        })?;
        let compressed = pack::compress(bytes).context("compress data for", self.store.home())?;
        self.append(id, length, compressed.as_deref().unwrap_or(bytes)).map(|()| id)
    }

    pub(crate) fn append(&self, id: ContentId, length: u32, stored: &[u8]) -> Result<()> {
        let pending = &mut *lock(&self.pending);
        if !pending.ids.insert(id) {
            return Ok(());
        }
        let appender = match &mut pending.appender {
            Some(appender) => appender,
            none => none.insert(self.store.packs.appender(&self.store.index, &[])?),
        };
        appender.append(id, length, stored)?;
        if appender.is_full() || pending.ids.len() >= MAX_PENDING_OBJECTS {
            self.commit_pending(pending)?;
        }
        Ok(())
    }

    pub(crate) fn put_value(&self, value: &impl Serialize) -> Result<ContentId> {
        self.put(&encode(value)?)
    }

    /// Adds a tree.
    pub fn put_tree(&self, tree: &Tree) -> Result<ContentId> {
        self.put(&tree.encode()?)
    }

    /// Makes everything added so far durable and readable.
    pub fn commit(&self) -> Result<()> {
        self.commit_pending(&mut lock(&self.pending))
    }

    fn commit_pending(&self, pending: &mut Pending) -> Result<()> {
        pending.ids.clear();
        match pending.appender.take() {
            Some(appender) => appender.commit(&self.store.index),
            None => Ok(()),
        }
    }
}
