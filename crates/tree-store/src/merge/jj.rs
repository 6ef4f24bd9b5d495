//! Merging a `.jj` directory.
//!
//! The stores merge by union, and the position in the history is taken whole from one side. The
//! next jj command then records the merged files in that side's working copy. Keeping both
//! positions would have jj reconcile them, and leave the working copy divergent or stale.

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::{ContentId, Result, text};
use retake_store::tree::{Node, Tree, names_in};

use super::{Merger, Versions};
use crate::repositories::jj::{Role, deliberate_heads, heads, role};

/// How many digits of an operation's id are shown.
const BRIEF_ID: usize = 12;

/// Whose position the merged repository has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Present,
    Incoming,
}

impl Merger<'_> {
    pub(super) fn jj_directory(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let trees = versions.directories().filter(|_| self.selection.includes(path));
        let Some(trees) = trees else { return self.unit(path, versions) };
        let position = self.choose_position(path, trees)?;
        self.jj_entry(path, Path::new(""), versions, position)
    }

    fn choose_position(&mut self, path: &Path, trees: [ContentId; 3]) -> Result<Position> {
        let store = self.batch.store();
        let [base, present, incoming] = trees;
        if heads(store, present)? == heads(store, base)? {
            return Ok(Position::Incoming);
        }
        let (old, now) = (deliberate_heads(store, base)?, deliberate_heads(store, present)?);
        let new = deliberate_heads(store, incoming)?;
        if new == old || new == now {
            return Ok(Position::Present);
        }
        if now == old {
            return Ok(Position::Incoming);
        }
        for head in heads(store, incoming)? {
            let id = text::escape(head.get(..BRIEF_ID).unwrap_or(&head));
            self.notes.push(format!(
                "{} keeps its history, since both sides changed that. The files have both \
                 changes, and `jj --at-op {id} log` shows the other side's commits.",
                text::path(path)
            ));
        }
        Ok(Position::Present)
    }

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
                let [old, now, new] = trees.map(|id| self.batch.store().tree(id));
                let (old, now, new) = (old?, now?, new?);
                let mut tree = Tree::clone(&now);
                for name in names_in(&[&now, &new]) {
                    let (base, present, incoming) = (old.get(name), now.get(name), new.get(name));
                    let (path, inside) = (os::fs::join(path, name), os::fs::join(inside, name));
                    let versions = Versions { base, present, incoming };
                    tree.set(name, self.jj_entry(&path, &inside, versions, position)?);
                }
                Ok(Some(Node::Directory(self.batch.put_tree(&tree)?)))
            }
        }
    }
}
