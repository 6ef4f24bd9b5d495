//! A saved state of `outside`: the paths that differ from the machine, as they are and as they were.
//!
//! Both trees mirror absolute paths, and hold only what differs and the directories above that. A
//! path that is in neither is as the machine has it.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, SavedState, text};
use retake_store::{
    Batch, Links, Snapshot, Store,
    tree::{Attributes, Entry, Node, Tree, nodes_match},
};
use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub(super) struct Delta {
    pub(super) after: Snapshot,
    /// The base of each path: what the machine had there when the layer first had it.
    pub(super) before: ContentId,
    pub(super) facts: Facts,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Facts {
    /// Whether it was read from the machine, and not from the layer. Both trees are then the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_of_machine: bool,
    /// The files whose true base is unknown, since the machine's changed before it could be saved.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "text::serde_paths")]
    pub(super) contested: Vec<PathBuf>,
}

/// The tree of `/`, with these entries. Its own attributes are never compared or written.
pub(super) fn top(entries: Vec<Entry>) -> Tree {
    Tree { attributes: Attributes { mode: 0o755, ..Attributes::default() }, entries }
}

pub(super) fn malformed(cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Damaged, "a record of `outside` is malformed").with_source(cause)
}

impl Delta {
    /// What the machine itself had at some paths.
    pub(super) fn of_machine(snapshot: Snapshot) -> Self {
        let facts = Facts { is_of_machine: true, ..Facts::default() };
        Self { before: snapshot.root, after: snapshot, facts }
    }

    pub(super) fn load(store: &Store, state: &SavedState) -> Result<Self> {
        let [after, before] = state.content[..] else {
            return Err(Error::new(ErrorKind::InvalidInput, "that is not a state of `outside`"));
        };
        Ok(Self {
            after: Snapshot::load(store, after)?,
            before: Snapshot::load(store, before)?.root,
            facts: Facts::deserialize(&state.data).map_err(malformed)?,
        })
    }

    /// Stores it, and commits.
    pub(super) fn save(&self, batch: &Batch) -> Result<SavedState> {
        let before = Snapshot::of_tree(self.before).put(batch)?;
        let mut state = self.after.save(batch, Vec::new())?;
        state.content.push(before);
        state.data = serde_json::to_value(&self.facts).map_err(malformed)?;
        Ok(state)
    }

    /// The delta between two trees that have some paths alike. It is committed.
    pub(super) fn between(batch: &Batch, after: &Snapshot, before: ContentId) -> Result<Self> {
        let store = batch.store();
        let (new, old) = differing(batch, &*store.tree(after.root)?, &*store.tree(before)?)?;
        let (root, before) = (batch.put_tree(&top(new))?, batch.put_tree(&top(old))?);
        batch.commit()?;
        let links = links_within(store, &after.links, Path::new(""), root)?;
        Ok(Self { after: Snapshot { root, links }, before, facts: Facts::default() })
    }

    /// Its `after`, with what the tree `source` has at each path that it does not mention.
    pub(super) fn filled_from(&self, batch: &Batch, source: ContentId) -> Result<Snapshot> {
        let root = fill(batch, self.after.root, self.before, source)?;
        batch.commit()?;
        Ok(Snapshot { root, links: self.after.links.clone() })
    }

    /// Its `before`, filled in the same way.
    pub(super) fn base_filled_from(&self, batch: &Batch, source: ContentId) -> Result<ContentId> {
        let root = fill(batch, self.before, self.after.root, source)?;
        batch.commit().map(|()| root)
    }

    /// The absolute paths that it removes, or gives a file or a symlink.
    pub(super) fn paths(&self, store: &Store) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        let mut pending =
            vec![(PathBuf::from("/"), store.tree(self.after.root)?, store.tree(self.before)?)];
        while let Some((directory, after, before)) = pending.pop() {
            for (name, new, old) in after.pair_with(&before) {
                let path = retake_os::fs::join(&directory, name);
                match new {
                    Some(Node::Directory(new)) => {
                        pending.push((path, store.tree(*new)?, store.tree_or_empty(old)?))
                    }
                    Some(Node::LeftOut(_)) => {}
                    _ => paths.push(path),
                }
            }
        }
        Ok(paths)
    }

    /// It and `other` as snapshots of the same paths, which can be compared.
    pub(super) fn aligned_with(&self, batch: &Batch, other: &Self) -> Result<[Snapshot; 2]> {
        if self.facts.is_of_machine && other.facts.is_of_machine {
            return Ok([self.after.clone(), other.after.clone()]);
        }
        Ok([self.filled_from(batch, other.before)?, other.filled_from(batch, self.before)?])
    }
}

/// The entries of each tree that differ from the other's.
fn differing(batch: &Batch, after: &Tree, before: &Tree) -> Result<(Vec<Entry>, Vec<Entry>)> {
    let is_left_out = |node: Option<&Node>| matches!(node, Some(Node::LeftOut(_)));
    let (mut new_entries, mut old_entries) = (Vec::new(), Vec::new());
    for (name, new, old) in after.pair_with(before) {
        let (new, old) = match (new, old) {
            _ if nodes_match(new, old) => continue,
            (None, other) | (other, None) if is_left_out(other) => continue,
            (Some(Node::Directory(new)), Some(Node::Directory(old))) => {
                let (new, old) = (batch.store().tree(*new)?, batch.store().tree(*old)?);
                let (added, removed) = differing(batch, &new, &old)?;
                if added.is_empty() && removed.is_empty() && new.attributes.matches(&old.attributes)
                {
                    continue;
                }
                let node = |like: &Tree, entries| {
                    let tree = Tree { attributes: like.attributes.clone(), entries };
                    batch.put_tree(&tree).map(|id| Some(Node::Directory(id)))
                };
                (node(&new, added)?, node(&old, removed)?)
            }
            _ => (new.cloned(), old.cloned()),
        };
        new_entries.extend(new.map(|node| Entry { name: name.to_vec(), node }));
        old_entries.extend(old.map(|node| Entry { name: name.to_vec(), node }));
    }
    Ok((new_entries, old_entries))
}

/// `tree`, with the entries of `source` that neither it nor its `twin` has.
pub(super) fn fill(
    batch: &Batch,
    tree: ContentId,
    twin: ContentId,
    source: ContentId,
) -> Result<ContentId> {
    let store = batch.store();
    let (own, twin, source) = (store.tree(tree)?, store.tree(twin)?, store.tree(source)?);
    let mut entries = Vec::new();
    for (name, node, offered) in own.pair_with(&source) {
        let node = match (node, twin.get(name), offered) {
            (None, None, offered) => offered.cloned(),
            (Some(Node::Directory(a)), Some(Node::Directory(b)), Some(Node::Directory(c))) => {
                Some(Node::Directory(fill(batch, *a, *b, *c)?))
            }
            _ => node.cloned(),
        };
        entries.extend(node.map(|node| Entry { name: name.to_vec(), node }));
    }
    batch.put_tree(&Tree { attributes: own.attributes.clone(), entries })
}

/// Those of `links` that are files of the tree `root`, which lies at `place`, by their paths in it.
pub(super) fn links_within(
    store: &Store,
    links: &Links,
    place: &Path,
    root: ContentId,
) -> Result<Links> {
    let mut groups = Vec::new();
    for group in links.groups() {
        let mut names = Vec::new();
        for path in group.iter().filter_map(|path| path.strip_prefix(place).ok()) {
            if let Some(Node::File(_)) = store.lookup(root, path)? {
                names.push(path.to_owned());
            }
        }
        groups.push(names);
    }
    Ok(Links::new(groups))
}
