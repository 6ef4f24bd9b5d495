//! What differs between two states of a repository, as a person would put it.

use std::path::Path;

use retake_sandbox_core::{
    Change, ChangeKind, ContentId, Diff, Difference, ErrorKind, Result, text,
};
use retake_tree_store::{
    Differ, Selection, kind_of, runs_code, sys,
    tree::{Node, names_in},
};

use crate::{
    index,
    refs::{HEAD, KEPT_BY_JJ, Refs, STASH, Value},
    repository::{EXTRAS, REF_LISTING, Repository, Role, is_repository, role},
    stash::Stash,
};

/// Lists moved refs, config and hooks. The rest only counts towards the verdict.
pub(crate) fn repositories(
    differ: Differ,
    path: &Path,
    from: ContentId,
    to: ContentId,
) -> Result<Diff> {
    let (from, to) = (&Repository::new(differ.store, from)?, &Repository::new(differ.store, to)?);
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
        let (from, to) = (self.from, self.to);
        let is_worktree = from.get(EXTRAS).is_some() && to.get(EXTRAS).is_some();
        let (mut refs_differ, mut index_differs, mut hidden) = (false, false, false);
        for name in names_in(&[&from.tree, &to.tree]) {
            let (path, old, new) =
                (sys::join(self.path, name), from.tree.get(name), to.tree.get(name));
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
                // Only bringing back lost objects counts. Repacking removes some too, and a
                // worktree's are not its own. Those that jj adds are for `.jj` to judge.
                Role::Objects => {
                    hidden |= !is_worktree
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
                    hidden |= !rest.is_empty();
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
        if staged || hidden {
            self.diff.difference = Difference::Real;
            let what = if staged { "The staged changes" } else { "Files" };
            self.diff.notes.push(format!("{what} in {} differ.", text::path(self.path)));
        }
        Ok(())
    }

    fn refs(&mut self) -> Result<()> {
        let (old, new) = (Refs::read(self.from)?, Refs::read(self.to)?);
        for (name, kind, mut detail) in moved(&old, &new) {
            if (name == new.tip() && old.tip() == new.tip()) || name == HEAD {
                detail = format!("HEAD moved: {detail}");
            }
            self.push(&self.path.join(name), kind, detail);
        }
        if old.get(STASH) == new.get(STASH) {
            let (from, to) = (Stash::read(self.from, &old)?.ids, Stash::read(self.to, &new)?.ids);
            if from != to {
                let noun = if from.len() == 1 { "stash" } else { "stashes" };
                let detail = format!("{} {noun} -> {}", from.len(), to.len());
                self.push(&self.path.join(STASH), ChangeKind::Modified, detail);
            }
        }
        Ok(())
    }

    fn modules(&mut self, path: &Path, from: Option<&Node>, to: Option<&Node>) -> Result<()> {
        let store = self.differ.store;
        let (old, new) = (store.tree_or_empty(from)?, store.tree_or_empty(to)?);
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
                    self.modules(&sys::join(path, name), old.get(name), new.get(name))?;
                }
            }
        }
        Ok(())
    }

    /// What only a worktree sandbox has: its link to the repository, and what it shares.
    fn extras(&mut self) -> Result<()> {
        let (store, extras) = (self.differ.store, Path::new(EXTRAS));
        let plain = Differ { selection: Selection::default(), ..self.differ };
        let [old, new] =
            [self.from, self.to].map(|side| store.lookup(side.id, extras.join("link")));
        if !plain.same(old?.as_ref(), new?.as_ref())? {
            self.push(
                self.path,
                ChangeKind::Modified,
                "the worktree's link to its repository".into(),
            );
        }
        let [old, new] =
            [self.from, self.to].map(|side| Repository::at(store, side.id, extras.join("shared")));
        let (Some(old), Some(new)) = (old?, new?) else { return Ok(()) };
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

/// The refs that differ, each with its old and new value in words.
fn moved<'a>(old: &'a Refs, new: &'a Refs) -> impl Iterator<Item = (&'a Path, ChangeKind, String)> {
    let names = old.0.keys().chain(new.0.keys().filter(|name| old.get(name).is_none()));
    let names = names.filter(|name| !name.starts_with(KEPT_BY_JJ));
    names.filter(|name| old.get(name) != new.get(name)).map(|name| {
        let (from, to) = (old.get(name), new.get(name));
        let brief = |value: Option<&Value>| value.map_or("nothing".to_owned(), Value::brief);
        (name.as_path(), kind_of(from, to), format!("{} -> {}", brief(from), brief(to)))
    })
}
