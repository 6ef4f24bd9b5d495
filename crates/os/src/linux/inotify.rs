//! Events about files and directories.

use std::{
    fs, io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStringExt,
    },
    path::Path,
};

pub use nix::sys::inotify::{AddWatchFlags as Events, WatchDescriptor as WatchId};
use nix::{
    errno::Errno,
    sys::inotify::{self, InitFlags},
};

/// Adds to the events of a watch that exists, rather than replace them. nix has no name for it.
const ADD_TO_EXISTING: Events = Events::from_bits_retain(libc::IN_MASK_ADD);

/// A set of watches, and the queue of their events.
pub struct Inotify(inotify::Inotify);

/// Something that happened to a watched inode.
pub struct Event {
    /// The inode's watch.
    pub watch: WatchId,
    /// What happened.
    pub events: Events,
    /// If the inode is a directory, the entry that it happened to.
    pub name: Option<Box<[u8]>>,
}

impl Inotify {
    /// An empty set.
    pub fn new() -> Result<Self, Errno> {
        inotify::Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).map(Self)
    }

    /// Watches the inode at `path` for `events` too. An inode has one id, under all its names.
    pub fn watch(&self, path: &Path, events: Events) -> Result<WatchId, Errno> {
        self.0.add_watch(path, events | ADD_TO_EXISTING)
    }

    /// Ends a watch. It fails for an inode that is gone, whose watch went with it.
    pub fn unwatch(&self, watch: WatchId) -> Result<(), Errno> {
        self.0.rm_watch(watch)
    }

    /// The events that are waiting. It stops reading once it has `enough`, and never waits.
    pub fn read(&self, enough: usize) -> Result<Vec<Event>, Errno> {
        let mut found = Vec::new();
        while found.len() < enough {
            match self.0.read_events() {
                Ok(events) => found.extend(events.into_iter().map(|event| Event {
                    watch: event.wd,
                    events: event.mask,
                    name: event.name.map(|name| name.into_vec().into()),
                })),
                Err(Errno::EAGAIN) => break,
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// How many watches this user may have, in all programs together.
pub fn max_watches() -> io::Result<usize> {
    let limit = |path| fs::read_to_string(path).ok()?.trim().parse::<usize>().ok();
    // The second is that of a user namespace.
    let limits = ["/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"];
    let lowest = limits.into_iter().filter_map(limit).min();
    lowest.ok_or_else(|| io::Error::other("the limit of watches is not known"))
}
