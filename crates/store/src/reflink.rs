//! Storing a large file by reflink, so that it takes no room while the original stands.
//!
//! The file is cloned onto the end of a pack, and its chunks are indexed where they lie,
//! uncompressed. Content therefore has the same ids however it was stored.

use std::{fs::File, io, ops::Range, path::Path, sync::Mutex};

use retake_sandbox_core::{ContentId, Phase, Result};

use crate::{
    Batch,
    content::{self, Sink, Source},
    lock,
    object::hash,
    tree::Content,
};

/// A smaller file is worth compressing, and not worth a sync of its own.
const MIN_BYTES: u64 = 4 << 20;

impl Batch<'_> {
    /// Adds the first `size` bytes of `file`, which is at `path`.
    pub fn put_file(&self, file: &File, size: u64, path: &Path) -> Result<Content> {
        let store = self.store();
        if size < MIN_BYTES || !store.packs.can_clone(file) {
            return content::ingest(file, size, self, path);
        }
        let mut appender = store.packs.appender(&store.index, &[])?;
        let start = appender.append_clone(file)?;
        let sink = Chunks { batch: self, new: Mutex::default() };
        let content = content::ingest(&Region { pack: appender.file(), start }, size, &sink, path)?;
        let mut new = std::mem::take(&mut *lock(&sink.new));
        new.sort_unstable_by_key(|(_, range)| range.start);
        appender.keep_of_clone(start, &new)?;
        appender.commit(&store.index)?;
        Ok(content)
    }
}

/// The clone. Unlike the file, it cannot change while it is read.
struct Region<'a> {
    pack: &'a File,
    start: u64,
}

impl Source for Region<'_> {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.pack.fill(buffer, self.start + offset)
    }

    fn next_data(&self, offset: u64) -> io::Result<Option<u64>> {
        Ok(self.pack.next_data(self.start + offset)?.map(|next| next - self.start))
    }
}

/// Notes where the chunks that the store lacks are in the file.
struct Chunks<'a> {
    batch: &'a Batch<'a>,
    new: Mutex<Vec<(ContentId, Range<u64>)>>,
}

impl Sink for Chunks<'_> {
    fn object(&self, bytes: &[u8]) -> Result<ContentId> {
        self.batch.put(bytes)
    }

    fn chunk(&self, bytes: &[u8], offset: u64) -> Result<ContentId> {
        self.batch.store().report(Phase::Saving, 0, bytes.len() as u64)?;
        let id = hash(bytes);
        if !self.batch.has(id)? {
            lock(&self.new).push((id, offset..offset + bytes.len() as u64));
        }
        Ok(id)
    }
}
