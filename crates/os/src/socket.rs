//! Local sockets at paths of any length, and messages over them.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        socket::{setsockopt, sockopt::ReceiveTimeout},
        time::{TimeVal, TimeValLike},
    },
};
use serde::{Serialize, de::DeserializeOwned};

#[cfg(target_os = "linux")]
pub use crate::linux::sockets::{connect_without_waiting, peer_process};

/// Gives `action` a name for `socket` that fits in a socket's address, however long its path is.
pub(crate) fn by_short_path<T>(
    socket: &Path,
    action: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let directory = File::open(socket.parent().unwrap_or(socket))?;
    action(crate::fs::path_through(&directory).join(socket.file_name().unwrap_or_default()))
}

/// Makes the socket at `path`, and listens there.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    by_short_path(path, UnixListener::bind)
}

/// Has `accept` give up after `timeout`.
pub fn set_accept_timeout(listener: &UnixListener, timeout: Duration) -> io::Result<()> {
    let timeout = TimeVal::microseconds(timeout.as_micros() as i64);
    Ok(setsockopt(listener, ReceiveTimeout, &timeout)?)
}

/// Connects to the socket at `path`. It waits while the listener's queue is full.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, UnixStream::connect)
}

/// Writes one message: its length in eight bytes, least significant first, and then its postcard
/// encoding. Processes of different releases talk this way, so it must not change.
pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    stream.write_all(&(bytes.len() as u64).to_le_bytes())?;
    stream.write_all(&bytes)?;
    stream.flush()
}

/// Reads what [`send`] wrote. The error is `UnexpectedEof` if it is cut short or malformed.
pub fn receive<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    stream.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes)
        .map_err(|cause| io::Error::new(io::ErrorKind::UnexpectedEof, cause))
}

/// Waits until `wanted` or `other` has something to read or has ended, or else for `timeout`. Says
/// whether `wanted` has. A signal ends the wait early.
pub fn await_input(
    wanted: impl AsFd,
    other: Option<BorrowedFd>,
    timeout: Duration,
) -> io::Result<bool> {
    let mut sources = vec![PollFd::new(wanted.as_fd(), PollFlags::POLLIN)];
    sources.extend(other.map(|other| PollFd::new(other, PollFlags::POLLIN)));
    // Rounding down would turn the last part of a wait into a busy loop.
    let milliseconds = timeout.as_nanos().div_ceil(1_000_000);
    match poll(&mut sources, PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)) {
        Ok(_) => Ok(sources[0].any() != Some(false)),
        Err(Errno::EINTR) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_crosses_a_socket_whose_path_is_too_long_for_an_address() {
        let place = tempfile::tempdir().unwrap();
        let directory = place.path().join("d".repeat(200));
        std::fs::create_dir(&directory).unwrap();
        let path = directory.join("socket");
        let listener = listen(&path).unwrap();
        assert!(!await_input(&listener, None, Duration::ZERO).unwrap());

        for client in [connect(&path).unwrap(), connect_without_waiting(&path).unwrap()] {
            assert!(await_input(&listener, None, Duration::ZERO).unwrap());
            let (server, _) = listener.accept().unwrap();
            send(&client, &("text", 7u32)).unwrap();
            assert_eq!(receive::<(String, u32)>(&server).unwrap(), ("text".to_owned(), 7));
            assert_eq!(peer_process(&client).map(|peer| peer.id()), Some(std::process::id()));
        }
    }

    #[test]
    fn a_message_starts_with_its_length_and_must_be_whole() {
        let mut bytes = Vec::new();
        send(&mut bytes, &"hi").unwrap();
        assert_eq!(bytes, b"\x03\0\0\0\0\0\0\0\x02hi");
        let error = receive::<String>(&bytes[..10]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }
}
