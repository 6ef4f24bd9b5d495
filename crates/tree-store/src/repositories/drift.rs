//! How a repository on disk has moved on from the tree that it was saved as.

use std::{
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use retake_os::{self as os, fs::FileType};
use retake_sandbox_core::{Error, IoContext, Result};
use retake_store::{
    MAX_DEPTH, Store,
    content::{self, HashOnly},
    tree::{FileNode, Node, Reason, Tree},
};

use super::{
    layout::{GIT_SUBDIRECTORIES, TABLE_LIST, is_jj_directory},
    transient::is_transient_entry,
};
use crate::{entries::was_replaced, open_root, own_names::is_temporary_name, read_text};

/// Files whose saved version fits only the loose refs or the objects of its own moment.
const SUMMARIES: [&[u8]; 2] = [b"packed-refs", b"shallow"];

/// What a difference means for the saved tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Drift {
    /// A ref, the index or the like has a newer version. The saved one is as valid.
    Superseded,
    /// A new object, pack or shared index, which a saved ref or index may name.
    NewObject,
    /// Any other new entry. It may be the second half of a rename.
    NewEntry,
    /// Something was removed or packed, so the scan may have missed it in both of its places.
    Rearranged,
}

/// One difference.
pub(crate) struct Drifted {
    pub(crate) path: PathBuf,
    pub(crate) drift: Drift,
}

/// Compares the repository at `path` below `root` with how the scan gave it, as `saved`.
///
/// Names are visited in order, so loose objects come before `pack`. An object that git packs
/// meanwhile is therefore seen in at least one place.
pub(crate) fn drift_of(
    store: &Store,
    root: &Path,
    path: &Path,
    saved: Option<&Node>,
) -> Result<Vec<Drifted>> {
    let mut comparison = Comparison { store, root, top: path, found: Vec::new() };
    let opened = os::fs::open_beneath(&open_root(root)?, path);
    comparison.directory(opened, path, &*store.tree_or_empty(saved)?)?;
    if is_jj_directory(path) {
        // jj's files refer to each other in more ways than git's, so only a still one is whole.
        comparison.found.iter_mut().for_each(|found| found.drift = Drift::Rearranged);
    }
    Ok(comparison.found)
}

struct Comparison<'a> {
    store: &'a Store,
    root: &'a Path,
    /// The repository.
    top: &'a Path,
    found: Vec<Drifted>,
}

impl Comparison<'_> {
    fn note(&mut self, path: &Path, drift: Drift) {
        self.found.push(Drifted { path: path.to_owned(), drift });
    }

    /// The outcome of looking at `path`, or `None` if that has just gone.
    fn unless_gone<T>(&mut self, outcome: io::Result<T>, path: &Path) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if was_replaced(&error) => {
                self.note(path, Drift::Rearranged);
                Ok(None)
            }
            // The scan knows whether it is covered, and what to say if it is.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.note(path, Drift::Rearranged);
                Ok(None)
            }
            Err(error) => Err(Error::io("read", self.root.join(path), error)),
        }
    }

    fn directory(&mut self, opened: io::Result<File>, path: &Path, saved: &Tree) -> Result<()> {
        let listed = opened.and_then(|directory| Ok((os::fs::list(&directory)?, directory)));
        let Some((names, directory)) = self.unless_gone(listed, path)? else { return Ok(()) };
        let inside = path.strip_prefix(self.top).unwrap_or(path);
        let holds_objects = inside.iter().any(|part| part == "objects");
        let earlier = self.found.len();
        for entry in &saved.entries {
            if names.binary_search(&entry.name).is_err() {
                self.note(&os::fs::join(path, &entry.name), Drift::Rearranged);
            }
        }
        for name in &names {
            let saved = saved.get(name);
            let is_object = name.starts_with(b"sharedindex.") || (holds_objects && is_object(name));
            // An object's name says what is in it.
            let is_known = is_object && matches!(saved, Some(Node::File(_)));
            if !is_known && !is_temporary_name(name) && !is_transient_entry(&directory, path, name)
            {
                let found = DiskEntry { directory: &directory, name, is_object, holds_objects };
                self.entry(&found, &os::fs::join(path, name), saved)?;
            }
        }
        // Every change of a ref adds and removes tables, and any complete stack of them will do.
        if self.found.len() > earlier && path.ends_with("reftable") {
            self.found.truncate(earlier);
            let is_complete = self.has_every_table(saved)?;
            self.note(path, if is_complete { Drift::Superseded } else { Drift::Rearranged });
        }
        Ok(())
    }

    fn entry(&mut self, found: &DiskEntry, path: &Path, saved: Option<&Node>) -> Result<()> {
        // A socket or device may be the mark of a deletion in a layer, and give way to a file.
        if matches!(saved, Some(Node::LeftOut(reason)) if *reason != Reason::Special) {
            return Ok(());
        }
        let Some(stat) = self.unless_gone(os::fs::stat(found.directory, found.name), path)? else {
            return Ok(());
        };
        let is_summary = SUMMARIES.contains(&found.name);
        // Besides objects, their directory holds only summaries of them.
        let unless_summary =
            |drift| if is_summary || found.holds_objects { Drift::Rearranged } else { drift };
        match (stat.file_type(), saved) {
            (FileType::Directory, None | Some(Node::Directory(_))) => {
                if !self.is_part(path, found.name) {
                    return Ok(());
                }
                if saved.is_none() && !found.holds_objects {
                    self.note(path, Drift::NewEntry);
                } else if !stat.mount_root && path.iter().count() <= MAX_DEPTH {
                    let opened = os::fs::open_directory(found.directory, found.name);
                    self.directory(opened, path, &*self.store.tree_or_empty(saved)?)?;
                }
            }
            (FileType::RegularFile, None) if found.is_object => self.note(path, Drift::NewObject),
            (FileType::RegularFile, None) => self.note(path, unless_summary(Drift::NewEntry)),
            (FileType::RegularFile, Some(Node::File(file))) => {
                let is_same = if is_summary {
                    self.has_content(found, path, file)?
                } else {
                    stat.size == file.content.size && stat.mtime == file.attributes.mtime
                };
                if !is_same {
                    self.note(path, unless_summary(Drift::Superseded));
                }
            }
            (FileType::Symlink, Some(Node::Symlink { .. })) => {}
            (FileType::Directory | FileType::RegularFile, _)
            | (_, None | Some(Node::File(_) | Node::Directory(_) | Node::Symlink { .. })) => {
                self.note(path, Drift::Rearranged);
            }
            (_, Some(Node::LeftOut(_))) => {}
        }
        Ok(())
    }

    /// Whether a directory belongs to the repository. People keep checkouts in bare ones.
    fn is_part(&self, path: &Path, name: &[u8]) -> bool {
        path.parent() != Some(self.top)
            || is_jj_directory(self.top)
            || GIT_SUBDIRECTORIES.contains(&name)
    }

    /// Times cannot tell: `git gc` rewrites the packed refs whether or not they change.
    fn has_content(&mut self, found: &DiskEntry, path: &Path, saved: &FileNode) -> Result<bool> {
        let Some(file) = self.unless_gone(os::fs::open_file(found.directory, found.name), path)?
        else {
            return Ok(false);
        };
        let path = self.root.join(path);
        let size = os::fs::stat(&file, b"").context("read", &path)?.size;
        Ok(size == saved.content.size
            && content::ingest(&file, size, &HashOnly, &path)? == saved.content)
    }

    fn has_every_table(&self, tables: &Tree) -> Result<bool> {
        let Some(Node::File(list)) = tables.get(TABLE_LIST.as_bytes()) else { return Ok(false) };
        let Some(list) = read_text(self.store, list.content)? else { return Ok(false) };
        let mut names = list.split(|byte| *byte == b'\n').filter(|name| !name.is_empty());
        Ok(names.all(|name| matches!(tables.get(name), Some(Node::File(_)))))
    }
}

/// An entry on disk.
struct DiskEntry<'a> {
    directory: &'a File,
    name: &'a [u8],
    is_object: bool,
    /// Whether it lies below `objects`.
    holds_objects: bool,
}

/// Whether a file below `objects` is a loose object or part of a pack.
fn is_object(name: &[u8]) -> bool {
    let is_loose = name.len() > 2 && name.iter().all(u8::is_ascii_hexdigit);
    let extension = Path::new(std::ffi::OsStr::from_bytes(name)).extension();
    is_loose || (name.starts_with(b"pack-") && extension.is_some_and(|kind| kind != "keep"))
}
