//! The part of [`socket`](crate::socket) that only Linux has.

use std::{
    io,
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::Path,
};

use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket,
    sockopt::PeerCredentials,
};

use super::process::Process;
use crate::socket::by_short_path;

/// Connects to the socket at `path`, and fails at once if its listener has stopped accepting.
pub fn connect_without_waiting(path: &Path) -> io::Result<UnixStream> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let stream = UnixStream::from(socket(AddressFamily::Unix, SockType::Stream, flags, None)?);
    by_short_path(path, |path| Ok(connect(stream.as_raw_fd(), &UnixAddr::new(&path)?)?))?;
    stream.set_nonblocking(false)?;
    Ok(stream)
}

/// The process at the other end, unless that is in another namespace of processes.
pub fn peer_process(stream: &UnixStream) -> Option<Process> {
    match getsockopt(stream, PeerCredentials).ok()?.pid() {
        id @ 1.. => Some(Process::new(id as u32)),
        _ => None,
    }
}
