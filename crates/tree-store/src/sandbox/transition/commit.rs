//! Writing a staged transition to disk.

use std::{cell::Cell, path::Path};

use retake_sandbox_core::{ChangeKind, Committed, ContentId, Result};
use retake_store::{
    Edits, Snapshot, state_of,
    tree::{FileNode, Node},
};

use super::{
    outputs::Outputs,
    staged::{GitCommit, Staged},
};
use crate::{
    CommitRequest, Differ, GitState, Rewrite,
    entries::is_in_git_directory,
    sandbox::{backend::DirectoryBackend, context::DirectoryContext, missing_root, strategy::Part},
};

impl Staged {
    pub(crate) fn commit(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
    ) -> Result<Committed> {
        if self.was_missing && self.ends_missing {
            return Ok(missing_root::state(context)?.into());
        }
        if self.was_missing {
            missing_root::create(context.sandbox)?;
        }
        if let Some(relaid) = &self.relaid {
            backend.strategy.lay_over(context, relaid.after)?;
        }
        let committed = self.commit_entries(backend, context)?;
        if self.ends_missing {
            missing_root::remove(context.sandbox)?;
            return Ok(missing_root::state(context)?.into());
        }
        Ok(committed)
    }

    fn commit_entries(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
    ) -> Result<Committed> {
        let from = Snapshot::load(context.store, self.from)?;
        let to = Snapshot::load(context.store, self.to)?;
        if let Some(request) = &self.git_commit
            && let Some(git) = backend.git
        {
            return self.write_and_commit_to_git(backend, context, git, request, &from, &to);
        }
        self.write(backend, context, self.rewrite, &from, &to)?;
        Ok(state_of(self.as_written(context)?).into())
    }

    /// Turns this transition's side from `from` into `to`, one part after the other.
    pub(super) fn write(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
        rewrite: Rewrite,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        let outputs = Outputs::new(context, backend.git, to)?;
        // Such a state lacks the ignore files, so any file may be output.
        let is_sparse = backend.strategy.has_sparse_states();
        for Part { root, place, from, to } in
            backend.strategy.parts(context, self.side, from, to)?
        {
            let role_of = |path: &Path, file: &FileNode, is_ignored: bool| {
                outputs.role_of(&place.join(path), file, is_ignored || is_sparse)
            };
            let rewrite =
                if is_in_git_directory(&place) { rewrite.keeping_times() } else { rewrite };
            rewrite.write(context.store, &root, &from, &to, &role_of)?;
        }
        backend.strategy.finish_write(context, self.side, from, to)
    }

    fn write_and_commit_to_git(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
        git: &dyn GitState,
        request: &GitCommit,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Committed> {
        let is_written = Cell::new(false);
        let write = || {
            self.write(backend, context, self.rewrite, from, to)?;
            is_written.set(true);
            Ok(())
        };
        let incoming = Snapshot::load(context.store, request.incoming)?;
        let request = CommitRequest {
            present: from,
            merged: to,
            incoming: &incoming,
            message: &request.message,
            tag: self.rewrite.tag(),
        };
        let notes = match git.apply_and_commit(context, request, &write) {
            Ok(notes) => notes,
            Err(error) => {
                if is_written.get() {
                    self.note_hook_edits(backend, context, from, to)?;
                }
                return Err(error);
            }
        };
        let reached = self.note_git_directory(backend, context)?;
        let mut committed = Committed::from(state_of(reached));
        committed.notes = notes;
        Ok(committed)
    }

    /// Counts what git did to `.git` as part of the write, so that an undo or a revert takes the
    /// commit back too. Returns the snapshot that was reached.
    fn note_git_directory(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
    ) -> Result<ContentId> {
        let store = context.store;
        let written = Snapshot::load(store, self.as_written(context)?)?;
        let on_disk = Snapshot::root_of(store, &backend.strategy.scan(context, self.side)?)?;
        let batch = store.batch()?;
        let edits = Edits::from([(".git".into(), store.lookup(on_disk, ".git")?)]);
        let root = batch.edit(written.root, &edits)?;
        let reached = Snapshot { root, ..written }.put(&batch)?;
        batch.commit()?;
        self.note_reached(context, reached)?;
        Ok(reached)
    }

    /// A git hook may reformat the applied files and then refuse the commit. Counting its edits as
    /// part of the write lets the undo take those files back whole.
    fn note_hook_edits(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        let store = context.store;
        let batch = store.batch()?;
        let on_disk = Snapshot::root_of(store, &backend.strategy.scan(context, self.side)?)?;
        let mut edits = Edits::new();
        for change in Differ::plain(store).snapshots(from, to)?.changes {
            if let Some(file @ Node::File(_)) = store.lookup(on_disk, &change.path)?
                && change.kind != ChangeKind::Deleted
            {
                edits.insert(change.path, Some(file));
            }
        }
        let root = batch.edit(to.root, &edits)?;
        let reached = Snapshot { root, links: to.links.clone() }.put(&batch)?;
        batch.commit()?;
        self.note_reached(context, reached)
    }
}
