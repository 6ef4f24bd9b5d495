//! An open remote: its keys, and reading and writing sealed files.

use std::sync::{Arc, Mutex};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Result};
use retake_store::{Store, lock};

use crate::{
    Address,
    bucket::Bucket,
    keys::{self, Encryption, Key},
    seal::{Seal, random_bytes},
};

/// A sealed file starts with the id of its key, and a salt.
pub(crate) const HEADER_BYTES: usize = 24;
const KEY_ID_BYTES: usize = 8;
/// The most that a manifest or a claim may unpack to.
const MAX_DOCUMENT_BYTES: u64 = 512 << 20;

/// What a remote is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// It must exist.
    Existing,
    /// It is set up if it is empty.
    Push,
}

/// An open remote. Threads may share it.
pub struct Connection {
    pub(crate) bucket: Bucket,
    encryption: Encryption,
    /// The one that new files are sealed with.
    key: Key,
    /// Those that files have named so far.
    other_keys: Mutex<Vec<Key>>,
}

/// A small file, as it was found.
pub(crate) enum Document {
    Sound(Vec<u8>),
    Missing,
    Damaged,
}

impl Connection {
    /// Opens the remote at `address`, for transfers from and to `store`.
    pub fn open(
        store: Arc<Store>,
        address: &Address,
        encryption: &Encryption,
        access: Access,
    ) -> Result<Self> {
        require_choice(encryption, access)?;
        let bucket = Bucket::open(store, address, access == Access::Push)?;
        let key = match first_key(&bucket)? {
            Some(id) => read_key(&bucket, id, encryption)?,
            None if access == Access::Push => set_up(&bucket, encryption)?,
            None => {
                let message = format!("nothing has been pushed to {address}");
                return Err(Error::new(ErrorKind::NotFound, message)
                    .with_hint("Check the remote's path. `retake plan push` sets a remote up."));
            }
        };
        Ok(Self { bucket, encryption: encryption.clone(), key, other_keys: Mutex::default() })
    }

    /// Where it is.
    pub fn address(&self) -> &Address {
        &self.bucket.address
    }

    pub(crate) fn store(&self) -> &Store {
        &self.bucket.store
    }

    /// The header of a new file at `path`, and the seal for the rest.
    pub(crate) fn begin_file(&self, path: &str) -> Result<(Vec<u8>, Seal)> {
        let salt: [u8; HEADER_BYTES - KEY_ID_BYTES] = random_bytes()?;
        let header = [&self.key.id.to_be_bytes()[..], &salt].concat();
        Ok((header, Seal::new(self.key.secret.as_ref(), &salt, path)?))
    }

    /// The seal of the file at `path`, which begins with `start`. `None` if that names no key.
    pub(crate) fn seal_of(&self, path: &str, start: &[u8]) -> Result<Option<Seal>> {
        let header = start.get(..HEADER_BYTES).and_then(<[u8]>::split_first_chunk);
        let Some((id, salt)) = header else { return Ok(None) };
        let key = self.find_key(u64::from_be_bytes(*id))?;
        key.map(|key| Seal::new(key.secret.as_ref(), salt, path)).transpose()
    }

    fn find_key(&self, id: u64) -> Result<Option<Key>> {
        if id == self.key.id {
            return Ok(Some(self.key));
        }
        // Opening a key takes much memory, so threads take turns.
        let mut keys = lock(&self.other_keys);
        if let Some(key) = keys.iter().find(|key| key.id == id) {
            return Ok(Some(*key));
        }
        let Some(file) = self.bucket.read(&keys::path_of(id))? else { return Ok(None) };
        let key = Key::unlock(self.address(), id, &file, &self.encryption)?;
        keys.push(key);
        Ok(Some(key))
    }

    /// Writes a small file, compressed and sealed. Returns its size.
    pub(crate) fn write_document(&self, path: &str, bytes: &[u8]) -> Result<u64> {
        let (mut file, seal) = self.begin_file(path)?;
        seal.append(&mut file, &zstd::bulk::compress(bytes, 0).context("compress", path)?)?;
        let size = file.len() as u64;
        self.bucket.write(path, file).map(|()| size)
    }

    pub(crate) fn read_document(&self, path: &str) -> Result<Document> {
        let Some(file) = self.bucket.read(path)? else { return Ok(Document::Missing) };
        let seal = self.seal_of(path, &file)?;
        let compressed = seal.and_then(|seal| seal.open(HEADER_BYTES, &file[HEADER_BYTES..]));
        Ok(compressed.and_then(decompress).map_or(Document::Damaged, Document::Sound))
    }
}

fn decompress(compressed: Vec<u8>) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(&compressed).ok()??;
    zstd::bulk::decompress(&compressed, size.min(MAX_DOCUMENT_BYTES) as usize).ok()
}

fn require_choice(encryption: &Encryption, access: Access) -> Result<()> {
    let message = match encryption {
        Encryption::Unstated if access == Access::Push => {
            "a push is encrypted, and there is no password"
        }
        Encryption::Password(password) if password.is_empty() => "the password is empty",
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::InvalidInput, message).with_hint(
        "Set RETAKE_REMOTE_PASSWORD, or pass `--key-file PATH`. \
         To do without encryption, pass `--no-encryption`.",
    ))
}

fn key_ids(bucket: &Bucket) -> Result<Vec<u64>> {
    Ok(bucket.list(keys::FOLDER)?.iter().filter_map(|file| keys::id_in(&file.name)).collect())
}

/// `None` if the remote is not set up.
fn first_key(bucket: &Bucket) -> Result<Option<u64>> {
    if let Some(id) = key_ids(bucket)?.first() {
        return Ok(Some(*id));
    }
    if bucket.list(crate::manifest::FOLDER)?.is_empty() {
        return Ok(None);
    }
    // Another machine may have set it up just now.
    let id = key_ids(bucket)?.first().copied();
    id.map(Some).ok_or_else(|| keys::lost(&bucket.address, "it has plans, and no key"))
}

fn read_key(bucket: &Bucket, id: u64, encryption: &Encryption) -> Result<Key> {
    let path = keys::path_of(id);
    match bucket.read(&path)? {
        Some(file) => Key::unlock(&bucket.address, id, &file, encryption),
        None => Err(keys::lost(&bucket.address, &format!("{path} is missing"))),
    }
}

/// Of two machines that do this at once with different passwords, at least one sees the other's key,
/// and withdraws.
fn set_up(bucket: &Bucket, encryption: &Encryption) -> Result<Key> {
    let (key, file) = Key::generate(encryption)?;
    bucket.write(&keys::path_of(key.id), file)?;
    for other in key_ids(bucket)?.into_iter().filter(|id| *id != key.id) {
        match read_key(bucket, other, encryption) {
            Err(error) if error.kind() == ErrorKind::Denied => {
                bucket.remove(&keys::path_of(key.id))?;
                return Err(error);
            }
            opened => opened?,
        };
    }
    Ok(key)
}
