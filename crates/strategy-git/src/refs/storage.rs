//! Reading the refs of a stored repository, and changing those that are kept in files.

use std::{os::unix::ffi::OsStrExt, path::PathBuf};

use retake_os as os;
use retake_sandbox_core::Result;
use retake_store::{Batch, Edits, tree::Node};
use retake_tree_store::WORKTREE_PREFIX;

use super::{HEAD, RefUpdates, RefValue, Refs, parse_line, reftable};
use crate::repository::Repository;

/// A file of this size or more is not taken for a loose ref.
const LOOSE_REF_SIZE_LIMIT: u64 = 4096;

/// Reads all refs, whether they are kept in files or in reftables.
pub(crate) fn read_refs(repository: &Repository) -> Result<Refs> {
    if repository.uses_reftable() {
        return reftable::refs(repository);
    }
    let mut refs = Refs::default();
    refs.add_listing(&repository.read("packed-refs")?.unwrap_or_default());
    for name in [HEAD, "refs"] {
        add_loose(&mut refs, repository, name.into(), repository.get(name))?;
    }
    // Scans leave out the loose branches of worktree sandboxes, but git packs those too.
    refs.by_name.retain(|name, _| {
        !name
            .file_name()
            .is_some_and(|name| name.as_bytes().starts_with(WORKTREE_PREFIX.as_bytes()))
    });
    Ok(refs)
}

/// Adds the loose refs at and below `node`, which has the path `name` in the git directory.
fn add_loose(
    refs: &mut Refs,
    repository: &Repository,
    name: PathBuf,
    node: Option<&Node>,
) -> Result<()> {
    match node {
        Some(Node::Directory(id)) => {
            for entry in &repository.store.tree(*id)?.entries {
                add_loose(refs, repository, os::fs::join(&name, &entry.name), Some(&entry.node))?;
            }
        }
        Some(Node::File(file)) => {
            let is_lock = name.extension() == Some("lock".as_ref());
            if !is_lock
                && file.content.size < LOOSE_REF_SIZE_LIMIT
                && let Some(value) = RefValue::parse(&repository.store.read(file.content)?)
            {
                refs.by_name.insert(name, value);
            }
        }
        _ => {}
    }
    Ok(())
}

/// The edits that make `updates` in a repository that keeps its refs in files.
pub(crate) fn update_ref_files(
    batch: &Batch,
    repository: &Repository,
    updates: &RefUpdates,
) -> Result<Edits> {
    let put_file = |bytes: &[u8]| batch.put_small_file(bytes, &repository.tree.attributes);
    let mut edits = Edits::new();
    for (name, value) in updates {
        let file = value.as_ref().map(|value| put_file(&value.to_file())).transpose()?;
        edits.insert(name.clone(), file);
    }
    // A loose ref overrides a packed one, so only a deletion has to change `packed-refs`.
    if updates.values().any(Option::is_none)
        && let Some(packed) = repository.read("packed-refs")?
    {
        edits.insert("packed-refs".into(), Some(put_file(&without_deleted(&packed, updates))?));
    }
    Ok(edits)
}

/// The content of `packed-refs` without the refs that `updates` deletes.
fn without_deleted(packed: &[u8], updates: &RefUpdates) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut is_deleted = false;
    for line in packed.split_inclusive(|byte| *byte == b'\n') {
        // A peeled value belongs to the line before it.
        if !line.starts_with(b"^") {
            is_deleted =
                parse_line(line).is_some_and(|(name, _)| updates.get(&name) == Some(&None));
        }
        if !is_deleted {
            kept.extend_from_slice(line);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_tag_takes_its_peeled_value_along() {
        let id = "a".repeat(40);
        let packed = format!("# header\n{id} refs/tags/v1\n^{id}\n{id} refs/tags/v2\n^{id}\n");
        let updates = RefUpdates::from([
            ("refs/tags/v1".into(), None),
            ("refs/tags/v2".into(), Some(RefValue::Object("b".repeat(40)))),
        ]);
        let expected = format!("# header\n{id} refs/tags/v2\n^{id}\n");
        assert_eq!(without_deleted(packed.as_bytes(), &updates), expected.as_bytes());
    }
}
