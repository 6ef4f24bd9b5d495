//! Proof that a database has had no commit since an earlier moment.
//!
//! A commit either writes the file, which moves its change time, or adds to the write-ahead log,
//! which moves the header of the log's index. Both are read through SQLite's own descriptor, since
//! closing another would drop this process's locks.
#![allow(unsafe_code)]

use std::{path::Path, ptr};

use retake_os::{self as os, clock::Time};
use retake_sandbox_core::IoContext;
use retake_tree_store::{Stamp, open_root};
use rusqlite::{Connection, ffi};
use serde::{Deserialize, Serialize};

use super::error::SqliteResult;

/// Where the file's header has its count of changes. That moves even if pages are written through a
/// mapping, as a change time may not.
const CHANGE_COUNTER: i64 = 24;
/// The size of the first region of a log's index.
const INDEX_REGION_BYTES: i32 = 32 << 10;
/// Where that region has the number of committed frames, the size in pages, the last frame's
/// checksum and the log's salts.
const INDEX_HEADER: usize = 16;
type IndexHeader = [u32; 6];

/// If it is the same at two moments, no commit lies between them.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Evidence {
    file: Stamp,
    change_counter: [u8; 4],
    /// Absent if there is no log, or nothing is in it.
    log: Option<IndexHeader>,
}

impl Evidence {
    /// That of the present, if there is any. `db` was opened from `path` after the time `opened`.
    pub(super) fn read(db: &Connection, path: &Path, opened: Time) -> SqliteResult<Option<Self>> {
        let directory = open_root(path.parent().unwrap_or(path))?;
        if os::filesystems::may_lack_change_times(&directory).context("read", path)? {
            return Ok(None);
        }
        // A read takes back what a writer that crashed has left, and opens the log.
        db.execute_batch("PRAGMA schema_version")?;
        let mode: String = db.query_row("PRAGMA journal_mode", [], |row| row.get(0))?;
        let Some(file) = OpenFile::of(db) else { return Ok(None) };
        // The log comes first. A commit that leaves it meanwhile is then found in the file.
        let mut log = None;
        if mode == "wal" {
            let Some(header @ [frames, ..]) = file.index_header() else { return Ok(None) };
            log = (frames > 0).then_some(header);
        }
        let stamp = Stamp::trusted(&os::fs::stat_path(path).context("read", path)?, opened);
        Ok(stamp.zip(file.change_counter()).map(|(file, change_counter)| Self {
            file,
            change_counter,
            log,
        }))
    }
}

/// The file of a connection's main database.
struct OpenFile<'a> {
    file: *mut ffi::sqlite3_file,
    methods: &'a ffi::sqlite3_io_methods,
}

impl<'a> OpenFile<'a> {
    fn of(db: &'a Connection) -> Option<Self> {
        let mut file: *mut ffi::sqlite3_file = ptr::null_mut();
        // SAFETY: this request fills in one pointer, to a file that lives as long as the connection.
        unsafe {
            let request = ffi::SQLITE_FCNTL_FILE_POINTER;
            ffi::sqlite3_file_control(
                db.handle(),
                c"main".as_ptr(),
                request,
                (&raw mut file).cast(),
            );
            Some(Self { file, methods: file.as_ref()?.pMethods.as_ref()? })
        }
    }

    fn change_counter(&self) -> Option<[u8; 4]> {
        let mut counter = [0; 4];
        // SAFETY: the file is open, and the buffer has the length that is asked for.
        let code = unsafe {
            self.methods.xRead?(self.file, counter.as_mut_ptr().cast(), 4, CHANGE_COUNTER)
        };
        (code == ffi::SQLITE_OK).then_some(counter)
    }

    /// The connection must have opened its log.
    fn index_header(&self) -> Option<IndexHeader> {
        if self.methods.iVersion < 2 {
            return None;
        }
        let mut region = ptr::null_mut();
        // SAFETY: the call gives the region that the connection has mapped already, and that stays
        // mapped until it closes. Other processes write there, so the read is volatile.
        unsafe {
            let code = self.methods.xShmMap?(self.file, 0, INDEX_REGION_BYTES, 0, &mut region);
            if code != ffi::SQLITE_OK || region.is_null() {
                return None;
            }
            Some(region.byte_add(INDEX_HEADER).cast::<IndexHeader>().read_volatile())
        }
    }
}
