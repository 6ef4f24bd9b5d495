//! Making errors.

use retake::{Error, ErrorKind};

/// The error for an argument or a setting that is wrong in itself.
pub fn invalid_input(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message).with_hint(hint)
}
