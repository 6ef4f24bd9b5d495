//! Making writes durable at the least cost.

use std::{
    fs::File,
    io,
    sync::atomic::{AtomicUsize, Ordering},
};

use retake_os as os;

/// Up to this many entries are synced one by one, which spares a small write from waiting
/// for everything else on the filesystem. Past it, one sync of the filesystem is cheaper.
const INDIVIDUAL_SYNCS: usize = 24;

/// After so many more, the filesystem starts on them while the rest are made.
const EARLY_SYNC: usize = 8192;

#[derive(Default)]
pub(super) struct Syncer(AtomicUsize);

impl Syncer {
    /// Takes a file or directory that has been written.
    pub(super) fn add(&self, file: &File) -> io::Result<()> {
        match self.0.fetch_add(1, Ordering::Relaxed) {
            ..INDIVIDUAL_SYNCS => file.sync_all(),
            count if count.is_multiple_of(EARLY_SYNC) => {
                // A failure of this shows in the last sync too.
                let file = file.try_clone()?;
                std::thread::Builder::new()
                    .spawn(move || os::data::sync_filesystem(&file))
                    .map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Returns when everything added is durable. All of it is on the filesystem of `root`.
    pub(super) fn finish(&self, root: &File) -> io::Result<()> {
        if self.0.swap(0, Ordering::Relaxed) > INDIVIDUAL_SYNCS {
            os::data::sync_filesystem(root)
        } else {
            Ok(())
        }
    }
}
