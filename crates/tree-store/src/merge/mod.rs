//! Three-way merge of snapshots: by path, and then by line.
//!
//! The result is the *present* tree plus the changes from *base* to *incoming*. A restore
//! is the case in which base is the present, so both share one treatment of paths that
//! are left out or not selected.

mod jj;
mod left_out;
mod links;
mod text;

use std::path::Path;

use retake_os as os;
use retake_sandbox_core::{Conflict, ContentId, Difference, PlanId, Prefer, Result};
use retake_store::{
    Batch, Snapshot,
    tree::{Attributes, Content, Entry, FileNode, Node, Tree, Xattr, names_in, nodes_match},
};

use crate::{
    Coverage, GitState, Selection,
    diff::Differ,
    entries::is_git_directory,
    lines::read_text,
    repositories::{TABLE_LIST, is_jj_directory, is_repository},
    without_transient_files,
};

pub use text::merge as merge_text;

/// The three versions of one path.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    /// What both sides started from.
    pub base: Option<&'a Node>,
    /// What is there now.
    pub present: Option<&'a Node>,
    /// What is being brought in.
    pub incoming: Option<&'a Node>,
}

impl Versions<'_> {
    /// The three trees, if all are directories.
    fn directories(self) -> Option<[ContentId; 3]> {
        Some([
            self.base?.as_directory()?,
            self.present?.as_directory()?,
            self.incoming?.as_directory()?,
        ])
    }
}

/// How a `.git` directory is merged.
#[derive(Clone, Copy)]
pub enum GitMerge<'a> {
    /// Objects, refs and the index each by its own rule.
    Meaning {
        /// Knows those rules.
        git: &'a dyn GitState,
        /// Names the branch that keeps commits which cannot be merged.
        plan: &'a PlanId,
    },
    /// Whole or not at all: half of one repository and half of another is neither.
    Unit,
    /// Like any other directory. That is right for restoring a state.
    Files,
    /// Like that, and then mended if git has worked there since the write that is taken back.
    Undo(&'a dyn GitState),
}

/// A merge in progress, with what it has to report.
pub struct Merger<'a> {
    /// Takes the merged trees and files.
    pub batch: &'a Batch<'a>,
    /// The name that conflicts carry.
    pub resource: &'a str,
    /// Who wins conflicts.
    pub prefer: Option<Prefer>,
    /// How `.git` directories are merged.
    pub git: GitMerge<'a>,
    /// What may change.
    pub selection: Selection<'a>,
    /// The rules in force.
    pub coverage: Option<&'a Coverage>,
    /// Whether what the incoming state left out is about to be deleted with its sandbox.
    pub incoming_is_doomed: bool,
    /// The paths that could not be merged. They keep their present version.
    pub conflicts: Vec<Conflict>,
    /// Sentences for the user.
    pub notes: Vec<String>,
}

impl<'a> Merger<'a> {
    /// A merge of everything that reports every conflict.
    pub fn new(batch: &'a Batch<'a>, resource: &'a str) -> Self {
        let (conflicts, notes) = Default::default();
        Self {
            batch,
            resource,
            prefer: None,
            git: GitMerge::Files,
            coverage: None,
            incoming_is_doomed: false,
            selection: Selection::default(),
            conflicts,
            notes,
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
        let (base, incoming) = (
            &without_transient_files(store, base, Some(incoming.root), self.selection)?,
            &without_transient_files(store, incoming, Some(base.root), self.selection)?,
        );
        let [b, p, i] = [base, present, incoming].map(|snapshot| Node::Directory(snapshot.root));
        let versions = Versions { base: Some(&b), present: Some(&p), incoming: Some(&i) };
        let merged = self.node(Path::new(""), versions)?;
        let root = merged.as_ref().and_then(Node::as_directory).unwrap_or(present.root);
        self.batch.commit()?;
        let links = [&base.links, &present.links, &incoming.links];
        Ok(Snapshot { root, links: links::merge(store, root, links, self.selection)? })
    }

    /// Merges one path and everything below it.
    pub fn node(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        if nodes_match(base, incoming) || !self.selection.reaches(path) {
            return Ok(present.cloned());
        }
        if self.is_left_out(path, versions)? {
            return Ok(present.cloned());
        }
        let versions = Versions { base: base.filter(is_covered), ..versions };
        let is_directory = |node: Option<&Node>| node.and_then(Node::as_directory).is_some();
        let by_file = matches!(self.git, GitMerge::Files | GitMerge::Undo(_));
        if !is_directory(present) && !is_directory(incoming) {
            self.leaf(path, versions)
        } else if is_git_directory(path) && !matches!(self.git, GitMerge::Files) {
            self.git_directory(path, versions)
        } else if is_jj_directory(path) && !by_file {
            self.jj_directory(path, versions)
        } else if matches!(self.git, GitMerge::Meaning { .. })
            && self.selection.includes(path)
            && self.both_changed(versions, |tree| {
                is_repository(|name| tree.get(name).is_some()) && tree.get(b"objects").is_some()
            })?
        {
            // A bare repository. While only one side changes it, it is taken file for file.
            self.git_directory(path, versions)
        } else if path.ends_with("reftable")
            && self.both_changed(versions, |tree| tree.get(TABLE_LIST.as_bytes()).is_some())?
        {
            // One side's list would name tables that the other side has compacted away.
            self.settle(path, versions, "both sides changed the refs")
        } else {
            self.directory(path, versions)
        }
    }

    /// Whether all versions are directories of one kind, and the present one differs from the base.
    fn both_changed(&self, versions: Versions, is_of_kind: impl Fn(&Tree) -> bool) -> Result<bool> {
        let Some(trees) = versions.directories() else { return Ok(false) };
        for id in trees {
            if !is_of_kind(&*self.batch.store().tree(id)?) {
                return Ok(false);
            }
        }
        Ok(!self.differ().same(versions.base, versions.present)?)
    }

    fn differ(&self) -> Differ<'a> {
        Differ::plain(self.batch.store())
    }

    fn git_directory(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        if let GitMerge::Undo(git) = self.git {
            let merged = self.directory(path, versions)?;
            let trees = [base, present, incoming, merged.as_ref()].map(|node| node?.as_directory());
            let [Some(written), Some(now), Some(former), Some(tree)] = trees else {
                return Ok(merged);
            };
            if self.differ().same(base, present)? {
                return Ok(merged);
            }
            self.batch.commit()?;
            return Ok(Some(Node::Directory(git.mend_undo(
                self.batch,
                [written, now, former],
                tree,
            )?)));
        }
        if let GitMerge::Meaning { git, .. } = self.git
            && let Some(trees) = versions.directories()
            && self.selection.includes(path)
        {
            return Ok(Some(Node::Directory(git.merge(self, path, trees)?)));
        }
        self.unit(path, versions)
    }

    /// Takes a repository whole from the side that changed it.
    fn unit(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        let git = if let GitMerge::Meaning { git, .. } = self.git { Some(git) } else { None };
        let differ = Differ { hide_git: true, git, ..self.differ() };
        let same = |a, b| differ.nodes(path, a, b).map(|diff| diff.difference != Difference::Real);
        if same(base, incoming)? || same(present, incoming)? {
            Ok(present.cloned())
        } else if same(base, present)? {
            self.take_incoming(path, versions)
        } else {
            self.settle(path, versions, "both sides changed the git repository")
        }
    }

    /// Merges a path that is a directory on at least one side.
    fn directory(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        let is_leaf = |node: &&Node| node.as_directory().is_none();
        // First, what stands at the path itself if that is not a directory.
        let [base_leaf, present_leaf, incoming_leaf] =
            [base, present, incoming].map(|node| node.filter(is_leaf));
        let leaf =
            if nodes_match(base_leaf, incoming_leaf) || nodes_match(present_leaf, incoming_leaf) {
                present_leaf
            } else if nodes_match(base_leaf, present_leaf) {
                incoming_leaf.filter(|_| self.selection.includes(path))
            } else {
                return self.settle(
                    path,
                    versions,
                    "one side changed the file, and the other made it a directory",
                );
            };

        let conflicts = self.conflicts.len();
        let tree = self.children(path, versions)?;
        let [in_base, in_present, in_incoming] =
            [base, present, incoming].map(|node| node.is_some_and(|node| !is_leaf(&node)));
        let decided_by_incoming = in_base != in_incoming && self.selection.includes(path);
        let exists = if decided_by_incoming { in_incoming } else { in_present };
        if tree.entries.is_empty() && !exists {
            // Nothing was brought in below a path that is not selected itself.
            let untouched = !self.selection.includes(path);
            return Ok(if untouched { present } else { leaf }.cloned());
        }
        if leaf.is_none() {
            return Ok(Some(Node::Directory(self.batch.put_tree(&tree)?)));
        }
        if base == present {
            self.conflict(path, "it holds entries that are not covered, and cannot become a file");
            return Ok(present.cloned());
        }
        self.conflicts.truncate(conflicts);
        self.settle(path, versions, "it is a file on one side and a directory on the other")
    }

    fn children(&mut self, path: &Path, versions: Versions) -> Result<Tree> {
        let store = self.batch.store();
        let base = store.tree_or_empty(versions.base)?;
        let present = store.tree_or_empty(versions.present)?;
        let incoming = store.tree_or_empty(versions.incoming)?;
        let mut entries = Vec::new();
        for name in names_in(&[&present, &incoming]) {
            let versions = Versions {
                base: base.get(name),
                present: present.get(name),
                incoming: incoming.get(name),
            };
            let node = self.node(&os::fs::join(path, name), versions)?;
            entries.extend(node.map(|node| Entry { name: name.to_vec(), node }));
        }
        let exists = |node: Option<&Node>| node.and_then(Node::as_directory).is_some();
        let attributes = if !exists(versions.present) {
            incoming.attributes.clone()
        } else if !exists(versions.incoming)
            || !exists(versions.base)
            || !self.selection.includes(path)
        {
            present.attributes.clone()
        } else {
            let merged = self.attributes([&base, &present, &incoming].map(|tree| &tree.attributes));
            merged.unwrap_or_else(|| {
                self.conflict(path, ATTRIBUTES_CONFLICT);
                present.attributes.clone()
            })
        };
        Ok(Tree { attributes, entries })
    }

    /// Merges a path that is a directory on neither side.
    fn leaf(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>> {
        let Versions { base, present, incoming } = versions;
        // A directory in the base has no bearing on what took its place.
        let base = base.filter(|node| node.as_directory().is_none());
        if nodes_match(present, incoming)
            || nodes_match(base, incoming)
            || !self.selection.includes(path)
        {
            return Ok(present.cloned());
        }
        let reason = match (base, present, incoming) {
            (Some(Node::File(base)), Some(Node::File(present)), Some(Node::File(incoming))) => {
                let files = [base, present, incoming];
                match (self.attributes(files.map(|file| &file.attributes)), self.content(files)?) {
                    (Some(attributes), Ok(content)) => {
                        let source = if content == present.content { present } else { incoming };
                        let attributes =
                            Attributes { mtime: source.attributes.mtime, ..attributes };
                        return Ok(Some(Node::File(FileNode {
                            attributes,
                            content,
                            sparse: source.sparse,
                        })));
                    }
                    (_, Err(reason)) => reason,
                    (None, _) => ATTRIBUTES_CONFLICT,
                }
            }
            _ if nodes_match(base, present) => return Ok(incoming.cloned()),
            (None, ..) => "both sides added it, differently",
            (_, None, _) | (_, _, None) => "one side changed it, and the other deleted it",
            _ => "both sides changed it",
        };
        self.settle(path, versions, reason)
    }

    /// The merged content, or the reason for the conflict.
    fn content(&self, files: [&FileNode; 3]) -> Result<Result<Content, &'static str>> {
        let [base, present, incoming] = files.map(|file| file.content);
        if let Some(content) = choose(base, present, incoming, None) {
            return Ok(Ok(content));
        }
        let store = self.batch.store();
        let texts =
            (read_text(store, base)?, read_text(store, present)?, read_text(store, incoming)?);
        let (Some(base), Some(present), Some(incoming)) = texts else {
            return Ok(Err(
                "both sides changed it, and it is binary or too large to merge by line",
            ));
        };
        Ok(match text::merge(&base, &present, &incoming, self.prefer) {
            Some(merged) => Ok(self.batch.put_bytes(&merged)?),
            None => Err("both sides changed the same lines"),
        })
    }

    fn attributes(&self, [base, present, incoming]: [&Attributes; 3]) -> Option<Attributes> {
        let owner = match (base.same_owner(incoming), base.same_owner(present)) {
            // An owner that cannot be set is asked for all the same, so that its loss is named.
            _ if base.owner == present.owner => incoming.owner,
            (true, _) => present.owner,
            (false, true) => incoming.owner,
            (false, false) => choose(base.owner, present.owner, incoming.owner, self.prefer)?,
        };
        let mut names: Vec<_> =
            present.xattrs.iter().chain(&incoming.xattrs).map(|xattr| &xattr.name).collect();
        names.sort();
        names.dedup();
        let mut xattrs: Vec<Xattr> = Vec::new();
        for name in names {
            let [b, p, i] = [base, present, incoming]
                .map(|side| side.xattrs.iter().find(|xattr| xattr.name == *name));
            xattrs.extend(choose(b, p, i, self.prefer)?.cloned());
        }
        let mode = choose(base.mode, present.mode, incoming.mode, self.prefer)?;
        let flags = present.flags | (incoming.flags & !base.flags);
        Some(Attributes { mode, owner, mtime: present.mtime, xattrs, flags })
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

const ATTRIBUTES_CONFLICT: &str = "both sides changed its mode, owner or extended attributes";

fn is_covered(node: &&Node) -> bool {
    !matches!(node, Node::LeftOut(_))
}

/// Three-way merge of a value that has no parts. `None` is a conflict.
pub fn choose<T: PartialEq>(base: T, present: T, incoming: T, prefer: Option<Prefer>) -> Option<T> {
    if incoming == base || incoming == present {
        Some(present)
    } else if present == base || prefer? == Prefer::Sandbox {
        Some(incoming)
    } else {
        Some(present)
    }
}
