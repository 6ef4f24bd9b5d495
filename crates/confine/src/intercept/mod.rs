//! Answering some of a command's system calls for it, where no mount can lead it to a sandbox.
//!
//! A seccomp filter stops each such call, and a supervisor outside the command decides it. Most
//! calls just go on. If the supervisor is gone they fail, so none reaches an original unseen.

mod calls;
mod connections;
mod files;
mod filter;

use std::{
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    thread,
};

use nix::{
    errno::Errno,
    sys::socket::{
        AddressFamily, Backlog, SockFlag, SockType, SockaddrIn, UnixAddr, bind, listen, socket,
    },
};
use retake_os as os;
use retake_sandbox_core::{Error, ErrorKind, IoContext, Redirect, Result};
use serde::{Deserialize, Serialize};

use self::{
    calls::{Answer, Calls},
    connections::Switchboard,
    filter::{Filter, Stopped},
};
use crate::{child::in_child, descriptors, step::Step};

pub use connections::{Connection, Relay};
pub use files::{DivertedFile, LayeredCache};

/// What a supervisor leads elsewhere.
#[derive(Default, Serialize, Deserialize)]
pub struct Diversions {
    /// Connections to these servers go through the relay.
    pub servers: Vec<Redirect>,
    /// Whether the command has no network of its own to reach them by.
    pub is_cut_off: bool,
    /// Removing, renaming and creating these is done to their sandboxes.
    pub files: Vec<DivertedFile>,
    /// These can be removed, though they are mount points.
    pub caches: Vec<LayeredCache>,
    /// Whether the command may write anywhere, so that a file may be moved for it.
    pub may_move_files: bool,
}

/// A filter that is ready to be installed by a child process.
#[derive(Debug)]
pub struct ReadyInterception {
    filter: Filter,
    supervisor: UnixStream,
}

impl ReadyInterception {
    /// Tells the `supervisor`, which has been started, what to do.
    pub fn new(supervisor: UnixStream, diversions: &Diversions) -> Result<Self> {
        let json = serde_json::to_string(diversions).map_err(io::Error::other);
        json.and_then(|json| os::socket::send(&supervisor, &json))
            .context("start", "the supervisor of a command")?;
        let filter = Filter::new(Stopped {
            connections: !diversions.servers.is_empty(),
            files: !diversions.files.is_empty(),
            directories: !diversions.caches.is_empty(),
        });
        Ok(Self { filter, supervisor })
    }

    /// Runs in the child, last of all. The listeners are made here, in the command's network.
    pub(crate) fn begin(&self) -> Result<(), Errno> {
        let tcp = stream_socket(AddressFamily::Inet)?;
        bind(tcp.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0))?;
        let unix = stream_socket(AddressFamily::Unix)?;
        // The kernel picks an abstract name.
        bind(unix.as_raw_fd(), &UnixAddr::new_unnamed())?;
        for listener in [&tcp, &unix] {
            listen(listener, Backlog::MAXCONN)?;
            descriptors::send(&self.supervisor, listener)?;
        }
        descriptors::send(&self.supervisor, &self.filter.install()?)
    }
}

fn stream_socket(family: AddressFamily) -> Result<OwnedFd, Errno> {
    socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)
}

/// Decides the calls of one command and of all that it starts, until the last of those has ended.
/// `channel` is the other end of the one that [`ReadyInterception::new`] was given.
pub fn supervise(channel: UnixStream, relay: Relay) -> io::Result<()> {
    let diversions: Diversions = serde_json::from_str(&os::socket::receive::<String>(&channel)?)?;
    let tcp = descriptors::receive(&channel)?.into();
    let unix = descriptors::receive(&channel)?.into();
    let calls = Calls::new(descriptors::receive(&channel)?);
    let switchboard = Switchboard::new(&diversions, tcp, unix, relay)?;
    thread::scope(|threads| {
        while let Some(call) = calls.next()? {
            if call.number != libc::SYS_connect {
                call.answer(files::decide(&call, &diversions));
                continue;
            }
            match switchboard.recognise(&call) {
                Ok(Some(request)) => {
                    let switchboard = &switchboard;
                    // If no thread can be had, dropping the call makes it fail.
                    let serve = move || switchboard.serve(call, request);
                    thread::Builder::new().spawn_scoped(threads, serve).ok();
                }
                Ok(None) => call.answer(Ok(Answer::GoOn)),
                Err(errno) => call.answer(Err(errno)),
            }
        }
        Ok(())
    })
}

/// Checks that a supervisor can decide a command's calls. `has_namespaces` says whether the command
/// gets namespaces.
pub fn probe_interception(has_namespaces: bool) -> Result<()> {
    let filter = Filter::new(Stopped { connections: true, ..Stopped::default() });
    in_child(move || {
        Step::Intercept.check(calls::try_taking_a_descriptor())?;
        Step::Intercept.check(filter.install().map(drop))
    })?;
    // Yama lets only the owner of a user namespace, or root, look into a process that is not its own.
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match scope.trim() {
        "" | "0" => Ok(()),
        "1" | "2" if has_namespaces || os::user::is_root() => Ok(()),
        _ => Err(Error::new(ErrorKind::Unavailable, "kernel.yama.ptrace_scope forbids it")
            .with_hint("Allow user namespaces, and set that to 2 or less.")),
    }
}
