//! A database's saved state: named files, which the store keeps as a directory like any other.

use std::collections::BTreeMap;

use retake_sandbox_core::{Result, SavedState};
use retake_store::{
    Batch, Snapshot, Store,
    tree::{Attributes, Content, Entry, FileNode, Node, Tree},
};

/// The files of one saved state.
#[derive(Clone, Default)]
pub(crate) struct StateFiles {
    pub(crate) by_name: BTreeMap<String, Content>,
}

impl StateFiles {
    pub(crate) fn load(store: &Store, state: &SavedState) -> Result<Self> {
        let tree = store.tree(Snapshot::of_state(store, state)?.root)?;
        let file = |entry: &Entry| {
            Some((String::from_utf8(entry.name.clone()).ok()?, entry.node.as_file()?.content))
        };
        Ok(Self { by_name: tree.entries.iter().filter_map(file).collect() })
    }

    /// Saves the files as a state, and commits `batch`, which holds their content.
    pub(crate) fn save(&self, batch: &Batch) -> Result<SavedState> {
        let entry = |(name, content): (&String, &Content)| Entry {
            name: name.clone().into_bytes(),
            node: Node::File(FileNode {
                attributes: Attributes::default(),
                content: *content,
                sparse: false,
            }),
        };
        let tree = Tree {
            attributes: Attributes::default(),
            entries: self.by_name.iter().map(entry).collect(),
        };
        Snapshot::of_tree(batch.put_tree(&tree)?).save(batch, Vec::new())
    }

    pub(crate) fn insert(&mut self, name: impl Into<String>, content: Content) {
        self.by_name.insert(name.into(), content);
    }

    pub(crate) fn get(&self, name: &str) -> Option<Content> {
        self.by_name.get(name).copied()
    }
}
