//! Encrypting the parts of one file, or on a plain remote giving them checksums.

use retake_sandbox_core::{Error, ErrorKind, Result};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};

/// What a part gains by being sealed.
pub(crate) const TAG_BYTES: usize = 16;

/// Seals and opens the parts of one file. A part opens only in that file, at its own offset.
pub(crate) enum Seal {
    Encrypting(Box<LessSafeKey>),
    /// With the key of the checksums, which is no secret.
    Plain([u8; 32]),
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot get random numbers from the system: {cause}"))
    })?;
    Ok(bytes)
}

fn cannot_encrypt(_: ring::error::Unspecified) -> Error {
    Error::new(ErrorKind::Io, "cannot encrypt a file")
}

/// Each file has a key of its own, so an offset is never used twice with one key.
fn nonce(offset: usize) -> Nonce {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&(offset as u64).to_le_bytes());
    Nonce::assume_unique_for_key(nonce)
}

fn checksum(key: &[u8; 32], offset: usize, bytes: &[u8]) -> blake3::Hash {
    let offset = (offset as u64).to_le_bytes();
    blake3::Hasher::new_keyed(key).update(&offset).update(bytes).finalize()
}

impl Seal {
    /// The seal of the file at `path`. A plain remote has no `secret`.
    pub(crate) fn new(secret: Option<&[u8; 32]>, salt: &[u8], path: &str) -> Result<Self> {
        let mut hasher = blake3::Hasher::new_keyed(secret.unwrap_or(&[0; 32]));
        let key: [u8; 32] = hasher.update(salt).update(path.as_bytes()).finalize().into();
        if secret.is_none() {
            return Ok(Self::Plain(key));
        }
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).map_err(cannot_encrypt)?;
        Ok(Self::Encrypting(Box::new(LessSafeKey::new(key))))
    }

    /// Seals the part that `room` has, and puts the tag in its last [`TAG_BYTES`].
    pub(crate) fn close(&self, offset: usize, room: &mut [u8]) -> Result<()> {
        let (part, tag) = room.split_at_mut(room.len() - TAG_BYTES);
        match self {
            Self::Encrypting(key) => {
                let made = key.seal_in_place_separate_tag(nonce(offset), Aad::empty(), part);
                tag.copy_from_slice(made.map_err(cannot_encrypt)?.as_ref());
            }
            Self::Plain(key) => {
                tag.copy_from_slice(&checksum(key, offset, part).as_bytes()[..TAG_BYTES]);
            }
        }
        Ok(())
    }

    /// Adds `part` to the end of `file`, sealed.
    pub(crate) fn append(&self, file: &mut Vec<u8>, part: &[u8]) -> Result<()> {
        let offset = file.len();
        file.extend_from_slice(part);
        file.extend_from_slice(&[0; TAG_BYTES]);
        self.close(offset, &mut file[offset..])
    }

    /// The part that was sealed at `offset`, unless it has been changed.
    pub(crate) fn open(&self, offset: usize, sealed: &[u8]) -> Option<Vec<u8>> {
        let length = sealed.len().checked_sub(TAG_BYTES)?;
        let mut bytes = sealed.to_vec();
        let is_sound = match self {
            Self::Encrypting(key) => {
                key.open_in_place(nonce(offset), Aad::empty(), &mut bytes).is_ok()
            }
            Self::Plain(key) => {
                checksum(key, offset, &sealed[..length]).as_bytes()[..TAG_BYTES] == sealed[length..]
            }
        };
        bytes.truncate(length);
        is_sound.then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_opens_only_unchanged_and_in_its_own_place() {
        for secret in [Some(&[7; 32]), None] {
            let seal = Seal::new(secret, b"salt", "a").unwrap();
            let mut file = vec![0; 3];
            seal.append(&mut file, b"content").unwrap();
            let sealed = &file[3..];
            assert_eq!(sealed.starts_with(b"content"), secret.is_none());
            assert_eq!(seal.open(3, sealed).unwrap(), b"content");

            assert_eq!(seal.open(4, sealed), None);
            assert_eq!(seal.open(3, &sealed[..5]), None);
            assert_eq!(Seal::new(secret, b"salt", "b").unwrap().open(3, sealed), None);
            for position in 0..sealed.len() {
                let mut changed = sealed.to_vec();
                changed[position] ^= 1;
                assert_eq!(seal.open(3, &changed), None);
            }
        }
    }
}
