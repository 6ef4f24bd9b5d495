//! A remote's keys. Each is a random secret, in a file that the password opens.
//!
//! There is usually one. Machines that start on an empty remote at the same moment each make one,
//! so every sealed file names its key.

use std::fmt;

use argon2::{Algorithm, Argon2, Params, Version};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Address,
    seal::{Seal, random_bytes},
};

pub(crate) const FOLDER: &str = "keys";
const FORMAT_VERSION: u32 = 1;
/// The second recommendation of RFC 9106.
const COST: Cost = Cost { kibibytes: 64 << 10, passes: 3, lanes: 4 };
/// A key file is read before anything can vouch for it, so it may ask for no more than this.
const HIGHEST_COST: Cost = Cost { kibibytes: 1 << 20, passes: 16, lanes: 64 };

/// What the user has said about a remote's encryption.
#[derive(Clone, Default)]
pub enum Encryption {
    /// Nothing. That is enough only to read a plain remote.
    #[default]
    Unstated,
    /// It is encrypted with this password.
    Password(Vec<u8>),
    /// It is not encrypted.
    Off,
}

impl fmt::Debug for Encryption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unstated => "Unstated",
            Self::Password(_) => "Password(..)",
            Self::Off => "Off",
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub(crate) id: u64,
    /// Absent on a plain remote.
    pub(crate) secret: Option<[u8; 32]>,
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    format: u32,
    /// Null on a plain remote.
    #[serde(deserialize_with = "Option::deserialize")]
    encryption: Option<LockedSecret>,
}

#[derive(Serialize, Deserialize)]
struct LockedSecret {
    argon2id: Cost,
    salt: [u8; 16],
    sealed: Vec<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cost {
    kibibytes: u32,
    passes: u32,
    lanes: u32,
}

impl Cost {
    fn is_bearable(self) -> bool {
        self.kibibytes <= HIGHEST_COST.kibibytes
            && self.passes <= HIGHEST_COST.passes
            && self.lanes <= HIGHEST_COST.lanes
    }

    /// The seal that a password gives to the key file at `path`.
    fn seal(self, password: &[u8], salt: &[u8], path: &str) -> Result<Seal> {
        let mut derived = [0; 32];
        Params::new(self.kibibytes, self.passes, self.lanes, None)
            .map(|params| Argon2::new(Algorithm::Argon2id, Version::V0x13, params))
            .and_then(|argon2| argon2.hash_password_into(password, salt, &mut derived))
            .map_err(|cause| {
                Error::new(ErrorKind::Io, format!("cannot make a key from the password: {cause}"))
            })?;
        Seal::new(Some(&derived), salt, path)
    }
}

pub(crate) fn path_of(id: u64) -> String {
    format!("{FOLDER}/{id:016x}")
}

/// The id of the key whose file has this name.
pub(crate) fn id_in(name: &str) -> Option<u64> {
    u64::from_str_radix(name, 16).ok().filter(|id| format!("{id:016x}") == name)
}

impl Key {
    /// A new key, and its file.
    pub(crate) fn generate(encryption: &Encryption) -> Result<(Self, Vec<u8>)> {
        let mut key = Self { id: u64::from_be_bytes(random_bytes()?), secret: None };
        let mut file = KeyFile { format: FORMAT_VERSION, encryption: None };
        if let Encryption::Password(password) = encryption {
            let secret = key.secret.insert(random_bytes()?);
            let salt = random_bytes()?;
            let mut sealed = Vec::new();
            COST.seal(password, &salt, &path_of(key.id))?.append(&mut sealed, secret)?;
            file.encryption = Some(LockedSecret { argon2id: COST, salt, sealed });
        }
        Ok((key, serde_json::to_vec(&file).context("write", path_of(key.id))?))
    }

    /// Reads a key's file.
    pub(crate) fn unlock(
        address: &Address,
        id: u64,
        file: &[u8],
        encryption: &Encryption,
    ) -> Result<Self> {
        let file = parse(address, id, file)?;
        let denied = |message, hint| Err(Error::new(ErrorKind::Denied, message).with_hint(hint));
        match (file.encryption, encryption) {
            (None, Encryption::Off | Encryption::Unstated) => Ok(Self { id, secret: None }),
            // Whoever can write to the remote must not be able to switch encryption off.
            (None, Encryption::Password(_)) => denied(
                format!("{address} is not encrypted, although a password was given"),
                "If it was set up that way, pass `--no-encryption`.",
            ),
            (Some(_), Encryption::Off) => denied(
                format!("{address} is encrypted"),
                "Give its password, and leave encryption on.",
            ),
            (Some(_), Encryption::Unstated) => denied(
                format!("{address} is encrypted, and no password was given"),
                "Set RETAKE_REMOTE_PASSWORD, or pass `--key-file PATH`.",
            ),
            (Some(LockedSecret { argon2id, salt, sealed }), Encryption::Password(password)) => {
                let opened = argon2id.seal(password, &salt, &path_of(id))?.open(0, &sealed);
                match opened.and_then(|secret| secret.try_into().ok()) {
                    Some(secret) => Ok(Self { id, secret: Some(secret) }),
                    None => denied(
                        format!("the password for {address} is wrong"),
                        "Give the one of the first push, in RETAKE_REMOTE_PASSWORD or by `--key-file`.",
                    ),
                }
            }
        }
    }
}

fn parse(address: &Address, id: u64, file: &[u8]) -> Result<KeyFile> {
    let value: serde_json::Value = serde_json::from_slice(file).unwrap_or_default();
    if let Some(found) = value["format"].as_u64().filter(|found| *found > FORMAT_VERSION.into()) {
        let message = format!(
            "{address} has format version {found}, and this retake reads up to version {FORMAT_VERSION}"
        );
        return Err(Error::new(ErrorKind::NewerFormat, message).with_hint("Upgrade retake."));
    }
    let is_bearable = |file: &KeyFile| file.encryption.iter().all(|it| it.argon2id.is_bearable());
    let file = KeyFile::deserialize(value).ok().filter(is_bearable);
    file.ok_or_else(|| lost(address, &format!("{} is malformed", path_of(id))))
}

/// The error for a key that cannot be had.
pub(crate) fn lost(address: &Address, problem: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("{address} is damaged: {problem}")).with_hint(
        "Nothing there can be read without its key. Restore the folder `keys` from a backup \
         or from the bucket's older versions, or push to a new prefix.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(file: &str) -> ErrorKind {
        let address = Address::Directory("/remote".into());
        let password = Encryption::Password(b"password".into());
        Key::unlock(&address, 1, file.as_bytes(), &password).err().unwrap().kind()
    }

    #[test]
    fn a_key_file_is_checked_before_it_is_used() {
        assert_eq!(refusal("{\"format\": 2}"), ErrorKind::NewerFormat);
        assert_eq!(refusal("{\"format\": 1}"), ErrorKind::Damaged);
        assert_eq!(refusal("{\"format\": 1, \"encryption\": null}"), ErrorKind::Denied);
        assert_eq!(refusal("<html>"), ErrorKind::Damaged);

        let argon2id = Cost { kibibytes: u32::MAX, ..COST };
        let encryption = Some(LockedSecret { argon2id, salt: [0; 16], sealed: Vec::new() });
        let greedy = serde_json::to_string(&KeyFile { format: 1, encryption }).unwrap();
        assert_eq!(refusal(&greedy), ErrorKind::Damaged);
    }

    #[test]
    fn a_password_is_never_shown() {
        let all = [Encryption::Unstated, Encryption::Password("sesame".into()), Encryption::Off];
        assert_eq!(format!("{all:?}"), "[Unstated, Password(..), Off]");
    }
}
