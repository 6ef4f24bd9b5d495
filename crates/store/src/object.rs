//! An object: some bytes, named by their hash.

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result};
use serde::Deserialize;

/// The id of an object with these bytes.
pub fn hash(bytes: &[u8]) -> ContentId {
    ContentId(blake3::hash(bytes).into())
}

/// Reads the bytes of the object `id` as a value.
pub fn decode<'a, T: Deserialize<'a>>(id: ContentId, bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| damaged(id, "is malformed").with_source(cause))
}

/// The bytes that `value` is stored as.
pub fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(cannot_encode)
}

/// Appends the bytes that `value` is stored as.
pub fn encode_onto(bytes: &mut Vec<u8>, value: &impl serde::Serialize) -> Result<()> {
    postcard::to_io(value, bytes).map(drop).map_err(cannot_encode)
}

fn cannot_encode(cause: postcard::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot encode an object").with_source(cause)
}

/// The error for an object that cannot be used. `problem` ends the sentence.
pub fn damaged(id: ContentId, problem: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("stored object {:.16} {problem}", id.to_string()))
}
