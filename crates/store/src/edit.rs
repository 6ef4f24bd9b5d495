//! Making a tree that differs from another at a few paths.

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{ContentId, Result};

use crate::{
    Batch,
    tree::{Attributes, FileNode, Node, Tree, TreeView},
};

/// New nodes by path; `None` removes. A directory is replaced before edits below it apply.
pub type Edits = BTreeMap<PathBuf, Option<Node>>;

impl Batch<'_> {
    /// Adds the tree `root` with `edits` made, and commits. Directories that are lacking on
    /// the way to a new node are made like their parent.
    pub fn edit(&self, root: ContentId, edits: &Edits) -> Result<ContentId> {
        let edits: Vec<_> = edits.iter().map(|(path, node)| (path.as_path(), node)).collect();
        self.commit()?;
        let top = self.store().view(root)?;
        let root = self.edit_tree(&top, top.attributes(), &edits)?;
        self.commit()?;
        Ok(root)
    }

    fn edit_tree(
        &self,
        tree: &TreeView,
        attributes: &Attributes,
        edits: &[(&Path, &Option<Node>)],
    ) -> Result<ContentId> {
        let mut changes = BTreeMap::new();
        // Each group has the edits at or below one entry of this directory.
        for group in edits.chunk_by(|(a, _), (b, _)| a.iter().next() == b.iter().next()) {
            let (first_path, _) = group[0];
            let name = first_path.iter().next().unwrap_or_default();
            let mut entry = tree.get(name.as_bytes())?;
            let mut below = Vec::new();
            for (path, node) in group {
                match path.strip_prefix(name) {
                    Ok(rest) if rest != "" => below.push((rest, *node)),
                    _ => entry.clone_from(node),
                }
            }
            let edited = match entry {
                Some(Node::Directory(id)) if !below.is_empty() => {
                    let child = self.store().view(id)?;
                    Some(self.edit_tree(&child, child.attributes(), &below)?)
                }
                _ if below.iter().all(|(_, node)| node.is_none()) => None,
                _ => Some(self.edit_tree(&TreeView::default(), attributes, &below)?),
            };
            changes.insert(name.as_bytes(), edited.map(Node::Directory).or(entry));
        }
        self.put(&tree.amended(attributes, &changes)?)
    }

    /// Adds `tree` with other `attributes` and a few `changes`, for a caller that will read it again.
    pub fn amend(
        &self,
        tree: &TreeView,
        attributes: Attributes,
        changes: BTreeMap<&[u8], Option<Node>>,
    ) -> Result<ContentId> {
        let Some(decoded) = tree.as_decoded() else {
            let bytes = tree.amended(&attributes, &changes)?;
            let id = self.put(&bytes)?;
            return self.store().view_of(id, bytes).map(|_| id);
        };
        let mut tree = Tree { attributes, entries: decoded.entries.clone() };
        for (name, node) in changes {
            tree.set(name, node);
        }
        let id = self.put_tree(&tree)?;
        self.store().keep_decoded(id, tree.into());
        Ok(id)
    }

    /// `present`, with those entries of `incoming` that it lacks and whose names are `wanted`.
    pub fn union(
        &self,
        present: Option<&Node>,
        incoming: Option<&Node>,
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Option<Node>> {
        let (Some(Node::Directory(ours)), Some(Node::Directory(theirs))) = (present, incoming)
        else {
            return Ok(present
                .or(incoming.filter(|node| !matches!(node, Node::LeftOut(_))))
                .cloned());
        };
        if ours == theirs {
            return Ok(present.cloned());
        }
        let mut tree = Tree::clone(&*self.store().tree(*ours)?);
        for entry in self.store().tree(*theirs)?.entries.iter().filter(|entry| wanted(&entry.name))
        {
            tree.set(&entry.name, self.union(tree.get(&entry.name), Some(&entry.node), wanted)?);
        }
        Ok(Some(Node::Directory(self.put_tree(&tree)?)))
    }

    /// Adds a plain file that would be at home in a directory with these attributes.
    pub fn put_small_file(&self, bytes: &[u8], directory: &Attributes) -> Result<Node> {
        let attributes = Attributes {
            mode: directory.mode & (0o666 | Attributes::REMOTE),
            owner: directory.owner,
            mtime: directory.mtime,
            ..Attributes::default()
        };
        Ok(Node::File(FileNode { attributes, content: self.put_bytes(bytes)?, sparse: false }))
    }
}
