//! Snapshots of btrfs subvolumes.

use std::path::Path;

use retake_os::{self as os, Errno, subvolumes};
use retake_sandbox_core::{Error, IoContext, Result};
use retake_store::{
    create_durable_directory, fault,
    tree::{Node, Reason},
};
use retake_tree_store::{DirectoryContext, Scanned, is_directory, open_root};

use crate::survey::Survey;

/// Makes the sandbox a snapshot of the original, if that is a subvolume which this user may take one
/// of and remove it again. Says whether it did.
pub(super) fn try_snapshot(context: &DirectoryContext, scanned: &Scanned) -> Result<bool> {
    let DirectoryContext { original, sandbox, store, .. } = *context;
    let source = open_root(original)?;
    if !subvolumes::is_subvolume(&source).context("read", original)?
        || !scanned.suits_a_snapshot
        || store.home().starts_with(original)
        || leaves_out_foreign_entries(context, scanned)?
    {
        return Ok(false);
    }
    let (parent, name) = split(sandbox);
    create_durable_directory(parent)?;
    fault::point("take a snapshot")?;
    match subvolumes::snapshot(&source, &open_root(parent)?, name) {
        Ok(()) => Ok(true),
        // It is another user's, or holds a swap file.
        Err(Errno::EPERM | Errno::ETXTBSY) => Ok(false),
        Err(cause) => Err(Error::io("take a snapshot of", original, cause)),
    }
}

/// Whether something that the scan has not entered may hold what this user cannot remove.
fn leaves_out_foreign_entries(context: &DirectoryContext, scanned: &Scanned) -> Result<bool> {
    if os::user::is_root() {
        return Ok(false);
    }
    let is_unseen = |_: &Path, node: &Node| {
        matches!(
            node,
            Node::LeftOut(Reason::Excluded | Reason::Cache | Reason::Ceded | Reason::Unreadable)
        )
    };
    let unseen = context.store.find_all(scanned.snapshot.root, &is_unseen)?;
    Ok(unseen.iter().any(|(path, _)| {
        Survey::of(&context.original.join(path)).is_none_or(|it| it.has_foreign_entry)
    }))
}

/// Removes `sandbox` at one stroke if it is a snapshot, and this user may. Otherwise it is removed
/// like any directory, which works for a subvolume too.
pub(super) fn destroy_snapshot(sandbox: &Path) -> Result<()> {
    let (parent, name) = split(sandbox);
    if !is_directory(parent)?
        || !os::fs::open_directory_path(sandbox)
            .and_then(|it| subvolumes::is_subvolume(&it))
            .unwrap_or(false)
    {
        return Ok(());
    }
    fault::point("remove a snapshot")?;
    match subvolumes::destroy(&open_root(parent)?, name) {
        // The last means that a command has made a subvolume in it.
        Ok(()) | Err(Errno::EPERM | Errno::EACCES | Errno::ENOTEMPTY) => Ok(()),
        Err(cause) => Err(Error::io("remove", sandbox, cause)),
    }
}

fn split(sandbox: &Path) -> (&Path, &[u8]) {
    (
        sandbox.parent().unwrap_or(sandbox),
        sandbox.file_name().unwrap_or_default().as_encoded_bytes(),
    )
}
