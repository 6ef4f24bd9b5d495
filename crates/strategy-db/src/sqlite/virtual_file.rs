//! Letting SQLite open something as a database that is no file on disk.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use retake_sandbox_core::{Error, Result};
use retake_store::lock;
use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};

use super::error::SqliteResult;

/// The bytes of a database that has no journal, and that one connection has to itself.
pub(super) trait Bytes: Send + Sync + 'static {
    fn size(&self) -> u64;

    /// Fills `buffer`, which lies within the size.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()>;
}

/// Makes some [`Bytes`] known to SQLite, until it is dropped.
pub(super) struct VirtualFile {
    name: String,
    shared: Arc<Shared>,
}

struct Shared {
    bytes: Arc<dyn Bytes>,
    /// SQLite passes on only that there was a failure.
    failure: Mutex<Option<Error>>,
}

static FILES: Mutex<BTreeMap<String, Arc<Shared>>> = Mutex::new(BTreeMap::new());

impl VirtualFile {
    pub(super) fn new(bytes: Arc<dyn Bytes>) -> SqliteResult<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        if *REGISTRATION != ffi::SQLITE_OK {
            return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(*REGISTRATION), None).into());
        }
        // SQLite looks for a journal beside this name on disk, and finds none.
        let name = format!("/retake-virtual-file/{}", MADE.fetch_add(1, Ordering::Relaxed));
        let shared = Arc::new(Shared { bytes, failure: Mutex::default() });
        lock(&FILES).insert(name.clone(), Arc::clone(&shared));
        Ok(Self { name, shared })
    }

    /// What to open. More parameters may follow, each after a `&`.
    pub(super) fn uri(&self) -> String {
        format!("file:{}?vfs=retake", self.name)
    }

    /// Fails if a read or a write has. That error tells more than SQLite's.
    pub(super) fn check(&self) -> Result<()> {
        lock(&self.shared.failure).take().map_or(Ok(()), Err)
    }
}

impl Drop for VirtualFile {
    fn drop(&mut self) {
        lock(&FILES).remove(&self.name);
    }
}

/// What SQLite keeps for an open file.
#[repr(C)]
struct OpenFile {
    base: sqlite3_file,
    shared: Arc<Shared>,
}

/// Registers a copy of SQLite's usual VFS that differs only in how it opens files.
static REGISTRATION: LazyLock<c_int> = LazyLock::new(|| {
    // SAFETY: a VFS that SQLite has found is valid and never freed. Ours is leaked, so it is too.
    unsafe {
        let Some(usual) = ffi::sqlite3_vfs_find(ptr::null()).as_ref() else {
            return ffi::SQLITE_ERROR;
        };
        let ours = sqlite3_vfs {
            zName: c"retake".as_ptr(),
            szOsFile: usual.szOsFile.max(size_of::<OpenFile>() as c_int),
            xOpen: Some(open),
            ..*usual
        };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(ours)), 0)
    }
});

static METHODS: sqlite3_io_methods = sqlite3_io_methods {
    iVersion: 1,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(do_nothing),
    xFileSize: Some(size),
    xLock: Some(do_nothing),
    xUnlock: Some(do_nothing),
    xCheckReservedLock: Some(is_locked),
    xFileControl: Some(control),
    xSectorSize: Some(tell_nothing),
    xDeviceCharacteristics: Some(tell_nothing),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: None,
    xUnfetch: None,
};

/// Any other file, such as one for temporary tables, is opened as usual.
unsafe extern "C" fn open(
    _: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: SQLite gives a name or null, room for `szOsFile` bytes, and a place for flags or null.
    unsafe {
        let known = if name.is_null() { None } else { CStr::from_ptr(name).to_str().ok() };
        let Some(shared) = known.and_then(|name| lock(&FILES).get(name).cloned()) else {
            let usual = ffi::sqlite3_vfs_find(ptr::null());
            let open = (*usual).xOpen;
            return open
                .map_or(ffi::SQLITE_CANTOPEN, |open| open(usual, name, file, flags, granted));
        };
        file.cast::<OpenFile>()
            .write(OpenFile { base: sqlite3_file { pMethods: &METHODS }, shared });
        if let Some(granted) = granted.as_mut() {
            *granted = flags;
        }
    }
    ffi::SQLITE_OK
}

/// # Safety
/// `file` must have been filled in by [`open`], and not be closed while the result is used.
unsafe fn shared_of<'a>(file: *mut sqlite3_file) -> &'a Shared {
    // SAFETY: that is this function's own condition.
    unsafe { &(*file.cast::<OpenFile>()).shared }
}

impl Shared {
    fn code_for(&self, outcome: Result<()>) -> c_int {
        let Err(error) = outcome else { return ffi::SQLITE_OK };
        lock(&self.failure).get_or_insert(error);
        ffi::SQLITE_IOERR
    }
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: SQLite closes a file once, and does not use it afterwards.
    unsafe { ptr::drop_in_place(&raw mut (*file.cast::<OpenFile>()).shared) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    buffer: *mut c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: SQLite gives an open file, and `length` bytes to fill, which are zeroed first.
    let (shared, buffer) = unsafe {
        buffer.write_bytes(0, length as usize);
        (shared_of(file), std::slice::from_raw_parts_mut(buffer.cast::<u8>(), length as usize))
    };
    let present = shared.bytes.size().saturating_sub(offset as u64).min(length as u64) as usize;
    let outcome = match present {
        0 => Ok(()),
        _ => shared.bytes.read(offset as u64, &mut buffer[..present]),
    };
    match shared.code_for(outcome) {
        ffi::SQLITE_OK if present < buffer.len() => ffi::SQLITE_IOERR_SHORT_READ,
        code => code,
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    bytes: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: SQLite gives an open file, and `length` bytes.
    let (shared, bytes) =
        unsafe { (shared_of(file), std::slice::from_raw_parts(bytes.cast(), length as usize)) };
    shared.code_for(shared.bytes.write(offset as u64, bytes))
}

unsafe extern "C" fn size(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    // SAFETY: SQLite gives an open file, and a place for the answer.
    unsafe { size.write(shared_of(file).bytes.size() as i64) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn is_locked(_: *mut sqlite3_file, answer: *mut c_int) -> c_int {
    // SAFETY: SQLite gives a place for the answer.
    unsafe { answer.write(0) };
    ffi::SQLITE_OK
}

extern "C" fn truncate(_: *mut sqlite3_file, _: i64) -> c_int {
    ffi::SQLITE_IOERR_TRUNCATE
}

extern "C" fn control(_: *mut sqlite3_file, _: c_int, _: *mut c_void) -> c_int {
    ffi::SQLITE_NOTFOUND
}

extern "C" fn do_nothing(_: *mut sqlite3_file, _: c_int) -> c_int {
    ffi::SQLITE_OK
}

extern "C" fn tell_nothing(_: *mut sqlite3_file) -> c_int {
    0
}
