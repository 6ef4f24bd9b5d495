//! The messages that follow the startup packet: a tag, a length and a body.

use std::io::Read;

use super::failure::{Failure, RelayResult};

/// The server's limit for a message of the login.
const MAX_LOGIN_MESSAGE_SIZE: usize = 65_535;
/// The bytes of a length, which counts itself.
pub(super) const LENGTH_SIZE: usize = 4;
pub(super) const HEADER_SIZE: usize = 1 + LENGTH_SIZE;

pub(super) struct Message {
    pub(super) tag: u8,
    pub(super) body: Vec<u8>,
}

impl Message {
    pub(super) const ERROR: u8 = b'E';

    /// Reads one of the short messages with which a client logs in.
    pub(super) fn read(source: &mut impl Read) -> RelayResult<Self> {
        let mut header = [0; HEADER_SIZE];
        source.read_exact(&mut header)?;
        let [tag, length @ ..] = header;
        let size = body_size(length, MAX_LOGIN_MESSAGE_SIZE)
            .ok_or_else(|| Failure::malformed("a message of the login"))?;
        let mut body = vec![0; size];
        source.read_exact(&mut body)?;
        Ok(Self { tag, body })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        [&[self.tag][..], &length_of(&self.body), &self.body].concat()
    }
}

/// The length that goes before `body`.
pub(super) fn length_of(body: &[u8]) -> [u8; LENGTH_SIZE] {
    // The server refuses a message long before its length overflows.
    u32::try_from(body.len() + LENGTH_SIZE).unwrap_or(u32::MAX).to_be_bytes()
}

/// How many bytes follow `length`, if it is valid and they are at most `limit`.
pub(super) fn body_size(length: [u8; LENGTH_SIZE], limit: usize) -> Option<usize> {
    (u32::from_be_bytes(length) as usize).checked_sub(LENGTH_SIZE).filter(|size| *size <= limit)
}

/// The text before the first zero byte, and what follows that byte.
pub(super) fn split_text(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = memchr::memchr(0, bytes)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}
