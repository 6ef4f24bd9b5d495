//! A database's pages on their way into the store, and back out of it, with no file in between.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Mutex,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread,
};

use rayon::prelude::*;
use retake_sandbox_core::{ContentId, Error, ErrorKind, Phase, Result};
use retake_store::{
    Batch, Store, lock,
    object::{damaged, hash},
    tree::Content,
};
use rusqlite::{Connection, backup::Backup};

use super::{
    connection::{ALL_PAGES, backup_step},
    error::SqliteResult,
    virtual_file::{Bytes, VirtualFile},
};

/// Pages are changed in place, so with chunks of a fixed size a changed row stores at most this
/// much. It is part of the stored format.
pub(super) const CHUNK_BYTES: usize = 32 << 10;
/// This much is handed from the thread that reads to those that store. No page is larger.
const BLOCK_BYTES: usize = 8 * CHUNK_BYTES;
const WAITING_BLOCKS: usize = 16;
const KEPT_CHUNKS: usize = 256;

/// Adds the pages of `db`, as of one moment, to `batch`. The store is known to have the chunks of
/// `earlier`, which is a likely version of the same database.
pub(super) fn store(
    batch: &Batch,
    db: &Connection,
    earlier: &[ContentId],
) -> SqliteResult<Content> {
    let (sender, blocks) = sync_channel(WAITING_BLOCKS);
    let target =
        Arc::new(BackupTarget(Mutex::new(Blocks { sender: Some(sender), ..Blocks::default() })));
    thread::scope(|scope| {
        let storing = scope.spawn(move || store_blocks(batch, blocks, earlier));
        let copied = back_up(db, &target);
        let size = lock(&target.0).finish(copied.is_ok());
        // If storing has failed, that is why the backup did.
        let chunks = storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        copied?;
        Ok(batch.put_chunks(&chunks, size?)?)
    })
}

fn back_up(db: &Connection, target: &Arc<BackupTarget>) -> SqliteResult<()> {
    let file = VirtualFile::new(target.clone())?;
    let copy = || {
        let mut copy = Connection::open(file.uri())?;
        copy.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = 32",
        )?;
        // Copying in one step gives the database as of one moment.
        backup_step(&Backup::new(db, &mut copy)?, ALL_PAGES)?;
        Ok(copy.close().map_err(|(_, cause)| cause)?)
    };
    let copied = copy();
    file.check()?;
    copied
}

fn store_blocks(
    batch: &Batch,
    blocks: Receiver<Block>,
    earlier: &[ContentId],
) -> Result<Vec<ContentId>> {
    let store_block = |block: Block| {
        batch.store().report(Phase::Saving, 0, block.bytes.len() as u64)?;
        let first = block.number * (BLOCK_BYTES / CHUNK_BYTES);
        let store_chunk = |(index, chunk)| match earlier.get(first + index) {
            Some(id) if *id == hash(chunk) => Ok(*id),
            _ => batch.put(chunk),
        };
        let ids = block.bytes.chunks(CHUNK_BYTES).enumerate().map(store_chunk);
        Ok((block.number, ids.collect::<Result<Vec<_>>>()?))
    };
    let stored: BTreeMap<_, _> =
        blocks.into_iter().par_bridge().map(store_block).collect::<Result<_>>()?;
    Ok(stored.into_values().flatten().collect())
}

struct Block {
    number: usize,
    bytes: Vec<u8>,
}

/// A backup writes each page once: in order, but for the first and a few near the end. It leaves out
/// the page that SQLite's locks lie on.
struct BackupTarget(Mutex<Blocks>);

#[derive(Default)]
struct Blocks {
    /// Each with how many of its bytes are written.
    unfinished: BTreeMap<usize, (Vec<u8>, usize)>,
    size: u64,
    /// How many blocks were begun. One that is no longer unfinished has been sent.
    begun: usize,
    sender: Option<SyncSender<Block>>,
}

impl Blocks {
    fn send(&self, number: usize, bytes: Vec<u8>) -> Result<()> {
        let sent = self.sender.as_ref().and_then(|it| it.send(Block { number, bytes }).ok());
        sent.ok_or_else(|| unexpected("its pages are no longer taken"))
    }

    /// Sends the rest if the backup `is_whole`, and returns the size.
    fn finish(&mut self, is_whole: bool) -> Result<u64> {
        let mut sent = Ok(());
        if is_whole {
            sent = std::mem::take(&mut self.unfinished).into_iter().try_for_each(
                |(number, (mut bytes, _))| {
                    bytes.truncate(self.size as usize - number * BLOCK_BYTES);
                    self.send(number, bytes)
                },
            );
        }
        self.sender = None;
        sent.map(|()| self.size)
    }
}

fn unexpected(cause: &str) -> Error {
    Error::new(ErrorKind::Database, format!("a database cannot be saved: {cause}"))
}

impl Bytes for BackupTarget {
    fn size(&self) -> u64 {
        lock(&self.0).size
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let blocks = lock(&self.0);
        let start = offset as usize % BLOCK_BYTES;
        let block = blocks.unfinished.get(&(offset as usize / BLOCK_BYTES));
        let bytes = block.and_then(|(bytes, _)| bytes.get(start..start + buffer.len()));
        buffer.copy_from_slice(bytes.ok_or_else(|| unexpected("SQLite reads a page back"))?);
        Ok(())
    }

    fn write(&self, offset: u64, page: &[u8]) -> Result<()> {
        let blocks = &mut *lock(&self.0);
        let number = offset as usize / BLOCK_BYTES;
        let start = offset as usize % BLOCK_BYTES;
        while blocks.begun <= number {
            blocks.unfinished.insert(blocks.begun, (vec![0; BLOCK_BYTES], 0));
            blocks.begun += 1;
        }
        let Some((bytes, written)) = blocks.unfinished.get_mut(&number) else {
            return Err(unexpected("SQLite writes a page twice"));
        };
        let place = bytes.get_mut(start..start + page.len());
        place.ok_or_else(|| unexpected("SQLite writes across pages"))?.copy_from_slice(page);
        *written += page.len();
        blocks.size = blocks.size.max(offset + page.len() as u64);
        if *written == BLOCK_BYTES
            && number > 0
            && let Some((bytes, _)) = blocks.unfinished.remove(&number)
        {
            blocks.send(number, bytes)?;
        }
        Ok(())
    }
}

/// A saved database, of which only the chunks that are asked for are read.
pub(super) struct SavedPages {
    store: Store,
    content: Content,
    pub(super) chunks: Vec<ContentId>,
    kept: Mutex<HashMap<usize, Vec<u8>>>,
}

impl SavedPages {
    pub(super) fn new(store: &Store, content: Content) -> Result<Self> {
        let chunks = store.chunks(content)?;
        Ok(Self { store: store.clone(), content, chunks, kept: Mutex::default() })
    }
}

impl Bytes for SavedPages {
    fn size(&self) -> u64 {
        self.content.size
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let too_short = || damaged(self.content.id, "has the wrong size");
        let mut kept = lock(&self.kept);
        let mut filled = 0;
        while filled < buffer.len() {
            let number = (offset as usize + filled) / CHUNK_BYTES;
            let start = (offset as usize + filled) % CHUNK_BYTES;
            if !kept.contains_key(&number) {
                if kept.len() == KEPT_CHUNKS {
                    kept.clear();
                }
                kept.insert(
                    number,
                    self.store.get(*self.chunks.get(number).ok_or_else(too_short)?)?,
                );
            }
            let count = (buffer.len() - filled).min(CHUNK_BYTES - start);
            let part = kept[&number].get(start..start + count).ok_or_else(too_short)?;
            buffer[filled..][..count].copy_from_slice(part);
            filled += count;
        }
        Ok(())
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<()> {
        Err(Error::new(ErrorKind::Database, "a saved database cannot be written"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, sync_channel};

    use super::*;

    fn target() -> (BackupTarget, Receiver<Block>) {
        let (sender, receiver) = sync_channel(4);
        (BackupTarget(Mutex::new(Blocks { sender: Some(sender), ..Blocks::default() })), receiver)
    }

    #[test]
    fn the_first_block_can_be_read_until_the_backup_ends() {
        let (target, sent) = target();
        target.write(0, &vec![1; BLOCK_BYTES]).unwrap();
        let mut header = [0; 100];
        target.read(0, &mut header).unwrap();
        assert_eq!(header, [1; 100]);
        assert!(sent.try_recv().is_err());
        assert_eq!(lock(&target.0).finish(true).unwrap(), BLOCK_BYTES as u64);
        assert_eq!(sent.recv().unwrap().number, 0);
    }

    #[test]
    fn a_block_that_was_sent_is_neither_read_nor_written_again() {
        let (target, sent) = target();
        let second = BLOCK_BYTES as u64;
        target.write(second, &vec![1; BLOCK_BYTES]).unwrap();
        assert_eq!(sent.recv().unwrap().number, 1);
        let read = target.read(second, &mut [0; 512]).unwrap_err();
        assert!(read.to_string().ends_with("SQLite reads a page back"));
        let written = target.write(second, &[2; 512]).unwrap_err();
        assert!(written.to_string().ends_with("SQLite writes a page twice"));
    }

    #[test]
    fn a_write_across_two_blocks_fails() {
        let error = target().0.write(BLOCK_BYTES as u64 - 1, &[1; 512]).unwrap_err();
        assert!(error.to_string().ends_with("SQLite writes across pages"));
    }

    #[test]
    fn a_write_fails_once_nothing_takes_the_blocks() {
        let (target, sent) = target();
        drop(sent);
        let error = target.write(BLOCK_BYTES as u64, &vec![1; BLOCK_BYTES]).unwrap_err();
        assert!(error.to_string().ends_with("its pages are no longer taken"));
    }
}
