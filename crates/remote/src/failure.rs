//! What a failed request means, and what the user can do about it.

use std::error::Error as _;

use retake_sandbox_core::{Error, ErrorKind, text};

use crate::Address;

pub(crate) const DAMAGE_HINT: &str = "`retake remote verify` names what is affected. \
    On a machine that has the plan, `retake plan push PLAN --rehash` sends the damaged content again.";

/// A failed request.
pub(crate) struct Failure {
    /// The HTTP status, if the service has answered.
    status: Option<u16>,
    /// The service's own word for it, such as `NoSuchBucket`.
    code: String,
    is_not_found: bool,
    /// The first cause, in its own words.
    cause: String,
}

/// What stands in `text` between `start` and the next `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}

impl Failure {
    /// The client keeps a response's status and body only as text.
    pub(crate) fn of(error: &object_store::Error) -> Self {
        let whole = error.to_string();
        let first_cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let status = between(&whole, "status code: ", " ").and_then(|it| it.parse().ok());
        let cause = match (between(&whole, "<Message>", "<"), status) {
            (Some(message), _) => message.trim_end_matches('.').to_owned(),
            (None, Some(status)) => format!("the server answers with status {status}"),
            (None, None) => first_cause.map_or(whole.clone(), ToString::to_string),
        };
        Self {
            status,
            code: between(&whole, "<Code>", "<").unwrap_or_default().to_owned(),
            is_not_found: matches!(error, object_store::Error::NotFound { .. }),
            cause: text::escape(cause),
        }
    }

    /// Whether the remote is there, and lacks the file.
    pub(crate) fn is_missing_file(&self) -> bool {
        self.is_not_found && self.code != "NoSuchBucket"
    }

    /// Whether the same request to a server may work a moment later.
    pub(crate) fn may_pass(&self) -> bool {
        match self.status {
            Some(status) => {
                matches!(status, 408 | 429 | 500..)
                    || matches!(self.code.as_str(), "RequestTimeout" | "IncompleteBody")
            }
            None => !["certificate", "redirect"].iter().any(|word| self.cause.contains(word)),
        }
    }

    pub(crate) fn cause(&self) -> &str {
        &self.cause
    }

    /// `action` is such as "write to".
    pub(crate) fn into_error(self, action: &str, address: &Address) -> Error {
        let failed = |kind| Error::new(kind, format!("cannot {action} {address}"));
        let Address::S3 { bucket, .. } = address else {
            let is_denied = self.cause.contains("Permission denied");
            return failed(if is_denied { ErrorKind::Denied } else { ErrorKind::Io })
                .with_source(self.cause)
                .with_hint(
                    "Check that it is mounted, that it has room, and that you may write there.",
                );
        };
        let (kind, hint) = match (self.code.as_str(), self.status) {
            ("NoSuchBucket", _) => {
                return Error::new(ErrorKind::NotFound, format!("there is no bucket `{bucket}`"))
                    .with_hint("Create it, or check its name and AWS_ENDPOINT_URL.");
            }
            (
                "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken",
                _,
            ) => (
                ErrorKind::Denied,
                "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.",
            ),
            ("RequestTimeTooSkewed", _) => (ErrorKind::Denied, "Set this machine's clock."),
            (_, Some(401 | 403)) => (
                ErrorKind::Denied,
                "The login must be allowed to list and get there, and for a push to put and delete.",
            ),
            _ if self.may_pass() => (
                ErrorKind::Unavailable,
                "Check AWS_ENDPOINT_URL and the network, and run it again. It goes on where it stopped.",
            ),
            _ => (ErrorKind::Io, "Check AWS_ENDPOINT_URL and AWS_REGION."),
        };
        failed(kind).with_source(self.cause).with_hint(hint)
    }
}

/// `problem` is such as "the file X is missing".
pub(crate) fn damaged(address: &Address, problem: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Damaged, format!("{address} is damaged: {}", problem.as_ref()))
        .with_hint(DAMAGE_HINT)
}
