//! Ending a case early.

use std::{error::Error, fmt::Debug};

use retake::ErrorKind;

/// Why a case ends without passing.
pub(crate) enum Stop {
    NotApplicable(&'static str),
    Failed(String),
}

pub(crate) type Checked<T = ()> = Result<T, Stop>;

impl From<retake::Error> for Stop {
    fn from(error: retake::Error) -> Self {
        Self::Failed(error.describe())
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(format!("the kit cannot use its directory: {error}"))
    }
}

impl From<Box<dyn Error + Send + Sync>> for Stop {
    fn from(error: Box<dyn Error + Send + Sync>) -> Self {
        Self::Failed(format!("a method of the subject failed: {error}"))
    }
}

/// Ends the case as not applying, for the reason `otherwise`, unless `condition` holds.
pub(crate) fn applies_if(condition: bool, otherwise: &'static str) -> Checked {
    if condition { Ok(()) } else { Err(Stop::NotApplicable(otherwise)) }
}

/// Fails the case, with the message `otherwise`, unless `condition` holds.
pub(crate) fn expect(condition: bool, otherwise: &str) -> Checked {
    if condition { Ok(()) } else { Err(Stop::Failed(otherwise.to_owned())) }
}

pub(crate) fn expect_equal<T: Debug + PartialEq>(what: &str, found: T, expected: T) -> Checked {
    expect(found == expected, &format!("{what} is {found:?}, and should be {expected:?}"))
}

/// Fails the case unless `result`, of the operation `what`, is an error of this kind.
pub(crate) fn expect_error<T>(
    what: &str,
    result: retake::Result<T>,
    kind: ErrorKind,
) -> Checked<retake::Error> {
    let happened = match result {
        Err(error) if error.kind() == kind => return Ok(error),
        Err(error) => format!("failed as {:?} ({})", error.kind(), error.describe()),
        Ok(_) => "succeeded".to_owned(),
    };
    Err(Stop::Failed(format!("{what} {happened}, and should fail as {kind:?}")))
}
