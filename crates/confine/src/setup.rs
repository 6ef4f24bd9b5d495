//! Preparing a confinement in the parent, and carrying it out in the child.

use std::{ffi::CString, io, os::fd::OwnedFd, path::PathBuf, process::Command};

use nix::{
    errno::Errno,
    mount::{MsFlags, mount},
    unistd::chdir,
};
use retake_sandbox_core::{Error, Mount, Result};

use crate::{
    child::{before_exec, c_string, in_child},
    covers::COVER_PREFIX,
    detached::{attach, clone_symlink, clone_tree},
    namespaces::{ABSENT, IdMaps, cut_network},
    overlay::ReadyOverlay,
    step::Step,
    writes::{ReadyWrites, Writes},
};

/// Everything that is done to a command before it starts.
#[derive(Debug, Default)]
pub struct Confinement {
    /// Its private view of the machine.
    pub namespaces: Option<Namespaces>,
    /// Where it starts: the first of these that exists once the mounts are made.
    pub directories: Vec<PathBuf>,
    /// Where it may write. By default, anywhere.
    pub writes: Option<Writes>,
}

/// A command's private view of the machine.
#[derive(Debug, Default)]
pub struct Namespaces {
    /// The id of the plan, which [`covers`](crate::covers) reports inside.
    pub plan: String,
    /// The mounts.
    pub mounts: Vec<Mount>,
    /// Those targets of `mounts` that are originals.
    pub originals: Vec<PathBuf>,
    /// Files to put out of reach.
    pub hidden: Vec<PathBuf>,
    /// Whether it gets a network of its own, with nothing else on it.
    pub no_network: bool,
}

impl Confinement {
    /// Makes `command` start confined. If spawning it then fails, see [`explain`](crate::explain).
    ///
    /// Nothing else may mount the same overlays until it has been spawned.
    pub fn apply_to(&self, command: &mut Command) -> Result<()> {
        let mut namespaces = self.namespaces.as_ref().map(ReadyNamespaces::new).transpose()?;
        let mut writes = self.writes.as_ref().map(ReadyWrites::new).transpose()?;
        let directories: Vec<CString> =
            self.directories.iter().map(c_string).collect::<Result<_>>()?;
        before_exec(command, move || {
            if let Some(namespaces) = &mut namespaces {
                namespaces.enter()?;
            }
            // A working directory from before the mounts would still lead to the original.
            Step::Directory.check(enter_first_of(&directories))?;
            if let Some(writes) = &mut writes {
                writes.enforce()?;
            }
            Ok(())
        });
        Ok(())
    }
}

/// Changes to the first of `directories` that can be entered. The error is that of the last.
fn enter_first_of(directories: &[CString]) -> Result<(), Errno> {
    let mut outcome = Ok(());
    for directory in directories {
        outcome = chdir(directory.as_c_str());
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Checks, by doing it, that a command can be given mounts of its own.
pub fn probe_namespaces() -> Result<()> {
    let id_maps = IdMaps::current();
    in_child(move || {
        id_maps.enter(None)?;
        Step::Namespace.check(clone_tree(c"/").map(drop))
    })
}

struct ReadyNamespaces {
    id_maps: IdMaps,
    overlays: Vec<ReadyOverlay>,
    binds: Vec<Bind>,
    links: Vec<Bind>,
    cover_name: CString,
    hidden: Vec<CString>,
    no_network: bool,
}

struct Bind {
    source: CString,
    target: CString,
    is_original: bool,
    /// The source, once the child has looked it up.
    tree: Option<OwnedFd>,
}

impl ReadyNamespaces {
    fn new(namespaces: &Namespaces) -> Result<Self> {
        let mut overlays = Vec::new();
        let mut binds = Vec::new();
        let mut links = Vec::new();
        let bind = |source: &PathBuf, target: &PathBuf| -> Result<Bind> {
            Ok(Bind {
                source: c_string(source)?,
                target: c_string(target)?,
                is_original: namespaces.originals.contains(target),
                tree: None,
            })
        };
        for mount in &namespaces.mounts {
            match mount {
                Mount::Overlay(overlay) => overlays.push(ReadyOverlay::new(overlay)?),
                Mount::Bind { source, target } => binds.push(bind(source, target)?),
                Mount::Link { link, target } => links.push(bind(link, target)?),
                _ => {
                    return Err(Error::io(
                        "make a mount for plan",
                        &namespaces.plan,
                        io::ErrorKind::Unsupported,
                    ));
                }
            }
        }
        // Covering an original hides whatever other target lies in it.
        binds.sort_by_key(|bind| bind.is_original);
        Ok(Self {
            id_maps: IdMaps::current(),
            overlays,
            binds,
            links,
            cover_name: c_string(format!("{COVER_PREFIX}{}", namespaces.plan))?,
            hidden: namespaces.hidden.iter().map(c_string).collect::<Result<_>>()?,
            no_network: namespaces.no_network,
        })
    }

    fn enter(&mut self) -> io::Result<()> {
        self.id_maps.enter(self.overlays.iter().find_map(ReadyOverlay::user_namespace))?;
        self.overlays.iter().try_for_each(ReadyOverlay::put_in_place)?;
        Step::Bind.check(self.bind())?;
        if self.no_network { cut_network() } else { Ok(()) }
    }

    fn bind(&mut self) -> Result<(), Errno> {
        for path in &self.hidden {
            mount(Some(c"/dev/null"), &**path, ABSENT, MsFlags::MS_BIND, ABSENT)?;
        }
        for bind in &mut self.binds {
            bind.tree = Some(clone_tree(&bind.source)?);
        }
        for link in &mut self.links {
            link.tree = Some(clone_symlink(&link.source)?);
        }
        for Bind { target, is_original, tree, .. } in &self.binds {
            if *is_original {
                mount(
                    Some(&*self.cover_name),
                    &**target,
                    Some(c"tmpfs"),
                    MsFlags::MS_RDONLY,
                    ABSENT,
                )?;
            }
            attach(tree.as_ref().ok_or(Errno::EBADF)?, target)?;
        }
        for Bind { target, is_original, tree, .. } in &self.links {
            match attach(tree.as_ref().ok_or(Errno::EBADF)?, target) {
                Err(Errno::ENOENT) if !is_original => {}
                attached => attached?,
            }
        }
        Ok(())
    }
}
