//! What is said to a watcher: one request for each connection.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    time::Duration,
};

use retake_os::socket;
use retake_sandbox_core::Rules;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use crate::raw_path::RawPath;

/// A watcher may outlive an upgrade. One that speaks another version ends.
const VERSION: u8 = 3;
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
    Changes {
        token: Token,
        /// Absent until a client has told of a scan.
        since: Option<SinceScan>,
    },
}

/// What has happened since the last scan that the watcher was told of.
#[derive(Serialize, Deserialize)]
pub(super) struct SinceScan {
    /// What that scan found, as its client encoded it.
    pub(super) baseline: ByteBuf,
    pub(super) changed: Vec<ChangedPath>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChangedPath {
    pub(super) path: RawPath,
    /// Whether what is below the path may have changed too.
    pub(super) is_deep: bool,
}

/// Writes the version and the message. A watcher of an earlier version reads up to the end of the
/// stream before it looks at the version, so the stream is ended too.
pub(super) fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(&[VERSION])?;
    socket::send(stream, message)?;
    stream.shutdown(Shutdown::Write)
}

/// The error is `Unsupported` for a message of another version.
pub(super) fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut version = [0];
    stream.read_exact(&mut version)?;
    if version != [VERSION] {
        return Err(io::ErrorKind::Unsupported.into());
    }
    socket::receive(stream)
}
