//! The threads that the store works on, and getting blocking work off the async runtime.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};
use retake_sandbox_core::{Error, ErrorKind, Result};

/// Trees are walked by recursion, to a depth of [`MAX_DEPTH`](crate::MAX_DEPTH).
pub(super) const STACK_BYTES: usize = 64 << 20;
/// Enough to keep a few cores busy while most of them wait for small files to come from disk.
const READERS: usize = 8;

/// One thread for each core.
pub(super) fn for_cores() -> Result<ThreadPool> {
    start(ThreadPoolBuilder::new())
}

/// Runs parallel `work` that reads many files, which may not be in the page cache.
pub fn with_readers<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if rayon::current_num_threads() >= READERS {
        return work();
    }
    start(ThreadPoolBuilder::new().num_threads(READERS))?.install(work)
}

fn start(pool: ThreadPoolBuilder) -> Result<ThreadPool> {
    pool.stack_size(STACK_BYTES)
        .thread_name(|index| format!("retake-{index}"))
        .build()
        .map_err(|cause| Error::new(ErrorKind::Io, "cannot start threads").with_source(cause))
}

/// Runs `work` where it cannot hold up the async runtime.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work)).await
}

/// The outcome of a spawned task. A panic in it goes on in the caller.
pub async fn joined<T>(task: tokio::task::JoinHandle<Result<T>>) -> Result<T> {
    match task.await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(error) => Err(Error::new(ErrorKind::Io, "the runtime shut down").with_source(error)),
    }
}

/// Locks a mutex. A panic elsewhere is on its way to the caller already.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
