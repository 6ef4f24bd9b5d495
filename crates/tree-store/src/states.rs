//! Comparing and merging saved states that hold a file tree, wherever that tree lives.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{
    Diff, Error, ErrorKind, Goal, Patch, Prepared, Result, SandboxRecord, SavedState, Side,
    Transition, text,
};

use crate::{
    Coverage, Differ, GitMerge, GitState, Merger, Selection, Snapshot, Store,
    patch::patch,
    repositories::{Worktrees, refuse_part},
    runs_code,
    snapshot::state_of,
    sticky::keep_sticky,
    tree::{Node, is_git_directory},
    write::spare_foreign_directories,
};

/// The states of one sandbox.
#[derive(Clone, Copy)]
pub struct States<'a> {
    /// Where they are.
    pub store: &'a Store,
    /// The sandbox.
    pub record: &'a SandboxRecord,
    /// What understands `.git` directories, if this build does.
    pub git: Option<&'a dyn GitState>,
}

/// A transition as snapshots.
pub struct Merged {
    /// What is there.
    pub present: Snapshot,
    /// What is restored or brought in.
    pub incoming: Snapshot,
    /// What that leads to.
    pub result: Snapshot,
}

impl<'a> States<'a> {
    fn differ(self, selection: Selection<'a>) -> Differ<'a> {
        Differ {
            store: self.store,
            resource: &self.record.resource.name,
            selection,
            hide_git: true,
            git: self.git,
        }
    }

    /// What differs, at or below `paths` if any are given.
    pub fn diff(self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let (from, to) =
            (Snapshot::of_state(self.store, from)?, Snapshot::of_state(self.store, to)?);
        let paths = paths.iter().cloned().collect();
        let selection = Selection::new(&paths);
        self.differ(selection).snapshots(
            &from.without_transient_files(self.store, Some(to.root), selection)?,
            &to.without_transient_files(self.store, Some(from.root), selection)?,
        )
    }

    /// The content of the change to `path`.
    pub fn patch(self, states: [&SavedState; 2], path: &Path) -> Result<Patch> {
        // A ref may be kept in any of several files, and its change's detail says it all.
        if path.ancestors().any(is_git_directory) && !runs_code(path) {
            return Ok(Patch::Text(Vec::new()));
        }
        let [old, new] =
            states.map(|state| self.store.lookup(Snapshot::root_of(self.store, state)?, path));
        patch(self.store, old?.as_ref(), new?.as_ref())
    }

    /// Works out a transition. What is left to the caller is to stage it.
    pub fn merge(
        self,
        transition: &Transition,
        coverage: Option<&Coverage>,
    ) -> Result<(Prepared, Merged)> {
        let Self { store, record, git } = self;
        let load = |state| Snapshot::of_state(store, state);
        let (present, batch) = (load(&transition.present)?, store.batch()?);
        let paths: BTreeSet<PathBuf> = transition.paths.iter().cloned().collect();
        paths.iter().try_for_each(|path| refuse_part(path))?;
        let selection = Selection::new(&paths);
        let plain = || Merger { selection, coverage, ..Merger::new(&batch, &record.resource.name) };

        let mut merger = plain();
        let mut prepared = Prepared::default();
        let (base, incoming) = match &transition.goal {
            Goal::Restore(target) => (present.clone(), load(target)?),
            Goal::Merge { base, incoming, prefer } => {
                let plan = &record.plan_id;
                merger.git = git.map_or(GitMerge::Unit, |git| GitMerge::Meaning { git, plan });
                (merger.prefer, merger.incoming_is_doomed) =
                    (*prefer, transition.side == Side::Original);
                let (base, incoming) = (load(base)?, load(incoming)?);
                if !paths.is_empty() {
                    prepared.next_base =
                        Some(state_of(plain().snapshots(&base, &base, &incoming)?.put(&batch)?));
                }
                (base, incoming)
            }
        };
        require_paths(store, &paths, [&base, &present, &incoming])?;
        let mut result = merger.snapshots(&base, &present, &incoming)?;
        if matches!(transition.goal, Goal::Restore(_)) {
            let mut worktrees = Worktrees::default();
            worktrees.visit(&batch, PathBuf::new(), [present.root, result.root])?;
            merger.notes.extend(worktrees.notes);
            if !worktrees.edits.is_empty() {
                result.root = batch.edit(result.root, &worktrees.edits)?;
            }
        }
        if transition.side == Side::Sandbox || record.in_place {
            let top = record.resource.location.as_path();
            merger.notes.extend(keep_sticky(&batch, top, &present, &mut result)?);
            let root = record.location.as_path();
            merger.notes.extend(spare_foreign_directories(&batch, root, &present, &mut result)?);
        }
        prepared.diff = self.differ(Selection::default()).snapshots(&present, &result)?;
        prepared.diff.notes.extend(merger.notes);
        prepared.conflicts = merger.conflicts;
        Ok((prepared, Merged { present, incoming, result }))
    }
}

/// A mistyped path would otherwise give a transition that succeeds by doing nothing.
fn require_paths(
    store: &Store,
    paths: &BTreeSet<PathBuf>,
    snapshots: [&Snapshot; 3],
) -> Result<()> {
    for path in paths {
        let mut covered = false;
        for snapshot in snapshots {
            covered |= store
                .lookup(snapshot.root, path)?
                .is_some_and(|node| !matches!(node, Node::LeftOut(_)));
        }
        if !covered {
            let message = format!("{} is in none of the states concerned", text::path(path));
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_path(path)
                .with_hint("`retake plan diff --stat` lists the changed paths, and `retake plan show` those not covered."));
        }
    }
    Ok(())
}
