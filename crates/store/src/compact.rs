//! Freeing the room of objects that have left the index. Others go on using the store meanwhile.
//!
//! A pack that is small or mostly waste has its objects moved to another. In any other, and in one
//! with a reflinked file, the waste is punched out, which copies nothing and keeps that file shared.

use std::{
    fs::{self, File},
    io::{self, ErrorKind as IoKind},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use retake_os as os;
use retake_sandbox_core::{ContentId, Error, ErrorKind, IoContext, Result};

use crate::{
    Store, entries_of, fault,
    index::{HEADER_BYTES, PackId, Place},
    memo::IsUsefulCache,
    pack::Appender,
};

const SMALL_PACK_BYTES: u64 = 32 << 20;
/// How long to wait for a writer to let go of a pack.
const PATIENCE: Duration = Duration::from_secs(60);

impl Store {
    /// Erases from disk all that the index does not point to. Only one process may do so at a time.
    ///
    /// Of the files that others keep under `cache`, it removes those that `is_useful_cache` denies.
    pub fn compact(&self, is_useful_cache: IsUsefulCache) -> Result<()> {
        self.stray_packs()?.iter().try_for_each(|path| remove(path))?;
        let mut wasteful = Vec::new();
        for pack in self.index.use_of_packs()? {
            if !pack.is_tidy || self.packs.size_on_disk(pack.id)? != pack.committed_size {
                wasteful.push(pack.id);
            }
        }
        for pack in &wasteful {
            self.compact_pack(*pack, &wasteful)?;
        }
        self.packs.close_all();
        self.forget_dead_caches(is_useful_cache)?;
        self.index.shrink()
    }

    /// The files among the packs that the index does not know.
    fn stray_packs(&self) -> Result<Vec<PathBuf>> {
        // A writer registers a pack before it makes the file, so this order takes no new one.
        let mut files = entries_of(&self.packs.directory)?;
        let known: Vec<_> =
            self.index.packs()?.into_iter().map(|pack| self.packs.path(pack.id)).collect();
        files.retain(|path| path.extension() == Some("pack".as_ref()) && !known.contains(path));
        Ok(files)
    }

    /// The bytes of packs that no commit has reached: what killed writers left, and living
    /// ones are writing.
    pub fn uncommitted_bytes(&self) -> Result<u64> {
        let strays = self.stray_packs()?;
        let mut bytes = strays.iter().flat_map(fs::metadata).map(|found| found.len()).sum();
        for pack in self.index.packs()? {
            bytes += self.packs.size_on_disk(pack.id)?.saturating_sub(pack.size);
        }
        Ok(bytes)
    }

    fn compact_pack(&self, pack: PackId, wasteful: &[PackId]) -> Result<()> {
        let file = self.await_pack(pack)?;
        let path = self.packs.path(pack);
        let size = self.index.pack_size(pack)?.unwrap_or(0);
        let objects = self.index.objects_in(pack)?;
        let on_disk = self.packs.size_on_disk(pack)?;
        if on_disk > size {
            file.set_len(size).context("truncate", &path)?;
        }
        let live: u64 = objects.iter().map(|(_, place)| u64::from(place.stored_length)).sum();
        if on_disk >= size && !objects.is_empty() {
            if self.index.is_tidy(pack)? {
                return Ok(());
            }
            let should_move = (size < SMALL_PACK_BYTES || live < size / 2)
                && !has_clone(&file, &objects).context("read", &path)?;
            if !(should_move && has_room(&file, live).context("read", &path)?) {
                fault::point("punch the waste out of a pack")?;
                match punch_waste(&file, size, &objects) {
                    Err(error) if error.kind() == IoKind::Unsupported => {}
                    Err(error) => return Err(Error::io("write", &path, error)),
                    Ok(()) => return self.index.set_tidy(pack),
                }
            }
        }
        self.move_objects(&objects, wasteful)?;
        self.index.remove_pack(pack)?;
        remove(&path)
    }

    fn await_pack(&self, pack: PackId) -> Result<File> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match self.packs.try_lock(pack)? {
                Some(file) => return Ok(file),
                None => thread::sleep(Duration::from_millis(5)),
            }
        }
        Err(Error::new(ErrorKind::Busy, "another retake keeps writing to a pack that has waste"))
    }

    fn move_objects(&self, objects: &[(ContentId, Place)], wasteful: &[PackId]) -> Result<()> {
        let mut target: Option<Appender> = None;
        for (id, place) in objects {
            let stored = self.get_stored(*id, *place)?;
            let appender = match &mut target {
                Some(appender) => appender,
                none => none.insert(self.packs.appender(&self.index, wasteful)?),
            };
            appender.append(*id, place.length, &stored)?;
            if let Some(full) = target.take_if(|appender| appender.is_full()) {
                full.commit(&self.index)?;
            }
        }
        match target {
            Some(appender) => appender.commit(&self.index),
            None => Ok(()),
        }
    }
}

/// Whether a record's header stands before the object. A chunk of a reflinked file has none.
fn has_header(file: &File, id: &ContentId, place: &Place) -> io::Result<bool> {
    let Some(start) = place.offset.checked_sub(HEADER_BYTES.into()) else { return Ok(false) };
    let mut found = [0; 32];
    file.read_exact_at(&mut found, start).map(|()| found == id.0)
}

fn has_clone(file: &File, objects: &[(ContentId, Place)]) -> io::Result<bool> {
    for (id, place) in objects.iter().filter(|(_, place)| place.stored_length == place.length) {
        if !has_header(file, id, place)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Zeroes and frees all but `objects`, which are in order.
fn punch_waste(file: &File, size: u64, objects: &[(ContentId, Place)]) -> io::Result<()> {
    let mut free = 0;
    for (id, place) in objects {
        let header = place.offset.saturating_sub(HEADER_BYTES.into());
        if free < place.offset && free != header {
            let end =
                if free < header && has_header(file, id, place)? { header } else { place.offset };
            os::data::punch_hole(file, free, end - free)?;
        }
        free = free.max(place.offset + u64::from(place.stored_length));
    }
    if free < size {
        os::data::punch_hole(file, free, size - free)?;
    }
    file.sync_all()
}

fn remove(path: &Path) -> Result<()> {
    fault::point("remove a pack")?;
    fs::remove_file(path).context("remove", path)
}

/// Whether the filesystem of `file` has room for `bytes`, and as much again.
fn has_room(file: &File, bytes: u64) -> io::Result<bool> {
    Ok(os::fs::free_bytes(file)? / 2 > bytes)
}
