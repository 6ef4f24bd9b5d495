//! Merging three states of a repository by meaning.

pub(crate) mod objects;
mod refs;
pub(crate) mod undo;
mod worktrees;

use std::path::{Path, PathBuf};

use refs::{MOVED, RefMerge};
use retake_os as os;
use retake_sandbox_core::{ContentId, Difference, PlanId, Prefer, Result, text};
use retake_store::{
    Batch, Edits,
    tree::{Node, Tree, names_in},
};
use retake_tree_store::{Differ, GitMerge, Merger, ThreeWay, Versions};
use worktrees::{WorkedIn, branches_in_use, head_of};

use crate::{
    diff, index,
    refs::{
        RefUpdates, RefValue, Refs, STASH,
        reftable::{self, Tables},
        stash::{self, Stash},
        storage::{read_refs, update_ref_files},
    },
    repository::{REF_LISTING, Repository, Role, is_repository, role},
    scratch::LazyScratch,
};

/// What git keeps while a rebase, merge or the like waits for the user.
const UNFINISHED: [&str; 5] =
    ["rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/// Merges the stored git directories `trees`, which are at `path` in their resource.
pub(crate) fn repositories(
    merger: &mut Merger,
    path: &Path,
    trees: ThreeWay<ContentId>,
) -> Result<ContentId> {
    let batch = merger.batch;
    let store = batch.store();
    let GitMerge::Meaning { plan, .. } = merger.git else { return Ok(trees.present) };
    let repositories = trees.try_map(|id| Repository::new(store, id))?;
    let sides = repositories.as_ref();
    let difference =
        diff::repositories(Differ::plain(store), path, trees.base, trees.incoming)?.difference;
    let worked_in = worktrees::worked_in(sides)?;
    if difference != Difference::Real
        && worked_in.is_empty()
        && !sides.base.differs_by_jj(sides.incoming)?
    {
        return Ok(trees.present);
    }

    let tree = files(merger, path, sides)?;
    let merged = Repository { id: batch.put_tree(&tree)?, tree: tree.into(), store };
    batch.commit()?;
    let scratch = LazyScratch::new(&merged, merged.get("objects"));
    let source = if merger.kind.is_update() { "other side" } else { "sandbox" };
    let merge = RepositoryMerge { batch, plan, source, sides, merged: &merged, worked_in, scratch };
    let merged_refs = merge.merge_refs(&mut merger.notes)?;
    if merged_refs.has_diverged {
        merger.diverged_repositories.push(path.to_owned());
    }
    let edits = merge.refs_and_index(merged_refs, &mut merger.notes)?;
    batch.edit(merged.id, &edits)
}

/// The part of a merge that follows once the files and objects are merged.
struct RepositoryMerge<'a> {
    batch: &'a Batch<'a>,
    plan: &'a PlanId,
    /// What the notes call the incoming side.
    source: &'a str,
    sides: ThreeWay<&'a Repository<'a>>,
    /// The merged files and objects, with the present side's refs and index.
    merged: &'a Repository<'a>,
    worked_in: Vec<WorkedIn<'a>>,
    /// A copy of `merged` for git to work on.
    scratch: LazyScratch<'a>,
}

struct MergedRefs {
    /// Each side's own.
    sides: ThreeWay<Refs>,
    /// Whether a ref could not take its incoming value.
    has_diverged: bool,
    refs: Refs,
    /// Each side's stash.
    stashes: ThreeWay<Stash>,
    /// The entries of the merged stash, oldest first.
    stash_ids: Vec<String>,
}

impl RepositoryMerge<'_> {
    /// The edits that give `self.merged` the merged refs and index.
    fn refs_and_index(&self, merged: MergedRefs, notes: &mut Vec<String>) -> Result<Edits> {
        let present = self.sides.present;
        let refs = &merged.sides;
        let mut updates = refs.present.updates_to(&merged.refs);
        let mut new_pseudorefs = Vec::new();
        let mut edits = if present.uses_reftable() {
            let tables = self.sides.try_map(Tables::of)?;
            new_pseudorefs = reftable::merge_pseudorefs(tables.as_ref(), &mut updates)?;
            let changed_stash = if merged.stash_ids == merged.stashes.present.ids {
                None
            } else {
                Some(merged.stash_ids.as_slice())
            };
            reftable::update(self.batch, tables.as_ref(), &updates, changed_stash, &self.scratch)?
        } else {
            self.ref_file_edits(&updates, &merged)?
        };
        self.note_unfinished_operations(&new_pseudorefs, notes);
        edits.insert(REF_LISTING.into(), present.store.lookup(present.id, REF_LISTING)?);

        // An index goes with its commit: with another, it would show false staged changes.
        let incoming_committed = refs.incoming.head() != refs.base.head();
        let takes_index = !incoming_committed || merged.refs.head() == refs.incoming.head();
        if takes_index
            && let Some(index) = self.merge_index(self.sides, incoming_committed, notes)?
        {
            edits.insert("index".into(), Some(index));
        }
        for WorkedIn { directory, sides } in &self.worked_in {
            let incoming_head = head_of(&sides.incoming, &refs.incoming)?;
            let committed = incoming_head != head_of(&sides.base, &refs.base)?;
            let mut index = None;
            if !committed || head_of(&sides.incoming, &merged.refs)? == incoming_head {
                index = self.merge_index(sides.as_ref(), committed, notes)?;
            }
            edits.insert(directory.join("index"), index.or(sides.present.get("index").cloned()));
        }
        Ok(edits)
    }

    fn merge_refs(&self, notes: &mut Vec<String>) -> Result<MergedRefs> {
        let sides = self.sides.try_map(read_refs)?;
        let refs = sides.as_ref();
        let is_ancestor = |a: &str, b: &str| {
            let git = self.scratch.get()?.git();
            Ok(git.query("merge-base --is-ancestor", &[a.as_ref(), b.as_ref()], b"")?.is_some())
        };
        // A rebase that the sandbox has finished holds its branch no longer.
        let mut in_use = branches_in_use(self.sides.present, &self.worked_in)?;
        let still_in_use = branches_in_use(self.merged, &self.worked_in)?;
        in_use.retain(|branch| still_in_use.contains(branch));
        let mut merge = RefMerge {
            plan: self.plan,
            is_ancestor: &is_ancestor,
            in_use,
            source: self.source,
            has_diverged: false,
            notes,
        };
        let mut merged = merge.merge(refs)?;

        let stashes = ThreeWay {
            base: Stash::read(self.sides.base, refs.base)?,
            present: Stash::read(self.sides.present, refs.present)?,
            incoming: Stash::read(self.sides.incoming, refs.incoming)?,
        };
        let stash = stash::merge(stashes.as_ref());
        merged.set(STASH, stash.ids.last().cloned().map(RefValue::Object));
        for id in stash.clashing.into_iter().rev() {
            let entry = RefValue::Object(id);
            merge.keep_aside(STASH.as_ref(), Some(&entry), refs.incoming, &mut merged, MOVED);
        }
        Ok(MergedRefs {
            has_diverged: merge.has_diverged,
            sides,
            refs: merged,
            stashes,
            stash_ids: stash.ids,
        })
    }

    fn ref_file_edits(&self, updates: &RefUpdates, merged: &MergedRefs) -> Result<Edits> {
        let ThreeWay { present, incoming, .. } = self.sides;
        let mut edits = update_ref_files(self.batch, present, updates)?;
        if merged.stashes.base != merged.stashes.incoming {
            edits.extend(stash::update_log_file(self.batch, present, incoming, &merged.stash_ids)?);
        }
        Ok(edits)
    }

    /// Warns of a rebase, merge or the like that comes along unfinished from the incoming side.
    fn note_unfinished_operations(&self, new_pseudorefs: &[PathBuf], notes: &mut Vec<String>) {
        for name in UNFINISHED {
            let is_new_file =
                self.merged.get(name).is_some() && self.sides.present.get(name).is_none();
            if is_new_file || new_pseudorefs.contains(&name.into()) {
                notes.push(format!(
                    "git is in the middle of something, and files may hold its conflict markers: {name} exists."
                ));
            }
        }
    }

    /// The merged index, unless the present one will do.
    fn merge_index(
        &self,
        sides: ThreeWay<&Repository>,
        incoming_committed: bool,
        notes: &mut Vec<String>,
    ) -> Result<Option<Node>> {
        let index = index::merge(self.batch, sides, incoming_committed, &self.scratch)?;
        let winner =
            if incoming_committed { "the sandbox's commit" } else { "what was staged already" };
        for file in &index.clashes {
            notes.push(format!(
                "Both sides staged {}. The index has {winner}; the file has both changes.",
                text::path(file)
            ));
        }
        Ok(index.node)
    }
}

/// Merges all but the refs and the index, which stay as they are.
fn files(merger: &mut Merger, path: &Path, sides: ThreeWay<&Repository>) -> Result<Tree> {
    let ThreeWay { base, present, incoming } = sides;
    let mut tree = Tree::clone(&present.tree);
    for name in names_in(&[&present.tree, &incoming.tree]) {
        let path = os::fs::join(path, name);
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

/// Merges the git directories of the submodules at and below `path`.
fn modules(merger: &mut Merger, path: &Path, versions: Versions) -> Result<Option<Node>> {
    let directory = |node: Option<&Node>| node.and_then(Node::as_directory);
    let (Some(base), Some(present), Some(incoming)) =
        (directory(versions.base), directory(versions.present), directory(versions.incoming))
    else {
        return merger.node(path, versions);
    };
    let ids = ThreeWay { base, present, incoming };
    let store = merger.batch.store();
    let ThreeWay { base, present, incoming } = ids.try_map(|id| store.tree(id))?;
    if is_repository(&present) {
        return Ok(Some(Node::Directory(repositories(merger, path, ids)?)));
    }
    let mut tree = Tree::clone(&present);
    for name in names_in(&[&present, &incoming]) {
        let versions = Versions {
            base: base.get(name),
            present: present.get(name),
            incoming: incoming.get(name),
        };
        tree.set(name, modules(merger, &os::fs::join(path, name), versions)?);
    }
    Ok(Some(Node::Directory(merger.batch.put_tree(&tree)?)))
}
