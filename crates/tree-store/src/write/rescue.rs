//! Keeping what someone wrote to an entry in the instant when a rewrite moved it.
//!
//! Such an entry is under a temporary name, and cleaning up would remove it.

use std::{fs::File, io, path::Path};

use retake_os::{self as os, fs::FileType};
use retake_sandbox_core::{IoContext, Result, text};
use retake_store::{
    Store,
    content::{self, HashOnly},
    random,
    tree::Node,
};

use super::plan::Replacement;
use crate::scan::unreadable::open_to_read;

/// Leaves room for the suffix in any filesystem's names.
const MAX_STEM_BYTES: usize = 200;

/// Gives the temporary entry a name of its own, if it has a file or link that neither version has.
pub(super) fn rescue(
    store: &Store,
    directory: &File,
    Replacement { name, temporary, old, new, .. }: &Replacement,
    path: &Path,
) -> Result<()> {
    if !has_unsaved(store, directory, temporary, old.as_ref(), new.as_ref(), path)? {
        return Ok(());
    }
    let suffix = format!(".rescued-{:08x}", random()? as u32);
    let rescued = [&name[..name.len().min(MAX_STEM_BYTES)], suffix.as_bytes()].concat();
    os::fs::rename(directory, temporary, &rescued)
        .map_err(std::io::Error::from)
        .and_then(|()| directory.sync_all())
        .context("rescue", path)?;
    store.notice(&format!(
        "{} was written to just as it was being replaced. That version is beside it, as {}.",
        text::path(path),
        text::escape(rescued)
    ));
    Ok(())
}

/// Whether the entry `name` is, or holds, a file or symlink that is neither `old` nor `new`.
fn has_unsaved(
    store: &Store,
    parent: &File,
    name: &[u8],
    old: Option<&Node>,
    new: Option<&Node>,
    path: &Path,
) -> Result<bool> {
    let stat = match os::fs::stat(parent, name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        stat => stat.context("read", path)?,
    };
    match stat.file_type() {
        FileType::RegularFile => {
            let (file, _) =
                open_to_read(store, parent, name, || path.to_owned()).context("read", path)?;
            let found = content::ingest(&file, stat.size, &HashOnly, path)?;
            let is_saved = |node: &Node| node.as_file().is_some_and(|saved| saved.content == found);
            Ok(!old.is_some_and(is_saved) && !new.is_some_and(is_saved))
        }
        FileType::Symlink => {
            let found = os::fs::read_symlink(parent, name).context("read", path)?;
            let is_saved =
                |node: &Node| matches!(node, Node::Symlink { target, .. } if *target == found);
            Ok(!old.is_some_and(is_saved) && !new.is_some_and(is_saved))
        }
        FileType::Directory if !stat.mount_root => {
            let directory = os::fs::open_directory(parent, name).context("read", path)?;
            let old = store.tree_or_empty(old)?;
            let new = store.tree_or_empty(new)?;
            for name in os::fs::list(&directory).context("read", path)? {
                let path = os::fs::join(path, &name);
                if has_unsaved(store, &directory, &name, old.get(&name), new.get(&name), &path)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ => Ok(false),
    }
}
