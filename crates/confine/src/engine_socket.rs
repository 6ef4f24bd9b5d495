//! The sockets that a command finds in place of those of container engines.
//!
//! An engine writes on its client's behalf, outside the client's mounts. So each command talks to a
//! keeper instead, which knows the engine's API.

use std::{
    ffi::OsString,
    io,
    os::{
        fd::OwnedFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use retake_os as os;
use retake_sandbox_core::{PlanId, Result, SandboxRecord};

use crate::descriptors;

/// What a command's socket is to stand guard over.
pub struct SocketRequest<'a> {
    /// The command's plan.
    pub plan: &'a PlanId,
    /// That plan's sandboxes.
    pub records: Vec<&'a SandboxRecord>,
    /// The paths that the command may write though the plan captures such writes.
    pub granted: &'a [PathBuf],
    /// A `NAME=value`. The keeper stays while a process has it in its environment.
    pub marker: String,
    /// retake's state.
    pub home: &'a Path,
    /// Where the sockets are made. Removing it ends the keeper.
    pub directory: &'a Path,
    /// Starts a thread or a process that calls [`EngineGuard::serve`] with this stream.
    pub start_keeper: &'a dyn Fn(UnixStream) -> io::Result<()>,
}

/// A container that a plan's command has started on the sandbox's files, volumes or networks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StartedContainer {
    /// Its id.
    pub id: String,
    /// Its name on the engine.
    pub name: String,
    /// The name of its image.
    pub image: String,
    /// When it was made.
    pub created_at: SystemTime,
}

impl StartedContainer {
    #[doc(hidden)]
    pub fn new(id: &str, name: &str, image: &str, created_at: SystemTime) -> Self {
        Self { id: id.to_owned(), name: name.to_owned(), image: image.to_owned(), created_at }
    }
}

/// Stands between commands and an engine, and looks after what they make there. `home` is retake's
/// state. The methods block, and need no engine for a plan whose commands have made nothing.
pub trait EngineGuard: Sync {
    /// Starts a keeper for one command, unless no engine could write an original.
    fn open_socket(&self, request: &SocketRequest) -> Result<Option<EngineSocket>>;

    /// The work of that keeper.
    fn serve(&self, stream: UnixStream) -> io::Result<()>;

    /// Those of the plan's containers that run.
    fn running(&self, home: &Path, plan: &PlanId) -> Result<Vec<StartedContainer>>;

    /// Stops them, and returns them.
    fn stop(&self, home: &Path, plan: &PlanId) -> Result<Vec<StartedContainer>>;

    /// Sentences on what the plan's commands have made and closing it leaves alone.
    fn leftovers(&self, home: &Path, plan: &PlanId) -> Result<Vec<String>>;

    /// Lets the plan's sandboxes be removed: nothing that its commands made holds them afterwards.
    fn release(&self, home: &Path, plan: &PlanId) -> Result<()>;

    /// Lets the user remove what containers have made in `sandbox`, one among `all` of its plan's.
    fn reclaim(&self, home: &Path, sandbox: &SandboxRecord, all: &[&SandboxRecord]) -> Result<()>;

    /// Removes all that is of no use without the plan.
    fn purge(&self, home: &Path, plan: &PlanId) -> Result<()>;
}

/// One command's sockets. Their keeper stays at least until this is dropped.
#[derive(Debug)]
pub struct EngineSocket {
    /// Each is a socket of the keeper's, and the engine's own socket if it has one. The first is for
    /// the engine that the command is to use.
    sockets: Vec<(PathBuf, Option<PathBuf>)>,
    _keeper: UnixStream,
}

impl EngineSocket {
    /// Makes `sockets`, and hands them to the `keeper` after its `settings`.
    pub fn open(
        keeper: UnixStream,
        settings: &str,
        sockets: Vec<(PathBuf, Option<PathBuf>)>,
    ) -> io::Result<Self> {
        os::socket::send(&keeper, &(settings, sockets.len()))?;
        for (path, _) in &sockets {
            descriptors::send(&keeper, &OwnedFd::from(os::socket::listen(path)?))?;
        }
        Ok(Self { sockets, _keeper: keeper })
    }

    /// The keeper's side of [`open`](Self::open).
    pub fn receive(stream: &UnixStream) -> io::Result<(String, Vec<UnixListener>)> {
        let (settings, count): (String, usize) = os::socket::receive(stream)?;
        let listeners = (0..count).map(|_| Ok(descriptors::receive(stream)?.into()));
        Ok((settings, listeners.collect::<io::Result<_>>()?))
    }

    /// Each is a socket, and the one that it is to be shown in place of.
    pub fn covers(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.sockets.iter().filter_map(|(own, real)| Some((own.clone(), real.clone()?)))
    }

    /// The address to give the command, unless a cover leads it here already.
    pub fn address(&self, has_covers: bool) -> Option<OsString> {
        let (own, _) = self.sockets.first().filter(|(_, real)| !has_covers || real.is_none())?;
        let mut address = OsString::from("unix://");
        address.push(own);
        Some(address)
    }
}
