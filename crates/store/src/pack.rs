//! Pack files, which hold the objects' bytes.
//!
//! A record is the object's id, its length and its stored length (little-endian `u32`s),
//! and then the stored bytes. Between records there may be reflinked files, whose chunks
//! only the index knows. One writer at a time, holding the file's lock, appends to a
//! pack. A commit ends with a [`seal`], by which it is found again if the index loses it. Other
//! bytes past the size in the index were never committed, and the next writer cuts them off.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Error, IoContext, Result};
use zstd::bulk::{Compressor, Decompressor};

use crate::{
    fault,
    index::{Addition, Index, PackId, PackSize, Place},
    lock,
    object::hash,
    random, sync_directory,
};

/// A pack that has reached this size is not appended to again.
const FULL_PACK_BYTES: u64 = 256 << 20;
const WRITE_BUFFER_BYTES: usize = 1 << 20;
/// A reflink must start on a block boundary, and no filesystem has larger blocks.
pub(super) const CLONE_ALIGNMENT: u64 = 128 << 10;
const MAX_OPEN_PACKS: usize = 64;
const COMPRESSION_LEVEL: i32 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The compressed form of `bytes`, if that is smaller.
pub(super) fn compress(bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let compressed = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(COMPRESSION_LEVEL)?;
        compressor.compress(bytes)
    })?;
    Ok((compressed.len() < bytes.len()).then_some(compressed))
}

/// The object whose `stored` bytes were at `place`, unless they do not decompress.
pub(super) fn unpack(stored: Vec<u8>, place: Place) -> Option<Vec<u8>> {
    if place.stored_length == place.length {
        return Some(stored);
    }
    decompress(&stored, place.length)
}

pub(super) fn decompress(stored: &[u8], length: u32) -> Option<Vec<u8>> {
    DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(stored, length as usize)).ok()
}

/// The id of the empty record that ends a commit at offset `end` of `pack`. Since it depends on the
/// place, a user's file that holds a pack cannot pass for commits.
pub(super) fn seal(pack: PackId, end: u64) -> ContentId {
    hash(&[&b"retake seal"[..], &pack.to_le_bytes(), &end.to_le_bytes()].concat())
}

/// The directory of packs.
pub(super) struct Packs {
    pub(super) directory: PathBuf,
    open: Mutex<HashMap<PackId, Arc<File>>>,
}

impl Packs {
    pub(super) fn new(directory: PathBuf) -> Self {
        Self { directory, open: Mutex::default() }
    }

    pub(super) fn path(&self, pack: PackId) -> PathBuf {
        self.directory.join(format!("{pack:08x}.pack"))
    }

    /// The stored bytes at `place`.
    pub(super) fn read(&self, place: Place) -> io::Result<Vec<u8>> {
        let mut stored = vec![0; place.stored_length as usize];
        self.file(place.pack)?.read_exact_at(&mut stored, place.offset).map(|()| stored)
    }

    /// A pack that was deleted must not live on in this process alone.
    pub(super) fn close_all(&self) {
        lock(&self.open).clear();
    }

    fn file(&self, pack: PackId) -> io::Result<Arc<File>> {
        let mut open = lock(&self.open);
        if let Some(file) = open.get(&pack) {
            return Ok(Arc::clone(file));
        }
        if open.len() >= MAX_OPEN_PACKS {
            open.clear();
        }
        let file = Arc::new(File::open(self.path(pack))?);
        open.insert(pack, Arc::clone(&file));
        Ok(file)
    }

    /// Whether `file` can be reflinked into a pack.
    pub(super) fn can_clone(&self, file: &File) -> bool {
        os::fs::unnamed_file(&self.directory)
            .and_then(|trial| os::data::clone_at(file, &trial, 0))
            .is_ok()
    }

    /// The packs that are missing or shorter than the index says, with their real sizes.
    pub(super) fn truncated(&self, index: &Index) -> Result<Vec<PackSize>> {
        self.close_all();
        let mut truncated = Vec::new();
        for PackSize { id: pack, size: committed } in index.packs()? {
            let size = self.size_on_disk(pack)?;
            // One that has left the index meanwhile was compacted.
            if size < committed && index.pack_size(pack)?.is_some() {
                truncated.push(PackSize { id: pack, size });
            }
        }
        Ok(truncated)
    }

    pub(super) fn size_on_disk(&self, pack: PackId) -> Result<u64> {
        match fs::metadata(self.path(pack)) {
            Ok(metadata) => Ok(metadata.len()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            Err(error) => Err(Error::io("read", self.path(pack), error)),
        }
    }

    /// Takes a pack that has room and no writer, and is not `avoided`, or starts one.
    pub(super) fn appender(&self, index: &Index, avoided: &[PackId]) -> Result<Appender> {
        loop {
            for PackSize { id: pack, size } in index.packs()? {
                if size < FULL_PACK_BYTES
                    && !avoided.contains(&pack)
                    && self.size_on_disk(pack)? >= size
                    && let Some(appender) = self.try_append(index, pack)?
                {
                    return Ok(appender);
                }
            }
            // A random name keeps a rebuilt index from claiming an old pack's file.
            let pack = random()? as PackId;
            if !self.path(pack).exists() {
                index.add_pack(pack)?;
            }
        }
    }

    /// Opens a pack for writing, unless someone else has.
    pub(super) fn try_lock(&self, pack: PackId) -> Result<Option<File>> {
        let path = self.path(pack);
        let mut options = File::options();
        let options = options.read(true).write(true).create(true).truncate(false).mode(0o600);
        let file = options.open(&path).context("open", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", &path, error)),
        }
    }

    fn try_append(&self, index: &Index, pack: PackId) -> Result<Option<Appender>> {
        let path = self.path(pack);
        let Some(file) = self.try_lock(pack)? else { return Ok(None) };
        let Some(committed) = index.pack_size(pack)? else { return Ok(None) };
        let size = self.size_on_disk(pack)?;
        if size < committed || committed >= FULL_PACK_BYTES {
            return Ok(None);
        }
        if size > committed {
            file.set_len(committed).context("truncate", &path)?;
        }
        if committed == 0 {
            sync_directory(&self.directory)?;
        }
        Ok(Some(Appender {
            pack,
            path,
            file,
            committed: Some(committed),
            written: committed,
            buffer: Vec::new(),
            objects: Vec::new(),
            has_clone: false,
        }))
    }
}

/// The right to append to one pack.
pub(super) struct Appender {
    pack: PackId,
    path: PathBuf,
    file: File,
    /// The size to go back to, while the index is known to have nothing past it.
    committed: Option<u64>,
    written: u64,
    buffer: Vec<u8>,
    objects: Vec<(ContentId, Place)>,
    has_clone: bool,
}

impl Appender {
    fn end(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    fn append_header(&mut self, id: ContentId, length: u32, stored_length: u32) {
        self.buffer.extend_from_slice(&id.0);
        self.buffer.extend_from_slice(&length.to_le_bytes());
        self.buffer.extend_from_slice(&stored_length.to_le_bytes());
    }

    pub(super) fn append(&mut self, id: ContentId, length: u32, stored: &[u8]) -> Result<()> {
        let stored_length = stored.len() as u32;
        self.append_header(id, length, stored_length);
        let offset = self.end();
        self.buffer.extend_from_slice(stored);
        self.objects.push((id, Place { pack: self.pack, offset, stored_length, length }));
        if self.buffer.len() >= WRITE_BUFFER_BYTES {
            let start = self.written;
            self.flush()?;
            os::data::start_writeback(&self.file, start, self.written - start);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        fault::point("write a pack")?;
        self.file.write_all_at(&self.buffer, self.written).context("write", &self.path)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    /// Reflinks `file` onto the end of the pack, and returns where it starts. Nothing may
    /// have been appended before.
    pub(super) fn append_clone(&mut self, file: &File) -> Result<u64> {
        let start = self.written.next_multiple_of(CLONE_ALIGNMENT);
        os::data::clone_at(file, &self.file, start).context("reflink a file into", &self.path)?;
        self.has_clone = true;
        Ok(start)
    }

    /// Takes these chunks, in order, of the clone at `start`, and frees the rest of it.
    pub(super) fn keep_of_clone(
        &mut self,
        start: u64,
        chunks: &[(ContentId, Range<u64>)],
    ) -> Result<()> {
        let mut free = start;
        for (id, range) in chunks {
            let offset = start + range.start;
            let length = (range.end - range.start) as u32;
            // Freeing part of a block would copy it.
            let from = free.next_multiple_of(CLONE_ALIGNMENT);
            let to = offset - offset % CLONE_ALIGNMENT;
            if from < to {
                os::data::punch_hole(&self.file, from, to - from).context("write", &self.path)?;
            }
            self.objects
                .push((*id, Place { pack: self.pack, offset, stored_length: length, length }));
            free = start + range.end;
            self.written = free;
        }
        self.file.set_len(self.written).context("truncate", &self.path)
    }

    pub(super) fn is_full(&self) -> bool {
        self.written >= FULL_PACK_BYTES
    }

    /// Makes the records durable, and only then lets the index point to them.
    pub(super) fn commit(mut self, index: &Index) -> Result<()> {
        // The chunks of a clone have no headers, so nothing could find them again.
        let is_sealed = !self.has_clone;
        if is_sealed {
            self.append_header(seal(self.pack, self.end()), 0, 0);
        }
        self.flush()?;
        self.file.sync_data().context("sync", &self.path)?;
        let former_size = self.committed.take();
        let objects = std::mem::take(&mut self.objects);
        let seals = u32::from(is_sealed);
        let outcome =
            index.commit(Addition { pack: self.pack, size: self.written, objects, seals });
        if outcome.is_err() && index.pack_size(self.pack).is_ok_and(|size| size == former_size) {
            self.committed = former_size;
        }
        outcome
    }
}

impl Drop for Appender {
    /// Gives the room back at once, since lack of it is the likeliest reason to get here.
    fn drop(&mut self) {
        // If this fails, the next writer or collection does it, and reports why it cannot.
        if let Some(size) = self.committed {
            self.file.set_len(size).ok();
        }
        // A child that another thread is just starting would go on holding the lock.
        self.file.unlock().ok();
    }
}
