//! Working out which entries a rewrite replaces. The same snapshots give the same plan, so
//! a later process can find what an interrupted one left.

use std::{
    collections::{BTreeSet, HashMap},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Result};
use retake_store::{
    Snapshot, Store,
    tree::{Attributes, Node, nodes_match},
};

use super::times::Times;
use crate::own_names::{spare_name, temporary_name};

/// The work in one directory that exists before and after.
pub(super) struct DirectoryEdit {
    pub(super) path: PathBuf,
    pub(super) old: Attributes,
    pub(super) new: Attributes,
    pub(super) times: Times,
    pub(super) replacements: Vec<Replacement>,
    /// The temporary name of a directory in which new names are tried out.
    pub(super) trial: Vec<u8>,
}

/// An entry that is added, removed or exchanged as a whole.
pub(super) struct Replacement {
    pub(super) name: Vec<u8>,
    /// Where the new entry waits, and the old one after it.
    pub(super) temporary: Vec<u8>,
    /// Where the old entry is for a moment, if the two cannot be exchanged at once.
    pub(super) spare: Vec<u8>,
    pub(super) old: Option<Node>,
    pub(super) new: Option<Node>,
    /// The fingerprint of the old entry, once that has been checked.
    pub(super) expected: Option<u64>,
    /// Chosen when the old entry is checked. After a crash, the progress notes tell which files
    /// were written in place.
    pub(super) method: Method,
}

impl Replacement {
    pub(super) fn is_renamed(&self) -> bool {
        self.method == Method::Rename
    }
}

/// How an entry is replaced.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Method {
    /// A new entry takes the place of the old, all at once.
    #[default]
    Rename,
    /// The old file gets the new content. That can be seen half done, so it is only for a file
    /// that a rename cannot reach, or would take something from.
    InPlace,
}

/// The edits that turn `from` into `to`. A directory comes after those below it.
pub(super) fn plan(
    store: &Store,
    from: &Snapshot,
    to: &Snapshot,
    tag: u64,
    times: &Times,
) -> Result<Vec<DirectoryEdit>> {
    // A set of hard links is rewritten whole or not at all. Its names have one node, so
    // that follows by itself unless the set itself changes.
    let relinked = from.links.unshared(&to.links).flatten();
    let mut forced: HashMap<_, BTreeSet<_>> = HashMap::new();
    for path in relinked.flat_map(|path| path.ancestors()) {
        if let (Some(directory), Some(name)) = (path.parent(), path.file_name()) {
            forced.entry(directory).or_default().insert(name.as_bytes());
        }
    }
    let mut planner = Planner { store, tag, forced, count: 0, edits: Vec::new() };
    planner.directory(Path::new(""), from.root, to.root, times)?;
    Ok(planner.edits)
}

struct Planner<'a> {
    store: &'a Store,
    tag: u64,
    /// Files to rewrite even if they match, and the directories that lead to them: their names,
    /// by the directory that they are in.
    forced: HashMap<&'a Path, BTreeSet<&'a [u8]>>,
    count: usize,
    edits: Vec<DirectoryEdit>,
}

impl Planner<'_> {
    fn directory(
        &mut self,
        path: &Path,
        from: ContentId,
        to: ContentId,
        times: &Times,
    ) -> Result<()> {
        let old_tree = self.store.view(from)?;
        let new_tree = self.store.view(to)?;
        let times = times.enter(self.store, path, to)?;
        let mut replacements = Vec::new();
        let mut names: BTreeSet<&[u8]> =
            old_tree.differences(&new_tree)?.into_iter().map(|(name, ..)| name).collect();
        let forced = self.forced.get(path).cloned().unwrap_or_default();
        names.extend(forced.iter().filter(|name| old_tree.has(name)));
        for name in names {
            let (old, new) = (old_tree.get(name)?, new_tree.get(name)?);
            let (old, new) = (old.as_ref(), new.as_ref());
            let path = os::fs::join(path, name);
            match (old, new) {
                _ if nodes_match(old, new) && !forced.contains(name) => {}
                (Some(Node::LeftOut(_)), _) | (_, Some(Node::LeftOut(_))) => {}
                (Some(Node::Directory(from)), Some(Node::Directory(to))) => {
                    self.directory(&path, *from, *to, &times)?;
                }
                _ => {
                    self.count += 1;
                    let temporary = temporary_name(self.tag, self.count);
                    replacements.push(Replacement {
                        name: name.to_vec(),
                        temporary,
                        spare: spare_name(self.tag, self.count),
                        old: old.cloned(),
                        new: new.cloned(),
                        expected: None,
                        method: Method::default(),
                    });
                }
            }
        }
        let old = old_tree.attributes().clone();
        let new = new_tree.attributes().clone();
        let gains_flags = new.flags & !old.flags != 0;
        if !replacements.is_empty() || !old.matches(&new) || gains_flags {
            // Entries are numbered from 1.
            let trial = temporary_name(self.tag, 0);
            let path = path.to_owned();
            self.edits.push(DirectoryEdit { path, old, new, times, replacements, trial });
        }
        Ok(())
    }
}
