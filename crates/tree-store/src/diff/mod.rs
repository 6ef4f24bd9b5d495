//! Listing what differs between two snapshots. The cost follows the size of the change.

mod detail;
mod jj;
pub(crate) mod patch;
pub(crate) mod stats;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{Change, ChangeKind, ContentId, Diff, Difference, Result, text};
use retake_store::{
    Links, Snapshot, Store,
    tree::{Node, nodes_match},
};

use crate::{
    Derived, Selection,
    entries::{is_git_directory, is_in_git_directory},
    repositories::is_jj_directory,
};

/// How many paths that are no longer covered are named in notes.
const MAX_NOTES: usize = 10;

/// Compares the trees of one resource.
#[derive(Clone, Copy)]
pub struct Differ<'a> {
    /// Where the trees are.
    pub store: &'a Store,
    /// The resource's name, which is put in each change.
    pub resource: &'a str,
    /// What to compare.
    pub selection: Selection<'a>,
    /// Whether `.git` and `.jj` directories are summarised, and not listed file by file.
    pub summarise_repositories: bool,
    /// Summarises a `.git` directory by its refs and index. Without it, the summary is one line.
    pub git: Option<&'a dyn RepositoryDiff>,
    /// The derived paths. A change to one is listed, but is not a real difference.
    pub derived: Option<&'a Derived>,
}

impl<'a> Differ<'a> {
    /// Compares everything, and hides nothing.
    pub fn plain(store: &'a Store) -> Self {
        let selection = Selection::default();
        Self {
            store,
            resource: "",
            selection,
            summarise_repositories: false,
            git: None,
            derived: None,
        }
    }

    /// What differs between two snapshots.
    pub fn snapshots(self, from: &Snapshot, to: &Snapshot) -> Result<Diff> {
        let old = Node::Directory(from.root);
        let new = Node::Directory(to.root);
        let mut diff = self.nodes(Path::new(""), Some(&old), Some(&new))?;
        let listed: HashSet<PathBuf> =
            diff.changes.iter().map(|change| change.path.clone()).collect();
        for path in self.relinked(from, to)? {
            let hidden = self.summarise_repositories && is_in_git_directory(&path);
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
        // A file that became a directory is two changes, so leaves and directories are compared
        // apart.
        let is_leaf = |node: &&Node| node.as_directory().is_none();
        match (from.filter(is_leaf), to.filter(is_leaf)) {
            (Some(old), Some(new)) => {
                self.push(diff, path, ChangeKind::Modified, detail::of_leaf(old, new))
            }
            (Some(_), None) => self.push(diff, path, ChangeKind::Deleted, None),
            (None, Some(_)) => self.push(diff, path, ChangeKind::Added, None),
            (None, None) => {}
        }
        match (from.filter(|node| !is_leaf(node)), to.filter(|node| !is_leaf(node))) {
            (None, None) => Ok(()),
            (from, to) if self.summarise_repositories && is_git_directory(path) => {
                self.git(diff, path, from, to)
            }
            (from, to) if self.summarise_repositories && is_jj_directory(path) => {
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
        let old = self.store.view_or_empty(from)?;
        let new = self.store.view_or_empty(to)?;
        let listed = diff.changes.len();
        for (name, from, to) in old.differences(&new)? {
            self.visit(diff, &os::fs::join(path, name), from.as_ref(), to.as_ref())?;
        }
        if from.is_some() && to.is_some() {
            if let Some(detail) = detail::of_attributes(old.attributes(), new.attributes()) {
                self.push(diff, path, ChangeKind::Modified, Some(format!("directory, {detail}")));
            }
        } else if diff.changes.len() == listed {
            // A directory that is added or deleted is listed only if nothing in it is.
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
            diff.absorb(git.diff(
                Self { summarise_repositories: false, ..self },
                path,
                *from,
                *to,
            )?);
            return Ok(());
        }
        let inside = Self { summarise_repositories: false, ..self }.nodes(path, from, to)?;
        if inside.changes.is_empty() {
            return Ok(());
        }
        diff.difference = Difference::Real;
        let (shown, hidden): (Vec<Change>, Vec<Change>) =
            inside.changes.into_iter().partition(|change| to.is_some() && runs_code(&change.path));
        if !hidden.is_empty() {
            let mut change = Change::new(self.resource, path, kind_of(from, to));
            change.detail = Some("git repository".into());
            diff.changes.push(change);
        }
        diff.changes.extend(shown);
        Ok(())
    }

    /// The paths that are files in both snapshots, and whose hard links to other such paths differ.
    fn relinked(self, from: &Snapshot, to: &Snapshot) -> Result<BTreeSet<PathBuf>> {
        let old = self.links_only_in(from, to)?;
        let new = self.links_only_in(to, from)?;
        Ok(old.unshared(&new).flatten().cloned().collect())
    }

    /// The groups of links that `snapshot` has and `other` lacks. Names that are no file in `other`
    /// are dropped, since they are listed as added or deleted.
    fn links_only_in(self, snapshot: &Snapshot, other: &Snapshot) -> Result<Links> {
        let mut groups = Vec::new();
        for group in snapshot.links.groups().iter().filter(|group| !other.links.contains(group)) {
            let mut kept = Vec::new();
            for path in group {
                if let Some(Node::File(_)) = self.store.lookup(other.root, path)? {
                    kept.push(path.clone());
                }
            }
            groups.push(kept);
        }
        Ok(Links::new(groups))
    }

    /// Lists a change, if its path is selected. The `detail` of a directory starts with that word.
    fn push(self, diff: &mut Diff, path: &Path, kind: ChangeKind, detail: Option<String>) {
        if !self.selection.includes(path) {
            return;
        }
        let is_directory = detail.as_ref().is_some_and(|detail| detail.starts_with("directory"));
        let is_derived = self.derived.is_some_and(|derived| derived.includes(path, is_directory));
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let mut change = Change::new(self.resource, path, kind);
        change.detail = detail;
        change.derived = is_derived;
        diff.changes.push(change);
        let difference = if is_derived { Difference::Incidental } else { Difference::Real };
        diff.difference = diff.difference.max(difference);
    }
}

/// Whether `path` is a repository's config or one of its hooks, or those of a submodule.
pub fn runs_code(path: &Path) -> bool {
    let Some(git) = path.ancestors().find(|ancestor| is_git_directory(ancestor)) else {
        return false;
    };
    let inside = path.strip_prefix(git).unwrap_or(path);
    let is_below =
        |name: &str| inside.parent().is_some_and(|parent| parent.iter().any(|part| part == name));
    let is_sample = path.extension().is_some_and(|extension| extension == "sample");
    let is_config = inside.ends_with("config") || inside.ends_with("config.worktree");
    !is_below("refs") && !is_below("retake") && (is_config || (is_below("hooks") && !is_sample))
}

/// What happened to something that differs, given whether it was and is there.
pub fn kind_of<T>(from: Option<T>, to: Option<T>) -> ChangeKind {
    match (from, to) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    }
}

/// Compares `.git` directories by their meaning. Without one, each is compared as one unit.
pub trait RepositoryDiff: Send + Sync {
    /// What differs between two states of the git directory at `path`, in terms of refs and the index.
    fn diff(&self, differ: Differ, path: &Path, from: ContentId, to: ContentId) -> Result<Diff>;

    /// The paths in the index of a repository; none if that cannot be read.
    fn tracked(&self, store: &Store, repository: ContentId) -> Result<HashSet<PathBuf>>;
}
