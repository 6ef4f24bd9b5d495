//! Listing, reading, writing and removing a remote's files, with retries.

use std::{
    fs::{self, DirBuilder},
    io,
    ops::Range,
    os::unix::fs::DirBuilderExt,
    path::Path,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::{
    ObjectMeta, ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path as Key,
    prefix::PrefixStore,
};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, text};
use retake_store::{Store, entries_of, fault, random, sync_directory};
use tokio::runtime::Runtime;

use crate::{Address, failure::Failure, s3};

/// With the waits below, a server has about 20 seconds to come back.
const ATTEMPTS: u32 = 11;
const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// After this many failures of one request, the user is told.
const QUIET_ATTEMPTS: u32 = 5;
/// How soon a request notices an interrupt.
const POLL: Duration = Duration::from_millis(100);

/// A file, as a listing has it.
pub(crate) struct File {
    /// Its path within the folder that was listed.
    pub(crate) name: String,
    pub(crate) size: u64,
    /// When it was written, in seconds by the storage's own clock.
    pub(crate) time: i64,
}

/// The files of one remote. Threads may share it.
pub(crate) struct Bucket {
    pub(crate) address: Address,
    pub(crate) store: Arc<Store>,
    objects: Box<dyn ObjectStore>,
    /// Absent only while this is dropped.
    runtime: Option<Runtime>,
    has_told_of_retries: AtomicBool,
}

impl Bucket {
    /// With `may_create`, a directory is made if its parent exists.
    pub(crate) fn open(store: Arc<Store>, address: &Address, may_create: bool) -> Result<Self> {
        let objects: Box<dyn ObjectStore> = match address {
            Address::S3 { bucket, prefix } => {
                let prefix = Key::parse(prefix).map_err(io::Error::other).context("use", prefix)?;
                Box::new(PrefixStore::new(s3::client(bucket)?, prefix))
            }
            Address::Directory(path) => {
                require_directory(path, may_create)?;
                let files = LocalFileSystem::new_with_prefix(path)
                    .map_err(|cause| Failure::of(&cause).into_error("open", address))?;
                Box::new(files.with_fsync(true))
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            address: address.clone(),
            store,
            objects,
            runtime: Some(runtime.context("start", "a transfer")?),
            has_told_of_retries: AtomicBool::new(false),
        })
    }

    /// The files in and below `folder`, sorted by name.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<File>> {
        let key = Key::from(folder);
        let listed: Option<Vec<ObjectMeta>> =
            self.request("list", || self.objects.list(Some(&key)).try_collect())?;
        let mut files = Vec::new();
        for object in listed.unwrap_or_default() {
            let path: &str = object.location.as_ref();
            let name = path.strip_prefix(folder).unwrap_or(path).trim_start_matches('/');
            let time = object.last_modified.timestamp();
            files.push(File { name: name.to_owned(), size: object.size, time });
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// A whole file, if it exists.
    pub(crate) fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let key = Key::from(path);
        self.request("read from", || async { self.objects.get(&key).await?.bytes().await })
    }

    /// Part of a file, if that exists.
    pub(crate) fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let key = Key::from(path);
        self.request("read from", || self.objects.get_range(&key, range.clone()))
    }

    /// Makes a file, whole and durable. No other has had its name.
    pub(crate) fn write(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        fault::point("write to a remote")?;
        let key = Key::from(path);
        let bytes = Bytes::from(bytes);
        match self.request("write to", || self.objects.put(&key, bytes.clone().into()))? {
            Some(_) => Ok(()),
            None => Err(Error::new(ErrorKind::NotFound, format!("{} is gone", self.address))
                .with_hint("Check that it is still there, and try again.")),
        }
    }

    /// Removes a file, if it exists.
    pub(crate) fn remove(&self, path: &str) -> Result<()> {
        fault::point("remove from a remote")?;
        let key = Key::from(path);
        self.request("remove from", || self.objects.delete(&key)).map(drop)
    }

    /// Removes the files in `folder` that killed writers have left half written, and that are
    /// older than `age`. A server keeps none, and a listing of a directory hides them.
    pub(crate) fn remove_unfinished(&self, folder: &str, age: Duration) -> Result<()> {
        let Address::Directory(directory) = &self.address else { return Ok(()) };
        for path in entries_of(&directory.join(folder))? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_unfinished = name.split_once('#').is_some_and(|(_, n)| n.parse::<u32>().is_ok());
            let written = path.metadata().and_then(|found| found.modified());
            if is_unfinished && written.is_ok_and(|time| time.elapsed().is_ok_and(|it| it > age)) {
                fs::remove_file(&path).context("remove", &path)?;
            }
        }
        Ok(())
    }

    /// Sends a request until it works or fails for good. `None` stands for a missing file.
    fn request<T, F>(&self, action: &str, send: impl Fn() -> F) -> Result<Option<T>>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let is_on_server = matches!(self.address, Address::S3 { .. });
        let mut wait = FIRST_WAIT;
        let mut attempt = 1;
        loop {
            let failure = match self.wait_for(async { send().await })? {
                Ok(value) => return Ok(Some(value)),
                Err(error) => Failure::of(&error),
            };
            if failure.is_missing_file() {
                return Ok(None);
            }
            if !is_on_server || !failure.may_pass() || attempt == ATTEMPTS {
                return Err(failure.into_error(action, &self.address));
            }
            if attempt == QUIET_ATTEMPTS && !self.has_told_of_retries.swap(true, Ordering::Relaxed)
            {
                let Self { address, store, .. } = self;
                store.notice(&format!("Still trying to {action} {address}: {}.", failure.cause()));
            }
            // Machines that failed together must not come back together.
            let jittered = wait.mul_f64(0.75 + (random()? % 500) as f64 / 1000.0);
            self.wait_for(async { tokio::time::sleep(jittered).await })?;
            wait = LONGEST_WAIT.min(wait * 2);
            attempt += 1;
        }
    }

    /// Runs `work` to its end, or until the operation is interrupted.
    fn wait_for<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let Some(runtime) = &self.runtime else {
            return Err(Error::new(ErrorKind::Interrupted, "the transfer has ended"));
        };
        runtime.block_on(async {
            let mut work = pin!(work);
            loop {
                self.store.check_interrupt()?;
                if let Ok(value) = tokio::time::timeout(POLL, &mut work).await {
                    return Ok(value);
                }
            }
        })
    }
}

impl Drop for Bucket {
    /// It may be dropped in async code, where a runtime must not wait for its threads.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Only the last part of the path is made. If more is missing, a disk may not be mounted.
fn require_directory(path: &Path, may_create: bool) -> Result<()> {
    if may_create {
        match DirBuilder::new().mode(0o700).create(path) {
            Ok(()) => sync_directory(path.parent().unwrap_or(path))?,
            Err(_) if path.exists() => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(Error::io("create directory", path, error)),
        }
    }
    if path.is_dir() {
        return Ok(());
    }
    let missing = if may_create && !path.exists() { path.parent().unwrap_or(path) } else { path };
    Err(Error::new(ErrorKind::NotFound, format!("there is no directory {}", text::path(missing)))
        .with_path(missing)
        .with_hint("Check the remote's path, and that its disk is mounted."))
}
