//! Bringing the index up to date with the packs, after a loss of power has cost it some commits.

use std::{
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
};

use retake_sandbox_core::{ContentId, IoContext, Result};

use crate::{
    Store,
    index::{Addition, HEADER_BYTES, PackId, PackSize, Place},
    object::hash,
    pack::{self, seal},
};

impl Store {
    /// Enters in the index every sealed commit that it lacks. This must come before anything is
    /// read, cut off or collected.
    pub(crate) fn recover(&self) -> Result<()> {
        let mut longer = Vec::new();
        for PackSize { id, size } in self.index.packs()? {
            if self.packs.size_on_disk(id)? > size {
                longer.push(id);
            }
        }
        if longer.is_empty() {
            return Ok(());
        }
        // With this lock, whoever else has a pack is a writer, and has been through here before.
        let directory = &self.packs.directory;
        let turn = File::open(directory).context("open", directory)?;
        turn.lock().context("lock", directory)?;
        let recovered = longer.into_iter().try_for_each(|pack| self.recover_pack(pack));
        // A child that another thread is just starting would go on holding the lock.
        recovered.and(turn.unlock().context("unlock", directory))
    }

    fn recover_pack(&self, pack: PackId) -> Result<()> {
        let Some(file) = self.packs.try_lock(pack)? else { return Ok(()) };
        let path = self.packs.path(pack);
        if let Some(size) = self.index.pack_size(pack)? {
            let addition = sealed_commits(&file, pack, size).context("read", &path)?;
            if addition.seals > 0 {
                // Its writer may have been killed before the sync.
                file.sync_data().context("sync", &path)?;
                self.index.commit(addition)?;
            }
        }
        file.unlock().context("unlock", &path)
    }
}

/// The commits from offset `start` on, as far as they are whole.
fn sealed_commits(file: &File, pack: PackId, start: u64) -> io::Result<Addition> {
    let length = file.metadata()?.len();
    let mut addition = Addition { pack, size: start, objects: Vec::new(), seals: 0 };
    let mut unsealed = Vec::new();
    let mut offset = start;
    while let Some((id, place)) = record_at(file, pack, offset)? {
        let is_seal = id == seal(pack, offset) && (place.length, place.stored_length) == (0, 0);
        offset = place.offset + u64::from(place.stored_length);
        if offset > length || id.0 == [0; 32] {
            break;
        }
        if !is_seal {
            unsealed.push((id, place));
            continue;
        }
        // The disk may have written the seal and not all that comes before it.
        for (id, place) in &unsealed {
            let mut stored = vec![0; place.stored_length as usize];
            file.read_exact_at(&mut stored, place.offset)?;
            if pack::unpack(stored, *place).is_none_or(|bytes| hash(&bytes) != *id) {
                return Ok(addition);
            }
        }
        addition.objects.append(&mut unsealed);
        addition.size = offset;
        addition.seals += 1;
    }
    Ok(addition)
}

/// What the header at `offset` says, unless the pack ends before that does.
fn record_at(file: &File, pack: PackId, offset: u64) -> io::Result<Option<(ContentId, Place)>> {
    let mut header = [0; HEADER_BYTES as usize];
    match file.read_exact_at(&mut header, offset) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    Ok(Some(parse_header(header, pack, offset)))
}

/// What a `header` that stands at `offset` says.
pub(crate) fn parse_header(
    header: [u8; HEADER_BYTES as usize],
    pack: PackId,
    offset: u64,
) -> (ContentId, Place) {
    let [id @ .., a, b, c, d, e, f, g, h] = header;
    let place = Place {
        pack,
        offset: offset + u64::from(HEADER_BYTES),
        length: u32::from_le_bytes([a, b, c, d]),
        stored_length: u32::from_le_bytes([e, f, g, h]),
    };
    (ContentId(id), place)
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use retake_sandbox_core::ContentId;

    use crate::{Settings, Store, entries_of};

    fn commit(home: &Path, bytes: &[u8]) -> ContentId {
        let store = Store::open(home, Settings::default()).unwrap();
        let batch = store.batch().unwrap();
        let id = batch.put(bytes).unwrap();
        batch.commit().unwrap();
        id
    }

    /// Makes three commits, of which the index then loses the last two.
    fn lose_two_commits(home: &Path) -> [ContentId; 3] {
        let log = home.join("store/index.db-wal");
        let first = commit(home, b"first");
        let early_log = fs::read(&log).unwrap();
        let ids = [first, commit(home, b"second"), commit(home, b"third")];
        fs::write(&log, early_log).unwrap();
        ids
    }

    #[test]
    fn commits_that_the_index_has_lost_come_back() {
        let home = tempfile::tempdir().unwrap();
        let [_, second, third] = lose_two_commits(home.path());
        commit(home.path(), b"fourth");
        let store = Store::open(home.path(), Settings::default()).unwrap();
        assert_eq!(store.get(second).unwrap(), b"second");
        assert_eq!(store.get(third).unwrap(), b"third");
        assert!(store.index.use_of_packs().unwrap()[0].is_tidy);
    }

    #[test]
    fn a_commit_that_is_torn_anywhere_is_left_out() {
        let last_commit_bytes = 40 + "third".len() + 40;
        for from_end in 1..=last_commit_bytes {
            let home = tempfile::tempdir().unwrap();
            let [_, second, third] = lose_two_commits(home.path());
            let pack = entries_of(&home.path().join("store/packs")).unwrap().remove(0);
            let mut bytes = fs::read(&pack).unwrap();
            let position = bytes.len() - from_end;
            bytes[position] ^= 1;
            fs::write(&pack, bytes).unwrap();
            let store = Store::open(home.path(), Settings::default()).unwrap();
            assert!(store.has(second).unwrap());
            assert!(!store.has(third).unwrap(), "{from_end} bytes from the end");
        }
    }
}
