//! Talking to a keeper: one request and one answer on each connection.
//!
//! A keeper may be of an earlier release than its client, so variants are only ever appended.

use std::{io, net::Shutdown, path::PathBuf, time::Duration};

use retake_os::socket::{connect, receive, send};
use retake_sandbox_core::{Error, ErrorKind, Result, Rows, SandboxRecord, Value, text};
use serde::{Deserialize, Serialize};

use super::connection::KeeperConnection;
use crate::cancel::Caller;

/// A keeper that takes longer to answer is busy with a statement, and so is alive.
const PING_PATIENCE: Duration = Duration::from_secs(1);
/// How long a keeper may take to finish what an earlier client left it doing.
const TURN_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Ping,
    /// Runs a script with these parameters.
    Run(String, Vec<Value>),
    /// Names the savepoint of the present state, and makes it if need be.
    Mark,
    /// Writes the transaction's state into the file at this path.
    Describe(PathBuf),
    /// Fails if this savepoint is gone.
    Find(usize),
    /// Rolls back to this savepoint.
    Rewind(usize),
    /// Fails if a deferred constraint would keep the transaction from committing.
    Check,
    Commit,
    /// Rolls the transaction back, and ends the keeper.
    End,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    Savepoint(usize),
    Rows(Vec<Rows>),
    Failed { kind: ErrorKind, message: String, hint: String },
}

impl Reply {
    pub(super) fn of(outcome: Result<Self>) -> Self {
        outcome.unwrap_or_else(|error| Self::Failed {
            kind: error.kind(),
            message: error.describe(),
            hint: error.hint().to_owned(),
        })
    }

    pub(super) fn into_result(self) -> Result<Self> {
        match self {
            Self::Failed { kind, message, hint } => Err(Error::new(kind, message).with_hint(hint)),
            reply => Ok(reply),
        }
    }
}

/// Where the keeper of this sandbox listens.
pub(super) fn socket_path(record: &SandboxRecord) -> PathBuf {
    record.state_dir.join("keeper.sock")
}

pub(super) fn gone() -> Error {
    Error::new(ErrorKind::SandboxLost, "the transaction has ended, and its work with it")
        .with_hint("The original is intact. Discard the plan, and make a new one.")
}

/// Sends a request and waits for the answer, as long as `patience` if that is given.
fn exchange(
    record: &SandboxRecord,
    request: &Request,
    patience: Option<Duration>,
    caller: Option<&Caller>,
) -> Result<Reply> {
    let stream = connect(&socket_path(record)).map_err(|cause| failure(record, cause))?;
    let mut connection =
        KeeperConnection::new(&stream, patience).map_err(|cause| failure(record, cause))?;
    let mut talk =
        || send(&mut connection, request).and_then(|()| receive::<Reply>(&mut connection));
    let reply = match caller {
        // Hanging up makes the keeper stop the statement.
        Some(caller) => {
            caller.run_cancellable(|| stream.shutdown(Shutdown::Both).unwrap_or_default(), talk)
        }
        None => talk(),
    };
    match reply {
        Ok(reply) => reply.into_result(),
        Err(_) if connection.has_given_up() => Err(connection.unanswered()),
        Err(cause) => Err(failure(record, cause)),
    }
}

fn failure(record: &SandboxRecord, cause: io::Error) -> Error {
    use io::ErrorKind::*;
    match cause.kind() {
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => gone(),
        _ => {
            let message = format!("cannot reach the keeper in {}", text::path(&record.state_dir));
            Error::new(ErrorKind::Io, message).with_source(cause)
        }
    }
}

/// Sends a request only to a keeper that has just answered a ping. For a keeper that is not
/// listening the request would wait in the socket, and take effect whenever that keeper wakes.
fn ask_in_turn(
    record: &SandboxRecord,
    request: &Request,
    caller: Option<&Caller>,
) -> Result<Reply> {
    exchange(record, &Request::Ping, Some(TURN_PATIENCE), caller)?;
    exchange(record, request, None, caller)
}

pub(super) fn ask(record: &SandboxRecord, request: &Request) -> Result<Reply> {
    ask_in_turn(record, request, None)
}

/// [`ask`], for as long as `caller` waits.
pub(super) fn ask_for(caller: &Caller, record: &SandboxRecord, request: &Request) -> Result<Reply> {
    ask_in_turn(record, request, Some(caller))
}

pub(super) fn is_alive(record: &SandboxRecord) -> Result<bool> {
    match exchange(record, &Request::Ping, Some(PING_PATIENCE), None) {
        Err(error) if error.kind() == ErrorKind::SandboxLost => Ok(false),
        Err(error) if error.kind() == ErrorKind::Busy => Ok(true),
        reply => reply.map(|_| true),
    }
}
