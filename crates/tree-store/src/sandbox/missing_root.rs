//! The state of a directory that was worked on in place, and has been removed.

use std::{fs, io::ErrorKind as IoKind, os::unix::fs::PermissionsExt, path::Path};

use retake_os as os;
use retake_sandbox_core::{
    Change, ChangeKind, Diff, Difference, Error, IoContext, Result, SavedState,
};
use retake_store::{
    Snapshot, sync_directory,
    tree::{Attributes, Tree},
};
use serde_json::json;

use super::context::DirectoryContext;

/// The key in a state's data that marks it as missing.
const KEY: &str = "root_is_missing";
/// The mode of the empty tree in such a state, and of the directory when it is made again.
const MODE: u32 = 0o755;

/// Whether `state` is that of a directory which did not exist.
pub fn is_missing(state: &SavedState) -> bool {
    state.data[KEY] == true
}

/// Whether the sandbox is the original, and nothing is at its path.
pub(crate) fn is_gone(context: &DirectoryContext) -> bool {
    context.record.in_place
        && context.sandbox.symlink_metadata().is_err_and(|error| error.kind() == IoKind::NotFound)
}

/// Saves the state of a directory that does not exist.
pub(crate) fn state(context: &DirectoryContext) -> Result<SavedState> {
    let owner = (os::user::uid(), os::user::gid());
    let attributes = Attributes { mode: MODE, owner, ..Attributes::default() };
    let batch = context.store.batch()?;
    let root = batch.put_tree(&Tree { attributes, entries: Vec::new() })?;
    let mut state = Snapshot::of_tree(root).save(&batch, Vec::new())?;
    state.data = json!({ KEY: true });
    Ok(state)
}

/// Makes `diff` say that the directory itself has come or gone, if it has.
pub(crate) fn describe(diff: &mut Diff, resource: &str, was_missing: bool, is_missing: bool) {
    if was_missing == is_missing {
        return;
    }
    let kind = if is_missing { ChangeKind::Deleted } else { ChangeKind::Added };
    let mut change = Change::new(resource, ".", kind);
    change.detail = Some("the directory itself".to_owned());
    diff.changes.retain(|change| change.path != Path::new("."));
    diff.changes.insert(0, change);
    diff.difference = Difference::Real;
}

/// Makes the directory, unless it is there.
pub(crate) fn create(path: &Path) -> Result<()> {
    let missing = path.ancestors().take_while(|path| !path.exists()).count();
    if missing > 0 {
        fs::create_dir_all(path).context("create directory", path)?;
        fs::set_permissions(path, fs::Permissions::from_mode(MODE))
            .context("set the mode of", path)?;
    }
    path.ancestors().skip(1).take(missing).try_for_each(sync_directory)
}

/// Removes the directory if it is empty.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_dir(path) {
        Ok(()) => sync_directory(path.parent().unwrap_or(path)),
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::DirectoryNotEmpty) => {
            Ok(())
        }
        Err(error) => Err(Error::io("remove", path, error)),
    }
}
