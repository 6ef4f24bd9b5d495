//! Merging a path that is a directory on at least one side.

use std::{collections::BTreeMap, path::Path};

use retake_os as os;
use retake_sandbox_core::Result;
use retake_store::tree::{Attributes, Node, nodes_match};

use super::{Merger, ThreeWay, Versions, attributes};

impl Merger<'_> {
    /// The path is merged twice: as a file or symlink, on the sides where it is one, and as a
    /// directory. If both results exist, that is a conflict.
    pub(super) fn directory(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let is_selected = self.selection.includes(path);

        let leaves = versions.map(|node| node.filter(|node| node.as_directory().is_none()));
        let leaf = if nodes_match(leaves.base, leaves.incoming)
            || nodes_match(leaves.present, leaves.incoming)
        {
            leaves.present
        } else if !nodes_match(leaves.base, leaves.present) {
            let reason = "one side changed the file, and the other made it a directory";
            return self.settle(path, versions, reason);
        } else if is_selected {
            leaves.incoming
        } else {
            None
        };

        let earlier_conflicts = self.conflicts.len();
        let (tree, is_empty) = self.children(path, versions)?;
        let is_directory = versions.are_directories();
        let stays_if_empty = if is_selected && is_directory.incoming != is_directory.base {
            is_directory.incoming
        } else {
            is_directory.present
        };
        if is_empty && !stays_if_empty {
            // A path that is not selected changes only to make room for entries below it.
            return Ok(if is_selected { leaf.cloned() } else { versions.present.cloned() });
        }
        if leaf.is_none() {
            return Ok(Some(Node::Directory(self.batch.put(&tree)?)));
        }
        if versions.base == versions.present {
            self.conflict(path, "it holds entries that are not covered, and cannot become a file");
            return Ok(versions.present.cloned());
        }
        // One conflict for the path replaces those that were found below it.
        self.conflicts.truncate(earlier_conflicts);
        self.settle(path, versions, "it is a file on one side and a directory on the other")
    }

    /// Merges the entries, and gives the stored bytes of the result and whether that is empty. A
    /// version that is not a directory counts as an empty one.
    fn children(&mut self, path: &Path, versions: Versions) -> Result<(Vec<u8>, bool)> {
        let store = self.batch.store();
        let trees = versions.try_map(|node| store.view_or_empty(node))?;
        let mut changes = BTreeMap::new();
        let mut count = trees.present.count();
        for (name, base, incoming) in trees.base.differences(&trees.incoming)? {
            let entry = ThreeWay { base, present: trees.present.get(name)?, incoming };
            if entry.present.is_none() && entry.incoming.is_none() {
                continue;
            }
            let merged =
                self.node(&os::fs::join(path, name), entry.as_ref().map(Option::as_ref))?;
            count = count + usize::from(merged.is_some()) - usize::from(entry.present.is_some());
            changes.insert(name, merged);
        }
        let sides = trees.as_ref().map(|tree| tree.attributes());
        let attributes = self.directory_attributes(path, versions.are_directories(), sides);
        Ok((trees.present.amended(&attributes, &changes)?, count == 0))
    }

    fn directory_attributes(
        &mut self,
        path: &Path,
        is_directory: ThreeWay<bool>,
        sides: ThreeWay<&Attributes>,
    ) -> Attributes {
        if !is_directory.present {
            return sides.incoming.clone();
        }
        if !is_directory.incoming || !is_directory.base || !self.selection.includes(path) {
            return sides.present.clone();
        }
        match attributes::merge(sides, self.prefer) {
            Some(merged) => merged,
            None => {
                self.conflict(path, attributes::CONFLICT);
                sides.present.clone()
            }
        }
    }
}
