//! Taking a transition back, however far it got.

use std::collections::BTreeSet;

use retake_sandbox_core::{ContentId, Prefer, Result};
use retake_store::{Snapshot, read_note, write_note};
use serde::{Deserialize, Serialize};

use super::staged::Staged;
use crate::{
    GitMerge, Merger, Rewrite, Selection,
    sandbox::{backend::DirectoryBackend, context::DirectoryContext, missing_root},
};

/// The file in the sandbox's state directory that holds [`Undoing`].
const UNDOING_NOTE: &str = "undoing";

/// The latest attempt to take a rewrite back.
#[derive(Serialize, Deserialize)]
struct Undoing {
    /// The tag of the rewrite that is taken back.
    rewrite: u64,
    attempt: Rewrite,
    snapshots: AttemptSnapshots,
}

/// The snapshot that an attempt started from, and the one that it was writing. The note keeps them
/// as a pair.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "[ContentId; 2]", into = "[ContentId; 2]")]
struct AttemptSnapshots {
    from: ContentId,
    to: ContentId,
}

impl From<[ContentId; 2]> for AttemptSnapshots {
    fn from([from, to]: [ContentId; 2]) -> Self {
        Self { from, to }
    }
}

impl From<AttemptSnapshots> for [ContentId; 2] {
    fn from(snapshots: AttemptSnapshots) -> Self {
        [snapshots.from, snapshots.to]
    }
}

impl Staged {
    pub(crate) fn undo(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
    ) -> Result<()> {
        if self.ends_missing && !self.was_missing {
            missing_root::create(context.sandbox)?;
        }
        // The directory was never made, or has been removed since with all that was written.
        if missing_root::is_gone(context) {
            return Ok(());
        }
        if let Some(relaid) = &self.relaid {
            backend.strategy.lay_over(context, relaid.after)?;
        }
        self.undo_entries(backend, context)?;
        if let Some(relaid) = &self.relaid {
            backend.strategy.lay_over(context, relaid.before)?;
        }
        if self.was_missing {
            missing_root::remove(context.sandbox)?;
        }
        Ok(())
    }

    /// Merges the inverse of what was written into whatever is there now. Later edits win.
    fn undo_entries(&self, backend: &DirectoryBackend, context: &DirectoryContext) -> Result<()> {
        let store = context.store;
        let from = Snapshot::load(store, self.from)?;
        let to = Snapshot::load(store, self.to)?;
        self.clean_up_earlier_undo(backend, context)?;
        let reached = self.reached(backend, context, &from, &to)?;
        // A temporary entry that cannot be removed is an error, but the files are restored first.
        let cleaned = self.clean_up(backend, context, self.rewrite, &from, &to);

        let present = Snapshot::of_state(store, &backend.strategy.scan(context, self.side)?)?;
        let batch = store.batch()?;
        let mut merger = Merger::new(&batch, &context.record.resource.name);
        merger.prefer = Some(Prefer::Original);
        if let Some(git) = backend.git {
            merger.git = GitMerge::Undo(git);
        }
        let restored = merger.snapshots(&reached, &present, &from)?;
        let snapshots = AttemptSnapshots { from: present.put(&batch)?, to: restored.put(&batch)? };
        batch.commit()?;

        let attempt = self.rewrite.reversed()?;
        let note = Undoing { rewrite: self.rewrite.tag(), attempt, snapshots };
        write_note(&context.record.state_dir.join(UNDOING_NOTE), &note)?;
        if let Err(error) = self.write(backend, context, attempt, &present, &restored) {
            self.clean_up(backend, context, attempt, &present, &restored)?;
            return Err(error);
        }
        cleaned
    }

    /// An earlier undo of this transition may have been cut short too.
    fn clean_up_earlier_undo(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
    ) -> Result<()> {
        let note: Option<Undoing> = read_note(&context.record.state_dir.join(UNDOING_NOTE))?;
        if let Some(note) = note
            && note.rewrite == self.rewrite.tag()
        {
            let from = Snapshot::load(context.store, note.snapshots.from)?;
            let to = Snapshot::load(context.store, note.snapshots.to)?;
            self.clean_up(backend, context, note.attempt, &from, &to)?;
        }
        Ok(())
    }

    /// Removes what an unfinished `rewrite` from `from` to `to` has left in each part.
    fn clean_up(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
        rewrite: Rewrite,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        for part in &backend.strategy.parts(context, self.side, from, to)? {
            rewrite.clean_up(context.store, &part.root, &part.from, &part.to)?;
        }
        Ok(())
    }

    /// `to`, without the changes that were never put in place. Taking those back as well would
    /// undo an edit that someone made since, if it happened to be the same.
    ///
    /// The answer is noted, since undoing removes the temporary entries that it is read from, and
    /// may itself be cut short.
    fn reached(
        &self,
        backend: &DirectoryBackend,
        context: &DirectoryContext,
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<Snapshot> {
        let store = context.store;
        if let Some(noted) = self.read_reached(context)? {
            return Snapshot::load(store, noted);
        }
        if self.git_commit.is_some()
            && let Some(git) = backend.git
        {
            git.take_back_commit(context, self.rewrite.tag())?;
        }
        let mut unreached = BTreeSet::new();
        for part in backend.strategy.parts(context, self.side, from, to)? {
            let paths = self.rewrite.unreached(store, &part.root, &part.from, &part.to)?;
            unreached.extend(paths.iter().map(|path| part.place.join(path)));
        }
        let written_id = self.as_written(context)?;
        let written = Snapshot::load(store, written_id)?;
        if unreached.is_empty() {
            self.note_reached(context, written_id)?;
            return Ok(written);
        }
        let batch = store.batch()?;
        let mut merger =
            Merger { selection: Selection::new(&unreached), ..Merger::new(&batch, "") };
        let reached = merger.snapshots(&written, &written, from)?;
        let reached_id = reached.put(&batch)?;
        batch.commit()?;
        self.note_reached(context, reached_id)?;
        Ok(reached)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_note_of_an_undo_keeps_its_stored_form() {
        let stored = json!({
            "rewrite": 1,
            "attempt": { "tag": 2, "built_before": null, "keep_times": false },
            "snapshots": [ContentId([3; 32]), ContentId([4; 32])],
        });
        let note = Undoing::deserialize(&stored).unwrap();
        assert_eq!(note.snapshots.from, ContentId([3; 32]));
        assert_eq!(note.snapshots.to, ContentId([4; 32]));
        assert_eq!(serde_json::to_value(note).unwrap(), stored);
    }
}
