//! A whole directory at one moment: its root tree and its hard links.

use std::{
    collections::HashMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, SavedState};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    Batch, Store,
    object::{damaged, decode},
    tree::is_plain_name,
};

/// A directory tree at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// The id of the top [`Tree`](crate::tree::Tree).
    pub root: ContentId,
    /// The files that are hard links to each other.
    pub links: Links,
}

/// What a saved state points to. The variant tells a collector how to follow it.
#[derive(Serialize, Deserialize)]
pub(crate) enum RootObject {
    Snapshot { root: ContentId, links: Option<ContentId> },
}

impl Snapshot {
    /// A snapshot of the tree `root`, without hard links.
    pub fn of_tree(root: ContentId) -> Self {
        Self { root, links: Links::default() }
    }

    /// The snapshot that a saved state holds.
    pub fn of_state(store: &Store, state: &SavedState) -> Result<Self> {
        Self::load(store, id_in(state)?)
    }

    /// The top tree of a saved state, without the cost of reading its links.
    pub fn root_of(store: &Store, state: &SavedState) -> Result<ContentId> {
        let id = id_in(state)?;
        let RootObject::Snapshot { root, .. } = decode(id, &store.get(id)?)?;
        Ok(root)
    }

    /// Reads back what [`Snapshot::put`] stored.
    pub fn load(store: &Store, id: ContentId) -> Result<Self> {
        let RootObject::Snapshot { root, links } = decode(id, &store.get(id)?)?;
        let Some(id) = links else { return Ok(Self::of_tree(root)) };
        let groups: Vec<Vec<ByteBuf>> = decode(id, &store.get(id)?)?;
        if !groups.iter().flatten().all(|path| path.split(|byte| *byte == b'/').all(is_plain_name))
        {
            return Err(damaged(id, "names a path outside its tree"));
        }
        let path = |bytes: &ByteBuf| PathBuf::from(OsStr::from_bytes(bytes));
        let links = Links::new(groups.iter().map(|group| group.iter().map(path).collect()));
        Ok(Self { root, links })
    }

    /// Stores the snapshot, commits, and returns its state.
    pub fn save(&self, batch: &Batch, not_covered: Vec<String>) -> Result<SavedState> {
        let mut state = state_of(self.put(batch)?);
        state.not_covered = not_covered;
        batch.commit().map(|()| state)
    }

    /// Stores the snapshot.
    pub fn put(&self, batch: &Batch) -> Result<ContentId> {
        let bytes = |path: &PathBuf| ByteBuf::from(path.as_os_str().as_bytes());
        let groups: Vec<Vec<ByteBuf>> =
            self.links.groups().iter().map(|group| group.iter().map(bytes).collect()).collect();
        let links = if groups.is_empty() { None } else { Some(batch.put_value(&groups)?) };
        batch.put_value(&RootObject::Snapshot { root: self.root, links })
    }
}

/// The saved state that holds just this snapshot.
pub fn state_of(snapshot: ContentId) -> SavedState {
    let mut state = SavedState::default();
    state.content = vec![snapshot];
    state
}

fn id_in(state: &SavedState) -> Result<ContentId> {
    let id = state.content.first().copied();
    id.ok_or_else(|| Error::new(ErrorKind::Damaged, "the saved state holds no directory snapshot"))
}

/// Sets of paths that name one file. Links to files outside the tree are not recorded.
///
/// They are kept beside the trees, so that a tree's id depends on that directory alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Links(Vec<Vec<PathBuf>>);

impl Links {
    /// Sorts `groups`, and drops those with a single name.
    pub fn new(groups: impl IntoIterator<Item = Vec<PathBuf>>) -> Self {
        let mut groups: Vec<_> = groups.into_iter().filter(|group| group.len() > 1).collect();
        groups.iter_mut().for_each(|group| group.sort());
        groups.sort();
        Self(groups)
    }

    /// The sets.
    pub fn groups(&self) -> &[Vec<PathBuf>] {
        &self.0
    }

    /// Whether exactly this set is one of them.
    pub fn contains(&self, group: &Vec<PathBuf>) -> bool {
        self.0.binary_search(group).is_ok()
    }

    /// The sets that are in only one of the two.
    pub fn unshared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Vec<PathBuf>> {
        let only = |a: &'a Self, b: &'a Self| a.0.iter().filter(|group| !b.contains(group));
        only(self, other).chain(only(other, self))
    }

    /// For each linked path, the position of its set.
    pub fn by_path(&self) -> HashMap<&Path, usize> {
        let numbered = self.0.iter().enumerate();
        numbered
            .flat_map(|(index, group)| group.iter().map(move |path| (path.as_path(), index)))
            .collect()
    }
}
