//! Reading some paths of the machine, or of the view of it, and nothing else.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rayon::prelude::*;
use retake_os::{
    self as os,
    fs::{Access, FileType, Stat},
};
use retake_sandbox_core::{ContentId, Error, IoContext, Phase, Result};
use retake_store::{
    Batch, MAX_DEPTH, lock,
    tree::{Attributes, Entry, Node, Reason, Time, Tree, names_in},
};
use retake_tree_store::{is_temporary_name, read_attributes, save_leaf};

use super::{delta::top, repositories::GIT_DIRECTORY};

/// An open directory.
pub(super) struct Directory {
    file: File,
    /// Relative to the root.
    path: PathBuf,
    pub(super) attributes: Attributes,
    is_readable: bool,
    is_mount: bool,
}

impl Directory {
    /// `root` need not be open for reading.
    pub(super) fn root(root: &File) -> Result<Self> {
        Self::open(root, b".", PathBuf::new())?.ok_or(io::ErrorKind::NotFound).context("open", "/")
    }

    /// Its subdirectory `name`, if it has one.
    pub(super) fn child(&self, name: &[u8]) -> Result<Option<Self>> {
        Self::open(&self.file, name, os::fs::join(&self.path, name))
    }

    fn open(parent: &File, name: &[u8], path: PathBuf) -> Result<Option<Self>> {
        let failed = |cause| Error::io("read", absolute(&path), cause);
        let Some(stat) = stat(parent, name).map_err(failed)? else { return Ok(None) };
        if stat.file_type() != FileType::Directory {
            return Ok(None);
        }
        let is_readable = may_read(parent, name, Access::R_OK | Access::X_OK);
        let (file, attributes) = if is_readable {
            let file = os::fs::open_directory(parent, name).map_err(failed)?;
            let attributes = read_attributes(&file, &stat).map_err(failed)?;
            (file, attributes)
        } else {
            let handle = os::fs::open_handle(parent, name).map_err(|errno| failed(errno.into()))?;
            (handle, Attributes::new(&stat, Vec::new()))
        };
        Ok(Some(Self { file, path, attributes, is_readable, is_mount: stat.mount_root }))
    }

    /// Its names, sorted. One that cannot be listed has none.
    pub(super) fn names(&self) -> Result<Vec<Vec<u8>>> {
        if !self.is_readable {
            return Ok(Vec::new());
        }
        let mut names = os::fs::list(&self.file).context("read", absolute(&self.path))?;
        names.retain(|name| !is_temporary_name(name));
        Ok(names)
    }

    /// Whether it has an entry called `name`. One that cannot be searched may have.
    pub(super) fn has(&self, name: &[u8]) -> Result<bool> {
        match os::fs::has_entry(&self.file, name) {
            Err(os::Errno::EACCES | os::Errno::EPERM) => Ok(true),
            found => found.context("read", absolute(&self.path)),
        }
    }

    pub(super) fn is_mount(&self) -> bool {
        self.is_mount
    }

    pub(super) fn into_file(self) -> File {
        self.file
    }
}

pub(super) fn absolute(path: &Path) -> PathBuf {
    Path::new("/").iter().chain(path.iter().filter(|part| *part != ".")).collect()
}

fn stat(parent: &File, name: &[u8]) -> io::Result<Option<Stat>> {
    match os::fs::stat(parent, name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

fn may_read(parent: &File, name: &[u8], access: Access) -> bool {
    os::fs::check_access(parent, os::fs::join(Path::new(""), name), access)
        != Err(os::Errno::EACCES)
}

/// Saves what it reads. Nothing is committed.
pub(super) struct Reader<'a> {
    pub(super) batch: &'a Batch<'a>,
    /// What is never read, relative to the root.
    ceded: &'a [PathBuf],
    /// The files that had changed after the time that they were read with.
    pub(super) contested: Mutex<Vec<PathBuf>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(batch: &'a Batch<'a>, ceded: &'a [PathBuf]) -> Self {
        Self { batch, ceded, contested: Mutex::default() }
    }

    /// The entry `name` of `parent`, with all below it. A file that has changed after `since` is
    /// noted as contested.
    pub(super) fn whole(
        &self,
        parent: &Directory,
        name: &[u8],
        since: Option<Time>,
    ) -> Result<Option<Node>> {
        let path = os::fs::join(&parent.path, name);
        let left_out = |reason| Ok(Some(Node::LeftOut(reason)));
        let found = match stat(&parent.file, name) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return left_out(Reason::Unreadable);
            }
            found => found.context("read", absolute(&path))?,
        };
        let Some(found) = found else { return Ok(None) };
        self.batch.store().report(Phase::Saving, 1, 0)?;
        match found.file_type() {
            _ if self.ceded.contains(&path) => left_out(Reason::Ceded),
            _ if found.mount_root => left_out(Reason::Mount),
            FileType::Special => left_out(Reason::Special),
            FileType::Directory => match parent.child(name)? {
                Some(directory) if directory.is_readable && path.iter().count() < MAX_DEPTH => {
                    let read = |name: &[u8]| self.whole(&directory, name, since);
                    let entries = entries_of(&directory.names()?, read)?;
                    self.directory(directory.attributes, entries).map(Some)
                }
                Some(_) => left_out(Reason::Unreadable),
                None => Ok(None),
            },
            FileType::RegularFile if !may_read(&parent.file, name, Access::R_OK) => {
                left_out(Reason::Unreadable)
            }
            FileType::RegularFile | FileType::Symlink => {
                if since.is_some_and(|since| found.ctime > since) {
                    lock(&self.contested).push(path.clone());
                }
                // One that was replaced a moment ago is read again.
                match save_leaf(self.batch, &parent.file, name, &absolute(&path), found)? {
                    None => self.whole(parent, name, since),
                    node => Ok(node),
                }
            }
        }
    }

    pub(super) fn directory(&self, attributes: Attributes, entries: Vec<Entry>) -> Result<Node> {
        Ok(Node::Directory(self.batch.put_tree(&Tree { attributes, entries })?))
    }

    /// The tree of what `root` has at the paths of `guides`, committed. The other names in their
    /// directories are left out, so that no merge takes a directory for empty. A git directory is
    /// read whole.
    pub(super) fn along(&self, root: &File, guides: &[ContentId]) -> Result<ContentId> {
        let entries = self.entries_along(&Directory::root(root)?, guides)?;
        let tree = self.batch.put_tree(&top(entries))?;
        self.batch.commit().map(|()| tree)
    }

    fn entries_along(&self, directory: &Directory, guides: &[ContentId]) -> Result<Vec<Entry>> {
        let store = self.batch.store();
        let trees: Vec<_> = guides.iter().map(|id| store.tree(*id)).collect::<Result<_>>()?;
        let trees: Vec<&Tree> = trees.iter().map(|tree| &**tree).collect();
        let listed = directory.names()?;
        let mut names = listed.clone();
        names.extend(names_in(&trees).into_iter().map(<[u8]>::to_vec));
        names.sort();
        names.dedup();
        entries_of(&names, |name| {
            let mut nodes: Vec<&Node> = trees.iter().filter_map(|tree| tree.get(name)).collect();
            nodes.retain(|node| !matches!(node, Node::LeftOut(_)));
            if nodes.is_empty() {
                return Ok(
                    os::fs::is_listed(&listed, name).then_some(Node::LeftOut(Reason::Excluded))
                );
            }
            let Some(child) = directory.child(name)? else {
                return self.whole(directory, name, None);
            };
            let guides: Vec<ContentId> = nodes.into_iter().filter_map(Node::as_directory).collect();
            let entries = if name == GIT_DIRECTORY.as_bytes() {
                entries_of(&child.names()?, |name| self.whole(&child, name, None))?
            } else {
                self.entries_along(&child, &guides)?
            };
            self.directory(child.attributes, entries).map(Some)
        })
    }
}

/// An entry for each of `names` that `read` finds.
pub(super) fn entries_of(
    names: &[Vec<u8>],
    read: impl Fn(&[u8]) -> Result<Option<Node>> + Sync,
) -> Result<Vec<Entry>> {
    let entry = |name: &Vec<u8>| Ok(read(name)?.map(|node| Entry { name: name.clone(), node }));
    names.par_iter().map(entry).filter_map(Result::transpose).collect()
}
