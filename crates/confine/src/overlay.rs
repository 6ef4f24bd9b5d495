//! Mounting an overlay, or sharing it if it is mounted already.

use std::{
    ffi::{CString, OsStr},
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    path::Path,
};

use nix::{
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    sys::stat::Mode,
};
use retake_sandbox_core::{Error, IoContext, Overlay, Result};

use crate::{
    child::{c_string, in_child},
    descriptors,
    detached::attach,
    holder::Holder,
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

impl ReadyOverlay {
    pub(crate) fn new(overlay: &Overlay) -> Result<Self> {
        let upper = overlay.layers.join("upper");
        let work = overlay.layers.join("work");
        Ok(Self {
            name: c_string(&overlay.name)?,
            options: options(&overlay.lower, &upper, &work, "")?,
            target: c_string(&overlay.target)?,
            holder: Holder::find(&overlay.name)?,
        })
    }

    /// The user namespace that the child must join in order to share the mount.
    pub(crate) fn user_namespace(&self) -> Option<&OwnedFd> {
        self.holder.as_ref()?.user_namespace()
    }

    /// Runs in the child, in its own mount namespace.
    pub(crate) fn put_in_place(&self) -> io::Result<()> {
        if let Some(holder) = &self.holder {
            let tree = Step::Join.check(holder.clone_mount(None))?;
            return Step::Join.check(attach(&tree, &self.target));
        }
        Step::Overlay.check(mount(
            Some(&*self.name),
            &*self.target,
            Some(c"overlay"),
            MsFlags::empty(),
            Some(&*self.options),
        ))
    }
}

/// The options for mounting an overlay. `more` starts with a comma, or is empty.
pub(crate) fn options(lower: &Path, upper: &Path, work: &Path, more: &str) -> Result<CString> {
    let mut options = [OPTIONS, more].concat().into_bytes();
    for (key, path) in [(",lowerdir=", lower), (",upperdir=", upper), (",workdir=", work)] {
        options.extend(key.bytes());
        for byte in path.as_os_str().as_bytes() {
            if b",:\\".contains(byte) {
                options.push(b'\\');
            }
            options.push(*byte);
        }
    }
    c_string(OsStr::from_bytes(&options))
}

/// Whether a running command has `overlay` mounted.
pub fn is_mounted(overlay: &Overlay) -> Result<bool> {
    Ok(Holder::find(&overlay.name)?.is_some())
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
