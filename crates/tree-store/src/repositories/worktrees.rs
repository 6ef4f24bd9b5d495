//! What restoring a repository means to its linked worktrees, which lie elsewhere.

use std::path::{Path, PathBuf};

use retake_os as os;
use retake_sandbox_core::{ContentId, Result, text};
use retake_store::{
    Batch, Edits,
    tree::{Node, nodes_match},
};

use super::layout::TABLE_LIST;
use crate::{WORKTREE_PREFIX, entries::is_git_directory};

/// The findings for one restore.
#[derive(Default)]
pub(crate) struct Worktrees {
    /// They keep the objects that the worktrees of other plans may need.
    pub(crate) edits: Edits,
    pub(crate) notes: Vec<String>,
}

impl Worktrees {
    /// Looks at each repository below `path` that differs between the present tree and the new.
    pub(crate) fn visit(
        &mut self,
        batch: &Batch,
        path: PathBuf,
        present: ContentId,
        restored: ContentId,
    ) -> Result<()> {
        let store = batch.store();
        let now = store.view(present)?;
        let then = store.view(restored)?;
        if !is_git_directory(&path) {
            for (name, now, then) in now.differences(&then)? {
                if let (Some(Node::Directory(now)), Some(Node::Directory(then))) = (now, then) {
                    self.visit(batch, os::fs::join(&path, name), now, then)?;
                }
            }
            return Ok(());
        }
        for entry in &store.tree_or_empty(now.get(b"worktrees")?.as_ref())?.entries {
            if entry.name.starts_with(WORKTREE_PREFIX.as_bytes()) {
                let (then, now) = (then.get(b"objects")?, now.get(b"objects")?);
                let objects = batch.union(then.as_ref(), now.as_ref(), &|_| true)?;
                self.edits.insert(path.join("objects"), objects);
                continue;
            }
            let own = os::fs::join("worktrees".as_ref(), &entry.name);
            // With reftables, the file `HEAD` is a placeholder.
            let tables = own.join("reftable").join(TABLE_LIST);
            let head =
                if store.lookup(present, &tables)?.is_some() { tables } else { own.join("HEAD") };
            let differs = |path: &Path| -> Result<bool> {
                let old = store.lookup(present, path)?;
                let new = store.lookup(restored, path)?;
                Ok(!nodes_match(old.as_ref(), new.as_ref()))
            };
            let fate = if differs(&head)? && store.lookup(restored, &head)?.is_none() {
                "is no longer registered, so git cannot run there"
            } else if differs(&head)? || differs(&own.join("logs/HEAD"))? {
                // A commit there moves a branch, so only the log shows it.
                "has its earlier HEAD again"
            } else if differs(&own.join("index"))? {
                "has its earlier index again, without anything that was staged there since"
            } else {
                continue;
            };
            let name = text::escape(&entry.name);
            let git = text::path(&path);
            self.notes.push(format!("The linked worktree `{name}` of {git} {fate}."));
        }
        Ok(())
    }
}
