//! Preparing a confinement in the parent, and carrying it out in the child.

use std::{ffi::CString, io, os::fd::OwnedFd, path::PathBuf, process::Command};

use nix::{errno::Errno, unistd::chdir};
use retake_sandbox_core::{Mount, Result};

use crate::{
    binds::ReadyBinds,
    capture::{Capture, ReadyCapture},
    child::{before_exec, c_string, in_child},
    detached::clone_tree,
    intercept::ReadyInterception,
    namespaces::{IdMaps, cut_network},
    network::PrivateNetwork,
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
    /// Its system calls go to whoever has [`supervise`](crate::supervise) at the other end.
    pub interception: Option<ReadyInterception>,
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
    /// Files and directories to put out of reach, if they exist.
    pub hidden: Vec<PathBuf>,
    /// Each is a directory, and one below it that must not be renamed or removed.
    pub pinned: Vec<(PathBuf, PathBuf)>,
    /// Each is a file, and the one that it is shown in place of. They cannot be written.
    pub stand_ins: Vec<(PathBuf, PathBuf)>,
    /// The layer that takes its writes outside `mounts`.
    pub capture: Option<Capture>,
    /// The plan's own network, if it has one.
    pub network: Option<PrivateNetwork>,
    /// Whether it gets a network of its own, with nothing else on it.
    pub no_network: bool,
}

impl Confinement {
    /// Makes `command` start confined. If spawning it then fails, see [`explain`](crate::explain).
    ///
    /// Nothing else may mount the same overlays until it has been spawned.
    pub fn apply_to(self, command: &mut Command) -> Result<()> {
        let mut namespaces = self.namespaces.map(ReadyNamespaces::new).transpose()?;
        let mut writes = self.writes.as_ref().map(ReadyWrites::new).transpose()?;
        let directories: Vec<CString> =
            self.directories.iter().map(c_string).collect::<Result<_>>()?;
        let interception = self.interception;
        before_exec(command, move || {
            if let Some(namespaces) = &mut namespaces {
                namespaces.enter()?;
            }
            // A working directory from before the mounts would still lead to the original.
            Step::Directory.check(enter_first_of(&directories))?;
            if let Some(writes) = &mut writes {
                writes.enforce()?;
            }
            if let Some(interception) = &interception {
                Step::Intercept.check(interception.begin())?;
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
    binds: ReadyBinds,
    capture: Option<ReadyCapture>,
    network: Option<PrivateNetwork>,
    no_network: bool,
}

impl ReadyNamespaces {
    fn new(namespaces: Namespaces) -> Result<Self> {
        let mut overlays = Vec::new();
        for mount in &namespaces.mounts {
            if let Mount::Overlay(overlay) = mount {
                overlays.push(ReadyOverlay::new(overlay)?);
            }
        }
        Ok(Self {
            id_maps: IdMaps::current(),
            overlays,
            binds: ReadyBinds::new(&namespaces)?,
            capture: namespaces.capture.as_ref().map(ReadyCapture::new).transpose()?,
            network: namespaces.network,
            no_network: namespaces.no_network,
        })
    }

    /// The one that owns what this command shares with the plan's other commands.
    fn user_namespace(&self) -> Option<&OwnedFd> {
        let of_network = self.network.as_ref().and_then(PrivateNetwork::user_namespace);
        of_network
            .or_else(|| self.capture.as_ref()?.user_namespace())
            .or_else(|| self.overlays.iter().find_map(ReadyOverlay::user_namespace))
    }

    fn enter(&mut self) -> io::Result<()> {
        self.id_maps.enter(self.user_namespace())?;
        self.overlays.iter().try_for_each(ReadyOverlay::put_in_place)?;
        Step::Bind.check(self.binds.look_up_sources())?;
        if let Some(capture) = &mut self.capture {
            Step::Capture.check(capture.enter())?;
        }
        Step::Bind.check(self.binds.attach())?;
        Step::Hide.check(self.binds.pin().and_then(|()| self.binds.hide()))?;
        match &self.network {
            _ if self.no_network => cut_network(),
            Some(network) => Step::JoinNetwork.check(network.enter()),
            None => Ok(()),
        }
    }
}
