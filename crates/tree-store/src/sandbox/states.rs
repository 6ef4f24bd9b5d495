//! Comparing and merging saved states that hold a file tree, wherever that tree lives.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Diff, Error, ErrorKind, Goal, MergeKind, Patch, Prepared, Result, SandboxRecord, SavedState,
    Side, Transition, text,
};
use retake_store::{Batch, Edits, Snapshot, Store, state_of};

use super::{
    missing_root::{self, is_missing},
    protected::keep_protected,
};
use crate::{
    Coverage, Derived, Differ, GitMerge, GitState, Merger, Presence, RepositoryDiff, Selection,
    diff::{patch::patch, runs_code},
    entries::is_in_git_directory,
    merge::{drop_conflicting_derived_files, drop_stale_bytecode},
    patterns::{expand, presence_in},
    repositories::{Worktrees, refuse_part, without_transient_files},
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
    /// Whether they hold only some paths of their tree, and so perhaps part of a repository.
    pub are_sparse: bool,
}

/// The snapshots of a transition.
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
            summarise_repositories: true,
            git: self.git.map(|git| git as &dyn RepositoryDiff),
            derived: Some(derived),
        }
    }

    /// What differs, at or below `paths` if any are given.
    pub fn diff(self, from: &SavedState, to: &SavedState, paths: &[PathBuf]) -> Result<Diff> {
        let Self { store, record, .. } = self;
        let old = Snapshot::of_state(store, from)?;
        let new = Snapshot::of_state(store, to)?;
        let paths = expand(store, &[&old], &new, paths)?;
        let derived = Derived::new(&record.rules)?;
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
    pub fn patch(self, from: &SavedState, to: &SavedState, path: &Path) -> Result<Patch> {
        // A ref may be kept in any of several files, and its change's detail says it all.
        if is_in_git_directory(path) && !runs_code(path) {
            return Ok(Patch::Text(Vec::new()));
        }
        let old = self.store.lookup(Snapshot::root_of(self.store, from)?, path)?;
        let new = self.store.lookup(Snapshot::root_of(self.store, to)?, path)?;
        patch(self.store, old.as_ref(), new.as_ref())
    }

    /// Works out what a transition leads to, and writes nothing outside the store. The caller still
    /// has to fill in [`Prepared::staged`].
    pub fn merge(
        self,
        transition: &Transition,
        coverage: Option<&Coverage>,
    ) -> Result<(Prepared, Merged)> {
        let Self { store, record, git, are_sparse } = self;
        let load = |state| Snapshot::of_state(store, state);
        let present = load(&transition.present)?;
        let batch = store.batch()?;
        let mut base = match &transition.goal {
            Goal::Restore(_) => present.clone(),
            Goal::Merge { base, .. } => load(base)?,
        };
        let mut incoming = match &transition.goal {
            Goal::Restore(target) => load(target)?,
            Goal::Merge { incoming, .. } => load(incoming)?,
        };

        for path in &transition.paths {
            refuse_part(path)?;
        }
        // Sparse states mirror the whole machine.
        let top = Path::new(if are_sparse { "/" } else { "" });
        require_paths(store, top, &transition.paths, &[&base, &present, &incoming])?;
        let paths = expand(store, &[&present, &base], &incoming, &transition.paths)?;
        let selection = Selection::new(&paths);
        let derived = Derived::new(&record.rules)?;

        let new_merger =
            || Merger { selection, coverage, ..Merger::new(&batch, &record.resource.name) };
        let mut merger = new_merger();
        let mut prepared = Prepared::default();
        if let Goal::Merge { prefer, .. } = transition.goal {
            merger.git = match git {
                Some(git) => GitMerge::Meaning { git, plan: &record.plan_id },
                None => GitMerge::Unit,
            };
            merger.prefer = prefer;
            merger.choices = &transition.choices;
            merger.kind = transition.kind;
            merger.incoming_will_be_deleted =
                transition.side == Side::Original || transition.kind == MergeKind::Apply;
            if !paths.is_empty() {
                // A later merge must not bring the selected changes in again.
                let next_base = new_merger().snapshots(&base, &base, &incoming)?;
                prepared.next_base = Some(state_of(next_base.put(&batch)?));
            }
            drop_conflicting_derived_files(
                &batch,
                &derived,
                selection,
                &mut base,
                &present,
                &mut incoming,
            )?;
        }
        let mut result = merger.snapshots(&base, &present, &incoming)?;
        if transition.kind.is_update() && !merger.diverged_repositories.is_empty() {
            // The sandbox's branch lacks the incoming commits. With those in its base, an apply
            // would take it that the sandbox had dropped them.
            let mut edits = Edits::new();
            for path in &merger.diverged_repositories {
                edits.insert(path.clone(), store.lookup(base.root, path)?);
            }
            let next_base =
                Snapshot { root: batch.edit(incoming.root, &edits)?, ..incoming.clone() };
            prepared.next_base = Some(next_base.save(&batch, Vec::new())?);
        }

        let is_restore = matches!(transition.goal, Goal::Restore(_));
        // Only a whole state that is restored has every derived file beside its own sources.
        if !is_restore || !paths.is_empty() {
            drop_stale_bytecode(&batch, &derived, &present, &incoming, &mut result)?;
        }
        let mut notes = merger.notes;
        if is_restore && !are_sparse {
            notes.extend(keep_worktrees_working(&batch, &present, &mut result)?);
        }
        if transition.side == Side::Sandbox || record.in_place {
            let original = record.resource.location.as_path();
            let files = &record.protected_files;
            notes.extend(keep_protected(&batch, files, original, &present, &mut result)?);
            let sandbox = record.location.as_path();
            notes.extend(spare_foreign_directories(&batch, sandbox, &present, &mut result)?);
        }

        prepared.diff = self.differ(Selection::default(), &derived).snapshots(&present, &result)?;
        prepared.diff.notes.extend(notes);
        prepared.conflicts = merger.conflicts;
        Ok((prepared, Merged { present, incoming, result }))
    }
}

/// Keeps in `result` the git objects that other plans' worktrees may need. Returns sentences about
/// the user's own linked worktrees that the restore affects.
fn keep_worktrees_working(
    batch: &Batch,
    present: &Snapshot,
    result: &mut Snapshot,
) -> Result<Vec<String>> {
    let mut worktrees = Worktrees::default();
    worktrees.visit(batch, PathBuf::new(), present.root, result.root)?;
    if !worktrees.edits.is_empty() {
        result.root = batch.edit(result.root, &worktrees.edits)?;
    }
    Ok(worktrees.notes)
}

/// A mistyped path would otherwise give a transition that succeeds by doing nothing.
fn require_paths(
    store: &Store,
    top: &Path,
    paths: &[PathBuf],
    snapshots: &[&Snapshot],
) -> Result<()> {
    for path in paths {
        if !matches!(presence_in(store, snapshots, path)?, Presence::Saved) {
            let message =
                format!("{} is in none of the states concerned", text::path(top.join(path)));
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_path(path)
                .with_hint("`retake plan diff --stat` lists the changed paths, and `retake plan show` those not covered. A path in another resource is written NAME:/PATH."));
        }
    }
    Ok(())
}
