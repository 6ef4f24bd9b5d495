//! Keeping an installed hook in its settings file through a rollback.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use retake_sandbox_core::{ContentId, ProtectedFile, Result, text};
use retake_store::{Batch, Edits, Snapshot, Store, tree::Node};

use crate::read_text;

/// How many symlinks are followed in one path, as in Linux.
const MAX_LINKS: usize = 40;
/// A larger file outside the tree is not searched for a hook.
const MAX_OUTSIDE_BYTES: u64 = 1 << 20;

/// Gives `result` the present version of each protected file that would lose its hook, with the
/// symlinks that lead to it, and says so. `top` is the absolute path of both trees.
pub(crate) fn keep_protected(
    batch: &Batch,
    files: &[ProtectedFile],
    top: Option<&Path>,
    present: &Snapshot,
    result: &mut Snapshot,
) -> Result<Vec<String>> {
    let store = batch.store();
    let mut notes = Vec::new();
    for ProtectedFile { path, marks } in files {
        let has_hook = |resolution: &Resolution| -> Result<bool> {
            let bytes = resolution.read(store)?.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            Ok(marks.iter().any(|mark| text.contains(mark)))
        };
        let before = resolve(store, present.root, top, path)?;
        let after = resolve(store, result.root, top, path)?;
        if before != after && has_hook(&before)? && !has_hook(&after)? {
            result.root = batch.edit(result.root, &before.into_edits(store, result.root, path)?)?;
            notes.push(format!("{} stays as it is, since it has retake's hook.", text::path(path)));
        }
    }
    Ok(notes)
}

/// Where a path leads in one tree, and through which symlinks.
#[derive(Default, PartialEq)]
struct Resolution {
    /// The symlinks, and the file if it is in the tree.
    nodes: Edits,
    /// Where the path leads, if it leaves the tree.
    outside: Option<PathBuf>,
}

impl Resolution {
    fn file(&self) -> Option<&Node> {
        self.nodes.values().flatten().find(|node| node.as_file().is_some())
    }

    fn read(&self, store: &Store) -> Result<Option<Vec<u8>>> {
        if let Some(file) = self.file().and_then(Node::as_file) {
            return read_text(store, file.content);
        }
        let Some(path) = &self.outside else { return Ok(None) };
        let is_small = |found: fs::Metadata| found.is_file() && found.len() <= MAX_OUTSIDE_BYTES;
        if !path.metadata().is_ok_and(is_small) {
            return Ok(None);
        }
        Ok(fs::read(path).ok())
    }

    /// The edits that make `path` lead to the same file in the tree `root`. If one of the symlinks
    /// would replace a directory there, the file, or a link to it, is put at `path` itself.
    fn into_edits(self, store: &Store, root: ContentId, path: &Path) -> Result<Edits> {
        for (place, node) in &self.nodes {
            if let Some(Node::Symlink { attributes, .. }) = node
                && matches!(store.lookup(root, place)?, Some(Node::Directory(_)))
            {
                let link = self.outside.as_ref().map(|outside| Node::Symlink {
                    attributes: attributes.clone(),
                    target: outside.as_os_str().as_bytes().to_vec(),
                });
                return Ok(Edits::from([(path.to_owned(), link.or(self.file().cloned()))]));
            }
        }
        Ok(self.nodes)
    }
}

/// Follows `path` through the tree `root`, whose absolute path is `top`.
fn resolve(store: &Store, root: ContentId, top: Option<&Path>, path: &Path) -> Result<Resolution> {
    let mut resolution = Resolution::default();
    let mut reached = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links_followed = 0;
    loop {
        let mut parts = rest.components();
        match parts.next() {
            Some(Component::Normal(name)) => reached.push(name),
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) if reached.file_name().is_some() => {
                reached.pop();
            }
            // An absolute path, or `..` at the top, leaves the tree.
            Some(_) => {
                resolution.outside = top.map(|top| top.join(&rest));
                return Ok(resolution);
            }
            None => return Ok(resolution),
        }
        rest = parts.as_path().to_owned();
        let node = store.lookup(root, &reached)?;
        match &node {
            Some(Node::Directory(_)) => {}
            Some(Node::Symlink { target, .. }) if links_followed < MAX_LINKS => {
                links_followed += 1;
                resolution.nodes.insert(reached.clone(), node.clone());
                let target = Path::new(OsStr::from_bytes(target));
                if let Some(inside) = top.and_then(|top| target.strip_prefix(top).ok()) {
                    reached.clear();
                    rest = inside.join(rest);
                } else {
                    reached.pop();
                    rest = target.join(rest);
                }
            }
            _ => {
                if rest.as_os_str().is_empty() {
                    resolution.nodes.insert(reached, node);
                }
                return Ok(resolution);
            }
        }
    }
}
