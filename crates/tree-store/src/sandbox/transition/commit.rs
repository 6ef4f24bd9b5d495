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
    Differ, GitState, Rewrite,
    sandbox::{backend::DirectoryBackend, missing_root, site::Site, strategy::Part},
};

impl Staged {
    pub(crate) fn commit(&self, backend: &DirectoryBackend, site: &Site) -> Result<Committed> {
        if self.was_missing && self.ends_missing {
            return Ok(missing_root::state(site)?.into());
        }
        if self.was_missing {
            missing_root::create(site.sandbox)?;
        }
        let committed = self.commit_entries(backend, site)?;
        if self.ends_missing {
            missing_root::remove(site.sandbox)?;
            return Ok(missing_root::state(site)?.into());
        }
        Ok(committed)
    }

    fn commit_entries(&self, backend: &DirectoryBackend, site: &Site) -> Result<Committed> {
        let from = Snapshot::load(site.store, self.from)?;
        let to = Snapshot::load(site.store, self.to)?;
        if let Some(request) = &self.git_commit
            && let Some(git) = backend.git
        {
            return self.write_and_commit_to_git(backend, site, git, request, &from, &to);
        }
        self.write(backend, site, self.rewrite, &from, &to)?;
        Ok(state_of(self.as_written(site)?).into())
    }

    /// Turns this transition's side from `from` into `to`, one part after the other.
    pub(super) fn write(
        &self,
        backend: &DirectoryBackend,
        site: &Site,
        rewrite: Rewrite,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        let outputs = Outputs::new(site, backend.git, to)?;
        let judge =
            |path: &Path, file: &FileNode, is_ignored| outputs.judge(path, file, is_ignored);
        for Part { root, place, from, to } in backend.strategy.parts(site, self.side, [from, to])? {
            let is_top = place.as_os_str().is_empty();
            let rewrite = if is_top { rewrite } else { rewrite.keeping_times() };
            rewrite.write(site.store, &root, [&from, &to], &judge)?;
        }
        backend.strategy.finish_write(site, self.side, [from, to])
    }

    fn write_and_commit_to_git(
        &self,
        backend: &DirectoryBackend,
        site: &Site,
        git: &dyn GitState,
        request: &GitCommit,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Committed> {
        let is_written = Cell::new(false);
        let write = || {
            self.write(backend, site, self.rewrite, from, to)?;
            is_written.set(true);
            Ok(())
        };
        let incoming = Snapshot::load(site.store, request.incoming)?;
        let message_and_tag = (request.message.as_str(), self.rewrite.tag());
        let notes = match git.apply_and_commit(site, [from, to, &incoming], message_and_tag, &write)
        {
            Ok(notes) => notes,
            Err(error) => {
                if is_written.get() {
                    self.note_hook_edits(backend, site, from, to)?;
                }
                return Err(error);
            }
        };
        let reached = self.note_git_directory(backend, site)?;
        let mut committed = Committed::from(state_of(reached));
        committed.notes = notes;
        Ok(committed)
    }

    /// Counts what git did to `.git` as part of the write, so that an undo or a revert takes the
    /// commit back too. Returns the snapshot that was reached.
    fn note_git_directory(&self, backend: &DirectoryBackend, site: &Site) -> Result<ContentId> {
        let store = site.store;
        let written = Snapshot::load(store, self.as_written(site)?)?;
        let on_disk = Snapshot::root_of(store, &backend.strategy.scan(site, self.side)?)?;
        let batch = store.batch()?;
        let edits = Edits::from([(".git".into(), store.lookup(on_disk, ".git")?)]);
        let root = batch.edit(written.root, &edits)?;
        let reached = Snapshot { root, ..written }.put(&batch)?;
        batch.commit()?;
        self.note_reached(site, reached)?;
        Ok(reached)
    }

    /// A git hook may reformat the applied files and then refuse the commit. Counting its edits as
    /// part of the write lets the undo take those files back whole.
    fn note_hook_edits(
        &self,
        backend: &DirectoryBackend,
        site: &Site,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        let store = site.store;
        let batch = store.batch()?;
        let on_disk = Snapshot::root_of(store, &backend.strategy.scan(site, self.side)?)?;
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
        self.note_reached(site, reached)
    }
}
