//! What differs between two states of a repository, as a person would put it.

use std::path::{Path, PathBuf};

use retake_os as os;
use retake_sandbox_core::{
    Change, ChangeKind, ContentId, Diff, Difference, ErrorKind, Result, text,
};
use retake_store::tree::{Node, names_in};
use retake_tree_store::{Differ, Selection, kind_of, runs_code};

use crate::{
    index,
    refs::{HEAD, RefValue, Refs, STASH, stash::Stash, storage::read_refs},
    repository::{EXTRAS, KEPT_BY_JJ, REF_LISTING, Repository, Role, is_repository, role},
};

/// Compares two stored git directories. Moved refs, config and hooks are listed as changes.
/// Anything else only decides whether there is a [`Difference`].
pub(crate) fn repositories(
    differ: Differ,
    path: &Path,
    from: ContentId,
    to: ContentId,
) -> Result<Diff> {
    let from = &Repository::new(differ.store, from)?;
    let to = &Repository::new(differ.store, to)?;
    let mut diff = Diff::default();
    let mut comparison = Comparison { differ, path, from, to, diff: &mut diff };
    match comparison.run() {
        // A repository that git cannot read is still saved and restored, as files.
        Err(error) if error.kind() != ErrorKind::Damaged => {
            comparison.push(
                path,
                ChangeKind::Modified,
                format!("not readable as a repository: {error}"),
            );
        }
        outcome => outcome?,
    }
    Ok(diff)
}

struct Comparison<'a> {
    differ: Differ<'a>,
    path: &'a Path,
    from: &'a Repository<'a>,
    to: &'a Repository<'a>,
    diff: &'a mut Diff,
}

impl Comparison<'_> {
    fn run(&mut self) -> Result<()> {
        let Self { from, to, .. } = *self;
        let is_worktree = from.get(EXTRAS).is_some() && to.get(EXTRAS).is_some();
        let mut refs_differ = false;
        let mut index_differs = false;
        let mut unlisted_files_differ = false;
        for name in names_in(&[&from.tree, &to.tree]) {
            let path = os::fs::join(self.path, name);
            let old = from.tree.get(name);
            let new = to.tree.get(name);
            let files = self.differ.nodes(&path, old, new)?.changes;
            if files.is_empty() {
                continue;
            }
            self.diff.difference = self.diff.difference.max(Difference::Incidental);
            match role(name) {
                Role::Refs => refs_differ = true,
                Role::Index => index_differs = true,
                // The stash's log is its list of entries.
                Role::Bookkeeping => {
                    refs_differ |=
                        name == b"logs" && files.iter().any(|file| file.path.ends_with(STASH))
                }
                // Objects count only if all were added, as when a rollback brings lost ones back.
                // Repacking also removes some. A worktree's objects are not its own, and whether
                // jj's new ones matter is decided by comparing `.jj`.
                Role::Objects => {
                    unlisted_files_differ |= !is_worktree
                        && !from.differs_by_jj(to)?
                        && files.iter().all(|file| file.kind == ChangeKind::Added)
                }
                Role::Modules => self.modules(&path, old, new)?,
                Role::Extras => self.extras()?,
                Role::Plain => {
                    let files = files.into_iter().filter(|file| !file.path.ends_with(REF_LISTING));
                    let (shown, rest): (Vec<_>, Vec<_>) =
                        files.partition(|file| runs_code(&file.path));
                    self.diff.changes.extend(shown);
                    unlisted_files_differ |= !rest.is_empty();
                }
            }
        }
        if refs_differ {
            self.refs()?;
        }
        if !self.diff.changes.is_empty() {
            self.diff.difference = Difference::Real;
            return Ok(());
        }
        let staged = index_differs && !index::same(from, to)?;
        if staged || unlisted_files_differ {
            self.diff.difference = Difference::Real;
            let what = if staged { "The staged changes" } else { "Files" };
            self.diff.notes.push(format!("{what} in {} differ.", text::path(self.path)));
        }
        Ok(())
    }

    fn refs(&mut self) -> Result<()> {
        let old = read_refs(self.from)?;
        let new = read_refs(self.to)?;
        let describe =
            |value: Option<&RefValue>| value.map_or("nothing".to_owned(), RefValue::abbreviated);
        for name in moved_refs(&old, &new) {
            let mut detail = format!("{} -> {}", describe(old.get(name)), describe(new.get(name)));
            let is_checked_out_in_both = name == old.current_ref() && name == new.current_ref();
            if is_checked_out_in_both || name == HEAD {
                detail = format!("HEAD moved: {detail}");
            }
            self.push(&self.path.join(name), kind_of(old.get(name), new.get(name)), detail);
        }
        // Older entries of the stash can change while its ref stays.
        if old.get(STASH) == new.get(STASH) {
            let from = Stash::read(self.from, &old)?.ids;
            let to = Stash::read(self.to, &new)?.ids;
            if from != to {
                let noun = if from.len() == 1 { "stash" } else { "stashes" };
                let detail = format!("{} {noun} -> {}", from.len(), to.len());
                self.push(&self.path.join(STASH), ChangeKind::Modified, detail);
            }
        }
        Ok(())
    }

    /// Compares the git directories of the submodules at and below `path`.
    fn modules(&mut self, path: &Path, from: Option<&Node>, to: Option<&Node>) -> Result<()> {
        let store = self.differ.store;
        let old = store.tree_or_empty(from)?;
        let new = store.tree_or_empty(to)?;
        match (from, to) {
            (Some(Node::Directory(from)), Some(Node::Directory(to)))
                if is_repository(&old) || is_repository(&new) =>
            {
                self.diff.absorb(repositories(self.differ, path, *from, *to)?);
            }
            _ if is_repository(&old) || is_repository(&new) => {
                self.push(path, kind_of(from, to), "git repository".into())
            }
            _ => {
                for name in names_in(&[&old, &new])
                    .into_iter()
                    .filter(|name| old.get(name) != new.get(name))
                {
                    self.modules(&os::fs::join(path, name), old.get(name), new.get(name))?;
                }
            }
        }
        Ok(())
    }

    /// What only a worktree sandbox has: its link to the repository, and what it shares.
    fn extras(&mut self) -> Result<()> {
        let store = self.differ.store;
        let extras = Path::new(EXTRAS);
        let plain = Differ { selection: Selection::default(), ..self.differ };
        let old_link = store.lookup(self.from.id, extras.join("link"))?;
        let new_link = store.lookup(self.to.id, extras.join("link"))?;
        if !plain.same(old_link.as_ref(), new_link.as_ref())? {
            self.push(
                self.path,
                ChangeKind::Modified,
                "the worktree's link to its repository".into(),
            );
        }
        let old_shared = Repository::at(store, self.from.id, extras.join("shared"))?;
        let new_shared = Repository::at(store, self.to.id, extras.join("shared"))?;
        let (Some(old), Some(new)) = (old_shared, new_shared) else { return Ok(()) };
        for change in repositories(plain, self.path, old.id, new.id)?.changes {
            let name = text::path(change.path.strip_prefix(self.path).unwrap_or(&change.path));
            let detail = change.detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
            self.diff.notes.push(format!(
                "{name} changed{detail}. The original shares it, so a discard leaves it so."
            ));
        }
        Ok(())
    }

    fn push(&mut self, path: &Path, kind: ChangeKind, detail: String) {
        if self.differ.selection.includes(path) {
            let mut change = Change::new(self.differ.resource, path, kind);
            change.detail = Some(detail);
            self.diff.changes.push(change);
            self.diff.difference = Difference::Real;
        }
    }
}

/// The names of the refs that differ, apart from those that jj keeps for itself.
fn moved_refs<'a>(old: &'a Refs, new: &'a Refs) -> impl Iterator<Item = &'a PathBuf> {
    let added = new.by_name.keys().filter(|name| old.get(name).is_none());
    old.by_name
        .keys()
        .chain(added)
        .filter(|name| !name.starts_with(KEPT_BY_JJ) && old.get(name) != new.get(name))
}
