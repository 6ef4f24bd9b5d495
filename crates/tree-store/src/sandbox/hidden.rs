//! Keeping a path that is hidden from a command in the states that are saved from inside it.

use std::path::PathBuf;

use retake_sandbox_core::{Result, SavedState, text};
use retake_store::{
    Edits, Snapshot, Store,
    tree::{Node, Reason},
};

/// `state`, with what `earlier` has at each of the `hidden` paths at which the scan found a mount.
pub fn with_hidden_paths(
    store: &Store,
    mut state: SavedState,
    earlier: &SavedState,
    hidden: &[PathBuf],
) -> Result<SavedState> {
    let snapshot = Snapshot::of_state(store, &state)?;
    let mut edits = Edits::new();
    for path in hidden {
        if store.lookup(snapshot.root, path)? == Some(Node::LeftOut(Reason::Mount))
            && let Some(node) = store.lookup(Snapshot::root_of(store, earlier)?, path)?
            && !matches!(node, Node::LeftOut(_))
        {
            state
                .not_covered
                .retain(|line| *line != format!("{} ({})", text::path(path), Reason::Mount));
            edits.insert(path.clone(), Some(node));
        }
    }
    if !edits.is_empty() {
        let batch = store.batch()?;
        let root = batch.edit(snapshot.root, &edits)?;
        state.content[0] = Snapshot { root, ..snapshot }.put(&batch)?;
        batch.commit()?;
    }
    Ok(state)
}
