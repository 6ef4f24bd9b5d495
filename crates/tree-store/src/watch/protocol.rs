//! What is said to a watcher: one request for each connection.

use std::{
    fs::File,
    io::{self, Read, Write},
    net::Shutdown,
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    time::Duration,
};

use retake_sandbox_core::Rules;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use crate::tree::RawPath;

/// A watcher may outlive an upgrade. One that speaks another version ends.
const VERSION: u8 = 2;
const PATIENCE: Duration = Duration::from_millis(500);

/// All that decides what a scan of a directory covers.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) root: RawPath,
    pub(super) identity: (u64, u64),
    pub(super) home: (u64, u64),
    pub(super) rules: Rules,
    pub(super) ceded: Vec<RawPath>,
    pub(super) mounts: Vec<RawPath>,
}

/// A moment in one run of watching.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Token {
    pub(super) run: u64,
    pub(super) moment: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Begin(Subject),
    Ask {
        subject: Subject,
        may_restart: bool,
    },
    /// The outcome of a scan that began after `token` was handed out.
    Tell {
        token: Token,
        baseline: ByteBuf,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Unsure,
    /// Why there is no watching. It is said once.
    Unable(String),
    /// `since` is the last baseline, and the paths that have changed since: each with whether
    /// what is below it may have too.
    Changes {
        token: Token,
        since: Option<(ByteBuf, Vec<(RawPath, bool)>)>,
    },
}

/// Gives `action` a name for `socket` that is short enough, however long its path is.
pub(super) fn at_socket<T>(
    socket: &Path,
    action: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let directory = File::open(socket.parent().unwrap_or(socket))?;
    let place = PathBuf::from(format!("/proc/thread-self/fd/{}", directory.as_raw_fd()));
    action(place.join(socket.file_name().unwrap_or_default()))
}

/// Never waits, even for a watcher that has stopped accepting.
pub(super) fn connect(socket: &Path) -> io::Result<UnixStream> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let stream = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    at_socket(socket, |path| Ok(net::connect(&stream, &SocketAddrUnix::new(path)?)?))?;
    let stream = UnixStream::from(stream);
    stream.set_nonblocking(false).map(|()| stream)
}

pub(super) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(&postcard::to_stdvec(&(VERSION, message)).map_err(io::Error::other)?)?;
    stream.shutdown(Shutdown::Write)
}

/// The error is `Unsupported` for a message of another version.
pub(super) fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.read_to_end(&mut bytes)?;
    match bytes.split_first() {
        Some((&VERSION, message)) => postcard::from_bytes(message).map_err(io::Error::other),
        Some(_) => Err(io::ErrorKind::Unsupported.into()),
        None => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
