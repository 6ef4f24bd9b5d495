//! The ways in which a command can fail.

use std::{io, process::ExitCode};

use retake::Error;
use retake_wire::PartialResult;

pub(crate) type Result<T = ExitCode, E = Failure> = std::result::Result<T, E>;

pub(crate) enum Failure {
    Error {
        error: Error,
        /// What `--json` prints beside the error.
        partial_result: Option<Box<PartialResult>>,
    },
    /// The arguments do not go together, in a way that only config or the plan can show.
    Usage(Error),
    /// The user answered no.
    Declined,
    /// Whoever read our output has stopped, as `head` does.
    ClosedPipe,
}

impl Failure {
    /// If this is an error, `--json` also prints what had been done or found by then.
    pub(crate) fn with_partial_result(self, result: PartialResult) -> Self {
        match self {
            Self::Error { error, .. } => {
                Self::Error { error, partial_result: Some(Box::new(result)) }
            }
            other => other,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error { error, partial_result: None }
    }
}

/// Only writing the output fails with a bare I/O error.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Error::io("write to", "standard output", error).into(),
        }
    }
}
