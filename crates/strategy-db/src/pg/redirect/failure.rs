//! Why a connection is not relayed.

use std::io;

use postgres::error::SqlState;
use retake_sandbox_core::Error;

use super::message::Message;

pub(super) type RelayResult<T> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    /// The client is to get this ErrorResponse. It is empty if TLS has told the client already.
    Refused(Vec<u8>),
    Io(io::Error),
}

impl Failure {
    /// A fatal error that says that it is retake's, and not the server's.
    pub(super) fn refused(code: &SqlState, reason: &str) -> Self {
        let reason = reason.replace('\0', "");
        let fields = format!("SFATAL\0VFATAL\0C{}\0Mretake: {reason}\0\0", code.code());
        Self::Refused(Message { tag: Message::ERROR, body: fields.into_bytes() }.encode())
    }

    /// The relay's own rules forbid the connection.
    pub(super) fn rejected(reason: &str) -> Self {
        Self::refused(&SqlState::SQLSERVER_REJECTED_ESTABLISHMENT_OF_SQLCONNECTION, reason)
    }

    pub(super) fn malformed(what: &str) -> Self {
        Self::refused(&SqlState::PROTOCOL_VIOLATION, &format!("cannot understand {what}"))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::refused(&SqlState::CONNECTION_FAILURE, &error.describe())
    }
}
