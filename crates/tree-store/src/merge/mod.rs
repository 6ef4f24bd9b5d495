//! Three-way merge of snapshots: by path, and then by line.
//!
//! The result is the *present* tree plus the changes from *base* to *incoming*. A restore
//! is the case in which base is the present, so both share one treatment of paths that
//! are left out or not selected.

mod attributes;
mod bytecode;
mod derived;
mod directory;
mod jj;
mod leaf;
mod left_out;
mod links;
mod repository;
#[cfg(test)]
mod tests;
mod text;
mod three_way;

use std::path::{Path, PathBuf};

use retake_sandbox_core::{Choices, Conflict, ContentId, MergeKind, PlanId, Prefer, Result};
use retake_store::{
    Batch, Snapshot,
    tree::{Node, nodes_match},
};

use self::repository::DirectoryKind;
use crate::{
    Coverage, RepositoryDiff, Selection, diff::Differ, repositories::without_transient_files,
};

pub(crate) use bytecode::drop_stale_bytecode;
pub(crate) use derived::drop_conflicting_derived_files;
pub use text::{first_marker, merge as merge_text, with_markers};
pub use three_way::{ThreeWay, Versions};

/// How a `.git` directory is merged.
#[derive(Clone, Copy)]
pub enum GitMerge<'a> {
    /// Objects, refs and the index each by its own rule.
    Meaning {
        /// Merges the objects, the refs and the index.
        git: &'a dyn RepositoryMerge,
        /// Names the branch that keeps commits which cannot be merged.
        plan: &'a PlanId,
    },
    /// Whole or not at all: half of one repository and half of another is neither.
    Unit,
    /// Like any other directory. That is right for restoring a state.
    Files,
    /// Like any other directory, and then repaired if git has run there since the write that is
    /// being undone.
    Undo(&'a dyn RepositoryMerge),
}

/// A merge in progress, with what it has to report.
pub struct Merger<'a> {
    /// Where the merged trees and files are stored.
    pub batch: &'a Batch<'a>,
    /// The resource's name, which is put in each conflict.
    pub resource: &'a str,
    /// Who wins conflicts.
    pub prefer: Option<Prefer>,
    /// Who wins single conflicts.
    pub choices: &'a Choices,
    /// Where the incoming changes come from.
    pub kind: MergeKind,
    /// How `.git` directories are merged.
    pub git: GitMerge<'a>,
    /// The paths that may change.
    pub selection: Selection<'a>,
    /// The sandbox's rules, which tell why a path is left out.
    pub coverage: Option<&'a Coverage>,
    /// Whether the incoming sandbox is deleted after the merge, as in an apply. Whatever its state
    /// left out is then lost.
    pub incoming_will_be_deleted: bool,
    /// The paths that could not be merged. They keep their present version.
    pub conflicts: Vec<Conflict>,
    /// The git directories in which a ref could not take its incoming value.
    pub diverged_repositories: Vec<PathBuf>,
    /// Sentences for the user.
    pub notes: Vec<String>,
}

impl<'a> Merger<'a> {
    /// A merge of all paths, in which neither side is preferred.
    pub fn new(batch: &'a Batch<'a>, resource: &'a str) -> Self {
        Self {
            batch,
            resource,
            prefer: None,
            choices: Choices::NONE,
            kind: MergeKind::Own,
            diverged_repositories: Vec::new(),
            git: GitMerge::Files,
            coverage: None,
            incoming_will_be_deleted: false,
            selection: Selection::default(),
            conflicts: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Merges whole snapshots. The result's trees are committed.
    pub fn snapshots(
        &mut self,
        base: &Snapshot,
        present: &Snapshot,
        incoming: &Snapshot,
    ) -> Result<Snapshot> {
        let store = self.batch.store();
        let snapshots = ThreeWay {
            base: &without_transient_files(store, base, Some(incoming.root), self.selection)?,
            present,
            incoming: &without_transient_files(store, incoming, Some(base.root), self.selection)?,
        };

        let roots = snapshots.map(|snapshot| Node::Directory(snapshot.root));
        let merged = self.node(Path::new(""), roots.as_ref().map(Some))?;
        let root = merged.as_ref().and_then(Node::as_directory).unwrap_or(present.root);
        self.batch.commit()?;

        let links = snapshots.map(|snapshot| &snapshot.links);
        Ok(Snapshot { root, links: links::merge(store, root, links, self.selection)? })
    }

    /// Merges one path and everything below it.
    pub fn node(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        if self.choices.0.is_empty() {
            return self.merge_node(path, versions);
        }
        let outer = std::mem::replace(&mut self.prefer, self.choices.side(path));
        let merged = self.merge_node(path, versions);
        self.prefer = outer;
        merged
    }

    fn merge_node(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        if nodes_match(base, incoming) || !self.selection.reaches(path) {
            return Ok(present.cloned());
        }
        // A base that was left out tells nothing, so the path is merged as if it were new.
        let base = base.filter(|node| !matches!(node, Node::LeftOut(_)));
        let versions = Versions { base, present, incoming };
        if self.report_if_left_out(path, versions)? {
            return Ok(present.cloned());
        }
        let is_directory = versions.are_directories();
        if !is_directory.present && !is_directory.incoming {
            return self.leaf(path, versions);
        }
        match self.kind_of_directory(path, versions)? {
            DirectoryKind::Plain => self.directory(path, versions),
            DirectoryKind::Git => self.git_directory(path, versions),
            DirectoryKind::Jj => self.jj_directory(path, versions),
            DirectoryKind::DivergedReftable => {
                self.settle(path, versions, "both sides changed the refs")
            }
        }
    }

    fn differ(&self) -> Differ<'a> {
        Differ::plain(self.batch.store())
    }

    /// Gives a path in conflict to the preferred side, or reports it.
    pub fn settle(
        &mut self,
        path: &Path,
        versions: Versions,
        reason: &str,
    ) -> Result<Option<Node>> {
        match self.prefer {
            Some(Prefer::Sandbox) => return self.take_incoming(path, versions),
            Some(Prefer::Original) => {}
            None => self.conflict(path, reason),
        }
        Ok(versions.present.cloned())
    }

    /// The incoming version, with whatever is left out of the present one kept in it.
    fn take_incoming(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let git = std::mem::replace(&mut self.git, GitMerge::Files);
        let taken = self.node(path, Versions { base: versions.present, ..versions });
        self.git = git;
        taken
    }

    /// Reports a conflict.
    pub fn conflict(&mut self, path: &Path, reason: impl Into<String>) {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        self.conflicts.push(Conflict::new(self.resource, path, reason));
    }
}

/// Merges `.git` directories by their meaning. Without one, each is merged as one unit.
pub trait RepositoryMerge: RepositoryDiff {
    /// Merges three states of the git directory at `path`.
    fn merge(
        &self,
        merger: &mut Merger,
        path: &Path,
        trees: ThreeWay<ContentId>,
    ) -> Result<ContentId>;

    /// Mends `merged`, which takes a write back file by file, for what git has done since. The base
    /// is what was written, and what comes in is what was there before.
    fn mend_undo(
        &self,
        batch: &Batch,
        trees: ThreeWay<ContentId>,
        merged: ContentId,
    ) -> Result<ContentId>;
}
