//! Recognising the directories of a repository, and merging those of git.

use std::path::Path;

use retake_sandbox_core::{Difference, Result};
use retake_store::tree::{Node, TreeView};

use super::{GitMerge, Merger, RepositoryMerge, ThreeWay, Versions};
use crate::{
    Differ, RepositoryDiff,
    entries::is_git_directory,
    repositories::{TABLE_LIST, is_jj_directory, is_repository},
};

/// Which rule merges a directory.
pub(super) enum DirectoryKind {
    /// It is merged entry by entry.
    Plain,
    /// A `.git` directory, or a bare repository that both sides changed.
    Git,
    /// A `.jj` directory.
    Jj,
    /// Git's `reftable` directory, changed by both sides. It cannot be merged by entry: one side's
    /// list would name tables that the other side has compacted away.
    DivergedReftable,
}

impl Merger<'_> {
    pub(super) fn kind_of_directory(
        &self,
        path: &Path,
        versions: Versions,
    ) -> Result<DirectoryKind> {
        if is_git_directory(path) && !matches!(self.git, GitMerge::Files) {
            return Ok(DirectoryKind::Git);
        }
        if is_jj_directory(path) && matches!(self.git, GitMerge::Meaning { .. } | GitMerge::Unit) {
            return Ok(DirectoryKind::Jj);
        }
        // A bare repository that only one side changed is taken file for file.
        if matches!(self.git, GitMerge::Meaning { .. })
            && self.selection.includes(path)
            && self.both_changed(versions, is_bare_repository)?
        {
            return Ok(DirectoryKind::Git);
        }
        if path.ends_with("reftable") && self.both_changed(versions, has_table_list)? {
            return Ok(DirectoryKind::DivergedReftable);
        }
        Ok(DirectoryKind::Plain)
    }

    /// Whether all versions are directories of one kind, and the present one differs from the base.
    /// The caller knows that the incoming one does.
    fn both_changed(&self, versions: Versions, is_of_kind: fn(&TreeView) -> bool) -> Result<bool> {
        let Some(trees) = versions.directories() else { return Ok(false) };
        for id in [trees.base, trees.present, trees.incoming] {
            if !is_of_kind(&self.batch.store().view(id)?) {
                return Ok(false);
            }
        }
        Ok(!self.differ().same(versions.base, versions.present)?)
    }

    pub(super) fn git_directory(
        &mut self,
        path: &Path,
        versions: Versions,
    ) -> Result<Option<Node>> {
        if let GitMerge::Undo(git) = self.git {
            return self.undo_git_directory(git, path, versions);
        }
        if let GitMerge::Meaning { git, .. } = self.git
            && let Some(ThreeWay { base, present, incoming }) = versions.directories()
            && self.selection.includes(path)
        {
            let merged = git.merge(self, path, ThreeWay { base, present, incoming })?;
            return Ok(Some(Node::Directory(merged)));
        }
        self.whole_repository(path, versions)
    }

    /// In an undo, the base is what was written, and the incoming side is what was there before.
    fn undo_git_directory(
        &mut self,
        git: &dyn RepositoryMerge,
        path: &Path,
        versions: Versions,
    ) -> Result<Option<Node>> {
        let merged = self.directory(path, versions)?;
        let Some(trees) = versions.directories() else { return Ok(merged) };
        let Some(Node::Directory(merged_tree)) = merged else { return Ok(merged) };
        if self.differ().same(versions.base, versions.present)? {
            return Ok(merged);
        }
        self.batch.commit()?;
        let ThreeWay { base, present, incoming } = trees;
        let mended =
            git.mend_undo(self.batch, ThreeWay { base, present, incoming }, merged_tree)?;
        Ok(Some(Node::Directory(mended)))
    }

    /// Takes a repository whole from the side that changed it.
    pub(super) fn whole_repository(
        &mut self,
        path: &Path,
        versions: Versions,
    ) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        let git = match self.git {
            GitMerge::Meaning { git, .. } => Some(git as &dyn RepositoryDiff),
            GitMerge::Unit | GitMerge::Files | GitMerge::Undo(_) => None,
        };
        let differ = Differ { summarise_repositories: true, git, ..self.differ() };
        let same = |a, b| differ.nodes(path, a, b).map(|diff| diff.difference != Difference::Real);
        if same(base, incoming)? || same(present, incoming)? {
            Ok(present.cloned())
        } else if same(base, present)? {
            self.take_incoming(path, versions)
        } else {
            self.settle(path, versions, "both sides changed the git repository")
        }
    }
}

fn is_bare_repository(tree: &TreeView) -> bool {
    is_repository(|name| tree.has(name)) && tree.has(b"objects")
}

fn has_table_list(tree: &TreeView) -> bool {
    tree.has(TABLE_LIST.as_bytes())
}
