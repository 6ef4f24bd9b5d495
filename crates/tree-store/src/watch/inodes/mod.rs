//! Following every covered inode of a directory with inotify.
//!
//! Files are watched as well as directories: a directory's watch misses a write by way of a hard
//! link elsewhere. An event only notes a path as changed, and what needs a look. The looking
//! comes later, and no answer is given until it is done.

mod walk;
mod writers;

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    time::Instant,
};

use retake_os::{
    self as os,
    inotify::{Events, Inotify, WatchId},
};
use retake_store::tree::Time;

use super::protocol::Subject;
use crate::{
    Coverage,
    rules::{Scope, marks_caches},
};

/// A watch, and so an inode.
type Id = WatchId;

/// As many events as the kernel's queue holds, unless that was made longer.
const FULL_QUEUE: usize = 1 << 16;

/// A directory, and a name in it. Those of one directory sort together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    directory: Id,
    entry: Box<[u8]>,
}

/// A file that the watcher touches itself. Once that event is read, all earlier ones have been.
struct Barrier {
    path: PathBuf,
    watch: Id,
}

/// What one reading of the queue found.
pub(super) struct EventsRead {
    count: usize,
    has_barrier: bool,
}

/// Why a run of watching cannot go on.
pub(super) enum Breakdown {
    /// Events were lost. A new run will do.
    LostTrack,
    Unable(String),
}

impl<E: Into<io::Error>> From<E> for Breakdown {
    fn from(cause: E) -> Self {
        Self::Unable(cause.into().to_string())
    }
}

pub(super) struct Change {
    /// Whether what is below the path may have changed too.
    pub(super) is_deep: bool,
    pub(super) moment: u64,
}

struct Inode {
    identity: (u64, u64),
    names: Vec<Name>,
    kind: Kind,
}

enum Kind {
    /// A file or a symlink. Its ctime is absent if a write could have left that as it was.
    Leaf {
        ctime: Option<Time>,
    },
    Directory(Box<Directory>),
}

struct Directory {
    /// Absent for a cache, of which only the tag is followed.
    scope: Option<Scope>,
    children: HashMap<Box<[u8]>, Id>,
}

pub(super) struct Inodes {
    inotify: Inotify,
    subject: Subject,
    coverage: Coverage,
    barrier: Barrier,
    /// Absent only while it is being set up.
    root: Option<Id>,
    inodes: HashMap<Id, Inode>,
    max_watches: usize,
    /// Names that may lead to something else than is known.
    stale: BTreeSet<Name>,
    /// Files that were opened, perhaps for writing.
    opened: BTreeSet<Id>,
    /// How often each was looked at since the last question, and those that wait for the next.
    looks: HashMap<Id, u8>,
    deferred: BTreeSet<Id>,
    /// Files that are open for writing, or may be. A mapping changes them without an event.
    maybe_written: BTreeSet<Id>,
    /// Watches of inodes that have no name in the tree any more.
    orphans: BTreeSet<Id>,
    pub(super) changes: HashMap<PathBuf, Change>,
    moment: u64,
}

impl AsFd for Inodes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

impl Inodes {
    pub(super) fn new(subject: &Subject, barrier: &Path) -> Result<Self, Breakdown> {
        let inotify = Inotify::new()?;
        let coverage =
            Coverage::new(&subject.rules).map_err(|error| Breakdown::Unable(error.describe()))?;
        let mut inodes = Self {
            barrier: Barrier {
                path: barrier.to_owned(),
                watch: inotify.watch(barrier, Events::IN_ATTRIB)?,
            },
            inotify,
            subject: subject.clone(),
            coverage: coverage.ceding(subject.ceded.iter().map(|path| path.0.as_path())),
            root: None,
            inodes: HashMap::new(),
            // Half of what the user may have, so that editors get theirs.
            max_watches: os::inotify::max_watches()? / 2,
            stale: BTreeSet::new(),
            opened: BTreeSet::new(),
            looks: HashMap::new(),
            deferred: BTreeSet::new(),
            maybe_written: BTreeSet::new(),
            orphans: BTreeSet::new(),
            changes: HashMap::new(),
            moment: 1,
        };
        inodes.attach_root().map(|()| inodes)
    }

    pub(super) fn has_work(&self) -> bool {
        !(self.stale.is_empty() && self.opened.is_empty() && self.orphans.is_empty())
    }

    /// Does a few milliseconds of what events have left to do.
    pub(super) fn work(&mut self) -> Result<(), Breakdown> {
        if !self.stale.is_empty() {
            self.refresh_some()
        } else if !self.opened.is_empty() {
            self.find_some_writers()
        } else {
            self.release_some();
            Ok(())
        }
    }

    /// Makes `changes` hold all that happened before this call, and returns the moment of that,
    /// unless it takes past `deadline`.
    pub(super) fn catch_up(&mut self, deadline: Instant) -> Result<Option<u64>, Breakdown> {
        while self.read_events()?.count > 0 {
            if Instant::now() > deadline {
                return Ok(None);
            }
        }
        self.opened.append(&mut self.deferred);
        self.looks = HashMap::new();
        os::fs::touch(&self.barrier.path)?;
        let mut has_passed = false;
        loop {
            has_passed |= self.read_events()?.has_barrier;
            if has_passed && self.stale.is_empty() && self.opened.is_empty() {
                self.check_maybe_written()?;
                if self.stale.is_empty() {
                    self.moment += 1;
                    return Ok(Some(self.moment - 1));
                }
            }
            if Instant::now() > deadline {
                return Ok(None);
            }
            self.work()?;
        }
    }

    /// Drops `changes`, and returns the moment from which they are known again.
    pub(super) fn forget_changes(&mut self) -> u64 {
        self.changes.clear();
        self.moment
    }

    /// Takes in the events that are waiting, or a full queue's worth.
    pub(super) fn read_events(&mut self) -> Result<EventsRead, Breakdown> {
        let events = self.inotify.read(FULL_QUEUE)?;
        let has_barrier = events.iter().any(|event| event.watch == self.barrier.watch);
        let outcome = EventsRead { count: events.len(), has_barrier };
        for event in events {
            self.take_event(event.watch, event.events, event.name)?;
        }
        Ok(outcome)
    }

    fn take_event(
        &mut self,
        id: Id,
        flags: Events,
        name: Option<Box<[u8]>>,
    ) -> Result<(), Breakdown> {
        let is_gone = flags.intersects(Events::IN_IGNORED | Events::IN_MOVE_SELF);
        if flags.intersects(Events::IN_Q_OVERFLOW | Events::IN_UNMOUNT)
            || (is_gone && Some(id) == self.root)
        {
            return Err(Breakdown::LostTrack);
        }
        let Some(inode) = self.inodes.get(&id) else { return Ok(()) };
        match (&inode.kind, name) {
            (Kind::Leaf { .. }, _) => {
                if flags.intersects(Events::IN_OPEN | Events::IN_CLOSE_WRITE) {
                    self.was_opened(id);
                }
                if flags != Events::IN_OPEN {
                    self.leaf_changed(id);
                }
            }
            // A child that is followed has an event of its own.
            (Kind::Directory(directory), Some(name))
                if flags.contains(Events::IN_ATTRIB) && directory.children.contains_key(&name) => {}
            (Kind::Directory(directory), Some(name)) => {
                if directory.scope.is_some() || marks_caches(&name) {
                    let name = Name { directory: id, entry: name };
                    self.entry_changed(&name);
                    self.stale.insert(name);
                }
            }
            (Kind::Directory(directory), None) => {
                if directory.scope.is_some() {
                    self.note(self.path_of(id), false);
                }
            }
        }
        Ok(())
    }

    fn leaf_changed(&mut self, id: Id) {
        self.names_of(id).iter().for_each(|name| self.entry_changed(name));
    }

    fn entry_changed(&mut self, name: &Name) {
        self.note(self.path_to(name), true);
        if !marks_caches(&name.entry) {
            return;
        }
        // A cache's tag decides whether its whole directory is covered.
        for above in self.names_of(name.directory) {
            self.note(self.path_to(&above), true);
            self.stale.insert(above);
        }
    }

    fn note(&mut self, path: PathBuf, is_deep: bool) {
        let change = self.changes.entry(path).or_insert(Change { is_deep, moment: 0 });
        *change = Change { is_deep: is_deep || change.is_deep, moment: self.moment };
    }

    fn names_of(&self, id: Id) -> Vec<Name> {
        self.inodes.get(&id).map_or(Vec::new(), |inode| inode.names.clone())
    }

    /// The path that a directory was last seen at.
    fn path_of(&self, directory: Id) -> PathBuf {
        let name_of = |id: &Id| self.inodes.get(id)?.names.first();
        let names: Vec<_> =
            std::iter::successors(name_of(&directory), |name| name_of(&name.directory)).collect();
        names.iter().rev().fold(PathBuf::new(), |path, name| os::fs::join(&path, &name.entry))
    }

    fn path_to(&self, name: &Name) -> PathBuf {
        os::fs::join(&self.path_of(name.directory), &name.entry)
    }

    /// Opens a directory, unless it has moved. An event about that is then on its way.
    fn open(&self, directory: Id) -> Result<Option<File>, Breakdown> {
        let root = os::fs::open_directory_path(&self.subject.root.0);
        let opened =
            match root.and_then(|root| os::fs::open_beneath(&root, &self.path_of(directory))) {
                Err(error) if crate::entries::was_replaced(&error) => return Ok(None),
                // A new run stops where the tree has become unreadable.
                Err(error) if walk::is_denied(&error) => return Err(Breakdown::LostTrack),
                opened => opened?,
            };
        let identity = os::fs::stat(&opened, b"")?.identity;
        let is_same = self.inodes.get(&directory).is_some_and(|inode| inode.identity == identity);
        Ok(is_same.then_some(opened))
    }
}
