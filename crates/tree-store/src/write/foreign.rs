//! Keeping a rollback out of other users' directories, where all that it would change is ignored
//! by git.
//!
//! A container that runs as root leaves such directories behind. They are saved like any other, but
//! cannot be emptied, and should not keep the user's own work from being rolled back.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use retake_os::{self as os, Errno, fs::Access};
use retake_sandbox_core::{ContentId, Result, text};
use retake_store::{
    Batch, Links, Snapshot,
    tree::{Node, nodes_match},
};

use crate::scan::ignored::is_ignored;

/// How many directories are named. The rest are counted.
const MAX_NOTES: usize = 10;

/// Takes those changes out of `result`, and returns sentences that name their directories. `root`
/// is where `present` is on disk.
pub(crate) fn spare_foreign_directories(
    batch: &Batch,
    root: Option<&Path>,
    present: &Snapshot,
    result: &mut Snapshot,
) -> Result<Vec<String>> {
    let Some(root) = root else { return Ok(Vec::new()) };
    if os::user::is_root() {
        return Ok(Vec::new());
    }
    let mut walk = Walk { batch, root, spared: BTreeSet::new(), directories: BTreeSet::new() };
    let wanted = Node::Directory(result.root);
    let Some(spared_root) = walk.directory(Path::new(""), present.root, Some(&wanted))? else {
        return Ok(Vec::new());
    };
    batch.commit()?;

    let is_spared = |path: &Path| path.ancestors().any(|path| walk.spared.contains(path));
    // Spared names keep their present hard links, and the others get those of the result.
    let parts = |links: &Links, spared: bool| -> Vec<Vec<PathBuf>> {
        let part = |group: &Vec<PathBuf>| {
            group.iter().filter(|path| is_spared(path) == spared).cloned().collect()
        };
        links.groups().iter().map(part).collect()
    };
    let links = [parts(&result.links, false), parts(&present.links, true)].concat();
    *result = Snapshot { root: spared_root, links: Links::new(links) };

    let note = |path| {
        format!(
            "{} belongs to another user, so what git ignores in it is left as it is.",
            text::path(path)
        )
    };
    let mut notes: Vec<_> = walk.directories.iter().take(MAX_NOTES).map(note).collect();
    if walk.directories.len() > MAX_NOTES {
        let more = walk.directories.len() - MAX_NOTES;
        notes.push(format!("The same goes for {more} more directories."));
    }
    Ok(notes)
}

struct Walk<'a> {
    batch: &'a Batch<'a>,
    root: &'a Path,
    /// The entries that stay as they are.
    spared: BTreeSet<PathBuf>,
    /// The directories that those are in.
    directories: BTreeSet<PathBuf>,
}

impl Walk<'_> {
    /// The tree that `path` gets in place of `wanted`, if anything in it is spared.
    fn directory(
        &mut self,
        path: &Path,
        present: ContentId,
        wanted: Option<&Node>,
    ) -> Result<Option<ContentId>> {
        let store = self.batch.store();
        let present = store.view(present)?;
        let wanted_tree = store.view_or_empty(wanted)?;
        let is_foreign = !os::user::is(present.attributes().owner.0) && self.denies_writing(path);
        let is_all_ignored = is_foreign && is_ignored(self.root, path, true);

        let mut kept = BTreeMap::new();
        for (name, old, new) in present.differences(&wanted_tree)? {
            let (old, new) = (old.as_ref(), new.as_ref());
            if nodes_match(old, new) {
                continue;
            }
            let entry = os::fs::join(path, name);
            let old_tree = old.and_then(Node::as_directory);
            let new_tree = new.and_then(Node::as_directory);
            let is_written_in_place = || {
                old.and_then(Node::as_file).is_some()
                    && new.and_then(Node::as_file).is_some()
                    && !self.denies_writing(&entry)
            };
            let is_directory = old_tree.or(new_tree).is_some();
            if is_foreign
                && (old_tree.is_none() || new_tree.is_none())
                && !is_written_in_place()
                && (is_all_ignored || is_ignored(self.root, &entry, is_directory))
            {
                kept.insert(name, old.cloned());
                self.spared.insert(entry);
                self.directories.insert(path.to_owned());
            } else if let Some(old_tree) = old_tree
                && (new.is_none() || new_tree.is_some())
                && let Some(tree) = self.directory(&entry, old_tree, new)?
            {
                kept.insert(name, Some(Node::Directory(tree)));
            }
        }
        if kept.is_empty() {
            return Ok(None);
        }

        let like = if wanted.is_none() || is_foreign { &present } else { &wanted_tree };
        self.batch.put(&wanted_tree.amended(like.attributes(), &kept)?).map(Some)
    }

    fn denies_writing(&self, path: &Path) -> bool {
        os::fs::check_access(os::fs::CURRENT_DIRECTORY, self.root.join(path), Access::W_OK)
            == Err(Errno::EACCES)
    }
}
