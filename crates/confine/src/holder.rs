//! Sharing a mount that a running command has.
//!
//! An upper layer must not be mounted twice. No process is kept to hold the mount: it lives
//! as long as something runs in it, and a newcomer finds such a process and clones its mount.
//! The caller's lock keeps two newcomers from both finding none.

use std::{
    collections::HashSet,
    ffi::{CStr, CString},
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sched::{CloneFlags, setns},
    sys::stat::Mode,
};
use retake_os::{
    mounts::{self, Mount},
    process::{self, Process},
};
use retake_sandbox_core::{IoContext, Result};

use crate::detached::clone_tree;

/// The namespaces of a process that has the mount. They keep it mounted.
pub(crate) struct Holder {
    /// Absent if it is ours.
    user: Option<OwnedFd>,
    mount: OwnedFd,
    path: CString,
}

impl Holder {
    /// A process that has a filesystem mounted under `name`.
    pub(crate) fn find(name: &str) -> Result<Option<Self>> {
        Self::find_with(&|entry| entry.source == *name && entry.root == *"/")
    }

    /// A process that has a filesystem mounted under `name`, at `target`.
    pub(crate) fn find_at(name: &str, target: &str) -> Result<Option<Self>> {
        Self::find_with(&|entry| entry.source == *name && entry.target == *target)
    }

    fn find_with(is_wanted: &dyn Fn(&Mount) -> bool) -> Result<Option<Self>> {
        let own_user = fs::read_link("/proc/self/ns/user").context("read", "/proc/self/ns/user")?;
        let mut searched = HashSet::new();
        for process in process::all().context("read", process::TABLE)? {
            // Processes end while we look, and other users' are closed to us.
            if let Ok(Some(holder)) = Self::of(process, is_wanted, &own_user, &mut searched) {
                return Ok(Some(holder));
            }
        }
        Ok(None)
    }

    /// The namespaces of `process`, if it has the wanted mount. `searched` has the mount
    /// namespaces that are known not to.
    fn of(
        process: Process,
        is_wanted: &dyn Fn(&Mount) -> bool,
        own_user: &Path,
        searched: &mut HashSet<PathBuf>,
    ) -> io::Result<Option<Self>> {
        let namespaces = process.directory().join("ns");
        // Most processes share one namespace, and reading this link costs far less than opening it.
        if searched.contains(&fs::read_link(namespaces.join("mnt"))?) {
            return Ok(None);
        }
        let mount = File::open(namespaces.join("mnt"))?;
        let user = File::open(namespaces.join("user"))?;
        let namespace = format!("mnt:[{}]", mount.metadata()?.ino()).into();
        // The last is the one that no later mount can have covered.
        let mut table = mounts::of(process)?.into_iter();
        let Some(entry) = table.rfind(is_wanted) else {
            searched.insert(namespace);
            return Ok(None);
        };
        let is_ours = fs::read_link(namespaces.join("user"))? == own_user;
        Ok(Some(Self {
            user: if is_ours { None } else { Some(user.into()) },
            mount: mount.into(),
            path: CString::new(entry.target.as_os_str().as_bytes())?,
        }))
    }

    /// The user namespace that a child must join in order to share the mount.
    pub(crate) fn user_namespace(&self) -> Option<&OwnedFd> {
        self.user.as_ref()
    }

    /// Runs in the child. Copies the mount, or the holder's mounts at `other_path`. That can be done
    /// only from inside their namespace, so the child goes there and back.
    pub(crate) fn clone_mount(&self, other_path: Option<&CStr>) -> Result<OwnedFd, Errno> {
        let own = open(c"/proc/self/ns/mnt", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?;
        setns(&self.mount, CloneFlags::CLONE_NEWNS)?;
        let tree = clone_tree(other_path.unwrap_or(&self.path))?;
        setns(&own, CloneFlags::CLONE_NEWNS)?;
        Ok(tree)
    }
}
