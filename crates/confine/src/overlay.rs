//! Mounting an overlay, or sharing it if it is mounted already.
//!
//! An upper layer must not be mounted twice. No process is kept to hold the mount: it lives
//! as long as something runs in it, and a newcomer finds such a process and clones its mount.
//! The caller's lock keeps two newcomers from both finding none.

use std::{
    collections::HashSet,
    ffi::CString,
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt, net::UnixStream},
    },
    path::Path,
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns},
    sys::stat::Mode,
};
use retake_os::{
    mounts,
    process::{self, Process},
};
use retake_sandbox_core::{Error, IoContext, Overlay, Result};

use crate::{
    child::{c_string, in_child},
    descriptors,
    detached::{attach, clone_tree},
    namespaces::IdMaps,
    step::Step,
};

/// With these the upper layer is complete by itself, and works without root.
const OPTIONS: &str = "userxattr,redirect_dir=nofollow,metacopy=off,index=off,xino=off";

/// An overlay that is ready to be put in place by a child process.
pub(crate) struct ReadyOverlay {
    name: CString,
    options: CString,
    target: CString,
    holder: Option<Holder>,
}

/// The namespaces of a process that has the overlay mounted. They keep it so.
struct Holder {
    /// Absent if it is ours.
    user: Option<OwnedFd>,
    mount: OwnedFd,
    path: CString,
}

impl ReadyOverlay {
    pub(crate) fn new(overlay: &Overlay) -> Result<Self> {
        let mut options = OPTIONS.as_bytes().to_vec();
        let upper = overlay.layers.join("upper");
        let work = overlay.layers.join("work");
        for (key, path) in
            [(",lowerdir=", &overlay.lower), (",upperdir=", &upper), (",workdir=", &work)]
        {
            options.extend(key.bytes());
            for byte in path.as_os_str().as_bytes() {
                if b",:\\".contains(byte) {
                    options.push(b'\\');
                }
                options.push(*byte);
            }
        }
        Ok(Self {
            name: c_string(&overlay.name)?,
            options: c_string(std::ffi::OsStr::from_bytes(&options))?,
            target: c_string(&overlay.target)?,
            holder: Holder::find(&overlay.name)?,
        })
    }

    /// The user namespace that the child must join in order to share the mount.
    pub(crate) fn user_namespace(&self) -> Option<&OwnedFd> {
        self.holder.as_ref()?.user.as_ref()
    }

    /// Runs in the child, in its own mount namespace.
    pub(crate) fn put_in_place(&self) -> io::Result<()> {
        if let Some(holder) = &self.holder {
            return Step::Join.check(self.share(holder));
        }
        Step::Overlay.check(mount(
            Some(&*self.name),
            &*self.target,
            Some(c"overlay"),
            MsFlags::empty(),
            Some(&*self.options),
        ))
    }

    /// A mount can be cloned only from inside its namespace, so the child goes there and back.
    fn share(&self, holder: &Holder) -> Result<(), Errno> {
        let own = open(c"/proc/self/ns/mnt", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?;
        setns(&holder.mount, CloneFlags::CLONE_NEWNS)?;
        let tree = clone_tree(&holder.path)?;
        setns(&own, CloneFlags::CLONE_NEWNS)?;
        attach(&tree, &self.target)
    }
}

impl Holder {
    fn find(name: &str) -> Result<Option<Self>> {
        let own_user = fs::read_link("/proc/self/ns/user").context("read", "/proc/self/ns/user")?;
        let mut searched = HashSet::new();
        for process in process::all().context("read", process::TABLE)? {
            // Processes end while we look, and other users' are closed to us.
            if let Ok(Some(holder)) = Self::of(process, name, &own_user, &mut searched) {
                return Ok(Some(holder));
            }
        }
        Ok(None)
    }

    /// The namespaces of `process`, if it has the overlay `name` mounted. `searched` has the mount
    /// namespaces that are known not to.
    fn of(
        process: Process,
        name: &str,
        own_user: &Path,
        searched: &mut HashSet<u64>,
    ) -> io::Result<Option<Self>> {
        let namespaces = process.directory().join("ns");
        let mount = File::open(namespaces.join("mnt"))?;
        let user = File::open(namespaces.join("user"))?;
        let namespace = mount.metadata()?.ino();
        if searched.contains(&namespace) {
            return Ok(None);
        }
        // The last is the one that no later mount can have covered.
        let mut table = mounts::of(process)?.into_iter();
        let Some(entry) = table.rfind(|entry| entry.source == *name && entry.root == *"/") else {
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
}

/// Opens the root of an overlay, though it is not mounted in this process's namespace. The
/// overlay stays usable while the descriptor is open.
pub fn open_overlay(overlay: &Overlay) -> Result<File> {
    let ready = ReadyOverlay::new(overlay)?;
    let id_maps = IdMaps::current();
    let failed = |cause| Error::io("open the overlay on", &overlay.lower, cause);
    let (ours, theirs) = UnixStream::pair().map_err(failed)?;
    in_child(move || {
        id_maps.enter(ready.user_namespace())?;
        ready.put_in_place()?;
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let root = Step::Overlay.check(open(&*ready.target, flags, Mode::empty()))?;
        Step::Overlay.check(descriptors::send(&theirs, &root))
    })?;
    descriptors::receive(&ours).map(File::from).context("open the overlay on", &overlay.lower)
}
