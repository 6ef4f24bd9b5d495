//! The one error type.

use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Conflict, text};

mod os_hint;

/// A result whose error is retake's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is wrong in itself.
    InvalidInput,
    /// No such path, plan or checkpoint.
    NotFound,
    /// A prefix, name or label fits more than one thing.
    Ambiguous,
    /// The strategy does not serve this resource type, or cannot do this.
    Unsupported,
    /// This machine or this build lacks something that the strategy needs.
    Unavailable,
    /// The plan was applied or discarded.
    Closed,
    /// The sandbox is gone. Its checkpoints are not.
    SandboxLost,
    /// Both sides changed the same thing; see [`Error::conflicts`]. Nothing was written.
    Conflict,
    /// Something else is using the plan or the resource. Trying again may work.
    Busy,
    /// Stored data is missing or does not match its hash.
    Damaged,
    /// The store was written by a newer release.
    NewerFormat,
    /// The operating system refused something.
    Io,
    /// A server refused the login, or the user lacks a privilege there.
    Denied,
    /// A database failed or refused a statement, or is corrupt.
    Database,
    /// The user asked for a stop, as by Ctrl-C.
    Interrupted,
    /// The command that was to pass before an apply did not. Nothing was written.
    CheckFailed,
}

impl ErrorKind {
    fn default_hint(self) -> &'static str {
        match self {
            Self::InvalidInput => "See `retake --help`.",
            Self::NotFound | Self::Ambiguous | Self::Closed => "See `retake plan list`.",
            Self::Unsupported | Self::Unavailable => "See `retake strategies`.",
            Self::SandboxLost => "Recover with `retake plan fork` or `retake plan export`.",
            Self::Conflict => "Make the two sides agree, then try again.",
            Self::Busy => "Wait for the other work to end, then try again.",
            Self::Damaged => {
                "`retake verify` names the checkpoints that are affected, and `retake repair` mends \
                 what it can. A new checkpoint stores damaged content afresh."
            }
            Self::Interrupted => "Run it again when you are ready.",
            Self::CheckFailed => "Mend what the check reports, then try again.",
            Self::NewerFormat => "Upgrade retake, or set RETAKE_HOME to another directory.",
            Self::Io => {
                "`retake doctor` checks this machine, and the filesystems that retake uses."
            }
            Self::Denied => {
                "Check the user and the password, and ask the server's administrator \
                 for the privilege that is named."
            }
            Self::Database => {
                "The cause is in the database's own words. \
                 Correct the statement or the data that it names, then try again."
            }
        }
    }
}

/// A failure: its kind, what it concerns, its cause and what to do next.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    resource: Option<String>,
    path: Option<PathBuf>,
    conflicts: Vec<Conflict>,
    #[source]
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error whose `message` is a lower-case phrase with no full stop.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            hint: None,
            resource: None,
            path: None,
            conflicts: Vec::new(),
            source: None,
        }))
    }

    /// "cannot `action` `path`", caused by `cause`.
    pub fn io(action: &str, path: impl AsRef<Path>, cause: impl Into<io::Error>) -> Self {
        let path = path.as_ref();
        let mut cause: io::Error = cause.into();
        // nix gives 0 for a number that it has no name for, and that would read as "Success".
        if cause.raw_os_error() == Some(0) {
            cause = io::Error::other("an unknown error of the system");
        }
        Self::new(ErrorKind::Io, format!("cannot {action} {}", text::path(path)))
            .with_path(path)
            .with_source(cause)
    }

    /// An error of kind [`ErrorKind::Conflict`].
    pub fn conflict(conflicts: Vec<Conflict>) -> Self {
        let message = match conflicts.len() {
            1 => "1 conflict; nothing was written".to_owned(),
            count => format!("{count} conflicts; nothing was written"),
        };
        let mut error = Self::new(ErrorKind::Conflict, message);
        error.0.conflicts = conflicts;
        error
    }

    /// Says, in whole sentences, what to do next.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Names the resource concerned.
    pub fn with_resource(mut self, name: impl Into<String>) -> Self {
        self.0.resource = Some(name.into());
        self
    }

    /// Names the path concerned.
    pub fn with_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.path = Some(path.into());
        self
    }

    /// Records the cause.
    pub fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Puts `context` and a colon before the message.
    pub fn with_context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What to do next.
    pub fn hint(&self) -> &str {
        let Details { hint, kind, .. } = &*self.0;
        hint.as_deref().or_else(|| self.hint_from_cause()).unwrap_or(kind.default_hint())
    }

    fn hint_from_cause(&self) -> Option<&'static str> {
        if self.0.kind != ErrorKind::Io {
            return None;
        }
        let first: &(dyn std::error::Error + 'static) = self;
        let mut causes = std::iter::successors(Some(first), |error| error.source());
        causes.find_map(|cause| os_hint::hint_for(cause.downcast_ref()?))
    }

    /// The name of the resource concerned.
    pub fn resource(&self) -> Option<&str> {
        self.0.resource.as_deref()
    }

    /// The path concerned.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The conflicts, for [`ErrorKind::Conflict`].
    pub fn conflicts(&self) -> &[Conflict] {
        &self.0.conflicts
    }

    /// The message followed by its causes, on one line.
    pub fn describe(&self) -> String {
        let first: &dyn std::error::Error = self;
        let chain = std::iter::successors(Some(first), |error| error.source());
        chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }
}

/// Turns an operating system error into an [`Error`] that names a path.
pub trait IoContext<T> {
    /// On failure, "cannot `action` `path`".
    fn context(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn context(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_without_a_number_is_no_success() {
        let error = Error::io("write", "f", io::Error::from_raw_os_error(0));
        assert_eq!(error.describe(), "cannot write f: an unknown error of the system");
    }

    #[test]
    fn the_hint_fits_the_cause_unless_one_is_given() {
        let error = |number| Error::io("read", "f", io::Error::from_raw_os_error(number));
        assert!(error(libc::EMFILE).hint().contains("ulimit -n"));
        assert!(error(libc::EROFS).hint().contains("read-only"));
        assert!(error(libc::EDQUOT).hint().contains("Free some space"));
        assert!(error(libc::EDOM).hint().contains("retake doctor"));
        assert_eq!(error(libc::EMFILE).with_hint("Wait.").hint(), "Wait.");
    }
}
