//! Merging saved trees into a new one, whole or in portions.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Extent, Goal, MergedState, Portion, Prepared, Result, SavedMerge, SavedState, Side, Transition,
};
use retake_store::{
    Batch, Edits, Snapshot,
    tree::{FileNode, Node},
};

use super::{missing_root::is_missing, states::States};
use crate::{Presence, patterns::presence_in};

impl States<'_> {
    /// See `Sandbox::merge_saved`.
    pub fn merge_saved(self, merge: &SavedMerge) -> Result<MergedState> {
        self.merge_saved_by(merge, |transition| {
            let (prepared, merged) = self.merge(transition, None)?;
            Ok((prepared, merged.result))
        })
    }

    /// The same, where `run` works out the transition that `merge` amounts to.
    pub fn merge_saved_by(
        self,
        merge: &SavedMerge,
        run: impl FnOnce(&Transition) -> Result<(Prepared, Snapshot)>,
    ) -> Result<MergedState> {
        let store = self.store;
        let base = Snapshot::of_state(store, &merge.base)?;
        let incoming = Snapshot::of_state(store, &merge.incoming)?;
        let mut paths = Vec::new();
        for portion in &merge.portions {
            if presence_in(store, &[&base, &incoming], &portion.path)? == Presence::Saved {
                paths.push(portion.path.clone());
            }
        }
        if paths.is_empty() && !merge.portions.is_empty() {
            return Ok(MergedState { state: merge.present.clone(), ..MergedState::default() });
        }

        let batch = store.batch()?;
        let goal = Goal::Merge {
            base: merge.base.clone(),
            incoming: with_texts(&batch, &base, &incoming, &merge.portions)?
                .save(&batch, Vec::new())?,
            prefer: merge.prefer,
        };
        let mut transition = Transition::new(Side::Sandbox, merge.present.clone(), goal);
        transition.paths.clone_from(&paths);
        let (prepared, mut result) = run(&transition)?;
        drop_emptied_directories(&batch, &mut result, &incoming, &paths)?;
        let state = with_tree(&merge.present, &result, &batch)?;
        Ok(MergedState { state, conflicts: prepared.conflicts, notes: prepared.diff.notes })
    }
}

/// `state`, with `tree` in place of its own.
fn with_tree(state: &SavedState, tree: &Snapshot, batch: &Batch) -> Result<SavedState> {
    let saved = tree.save(batch, state.not_covered.clone())?;
    if is_missing(state) {
        return Ok(saved);
    }
    let mut state = state.clone();
    state.content[0] = saved.content[0];
    Ok(state)
}

/// `incoming`, in which each file that a portion gives a text for is the base's with that text.
fn with_texts(
    batch: &Batch,
    base: &Snapshot,
    incoming: &Snapshot,
    portions: &[Portion],
) -> Result<Snapshot> {
    let mut edits = Edits::new();
    for Portion { path, extent } in portions {
        if let Extent::Text(text) = extent
            && let Some(Node::File(file)) = batch.store().lookup(base.root, path)?
            && let Some(Node::File(_)) = batch.store().lookup(incoming.root, path)?
        {
            let file = FileNode { content: batch.put_bytes(text)?, sparse: false, ..file };
            edits.insert(path.clone(), Some(Node::File(file)));
        }
    }
    Ok(Snapshot { root: batch.edit(incoming.root, &edits)?, links: incoming.links.clone() })
}

/// Removes the directories above `paths` that are left empty, and that `incoming` does not have.
fn drop_emptied_directories(
    batch: &Batch,
    result: &mut Snapshot,
    incoming: &Snapshot,
    paths: &[PathBuf],
) -> Result<()> {
    let store = batch.store();
    for path in paths {
        for directory in path.ancestors().skip(1).filter(|it| *it != Path::new("")) {
            let Some(Node::Directory(id)) = store.lookup(result.root, directory)? else { break };
            if !store.tree(id)?.entries.is_empty()
                || store.lookup(incoming.root, directory)?.is_some()
            {
                break;
            }
            result.root = batch.edit(result.root, &Edits::from([(directory.to_owned(), None)]))?;
        }
    }
    Ok(())
}
