//! Comparing and merging saved states that hold a file tree, wherever that tree lives.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Diff, Error, ErrorKind, Goal, Patch, Prepared, Result, SandboxRecord, SavedState, Side,
    Transition, text,
};
use retake_store::{Snapshot, Store, state_of};

use crate::{
    Coverage, Derived, Differ, GitMerge, GitState, Merger, Presence, Selection,
    derived::{drop_stale_bytecode, give_up_clashes},
    entries::is_git_directory,
    is_missing, missing_root,
    patch::patch,
    patterns::{expand, presence_in},
    protected::keep_protected,
    repositories::{Worktrees, refuse_part},
    runs_code, without_transient_files,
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
    fn differ(self, selection: Selection<'a>, derived: &'a Derived) -> Differ<'a> {
        Differ {
            store: self.store,
            resource: &self.record.resource.name,
            selection,
            hide_git: true,
            git: self.git,
            derived: Some(derived),
        }
    }

    /// What differs, at or below `paths` if any are given.
    pub fn diff(self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let Self { store, record, .. } = self;
        let (old, new) = (Snapshot::of_state(store, from)?, Snapshot::of_state(store, to)?);
        let (paths, derived) = (expand(store, &[&old, &new], paths)?, Derived::new(&record.rules)?);
        let selection = Selection::new(&paths);
        let mut diff = self.differ(selection, &derived).snapshots(
            &without_transient_files(store, &old, Some(new.root), selection)?,
            &without_transient_files(store, &new, Some(old.root), selection)?,
        )?;
        if paths.is_empty() {
            missing_root::describe(
                &mut diff,
                &record.resource.name,
                is_missing(from),
                is_missing(to),
            );
        }
        Ok(diff)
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
        let (mut base, mut incoming) = match &transition.goal {
            Goal::Restore(target) => (present.clone(), load(target)?),
            Goal::Merge { base, incoming, .. } => (load(base)?, load(incoming)?),
        };
        transition.paths.iter().try_for_each(|path| refuse_part(path))?;
        require_paths(store, &transition.paths, &[&base, &present, &incoming])?;
        let paths = expand(store, &[&present, &base, &incoming], &transition.paths)?;
        let (selection, derived) = (Selection::new(&paths), Derived::new(&record.rules)?);
        let plain = || Merger { selection, coverage, ..Merger::new(&batch, &record.resource.name) };
        let mut merger = plain();
        let mut prepared = Prepared::default();
        if let Goal::Merge { prefer, .. } = transition.goal {
            let plan = &record.plan_id;
            merger.git = git.map_or(GitMerge::Unit, |git| GitMerge::Meaning { git, plan });
            merger.prefer = prefer;
            merger.incoming_is_doomed = transition.side == Side::Original;
            if !paths.is_empty() {
                let next_base = plain().snapshots(&base, &base, &incoming)?;
                prepared.next_base = Some(state_of(next_base.put(&batch)?));
            }
            give_up_clashes(&batch, &derived, selection, &mut base, &present, &mut incoming)?;
        }
        let mut result = merger.snapshots(&base, &present, &incoming)?;
        // Only a whole state that is restored has every derived file beside its own sources.
        if matches!(transition.goal, Goal::Merge { .. }) || !paths.is_empty() {
            drop_stale_bytecode(&batch, &derived, &present, &incoming, &mut result)?;
        }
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
            merger.notes.extend(keep_protected(
                &batch,
                &record.protected_files,
                top,
                &present,
                &mut result,
            )?);
            let root = record.location.as_path();
            merger.notes.extend(spare_foreign_directories(&batch, root, &present, &mut result)?);
        }
        prepared.diff = self.differ(Selection::default(), &derived).snapshots(&present, &result)?;
        prepared.diff.notes.extend(merger.notes);
        prepared.conflicts = merger.conflicts;
        Ok((prepared, Merged { present, incoming, result }))
    }
}

/// A mistyped path would otherwise give a transition that succeeds by doing nothing.
fn require_paths(store: &Store, paths: &[PathBuf], snapshots: &[&Snapshot]) -> Result<()> {
    for path in paths {
        if !matches!(presence_in(store, snapshots, path)?, Presence::Saved) {
            let message = format!("{} is in none of the states concerned", text::path(path));
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_path(path)
                .with_hint("`retake plan diff --stat` lists the changed paths, and `retake plan show` those not covered. A path in another resource is written NAME:/PATH."));
        }
    }
    Ok(())
}
