//! The background processes of the `retake` command. A library user's own threads do their work.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    process::ExitCode,
    thread,
};

use retake_os as os;
use retake_sandbox_core::Result;

use crate::registry::{ENGINE_GUARD, relay};

/// What a keeper is started for. Its last argument is the path that this concerns.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Holds a database transaction open.
    Transaction,
    /// Follows the changes to a directory.
    Watcher,
    /// Runs the retention that is due, and ends.
    Retention,
    /// Pushes a plan after an agent's turn, and ends.
    Push,
    /// Decides the system calls of one command that would reach an original.
    Supervisor,
    /// Holds a plan's private network.
    Network,
    /// Serves the socket through which one command reaches a container engine.
    Engine,
    /// Runs in a helper container, prints the fingerprints of the engine's directories, and ends.
    Fingerprints,
}

impl Role {
    fn word(self) -> &'static str {
        match self {
            Self::Transaction => "transaction",
            Self::Watcher => "watcher",
            Self::Retention => "retention",
            Self::Push => "push",
            Self::Supervisor => "supervisor",
            Self::Network => "network",
            Self::Engine => "engine",
            Self::Fingerprints => "fingerprints",
        }
    }

    pub fn parse(word: &OsStr) -> Option<Self> {
        [
            Self::Transaction,
            Self::Watcher,
            Self::Retention,
            Self::Push,
            Self::Supervisor,
            Self::Network,
            Self::Engine,
            Self::Fingerprints,
        ]
        .into_iter()
        .find(|role| word == role.word())
    }

    pub(crate) fn command(self, keeper: &[OsString]) -> Vec<OsString> {
        [keeper, &[self.word().into()]].concat()
    }

    /// Starts a keeper that serves `stream`: a process of the command `keeper`, or else a thread.
    pub(crate) fn start(
        self,
        keeper: Option<&[OsString]>,
        stream: UnixStream,
        path: &Path,
    ) -> io::Result<()> {
        if let Some([program, arguments @ ..]) =
            keeper.map(|keeper| self.command(keeper)).as_deref()
        {
            let mut command = os::background::command(program, arguments, path);
            return os::background::release(command.stdin(OwnedFd::from(stream)).spawn()?);
        }
        let path = path.to_owned();
        // Whoever is at the other end of the stream learns of a failure there.
        let serve = move || self.serve(stream, &path).ok();
        thread::Builder::new().name(self.word().to_owned()).spawn(serve).map(drop)
    }

    fn serve(self, stream: UnixStream, path: &Path) -> io::Result<()> {
        match self {
            Self::Supervisor => retake_confine::supervise(stream, relay),
            Self::Network => retake_confine::keep_network(stream, path),
            Self::Engine if let Some(guard) = ENGINE_GUARD => guard.serve(stream),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// The main function of a keeper. `in_factory` opens a factory, and does retention or a push.
    ///
    /// # Safety
    /// The process must have just started: one thread, and no descriptor of its own.
    #[allow(unsafe_code)]
    pub unsafe fn run(self, path: &Path, in_factory: impl FnOnce() -> Result<()>) -> ExitCode {
        // The first process of a container has a session of its own already.
        // SAFETY: that is this function's own condition.
        if self != Self::Fingerprints && unsafe { os::background::detach() }.is_err() {
            return ExitCode::FAILURE;
        }
        let has_worked = match self {
            #[cfg(feature = "database-backends")]
            Self::Transaction => retake_strategy_db::keep().is_ok(),
            #[cfg(not(feature = "database-backends"))]
            Self::Transaction => false,
            #[cfg(feature = "container")]
            Self::Fingerprints => retake_strategy_container::print_fingerprints(path).is_ok(),
            #[cfg(not(feature = "container"))]
            Self::Fingerprints => false,
            Self::Watcher => retake_tree_store::serve_watcher(path).is_ok(),
            // Opening a state that has been removed would make it anew.
            Self::Retention => path.join("catalog.db").exists() && in_factory().is_ok(),
            Self::Push => path.exists() && in_factory().is_ok(),
            Self::Supervisor | Self::Network | Self::Engine => {
                let input = io::stdin().as_fd().try_clone_to_owned();
                input.and_then(|input| self.serve(input.into(), path)).is_ok()
            }
        };
        if has_worked { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
