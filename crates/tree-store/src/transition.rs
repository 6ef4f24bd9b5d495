//! Preparing, committing and undoing the transition of a directory.

use std::{
    cell::Cell,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use retake_sandbox_core::{
    ChangeKind, Committed, ContentId, Error, ErrorKind, Goal, Prefer, Prepared, Result, SavedState,
    Side, Transition, text,
};
use retake_store::{Edits, Snapshot, read_note, state_of, tree::FileNode, write_note};
use serde::{Deserialize, Serialize};

use crate::{
    Differ, DirectoryBackend, GitMerge, Merged, Merger, Part, Rewrite, Selection, Site,
    derived::Outputs, is_missing, missing_root,
};

/// A prepared transition, as the journal keeps it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    side: Side,
    from: ContentId,
    to: ContentId,
    rewrite: Rewrite,
    /// The message to commit the changes to git with, and the snapshot that they come from.
    git_commit: Option<(String, ContentId)>,
    /// Whether the directory itself does not exist before, and after.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    was_missing: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ends_missing: bool,
}

/// The snapshot that a rewrite got as far as.
#[derive(Serialize, Deserialize)]
struct Reached {
    rewrite: u64,
    snapshot: ContentId,
}

/// The latest attempt to take a rewrite back.
#[derive(Serialize, Deserialize)]
struct Undoing {
    rewrite: u64,
    attempt: Rewrite,
    snapshots: [ContentId; 2],
}

pub(crate) fn prepare(
    backend: &DirectoryBackend,
    site: &Site,
    transition: &Transition,
) -> Result<Prepared> {
    let (mut prepared, Merged { present, incoming, result }) =
        backend.states(site).merge(transition, Some(&site.coverage()?))?;
    crate::repositories::in_use::refuse_write(backend, site, transition.side, [&present, &result])?;
    let batch = site.store.batch()?;
    let was_missing = is_missing(&transition.present);
    let should_be_missing = match &transition.goal {
        Goal::Restore(target) if transition.paths.is_empty() => is_missing(target),
        _ => was_missing,
    };
    let ends_missing = should_be_missing && site.store.tree(result.root)?.entries.is_empty();
    missing_root::describe(
        &mut prepared.diff,
        &site.record.resource.name,
        was_missing,
        ends_missing,
    );
    if was_missing && !ends_missing {
        let root = text::path(site.sandbox);
        prepared
            .diff
            .notes
            .push(format!("{root} is made anew, so a shell that was in it has to enter it again."));
    }
    let staged = Staged {
        was_missing,
        ends_missing,
        side: transition.side,
        from: present.put(&batch)?,
        to: result.put(&batch)?,
        rewrite: Rewrite::new(site.store, &incoming, &result)?,
        git_commit: transition.message.clone().zip(Some(incoming.put(&batch)?)),
    };
    batch.commit()?;
    prepared.staged = serde_json::to_value(staged).map_err(journal_error)?;
    Ok(prepared)
}

/// Takes a sandbox that nobody else knows yet from `present` to `target`, and saves it.
pub(crate) fn restore(
    backend: &DirectoryBackend,
    site: &Site,
    present: SavedState,
    target: SavedState,
) -> Result<SavedState> {
    let prepared =
        prepare(backend, site, &Transition::new(Side::Sandbox, present, Goal::Restore(target)))?;
    if !prepared.conflicts.is_empty() {
        return Err(Error::conflict(prepared.conflicts)
            .with_hint("`retake plan export` writes the checkpoint out."));
    }
    Staged::parse(&prepared.staged)?.commit(backend, site)?;
    backend.strategy.scan(site, Side::Sandbox)
}

fn journal_error(cause: serde_json::Error) -> Error {
    Error::new(ErrorKind::Damaged, "a journal entry is malformed").with_source(cause)
}

fn write(
    backend: &DirectoryBackend,
    site: &Site,
    side: Side,
    rewrite: Rewrite,
    snapshots: [&Snapshot; 2],
) -> Result<()> {
    let outputs = Outputs::new(site, backend.git, snapshots[1])?;
    let judge = |path: &Path, file: &FileNode, is_ignored| outputs.judge(path, file, is_ignored);
    for Part { root, place, from, to } in backend.strategy.parts(site, side, snapshots)? {
        let rewrite = if place == PathBuf::new() { rewrite } else { rewrite.keeping_times() };
        rewrite.write(site.store, &root, [&from, &to], &judge)?;
    }
    backend.strategy.finish_write(site, side, snapshots)
}

impl Staged {
    pub(crate) fn parse(staged: &serde_json::Value) -> Result<Self> {
        Self::deserialize(staged).map_err(journal_error)
    }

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
        let store = site.store;
        let (from, to) = (Snapshot::load(store, self.from)?, Snapshot::load(store, self.to)?);
        let apply = || write(backend, site, self.side, self.rewrite, [&from, &to]);
        let Some(((message, incoming), git)) = self.git_commit.as_ref().zip(backend.git) else {
            apply()?;
            return Ok(state_of(self.rewrite.as_written(site, self.to)?).into());
        };
        let applied = Cell::new(false);
        let apply = || apply().inspect(|()| applied.set(true));
        let notes = match git.apply_and_commit(
            site,
            [&from, &to, &Snapshot::load(store, *incoming)?],
            (message, self.rewrite.tag()),
            &apply,
        ) {
            Err(error) if applied.get() => {
                return self.claim_hook_edits(backend, site, [&from, &to]).and(Err(error));
            }
            notes => notes?,
        };

        let to = Snapshot::load(store, self.rewrite.as_written(site, self.to)?)?;
        // What git did to its own directory is part of the transition, to undo and to revert.
        let found = Snapshot::root_of(store, &backend.strategy.scan(site, self.side)?)?;
        let batch = store.batch()?;
        let root =
            batch.edit(to.root, &Edits::from([(".git".into(), store.lookup(found, ".git")?)]))?;
        let reached = Snapshot { root, ..to }.put(&batch)?;
        batch.commit()?;
        self.note_reached(site, reached)?;
        let mut committed = Committed::from(state_of(reached));
        committed.notes = notes;
        Ok(committed)
    }

    /// A hook may reformat the applied files and then refuse the commit. Counting that as
    /// part of the write lets the undo take those files back whole.
    fn claim_hook_edits(
        &self,
        backend: &DirectoryBackend,
        site: &Site,
        [from, to]: [&Snapshot; 2],
    ) -> Result<()> {
        let (store, batch) = (site.store, site.store.batch()?);
        let found = Snapshot::root_of(store, &backend.strategy.scan(site, self.side)?)?;
        let mut edits = Edits::new();
        for change in Differ::plain(store).snapshots(from, to)?.changes {
            let now = store.lookup(found, &change.path)?.filter(|node| node.as_file().is_some());
            edits.extend(
                now.filter(|_| change.kind != ChangeKind::Deleted)
                    .map(|node| (change.path, Some(node))),
            );
        }
        let reached =
            Snapshot { root: batch.edit(to.root, &edits)?, links: to.links.clone() }.put(&batch)?;
        batch.commit()?;
        self.note_reached(site, reached)
    }

    fn note_reached(&self, site: &Site, snapshot: ContentId) -> Result<()> {
        write_note(
            &site.record.state_dir.join("reached"),
            &Reached { rewrite: self.rewrite.tag(), snapshot },
        )
    }

    pub(crate) fn undo(&self, backend: &DirectoryBackend, site: &Site) -> Result<()> {
        if self.ends_missing && !self.was_missing {
            missing_root::create(site.sandbox)?;
        }
        // It was never made, or has been removed since with all that was written.
        if missing_root::is_gone(site) {
            return Ok(());
        }
        self.undo_entries(backend, site)?;
        if self.was_missing {
            missing_root::remove(site.sandbox)?;
        }
        Ok(())
    }

    /// Merges the inverse of what was written into whatever is there now. Later edits win.
    fn undo_entries(&self, backend: &DirectoryBackend, site: &Site) -> Result<()> {
        let (Site { store, record, .. }, side) = (site, self.side);
        let (from, to) = (Snapshot::load(store, self.from)?, Snapshot::load(store, self.to)?);
        let clean_up = |rewrite: Rewrite, snapshots: [&Snapshot; 2]| {
            let parts = backend.strategy.parts(site, side, snapshots)?;
            parts
                .iter()
                .try_for_each(|part| rewrite.clean_up(store, &part.root, &part.from, &part.to))
        };
        // An earlier undo may have been cut short too.
        let undoing = record.state_dir.join("undoing");
        if let Some(Undoing { rewrite, attempt, snapshots: [present, restored] }) =
            read_note(&undoing)?
            && rewrite == self.rewrite.tag()
        {
            clean_up(
                attempt,
                [&Snapshot::load(store, present)?, &Snapshot::load(store, restored)?],
            )?;
        }
        let reached = self.reached(backend, site, [&from, &to])?;
        // Litter that cannot be removed is an error, but must not keep the files from returning.
        let cleaned = clean_up(self.rewrite, [&from, &to]);

        let present = Snapshot::of_state(store, &backend.strategy.scan(site, side)?)?;
        let batch = store.batch()?;
        let mut merger = Merger {
            prefer: Some(Prefer::Original),
            git: backend.git.map_or(GitMerge::Files, GitMerge::Undo),
            ..Merger::new(&batch, &record.resource.name)
        };
        let restored = merger.snapshots(&reached, &present, &from)?;
        let snapshots = [present.put(&batch)?, restored.put(&batch)?];
        batch.commit()?;
        let attempt = self.rewrite.reversed()?;
        write_note(&undoing, &Undoing { rewrite: self.rewrite.tag(), attempt, snapshots })?;
        let written = write(backend, site, side, attempt, [&present, &restored]);
        if written.is_err() {
            clean_up(attempt, [&present, &restored])?;
        }
        written.and(cleaned)
    }

    /// `to`, less what was never put in place. Taking that back as well would undo an edit
    /// that someone made since, if it happened to be the same.
    fn reached(
        &self,
        backend: &DirectoryBackend,
        site: &Site,
        [from, to]: [&Snapshot; 2],
    ) -> Result<Snapshot> {
        let store = site.store;
        let noted: Option<Reached> = read_note(&site.record.state_dir.join("reached"))?;
        if let Some(noted) = noted.filter(|noted| noted.rewrite == self.rewrite.tag()) {
            return Snapshot::load(store, noted.snapshot);
        }
        if let Some(git) = backend.git.filter(|_| self.git_commit.is_some()) {
            git.take_back_commit(site, self.rewrite.tag())?;
        }
        let mut unreached = BTreeSet::new();
        for part in backend.strategy.parts(site, self.side, [from, to])? {
            let paths = self.rewrite.unreached(store, &part.root, &part.from, &part.to)?;
            unreached.extend(paths.iter().map(|path| part.place.join(path)));
        }
        let written = self.rewrite.as_written(site, self.to)?;
        let to = &Snapshot::load(store, written)?;
        // Undoing destroys the evidence, and may be cut short too.
        if unreached.is_empty() {
            return self.note_reached(site, written).map(|()| to.clone());
        }
        let batch = store.batch()?;
        let mut merger =
            Merger { selection: Selection::new(&unreached), ..Merger::new(&batch, "") };
        let reached = merger.snapshots(to, to, from)?;
        let id = reached.put(&batch)?;
        batch.commit()?;
        self.note_reached(site, id).map(|()| reached)
    }
}
