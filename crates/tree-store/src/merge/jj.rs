//! Merging a `.jj` directory.
//!
//! The stores merge by union, and the position in the history is taken whole from one side. The
//! next jj command then records the merged files in that side's working copy. Keeping both
//! positions would have jj reconcile them, and leave the working copy divergent or stale.

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::{ContentId, Result, text};
use retake_store::tree::{Node, Tree, names_in};

use super::{Merger, ThreeWay, Versions};
use crate::repositories::jj::{Role, deliberate_heads, heads, role};

/// How many digits of an operation's id are shown.
const SHOWN_ID_DIGITS: usize = 12;

/// Whose position the merged repository has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Present,
    Incoming,
}

impl Merger<'_> {
    pub(super) fn jj_directory(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Some(trees) = versions.directories() else {
            return self.whole_repository(path, versions);
        };
        if !self.selection.includes(path) {
            return self.whole_repository(path, versions);
        }
        let position = self.choose_position(path, trees)?;
        self.jj_entry(path, Path::new(""), versions, position)
    }

    fn choose_position(&mut self, path: &Path, trees: ThreeWay<ContentId>) -> Result<Position> {
        let store = self.batch.store();
        let ThreeWay { base, present, incoming } = trees;
        if heads(store, present)? == heads(store, base)? {
            return Ok(Position::Incoming);
        }
        let deliberate = trees.try_map(|tree| deliberate_heads(store, tree))?;
        if deliberate.incoming == deliberate.base || deliberate.incoming == deliberate.present {
            return Ok(Position::Present);
        }
        if deliberate.present == deliberate.base {
            return Ok(Position::Incoming);
        }
        for head in heads(store, incoming)? {
            let id = text::escape(head.get(..SHOWN_ID_DIGITS).unwrap_or(&head));
            self.notes.push(format!(
                "{} keeps its history, since both sides changed that. The files have both \
                 changes, and `jj --at-op {id} log` shows the other side's commits.",
                text::path(path)
            ));
        }
        Ok(Position::Present)
    }

    /// `inside` is `path` relative to the `.jj` directory.
    fn jj_entry(
        &mut self,
        path: &Path,
        inside: &Path,
        versions: Versions,
        position: Position,
    ) -> Result<Option<Node>> {
        let Versions { present, incoming, .. } = versions;
        match role(inside) {
            Role::Position if position == Position::Incoming => self.take_incoming(path, versions),
            Role::Position => Ok(present.cloned()),
            Role::Store => self.batch.union(present, incoming, &|_| true),
            Role::Git => self.git_directory(path, versions),
            Role::SettingsId if present.is_some() && incoming.is_some() => Ok(present.cloned()),
            Role::SettingsId | Role::Plain => self.node(path, versions),
            Role::Parent => {
                let Some(trees) = versions.directories() else { return self.node(path, versions) };
                let trees = trees.try_map(|id| self.batch.store().tree(id))?;
                let mut tree = Tree::clone(&trees.present);
                for name in names_in(&[&trees.present, &trees.incoming]) {
                    let path = os::fs::join(path, name);
                    let inside = os::fs::join(inside, name);
                    tree.set(name, self.jj_entry(&path, &inside, trees.entry(name), position)?);
                }
                Ok(Some(Node::Directory(self.batch.put_tree(&tree)?)))
            }
        }
    }
}
