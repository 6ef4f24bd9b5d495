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

const MAX_LINKS: usize = 40;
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
    let (store, mut notes) = (batch.store(), Vec::new());
    for ProtectedFile { path, marks } in files {
        let has_them = |way: &Way| -> Result<bool> {
            let text = String::from_utf8_lossy(&way.read(store)?.unwrap_or_default()).into_owned();
            Ok(marks.iter().any(|mark| text.contains(mark)))
        };
        let [now, then] = [present.root, result.root].map(|root| follow(store, root, top, path));
        let (now, then) = (now?, then?);
        if now != then && has_them(&now)? && !has_them(&then)? {
            result.root = batch.edit(result.root, &now.into_edits(store, result.root, path)?)?;
            notes.push(format!("{} stays as it is, since it has retake's hook.", text::path(path)));
        }
    }
    Ok(notes)
}

/// How a path leads to a file.
#[derive(Default, PartialEq)]
struct Way {
    /// The symlinks, and the file if it is in the tree.
    nodes: Edits,
    outside: Option<PathBuf>,
}

impl Way {
    fn file(&self) -> Option<&Node> {
        self.nodes.values().flatten().find(|node| node.as_file().is_some())
    }

    fn read(&self, store: &Store) -> Result<Option<Vec<u8>>> {
        if let Some(file) = self.file().and_then(Node::as_file) {
            return read_text(store, file.content);
        }
        let is_small = |found: fs::Metadata| found.is_file() && found.len() <= MAX_OUTSIDE_BYTES;
        let outside = self.outside.as_ref().filter(|path| path.metadata().is_ok_and(is_small));
        Ok(outside.and_then(|path| fs::read(path).ok()))
    }

    /// What makes `path` lead to the same file in `root`. No symlink may displace a directory.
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

fn follow(store: &Store, root: ContentId, top: Option<&Path>, path: &Path) -> Result<Way> {
    let (mut way, mut reached, mut rest) = (Way::default(), PathBuf::new(), path.to_owned());
    let mut links = 0..MAX_LINKS;
    loop {
        let mut parts = rest.components();
        match parts.next() {
            Some(Component::Normal(name)) => reached.push(name),
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) if reached.pop() => {}
            Some(_) => return Ok(Way { outside: top.map(|top| top.join(&rest)), ..way }),
            None => return Ok(way),
        }
        rest = parts.as_path().to_owned();
        let node = store.lookup(root, &reached)?;
        match &node {
            Some(Node::Directory(_)) => {}
            Some(Node::Symlink { target, .. }) if links.next().is_some() => {
                way.nodes.insert(reached.clone(), node.clone());
                let target = Path::new(OsStr::from_bytes(target));
                let inside = top.and_then(|top| target.strip_prefix(top).ok());
                reached =
                    reached.parent().filter(|_| inside.is_none()).unwrap_or(Path::new("")).into();
                rest = inside.unwrap_or(target).join(rest);
            }
            _ => {
                way.nodes.extend(rest.as_os_str().is_empty().then_some((reached, node)));
                return Ok(way);
            }
        }
    }
}
