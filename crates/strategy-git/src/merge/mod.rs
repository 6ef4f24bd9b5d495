//! Merging three states of a repository by meaning.

pub(crate) mod objects;
mod refs;
pub(crate) mod undo;

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use refs::{MOVED, RefMerge};
use retake_sandbox_core::{ContentId, Difference, Prefer, Result, text};
use retake_tree_store::{
    Differ, GitMerge, Merger, Versions, sys,
    tree::{Node, Tree, names_in},
};

use crate::{
    diff, index,
    refs::{Refs, STASH, Updates, Value, update_files},
    reftable::{self, Tables},
    repository::{REF_LISTING, Repository, Role, is_repository, role},
    scratch::Scratch,
    stash::{self, Stash},
};

/// What git keeps while a rebase, merge or the like waits for the user.
const UNFINISHED: [&str; 5] =
    ["rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

pub(crate) fn repositories(
    merger: &mut Merger,
    path: &Path,
    trees: [ContentId; 3],
) -> Result<ContentId> {
    let (batch, store) = (merger.batch, merger.batch.store());
    let GitMerge::Meaning { plan, .. } = merger.git else { return Ok(trees[1]) };
    let [base, present, incoming] = trees.map(|id| Repository::new(store, id));
    let sides = [&base?, &present?, &incoming?];
    let present = sides[1];
    let difference = diff::repositories(Differ::plain(store), path, trees[0], trees[2])?.difference;
    if difference != Difference::Real && !sides[0].differs_by_jj(sides[2])? {
        return Ok(trees[1]);
    }

    let tree = files(merger, path, sides)?;
    let merged = Repository { id: batch.put_tree(&tree)?, tree: tree.into(), store };
    batch.commit()?;
    // Making it costs a copy of the objects, so that waits until a question needs them.
    let cell = OnceCell::new();
    let scratch = || match cell.get() {
        Some(scratch) => Ok(scratch),
        None => {
            Scratch::new(&merged, merged.get("objects")).map(|scratch| cell.get_or_init(|| scratch))
        }
    };

    let [old, now, new] = sides.map(Refs::read);
    let (old, now, new) = (old?, now?, new?);
    let is_ancestor = |a: &str, b: &str| {
        Ok(scratch()?
            .git()
            .query("merge-base --is-ancestor", &[a.as_ref(), b.as_ref()], b"")?
            .is_some())
    };
    // A rebase that the sandbox has finished holds its branch no longer.
    let (mut in_use, still) = (branches_in_use(present)?, branches_in_use(&merged)?);
    in_use.retain(|branch| still.contains(branch));
    let mut merge = RefMerge { plan, is_ancestor: &is_ancestor, in_use, notes: &mut merger.notes };
    let mut refs = merge.merge([&old, &now, &new])?;
    let stashes =
        [Stash::read(sides[0], &old)?, Stash::read(present, &now)?, Stash::read(sides[2], &new)?];
    let stash = stash::merge(stashes.each_ref());
    match stash.ids.last() {
        Some(newest) => refs.0.insert(STASH.into(), Value::Object(newest.clone())),
        None => refs.0.remove(Path::new(STASH)),
    };
    for id in stash.clashing.into_iter().rev() {
        merge.keep(STASH.as_ref(), Some(&Value::Object(id)), &new, &mut refs, MOVED);
    }
    let names = now.0.keys().chain(refs.0.keys()).filter(|name| now.get(name) != refs.get(name));
    let mut updates: Updates = names.map(|name| (name.clone(), refs.get(name).cloned())).collect();
    let mut begun = Vec::new();
    let mut edits = if present.uses_reftable() {
        let [base, present, incoming] = sides.map(Tables::of);
        let tables = [&base?, &present?, &incoming?];
        begun = reftable::merge_pseudorefs(tables, &mut updates)?;
        let changed_stash = Some(stash.ids.as_slice()).filter(|ids| *ids != stashes[1].ids);
        reftable::update(batch, tables, &updates, changed_stash, &scratch)?
    } else {
        let mut edits = update_files(batch, present, &updates)?;
        if stashes[0] != stashes[2] {
            edits.extend(stash::update_log_file(batch, [present, sides[2]], &stash.ids)?);
        }
        edits
    };
    let is_new = |name: &&str| {
        (merged.get(name).is_some() && present.get(name).is_none())
            || begun.iter().any(|begun| begun == Path::new(name))
    };
    for name in UNFINISHED.into_iter().filter(is_new) {
        merger.notes.push(format!("git is in the middle of something, and files may hold its conflict markers: {name} exists."));
    }
    edits.insert(REF_LISTING.into(), store.lookup(present.id, REF_LISTING)?);

    // An index goes with its commit: with another, it would show false staged changes.
    let committed = new.head() != old.head();
    if !committed || refs.head() == new.head() {
        let index = index::merge(batch, sides, committed, &scratch)?;
        edits.extend(index.node.map(|node| ("index".into(), Some(node))));
        let winner = if committed { "the sandbox's commit" } else { "what was staged already" };
        let note = |file| {
            format!(
                "Both sides staged {}. The index has {winner}; the file has both changes.",
                text::path(file)
            )
        };
        merger.notes.extend(index.clashes.iter().map(note));
    }
    batch.edit(merged.id, &edits)
}

fn branches_in_use(repository: &Repository) -> Result<Vec<PathBuf>> {
    let worktrees = repository.store.tree_or_empty(repository.get("worktrees"))?;
    let others = worktrees.entries.iter().map(|entry| sys::join("worktrees".as_ref(), &entry.name));
    let mut branches = Vec::new();
    for directory in others.chain([PathBuf::new()]) {
        if directory != PathBuf::new() && repository.uses_reftable() {
            branches.extend(reftable::branch_of_worktree(repository, &directory)?);
        }
        let heads = ["rebase-merge/head-name", "rebase-apply/head-name"]
            .into_iter()
            .chain((directory != PathBuf::new()).then_some("HEAD"));
        for file in heads {
            let name = repository.read(directory.join(file))?.unwrap_or_default();
            let name = name.strip_prefix(b"ref:").unwrap_or(&name).trim_ascii();
            branches.extend(name.starts_with(b"refs/").then(|| sys::join("".as_ref(), name)));
        }
    }
    Ok(branches)
}

/// Merges all but the refs and the index, which stay as they are.
fn files(
    merger: &mut Merger,
    path: &Path,
    [base, present, incoming]: [&Repository; 3],
) -> Result<Tree> {
    let mut tree = Tree::clone(&present.tree);
    for name in names_in(&[&present.tree, &incoming.tree]) {
        let path = sys::join(path, name);
        let versions = Versions {
            base: base.tree.get(name),
            present: present.tree.get(name),
            incoming: incoming.tree.get(name),
        };
        let node = match role(name) {
            Role::Refs | Role::Index | Role::Extras => continue,
            Role::Bookkeeping if name.ends_with(b".lock") => continue,
            Role::Objects => objects::merge(merger.batch, versions)?,
            Role::Modules => modules(merger, &path, versions)?,
            Role::Bookkeeping => {
                Merger { prefer: Some(Prefer::Original), ..Merger::new(merger.batch, "") }
                    .node(&path, versions)?
            }
            Role::Plain => {
                let node = merger.node(&path, versions)?;
                merger.conflicts.retain(|conflict| !conflict.path.ends_with(REF_LISTING));
                node
            }
        };
        tree.set(name, node);
    }
    Ok(tree)
}

fn modules(merger: &mut Merger, path: &Path, versions: Versions) -> Result<Option<Node>> {
    let (
        Some(Node::Directory(base)),
        Some(Node::Directory(present)),
        Some(Node::Directory(incoming)),
    ) = (versions.base, versions.present, versions.incoming)
    else {
        return merger.node(path, versions);
    };
    let store = merger.batch.store();
    let (old, now, new) = (store.tree(*base)?, store.tree(*present)?, store.tree(*incoming)?);
    if is_repository(&now) {
        return Ok(Some(Node::Directory(repositories(
            merger,
            path,
            [*base, *present, *incoming],
        )?)));
    }
    let mut tree = Tree::clone(&now);
    for name in names_in(&[&now, &new]) {
        let versions =
            Versions { base: old.get(name), present: now.get(name), incoming: new.get(name) };
        tree.set(name, modules(merger, &sys::join(path, name), versions)?);
    }
    Ok(Some(Node::Directory(merger.batch.put_tree(&tree)?)))
}
