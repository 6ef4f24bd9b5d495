//! Listing what differs between two snapshots. The cost follows the size of the change.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{Change, ChangeKind, Diff, Difference, Result, text};
use retake_store::{
    Links, Snapshot, Store,
    tree::{Attributes, Node, nodes_match},
};

use crate::{
    Derived, GitState, Selection,
    entries::is_git_directory,
    repositories::{is_jj_directory, jj},
};

const MAX_NOTES: usize = 10;

/// Compares the trees of one resource.
#[derive(Clone, Copy)]
pub struct Differ<'a> {
    /// Where the trees are.
    pub store: &'a Store,
    /// The name that the changes carry.
    pub resource: &'a str,
    /// What to compare.
    pub selection: Selection<'a>,
    /// Whether `.git` directories are summed up for people or listed like any other.
    pub hide_git: bool,
    /// What sums them up, if this build understands them.
    pub git: Option<&'a dyn GitState>,
    /// The paths whose changes are no work.
    pub derived: Option<&'a Derived>,
}

impl<'a> Differ<'a> {
    /// Compares everything, and hides nothing.
    pub fn plain(store: &'a Store) -> Self {
        let selection = Selection::default();
        Self { store, resource: "", selection, hide_git: false, git: None, derived: None }
    }

    /// What differs between two snapshots.
    pub fn snapshots(self, from: &Snapshot, to: &Snapshot) -> Result<Diff> {
        let (old, new) = (Node::Directory(from.root), Node::Directory(to.root));
        let mut diff = self.nodes(Path::new(""), Some(&old), Some(&new))?;
        let listed: HashSet<PathBuf> =
            diff.changes.iter().map(|change| change.path.clone()).collect();
        for path in self.relinked(from, to)? {
            let hidden = self.hide_git && path.ancestors().any(is_git_directory);
            if self.selection.includes(&path) && !hidden && !listed.contains(&path) {
                self.push(
                    &mut diff,
                    &path,
                    ChangeKind::Modified,
                    Some("hard links changed".into()),
                );
            }
        }
        diff.changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(diff)
    }

    /// What differs between two versions of `path`.
    pub fn nodes(self, path: &Path, from: Option<&Node>, to: Option<&Node>) -> Result<Diff> {
        let mut diff = Diff::default();
        self.visit(&mut diff, path, from, to)?;
        Ok(diff)
    }

    /// Whether two versions of a path are the same all the way down, but for times.
    pub fn same(self, a: Option<&Node>, b: Option<&Node>) -> Result<bool> {
        Ok(self.nodes(Path::new("any"), a, b)?.difference == Difference::None)
    }

    fn visit(
        self,
        diff: &mut Diff,
        path: &Path,
        from: Option<&Node>,
        to: Option<&Node>,
    ) -> Result<()> {
        let left_out = |node| matches!(node, Some(&Node::LeftOut(_)));
        if nodes_match(from, to) || left_out(from) || !self.selection.reaches(path) {
            return Ok(());
        }
        if let Some(Node::LeftOut(reason)) = to {
            if from.is_some() && diff.notes.len() < MAX_NOTES {
                diff.notes.push(format!("{} is no longer covered ({reason}).", text::path(path)));
            }
            return Ok(());
        }
        let is_leaf = |node: &&Node| node.as_directory().is_none();
        match (from.filter(is_leaf), to.filter(is_leaf)) {
            (Some(old), Some(new)) => {
                self.push(diff, path, ChangeKind::Modified, describe(old, new))
            }
            (Some(_), None) => self.push(diff, path, ChangeKind::Deleted, None),
            (None, Some(_)) => self.push(diff, path, ChangeKind::Added, None),
            (None, None) => {}
        }
        match (from.filter(|node| !is_leaf(node)), to.filter(|node| !is_leaf(node))) {
            (None, None) => Ok(()),
            (from, to) if self.hide_git && is_git_directory(path) => self.git(diff, path, from, to),
            (from, to) if self.hide_git && is_jj_directory(path) => {
                jj::diff(self, path, from, to).map(|found| diff.absorb(found))
            }
            (from, to) => self.directory(diff, path, from, to),
        }
    }

    fn directory(
        self,
        diff: &mut Diff,
        path: &Path,
        from: Option<&Node>,
        to: Option<&Node>,
    ) -> Result<()> {
        let (old, new) = (self.store.tree_or_empty(from)?, self.store.tree_or_empty(to)?);
        let listed = diff.changes.len();
        for (name, from, to) in old.pair_with(&new).filter(|(_, from, to)| from != to) {
            self.visit(diff, &os::fs::join(path, name), from, to)?;
        }
        if from.is_some() && to.is_some() {
            if let Some(detail) = describe_attributes(&old.attributes, &new.attributes) {
                self.push(diff, path, ChangeKind::Modified, Some(format!("directory, {detail}")));
            }
        } else if diff.changes.len() == listed {
            self.push(diff, path, kind_of(from, to), Some("directory".into()));
        }
        Ok(())
    }

    /// Shows a git directory as one line, plus the files in it that can run code.
    fn git(
        self,
        diff: &mut Diff,
        path: &Path,
        from: Option<&Node>,
        to: Option<&Node>,
    ) -> Result<()> {
        if let (Some(git), Some(Node::Directory(from)), Some(Node::Directory(to))) =
            (self.git, from, to)
        {
            diff.absorb(git.diff(Self { hide_git: false, ..self }, path, *from, *to)?);
            return Ok(());
        }
        let inside = Self { hide_git: false, ..self }.nodes(path, from, to)?;
        if inside.changes.is_empty() {
            return Ok(());
        }
        diff.difference = Difference::Real;
        let (shown, hidden): (Vec<_>, Vec<_>) =
            inside.changes.into_iter().partition(|change| to.is_some() && runs_code(&change.path));
        if !hidden.is_empty() {
            let mut change = Change::new(self.resource, path, kind_of(from, to));
            change.detail = Some("git repository".into());
            diff.changes.push(change);
        }
        diff.changes.extend(shown);
        Ok(())
    }

    /// The paths in both snapshots whose links to other such paths differ.
    fn relinked(self, from: &Snapshot, to: &Snapshot) -> Result<BTreeSet<PathBuf>> {
        let surviving = |own: &Snapshot, other: &Snapshot| -> Result<Links> {
            let mut groups = Vec::new();
            for group in own.links.groups().iter().filter(|group| !other.links.contains(group)) {
                let mut kept = Vec::new();
                for path in group {
                    if let Some(Node::File(_)) = self.store.lookup(other.root, path)? {
                        kept.push(path.clone());
                    }
                }
                groups.push(kept);
            }
            Ok(Links::new(groups))
        };
        Ok(surviving(from, to)?.unshared(&surviving(to, from)?).flatten().cloned().collect())
    }

    fn push(self, diff: &mut Diff, path: &Path, kind: ChangeKind, detail: Option<String>) {
        if self.selection.includes(path) {
            let is_directory =
                detail.as_ref().is_some_and(|detail| detail.starts_with("directory"));
            let is_derived =
                self.derived.is_some_and(|derived| derived.includes(path, is_directory));
            let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
            let mut change = Change::new(self.resource, path, kind);
            change.detail = detail;
            change.derived = is_derived;
            diff.changes.push(change);
            let difference = if is_derived { Difference::Incidental } else { Difference::Real };
            diff.difference = diff.difference.max(difference);
        }
    }
}

/// Whether `path` is a repository's config or one of its hooks, or those of a submodule.
pub fn runs_code(path: &Path) -> bool {
    let Some(git) = path.ancestors().find(|ancestor| is_git_directory(ancestor)) else {
        return false;
    };
    let inside = path.strip_prefix(git).unwrap_or(path);
    let has =
        |name: &str| inside.parent().is_some_and(|parent| parent.iter().any(|part| part == name));
    let is_sample = path.extension().is_some_and(|extension| extension == "sample");
    let is_config = inside.ends_with("config") || inside.ends_with("config.worktree");
    !has("refs") && !has("retake") && (is_config || (has("hooks") && !is_sample))
}

/// What happened to something that differs, given whether it was and is there.
pub fn kind_of<T>(from: Option<T>, to: Option<T>) -> ChangeKind {
    match (from, to) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}

fn describe(old: &Node, new: &Node) -> Option<String> {
    match (old, new) {
        (Node::File(_), Node::Symlink { .. }) => Some("file -> symlink".into()),
        (Node::Symlink { .. }, Node::File(_)) => Some("symlink -> file".into()),
        _ => describe_attributes(old.attributes()?, new.attributes()?),
    }
}

fn describe_attributes(old: &Attributes, new: &Attributes) -> Option<String> {
    let mut parts = Vec::new();
    if old.mode != new.mode {
        parts.push(format!("mode {:o} -> {:o}", old.permissions(), new.permissions()));
    }
    if !old.same_owner(new) {
        let owner =
            |attributes: &Attributes| format!("{}:{}", attributes.owner.0, attributes.owner.1);
        parts.push(format!("owner {} -> {}", owner(old), owner(new)));
    }
    if old.xattrs != new.xattrs {
        parts.push("extended attributes changed".to_owned());
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}
