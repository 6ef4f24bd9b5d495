//! Putting watches on what stands under a name. It judges entries as a scan does.

use std::{collections::HashMap, fs::File, io, path::Path};

use retake_os::{
    self as os, Errno, filesystems,
    fs::{FileType, Stat},
    inotify::Events,
};

use super::{Breakdown, Directory, Id, Inode, Inodes, Kind, Name};
use crate::{
    entries::was_replaced,
    own_names::is_temporary_name,
    rules::{Scope, marks_caches},
    scan::{cache::Stamp, unreadable::open_readable_directory},
};

const DIRECTORY_EVENTS: Events = Events::IN_CREATE
    .union(Events::IN_DELETE)
    .union(Events::IN_MOVE)
    .union(Events::IN_MOVE_SELF)
    .union(Events::IN_ATTRIB);
const LEAF_EVENTS: Events = Events::IN_MODIFY
    .union(Events::IN_ATTRIB)
    .union(Events::IN_CLOSE_WRITE)
    .union(Events::IN_OPEN)
    .union(Events::IN_DONT_FOLLOW);
const NAMES_AT_ONCE: usize = 512;

fn too_few_watches() -> Breakdown {
    Breakdown::Unable("there are too few inotify watches; raise fs.inotify.max_user_watches to over twice its entries".into())
}

pub(super) fn is_denied(error: &io::Error) -> bool {
    os::errno_of(error) == Some(Errno::EACCES)
}

impl Inodes {
    pub(super) fn attach_root(&mut self) -> Result<(), Breakdown> {
        let root = os::fs::open_directory_path(&self.subject.root.0)?;
        if os::fs::stat(&root, b"")?.identity != self.subject.identity {
            return Err(Breakdown::Unable(
                "the watcher finds another directory at that path".into(),
            ));
        }
        if !filesystems::is_local(&root)? {
            return Err(Breakdown::Unable(
                "its filesystem may change without events, as a network's does".into(),
            ));
        }
        let attached = self.attach_directory(None, &root, Scope::Normal, Path::new(""));
        self.root = Some(attached.map_err(AttachError::into_breakdown)?);
        Ok(())
    }

    /// Looks at some of the stale names of one directory.
    pub(super) fn refresh_some(&mut self) -> Result<(), Breakdown> {
        let Some(&Name { directory: parent, .. }) = self.stale.last() else { return Ok(()) };
        let count = self
            .stale
            .iter()
            .rev()
            .take(NAMES_AT_ONCE)
            .take_while(|name| name.directory == parent)
            .count();
        let names: Vec<Name> = (0..count).filter_map(|_| self.stale.pop_last()).collect();
        let (Some(Inode { kind: Kind::Directory(known), .. }), Some(directory)) =
            (self.inodes.get(&parent), self.open(parent)?)
        else {
            return Ok(());
        };
        let scope = known.scope;
        let path = self.path_of(parent);
        for name in names {
            self.detach(&name);
            match self.attach(&name, &directory, scope, &os::fs::join(&path, &name.entry)) {
                Err(AttachError::Io(error)) if was_replaced(&error) => {}
                // A scan looks at what is unreadable each time, and a new mode or owner has an event.
                Err(AttachError::Io(error)) if is_denied(&error) => {}
                attached => attached.map_err(AttachError::into_breakdown)?,
            }
        }
        Ok(())
    }

    fn attach(
        &mut self,
        name: &Name,
        parent: &File,
        scope: Option<Scope>,
        path: &Path,
    ) -> Result<(), AttachError> {
        let judge = |is_dir| scope.and_then(|scope| self.coverage.judge(scope, path, is_dir).ok());
        let stat = match os::fs::stat(parent, &name.entry) {
            Err(_) if judge(true).is_none() => return Ok(()),
            // Its directory has become unreadable, so names in it would go unwatched.
            Err(error) if is_denied(&error) => return Err(Breakdown::LostTrack.into()),
            stat => stat?,
        };
        let is_dir = stat.file_type() == FileType::Directory;
        // A tag counts even where it is not covered itself.
        let scope = match judge(is_dir) {
            Some(scope) => scope,
            None if !is_dir && marks_caches(&name.entry) => Scope::Normal,
            None => return Ok(()),
        };
        let is_state = stat.identity == self.subject.home || crate::belongs_to_a_sandbox(path);
        if is_state || is_temporary_name(&name.entry) {
            return Ok(());
        }
        match stat.file_type() {
            _ if stat.mount_root && self.subject.mounts.iter().any(|mount| mount.0 == path) => {}
            _ if stat.mount_root => {
                return Err(Breakdown::Unable("its mounts have changed".into()).into());
            }
            FileType::Directory => {
                let directory = open_readable_directory(parent, &name.entry, &stat)?;
                self.attach_directory(Some(name), &directory, scope, path)?;
            }
            FileType::RegularFile | FileType::Symlink => self.attach_leaf(name, parent, stat)?,
            _ => {}
        }
        Ok(())
    }

    fn attach_leaf(&mut self, name: &Name, parent: &File, stat: Stat) -> Result<(), AttachError> {
        let id =
            self.watch(&os::fs::join(&os::fs::path_through(parent), &name.entry), LEAF_EVENTS)?;
        let kind = Kind::Leaf {
            ctime: Stamp::trusted(&stat, os::clock::file_clock()).map(|_| stat.ctime),
        };
        let inode = self.inodes.entry(id).or_insert(Inode {
            identity: stat.identity,
            names: Vec::new(),
            kind,
        });
        if matches!(inode.kind, Kind::Directory(_)) {
            return Err(Breakdown::LostTrack.into());
        }
        inode.names.reserve_exact(1);
        // A scan must meet all names of a file, to know that they are linked.
        let other_name = inode.names.first().cloned();
        inode.names.push(name.clone());
        if let Some(other) = other_name {
            self.note(self.path_to(&other), true);
        }
        if stat.file_type() == FileType::RegularFile {
            self.opened.insert(id);
        }
        self.adopt(name, id);
        Ok(())
    }

    /// The watch comes before the listing, so that no new entry is missed.
    fn attach_directory(
        &mut self,
        name: Option<&Name>,
        directory: &File,
        scope: Scope,
        path: &Path,
    ) -> Result<Id, AttachError> {
        let id = self.watch(&os::fs::path_through(directory), DIRECTORY_EVENTS)?;
        // It has moved here, and the event about that is still on its way.
        for former in self.names_of(id) {
            self.note(self.path_to(&former), true);
            self.detach(&former);
        }
        if self.inodes.contains_key(&id)
            || name.is_some_and(|name| !self.inodes.contains_key(&name.directory))
        {
            return Err(Breakdown::LostTrack.into());
        }
        self.orphans.remove(&id);
        let has_entry = |name: &[u8]| os::fs::stat(directory, name).is_ok();
        let scope = self.coverage.judge_opened(scope, path, directory, has_entry).ok();
        let kind = Kind::Directory(Box::new(Directory { scope, children: HashMap::new() }));
        let identity = os::fs::stat(directory, b"")?.identity;
        self.inodes
            .insert(id, Inode { identity, names: name.into_iter().cloned().collect(), kind });
        if let Some(name) = name {
            self.adopt(name, id);
        }
        let names = match os::fs::list(directory) {
            Err(error) if is_denied(&error) => return Err(Breakdown::LostTrack.into()),
            names => names?,
        };
        let names = names.into_iter().filter(|name| scope.is_some() || marks_caches(name));
        self.stale.extend(names.map(|name| Name { directory: id, entry: name.into() }));
        Ok(id)
    }

    fn watch(&mut self, path: &Path, events: Events) -> Result<Id, AttachError> {
        if self.inodes.len() >= self.max_watches {
            return Err(too_few_watches().into());
        }
        let id = match self.inotify.watch(path, events) {
            Err(Errno::ENOSPC) => return Err(too_few_watches().into()),
            id => id.map_err(io::Error::from)?,
        };
        self.orphans.remove(&id);
        Ok(id)
    }

    fn children_of(&mut self, directory: Id) -> Option<&mut HashMap<Box<[u8]>, Id>> {
        match &mut self.inodes.get_mut(&directory)?.kind {
            Kind::Directory(directory) => Some(&mut directory.children),
            Kind::Leaf { .. } => None,
        }
    }

    fn adopt(&mut self, name: &Name, id: Id) {
        if let Some(children) = self.children_of(name.directory) {
            children.insert(name.entry.clone(), id);
        }
    }

    /// Forgets what stood under a name, and all below it.
    fn detach(&mut self, name: &Name) {
        let top =
            self.children_of(name.directory).and_then(|children| children.remove(&name.entry));
        let mut pending: Vec<(Name, Id)> = top.map(|id| (name.clone(), id)).into_iter().collect();
        while let Some((name, id)) = pending.pop() {
            let Some(inode) = self.inodes.get_mut(&id) else { continue };
            inode.names.retain(|other| *other != name);
            if !inode.names.is_empty() {
                continue;
            }
            if let Some(Inode { kind: Kind::Directory(directory), .. }) = self.inodes.remove(&id) {
                pending.extend(
                    directory
                        .children
                        .into_iter()
                        .map(|(entry, child)| (Name { directory: id, entry }, child)),
                );
            }
            self.maybe_written.remove(&id);
            self.looks.remove(&id);
            self.orphans.insert(id);
        }
    }

    pub(super) fn release_some(&mut self) {
        for id in (0..NAMES_AT_ONCE).map_while(|_| self.orphans.pop_first()) {
            // This fails for an inode that is gone, whose watch went with it.
            self.inotify.unwatch(id).ok();
        }
    }
}

/// An error that may only mean that the entry is gone, or one that ends the run.
enum AttachError {
    Io(io::Error),
    Breakdown(Breakdown),
}

impl AttachError {
    fn into_breakdown(self) -> Breakdown {
        match self {
            Self::Io(error) => error.into(),
            Self::Breakdown(breakdown) => breakdown,
        }
    }
}

impl From<io::Error> for AttachError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Breakdown> for AttachError {
    fn from(breakdown: Breakdown) -> Self {
        Self::Breakdown(breakdown)
    }
}
