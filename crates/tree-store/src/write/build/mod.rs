//! Making new entries from stored nodes.

mod file;
mod refill;

use std::{
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
    sync::Mutex,
};

use rayon::prelude::*;
use retake_os::{self as os, inode_flags};
use retake_sandbox_core::{ContentId, IoContext, Phase, Result};
use retake_store::{
    Links, MAX_DEPTH, Snapshot, Store, fault,
    object::damaged,
    tree::{FileNode, Node, Reason},
};

use super::{
    as_written::Deviation,
    attributes,
    clone::{Duplication, clone_entry},
    inherit,
    losses::Losses,
    names::{creation_error, symlink_error},
    sync::Syncer,
    times::{BuildRole, BuildRoleOf, Times},
};
use crate::{
    Scanned,
    entries::open_root,
    scan::cache::{Seen, Stamp},
};

pub(crate) use refill::refill;

/// A directory that holds the files of a snapshot, to copy them from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The directory.
    pub root: &'a Path,
    /// The scan of it that gave the snapshot.
    pub scanned: &'a Scanned,
    /// Whether files are reflinked. Cache directories then cost no space, and are cloned too.
    pub reflink: bool,
}

/// An [`Origin`] whose directory is open.
struct OpenOrigin<'a> {
    origin: Origin<'a>,
    directory: File,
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
    if let Some(origin) = origin {
        builder.origin = Some(OpenOrigin { origin, directory: open_root(origin.root)? });
    }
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

/// Makes entries below one root, in parallel.
pub(super) struct Builder<'a> {
    store: &'a Store,
    root_path: &'a Path,
    root: &'a File,
    origin: Option<OpenOrigin<'a>>,
    /// For each path with hard links, the position of its set in `first_links`.
    link_groups: HashMap<&'a Path, usize>,
    /// For each set of hard links, where its first name was made.
    first_links: Vec<Mutex<Option<PathBuf>>>,
    losses: &'a Losses,
    pub(super) deviations: Mutex<Vec<Deviation>>,
    pub(super) role_of: BuildRoleOf<'a>,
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
        Self {
            store,
            root_path,
            root,
            origin: None,
            link_groups: links.by_path(),
            first_links,
            losses,
            deviations: Mutex::default(),
            role_of: &|_, _, _| Ok(BuildRole::Source),
            syncer: Syncer::default(),
        }
    }

    /// Makes `node`, with everything below it.
    pub(super) fn build(&self, target: &Target, node: &Node) -> Result<()> {
        let Target { parent, name, path, .. } = target;
        let full_path = self.root_path.join(path);
        fault::point("make an entry")?;
        match node {
            Node::LeftOut(reason) => {
                if let Some(OpenOrigin { origin, directory }) = &self.origin
                    && origin.reflink
                    && *reason == Reason::Cache
                {
                    let source = os::fs::open_beneath(directory, path.parent().unwrap_or(path))
                        .context("open", origin.root)?;
                    clone_entry(
                        &source,
                        parent,
                        name,
                        &origin.root.join(path),
                        path,
                        Duplication::Reflink,
                    )?;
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

    /// Makes the entries of the tree `id` in the empty directory `parent`, then sets its
    /// attributes.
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
        let mut listing = None;
        let mut source = None;
        if let Some(OpenOrigin { origin, directory }) = &self.origin {
            listing = origin.scanned.cache.listing(path);
            // The origin is in use, so its directory may be gone by now.
            source = os::fs::open_beneath(directory, path).ok();
        }
        let full_path = self.root_path.join(path);
        let mut plain_owner = attributes::plain_owner(parent).context("read", &full_path)?;
        if path.as_os_str().is_empty() {
            // The root was not made here, so its owner says nothing about that of new entries.
            plain_owner = None;
        }
        // Case folding can be set only while the directory is empty. The other flags are set last,
        // or the entries would inherit them.
        inherit::add_flags(parent, tree.attributes.flags & inode_flags::FOLDS_CASE)
            .context("set the attributes of", &full_path)?;
        tree.entries.par_iter().try_for_each(|entry| {
            let name = entry.name.as_slice();
            let stamp = match listing.as_ref().and_then(|listing| listing.get(name)) {
                Some(Seen::Leaf { stamp, .. }) => stamp,
                _ => None,
            };
            let path = os::fs::join(path, name);
            let actual_path = os::fs::join(actual_path, name);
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
}
