//! Showing files and directories at other paths, and hiding some.

use std::{ffi::CString, io, os::fd::OwnedFd, path::PathBuf};

use nix::{
    errno::Errno,
    mount::{MsFlags, mount},
};
use retake_os::from_rustix;
use retake_sandbox_core::{Error, Mount, Result};
use rustix::fs::{FileType, stat};

use crate::{
    child::c_string,
    covers::COVER_PREFIX,
    detached::{attach, clone_read_only, clone_symlink, clone_tree, unopenable_file},
    namespaces::ABSENT,
    setup::Namespaces,
};

/// Mounts that are ready to be made by a child process.
pub(crate) struct ReadyBinds {
    /// In the order in which they are made.
    binds: Vec<Bind>,
    cover_name: CString,
    hidden: Vec<CString>,
    pinned: Vec<(CString, CString)>,
}

struct Bind {
    kind: Kind,
    source: CString,
    target: CString,
    /// The source, once the child has looked it up.
    tree: Option<OwnedFd>,
}

/// The kinds of bind, in the order in which they are made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Plain,
    /// Covering an original hides whatever other target lies in it.
    OverOriginal,
    LinkOverOriginal,
    /// Its target may be absent.
    Link,
    /// Its target may be absent.
    StandIn,
}

impl ReadyBinds {
    pub(crate) fn new(namespaces: &Namespaces) -> Result<Self> {
        let bind = |kind, source: &PathBuf, target: &PathBuf| -> Result<Bind> {
            Ok(Bind { kind, source: c_string(source)?, target: c_string(target)?, tree: None })
        };
        let is_original = |target| namespaces.originals.contains(target);
        let mut binds = Vec::new();
        for mount in &namespaces.mounts {
            binds.push(match mount {
                Mount::Overlay(_) => continue,
                Mount::Bind { source, target } if is_original(target) => {
                    bind(Kind::OverOriginal, source, target)?
                }
                Mount::Bind { source, target } => bind(Kind::Plain, source, target)?,
                Mount::Link { link, target } if is_original(target) => {
                    bind(Kind::LinkOverOriginal, link, target)?
                }
                Mount::Link { link, target } => bind(Kind::Link, link, target)?,
                _ => {
                    let cause = io::ErrorKind::Unsupported;
                    return Err(Error::io("make a mount for plan", &namespaces.plan, cause));
                }
            });
        }
        for (source, target) in &namespaces.stand_ins {
            binds.push(bind(Kind::StandIn, source, target)?);
        }
        binds.sort_by_key(|bind| bind.kind);
        Ok(Self {
            binds,
            cover_name: c_string(format!("{COVER_PREFIX}{}", namespaces.plan))?,
            hidden: namespaces.hidden.iter().map(c_string).collect::<Result<_>>()?,
            pinned: namespaces
                .pinned
                .iter()
                .map(|(top, below)| Ok((c_string(top)?, c_string(below)?)))
                .collect::<Result<_>>()?,
        })
    }

    /// Runs in the child, before anything covers a source.
    pub(crate) fn look_up_sources(&mut self) -> Result<(), Errno> {
        for Bind { kind, source, tree, .. } in &mut self.binds {
            *tree = Some(match kind {
                Kind::Plain | Kind::OverOriginal => clone_tree(source)?,
                Kind::LinkOverOriginal | Kind::Link => clone_symlink(source)?,
                // Before Linux 5.12 the file's own mode has to do.
                Kind::StandIn => match clone_read_only(source) {
                    Err(Errno::ENOSYS) => clone_tree(source)?,
                    tree => tree?,
                },
            });
        }
        Ok(())
    }

    /// Runs in the child.
    pub(crate) fn attach(&self) -> Result<(), Errno> {
        for Bind { kind, target, tree, .. } in &self.binds {
            if *kind == Kind::OverOriginal {
                let name = Some(&*self.cover_name);
                mount(name, &**target, Some(c"tmpfs"), MsFlags::MS_RDONLY, ABSENT)?;
            }
            match attach(tree.as_ref().ok_or(Errno::EBADF)?, target) {
                Err(Errno::ENOENT) if matches!(kind, Kind::Link | Kind::StandIn) => {}
                attached => attached?,
            }
        }
        Ok(())
    }

    /// Runs in the child. A mount point cannot be renamed, even if the mount is covered. So each
    /// directory gets one, and then a copy of its top from before that covers it.
    pub(crate) fn pin(&self) -> Result<(), Errno> {
        for (top, directory) in &self.pinned {
            let unpinned = match clone_tree(top) {
                Err(Errno::ENOENT) => continue,
                tree => tree?,
            };
            let name = Some(c"retake-pin");
            match mount(name, &**directory, Some(c"tmpfs"), MsFlags::MS_RDONLY, ABSENT) {
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => {}
                pinned => pinned.and_then(|()| attach(&unpinned, top))?,
            }
        }
        Ok(())
    }

    /// Runs in the child, after all other mounts.
    pub(crate) fn hide(&self) -> Result<(), Errno> {
        for path in &self.hidden {
            let mode = match stat(&**path).map_err(from_rustix) {
                // What this process cannot reach, the command cannot either.
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => continue,
                found => found?.st_mode,
            };
            match FileType::from_raw_mode(mode) {
                FileType::Directory => {
                    let (name, flags) = (Some(c"retake-hidden"), MsFlags::MS_RDONLY);
                    mount(name, &**path, Some(c"tmpfs"), flags, Some(c"mode=000"))?;
                }
                FileType::Socket => attach(&clone_tree(c"/dev/null")?, path)?,
                _ => attach(&unopenable_file()?, path)?,
            }
        }
        Ok(())
    }
}
