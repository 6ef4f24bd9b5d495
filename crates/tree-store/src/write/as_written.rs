//! Remembering the attributes that files really got, on a filesystem that stores few.
//!
//! Taking a write back is a merge whose base is what was written. If that base had modes which
//! the files never got, each of them would seem to have been changed since.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Edits, Snapshot, Store, read_note,
    tree::{Attributes, FileNode, Node},
    write_note,
};
use serde::{Deserialize, Serialize};

use crate::raw_path::RawPath;

/// A file whose attributes are not the ones asked for.
#[derive(Serialize, Deserialize)]
pub(super) struct Deviation {
    pub(super) path: RawPath,
    pub(super) attributes: Attributes,
}

#[derive(Serialize, Deserialize)]
struct Note {
    rewrite: u64,
    deviations: Vec<Deviation>,
}

fn note_beside(marker: &Path) -> PathBuf {
    marker.with_extension("as-written")
}

/// Notes the deviations of the rewrite whose tag is `rewrite`, if it has any.
pub(super) fn record(marker: &Path, rewrite: u64, deviations: Vec<Deviation>) -> Result<()> {
    if deviations.is_empty() {
        return Ok(());
    }
    write_note(&note_beside(marker), &Note { rewrite, deviations })
}

/// The snapshot `to`, with the attributes that [`record`] noted for the rewrite with this `tag`.
pub(super) fn apply(store: &Store, marker: &Path, tag: u64, to: ContentId) -> Result<ContentId> {
    let note = match read_note::<Note>(&note_beside(marker))? {
        Some(note) if note.rewrite == tag => note,
        _ => return Ok(to),
    };
    let snapshot = Snapshot::load(store, to)?;
    let mut edits = Edits::new();
    for Deviation { path, attributes } in note.deviations {
        if let Some(Node::File(file)) = store.lookup(snapshot.root, &path.0)? {
            let attributes = Attributes { flags: file.attributes.flags, ..attributes };
            edits.insert(path.0, Some(Node::File(FileNode { attributes, ..file })));
        }
    }
    let batch = store.batch()?;
    let root = batch.edit(snapshot.root, &edits)?;
    let id = Snapshot { root, ..snapshot }.put(&batch)?;
    batch.commit()?;
    Ok(id)
}
