//! Making new entries from stored nodes.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
    sync::Mutex,
};

use rayon::prelude::*;
use retake_os::{self as os, Errno, fs::FileType, inode_flags};
use retake_sandbox_core::{ContentId, IoContext, Phase, Result};
use retake_store::{
    Links, MAX_DEPTH, Snapshot, Store,
    content::{self, HashOnly},
    fault, lock,
    object::damaged,
    tree::{FileNode, Node, Reason},
};

use super::{
    as_written::Deviation,
    attributes,
    clone::clone_entry,
    inherit,
    losses::{Loss, Losses},
    names::{creation_error, symlink_error},
    sync::Syncer,
    times::{Judge, Role, Times},
};
use crate::{
    Scanned,
    entries::read_attributes,
    open_root,
    scan::{
        cache::{Seen, Stamp},
        leaf::was_replaced,
    },
};

/// The smallest hole that filesystems make.
const PAGE: usize = 4096;

/// A directory that holds the files of a snapshot, to copy them from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The directory.
    pub root: &'a Path,
    /// The scan of it that gave the snapshot.
    pub scanned: &'a Scanned,
    /// Whether files are reflinked. Caches are then free, and come along.
    pub clone: bool,
}

/// Fills the empty directory `root` with `snapshot`, durably and with its saved times.
///
/// Files come from the store, or from `origin` as long as they are unchanged there.
pub fn populate(
    store: &Store,
    snapshot: &Snapshot,
    root: &Path,
    origin: Option<Origin>,
) -> Result<()> {
    let directory = open_root(root)?;
    // What the root has inherited from its surroundings would spread to new files, and from
    // there to an original.
    let saved_flags = store.tree(snapshot.root)?.attributes.flags;
    inode_flags::get(&directory)
        .and_then(|inherited| inode_flags::set(&directory, inherited & saved_flags))
        .context("set the attributes of", root)?;
    let losses = Losses::default();
    let mut builder = Builder::new(store, root, &directory, &snapshot.links, &losses);
    builder.origin = origin.map(|origin| Ok((origin, open_root(origin.root)?))).transpose()?;
    let top = Path::new("");
    builder.fill(&directory, snapshot.root, top, top, &Times::Keep)?;
    builder.syncer.finish(&directory).context("sync", root)?;
    losses.forget_those_usual_in_a_copy();
    losses.announce(store);
    Ok(())
}

/// Where a new entry goes.
pub(super) struct Target<'a> {
    pub(super) parent: &'a File,
    /// Its name in `parent`, which may be a temporary one.
    pub(super) name: &'a [u8],
    /// Its path in the snapshot.
    pub(super) path: PathBuf,
    /// Its path on disk for now, relative to the root.
    pub(super) actual_path: PathBuf,
    /// The rule for times in `parent`.
    pub(super) times: &'a Times,
    /// The file that it will replace.
    pub(super) replaced: Option<&'a FileNode>,
    /// The stamp that the origin's file has if it is unchanged.
    pub(super) stamp: Option<Stamp>,
    /// What stands for `parent` in the origin.
    pub(super) source: Option<&'a File>,
    /// See [`attributes::plain_owner`].
    pub(super) plain_owner: Option<(u32, u32)>,
}

pub(super) struct Builder<'a> {
    store: &'a Store,
    root_path: &'a Path,
    root: &'a File,
    origin: Option<(Origin<'a>, File)>,
    link_groups: HashMap<&'a Path, usize>,
    /// For each set of hard links, where its first name was made.
    first_links: Vec<Mutex<Option<PathBuf>>>,
    losses: &'a Losses,
    pub(super) deviations: Mutex<Vec<Deviation>>,
    pub(super) judge: Judge<'a>,
    pub(super) syncer: Syncer,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        store: &'a Store,
        root_path: &'a Path,
        root: &'a File,
        links: &'a Links,
        losses: &'a Losses,
    ) -> Self {
        let first_links = links.groups().iter().map(|_| Mutex::default()).collect();
        let (link_groups, syncer) = (links.by_path(), Syncer::default());
        Self {
            store,
            root_path,
            root,
            origin: None,
            link_groups,
            first_links,
            losses,
            deviations: Mutex::default(),
            judge: &|_, _, _| Ok(Role::Source),
            syncer,
        }
    }

    /// Makes `node`, with everything below it.
    pub(super) fn build(&self, target: &Target, node: &Node) -> Result<()> {
        let Target { parent, name, path, .. } = target;
        let full_path = self.root_path.join(path);
        fault::point("make an entry")?;
        match node {
            Node::LeftOut(reason) => {
                if let Some((origin, root)) = &self.origin
                    && origin.clone
                    && *reason == Reason::Cache
                {
                    let source = os::fs::open_beneath(root, path.parent().unwrap_or(path))
                        .context("open", origin.root)?;
                    clone_entry(&source, parent, name, &origin.root.join(path), path)?;
                }
            }
            Node::File(file) => self.file_or_link(target, file, &full_path)?,
            Node::Symlink { attributes, target: text } => {
                let mtime = target.times.of_other(attributes.mtime);
                os::fs::create_symlink(parent, name, text)
                    .map_err(|cause| symlink_error(&full_path, cause))?;
                let loss = attributes::set_on_symlink(parent, name, attributes.owner, mtime)
                    .context("set the attributes of", &full_path)?;
                self.losses.add(loss, &full_path);
            }
            Node::Directory(id) => {
                os::fs::create_directory(parent, name)
                    .map_err(|cause| creation_error("create directory", &full_path, cause))?;
                let directory = os::fs::open_directory(parent, name).context("open", &full_path)?;
                let times = target.times.enter(self.store, path, *id)?;
                self.fill(&directory, *id, path, &target.actual_path, &times)?;
            }
        }
        self.store.report(Phase::Writing, 1, 0)?;
        Ok(())
    }

    fn fill(
        &self,
        parent: &File,
        id: ContentId,
        path: &Path,
        actual_path: &Path,
        times: &Times,
    ) -> Result<()> {
        if path.iter().count() > MAX_DEPTH {
            return Err(damaged(id, "is nested too deep"));
        }
        let tree = self.store.tree(id)?;
        let listing =
            self.origin.as_ref().and_then(|(origin, _)| origin.scanned.cache.listing(path));
        // The origin is in use, so its directory may be gone by now.
        let source =
            self.origin.as_ref().and_then(|(_, root)| os::fs::open_beneath(root, path).ok());
        let is_new = !path.as_os_str().is_empty();
        let plain_owner = attributes::plain_owner(parent)
            .context("read", self.root_path.join(path))?
            .filter(|_| is_new);
        let full_path = self.root_path.join(path);
        // The other flags wait, or the entries would inherit them.
        inherit::add_flags(parent, tree.attributes.flags & inode_flags::FOLDS_CASE)
            .context("set the attributes of", &full_path)?;
        tree.entries.par_iter().try_for_each(|entry| {
            let name = entry.name.as_slice();
            let stamp = match listing.as_ref().and_then(|listing| listing.get(name)) {
                Some(Seen::Leaf { stamp, .. }) => stamp,
                _ => None,
            };
            let (path, actual_path) = (os::fs::join(path, name), os::fs::join(actual_path, name));
            self.build(
                &Target {
                    parent,
                    name,
                    path,
                    actual_path,
                    times,
                    replaced: None,
                    stamp,
                    source: source.as_ref(),
                    plain_owner,
                },
                &entry.node,
            )
        })?;
        let mtime = times.of_other(tree.attributes.mtime);
        let finish = || {
            self.losses.add(inherit::add_flags(parent, tree.attributes.flags)?, &full_path);
            self.losses.add(attributes::set(parent, &tree.attributes, Some(mtime))?, &full_path);
            self.syncer.add(parent)
        };
        finish().context("set the attributes of", &full_path)
    }

    fn file_or_link(&self, target: &Target, file: &FileNode, full_path: &Path) -> Result<()> {
        let create = || {
            os::fs::create_file(target.parent, target.name)
                .map_err(|cause| creation_error("create", full_path, cause))
        };
        let Some(group) = self.link_groups.get(target.path.as_path()) else {
            return self.write_file(&create()?, target, file, full_path);
        };
        // Only the name is made under the lock. Writing may wait for other jobs, and one of
        // those may need the lock.
        let mut first = lock(&self.first_links[*group]);
        if let Some(first_path) = first.clone() {
            drop(first);
            if self.link(&first_path, target, full_path)? {
                return Ok(());
            }
            self.losses.add([Loss::HardLinks], full_path);
            return self.write_file(&create()?, target, file, full_path);
        }
        let out = create()?;
        *first = Some(target.actual_path.clone());
        drop(first);
        self.write_file(&out, target, file, full_path)
    }

    /// Makes `target` another name of `first`, and says whether the filesystem can do that.
    fn link(&self, first: &Path, target: &Target, full_path: &Path) -> Result<bool> {
        let name = first.file_name().unwrap_or_default();
        let parent = os::fs::open_beneath(self.root, first.parent().unwrap_or(first))
            .context("create hard link", full_path)?;
        match os::fs::create_hard_link(parent, name.as_encoded_bytes(), target.parent, target.name)
        {
            Ok(()) => Ok(true),
            Err(Errno::EPERM | Errno::EOPNOTSUPP | Errno::ENOSYS) => Ok(false),
            Err(cause) => Err(creation_error("create hard link", full_path, cause)),
        }
    }

    /// Gives the empty file `out` its flags, and what it takes over from the file it replaces.
    fn inherit(&self, out: &File, target: &Target, file: &FileNode) -> io::Result<Vec<Loss>> {
        if target.replaced.is_some() {
            let name = target.path.file_name().unwrap_or_default();
            match os::fs::open_file(target.parent, name.as_bytes()) {
                // That is reported when it is to be replaced.
                Err(error) if was_replaced(&error) => {}
                replaced => return inherit::from_replaced(out, &replaced?, file.attributes.flags),
            }
        }
        inherit::add_flags(out, file.attributes.flags)
    }

    fn write_file(
        &self,
        out: &File,
        target: &Target,
        file: &FileNode,
        full_path: &Path,
    ) -> Result<()> {
        let losses = self.inherit(out, target, file).context("set the attributes of", full_path)?;
        self.losses.add(losses, full_path);
        if !self.copy_from_origin(out, target, file, full_path)? {
            self.copy_from_store(out, file, full_path)?;
        }
        let mtime = target.times.of_file(&target.path, file, target.replaced, self.judge)?;
        let losses = attributes::set_on_new(out, &file.attributes, mtime, target.plain_owner)
            .context("set the attributes of", full_path)?;
        if !losses.is_empty() {
            let attributes = os::fs::stat(out, b"")
                .and_then(|stat| read_attributes(out, &stat))
                .context("read", full_path)?;
            if !attributes.matches(&file.attributes) {
                let path = target.path.as_path().into();
                lock(&self.deviations).push(Deviation { path, attributes });
            }
        }
        self.losses.add(losses, full_path);
        self.syncer.add(out).context("sync", full_path)
    }

    /// Whether `out` now holds the file. If not, it is empty.
    fn copy_from_origin(
        &self,
        out: &File,
        target: &Target,
        file: &FileNode,
        full_path: &Path,
    ) -> Result<bool> {
        let origin = self.origin.as_ref().filter(|(origin, _)| origin.clone || !file.sparse);
        // The origin is in use, so its file may be gone or be something else by now.
        let source =
            target.source.and_then(|directory| os::fs::open_file(directory, target.name).ok());
        let Some(((origin, _), source)) = origin.zip(source) else { return Ok(false) };
        let size = file.content.size;
        let (copied, action) = match origin.clone {
            true => (os::data::clone_file(&source, out), "reflink"),
            false => (os::data::copy_file(&source, out, size).map(drop), "copy to"),
        };
        let stat = os::fs::stat(&source, b"").context("read the original of", full_path)?;
        self.store.report(Phase::Writing, 0, size)?;
        let unchanged = stat.file_type() == FileType::RegularFile && {
            copied.context(action, full_path)?;
            target.stamp == Some(Stamp::of(&stat))
                || (os::fs::stat(out, b"").context("read", full_path)?.size == size
                    && content::ingest(out, size, &HashOnly, full_path)? == file.content)
        };
        if !unchanged {
            out.set_len(0).context("truncate", full_path)?;
        }
        Ok(unchanged)
    }

    fn copy_from_store(&self, out: &File, file: &FileNode, full_path: &Path) -> Result<()> {
        let mut end = 0;
        self.store.stream(file.content, &mut |offset, bytes| {
            self.store.report(Phase::Writing, 0, bytes.len() as u64)?;
            let written = if file.sparse {
                write_sparse(out, offset, bytes)
            } else {
                write_zeros(out, end, offset).and_then(|()| out.write_all_at(bytes, offset))
            };
            end = offset + bytes.len() as u64;
            written.context("write", full_path)
        })?;
        let size = file.content.size;
        if file.sparse { out.set_len(size) } else { write_zeros(out, end, size) }
            .context("write", full_path)
    }
}

/// Writes the parts of `bytes` that are not whole pages of zeros.
fn write_sparse(out: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let first = (offset.next_multiple_of(PAGE as u64) - offset) as usize;
    let (head, rest) = bytes.split_at(first.min(bytes.len()));
    let (mut start, mut end) = (0, 0);
    for page in std::iter::once(head).chain(rest.chunks(PAGE)) {
        if content::is_zero(page) {
            out.write_all_at(&bytes[start..end], offset + start as u64)?;
            start = end + page.len();
        }
        end += page.len();
    }
    out.write_all_at(&bytes[start..end], offset + start as u64)
}

pub(super) fn write_zeros(out: &File, start: u64, end: u64) -> io::Result<()> {
    static ZEROS: [u8; 64 * PAGE] = [0; 64 * PAGE];
    (start..end).step_by(ZEROS.len()).try_for_each(|offset| {
        out.write_all_at(&ZEROS[..(end - offset).min(ZEROS.len() as u64) as usize], offset)
    })
}
