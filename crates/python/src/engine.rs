//! retake's own threads, which share no descriptor with Python's.
//!
//! Python may have a SQLite file open that retake reads too, and it forks. [`retake_os::apart`] says
//! why both call for that. The price is one rule: whatever holds a descriptor, or wakes a tokio task,
//! is used and dropped on these threads alone. Python's threads keep such a value in an [`Apart`].

use std::{
    io, process,
    sync::{Arc, LazyLock, mpsc},
    thread,
};

use retake::{Error, ErrorKind, Result};
use retake_sandbox_core::IoContext;

/// As much as a main thread has. The library's futures are large.
const STACK_BYTES: usize = 8 << 20;

type Job = Box<dyn FnOnce() + Send>;

static JOBS: LazyLock<io::Result<mpsc::Sender<Job>>> = LazyLock::new(start_dispatcher);

#[allow(unsafe_code)]
fn start_dispatcher() -> io::Result<mpsc::Sender<Job>> {
    retake::raise_open_file_limit();
    let (sender, receiver) = mpsc::channel::<Job>();
    let dispatch = move || receiver.into_iter().for_each(|job| job());
    // SAFETY: jobs bring only plain values, or an `Apart`, and give only those back.
    unsafe { retake_os::apart::spawn("retake", dispatch) }?;
    Ok(sender)
}

/// Has one of retake's threads run `job`, which must not block. Jobs run in the order of the calls.
pub(crate) fn dispatch(job: impl FnOnce() + Send + 'static) -> Result<()> {
    let unavailable = |cause: String| {
        Error::new(ErrorKind::Unavailable, "cannot give retake's threads files of their own")
            .with_source(cause)
            .with_hint("It needs Linux 5.9, and a container must allow the call `close_range`.")
    };
    let jobs = JOBS.as_ref().map_err(|cause| unavailable(cause.to_string()))?;
    jobs.send(Box::new(job)).map_err(|cause| unavailable(cause.to_string()))
}

/// Runs `operation` on a new thread, where it may block. Call this from a job.
pub(crate) fn spawn(operation: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = thread::Builder::new().name("retake-call".to_owned()).stack_size(STACK_BYTES);
    let run = move || {
        retake::dedicate_this_thread();
        operation();
    };
    thread.spawn(run).map(drop).context("start", "a thread")
}

/// A runtime for one operation.
pub(crate) fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("start", "retake")
}

/// A value that may come to hold a descriptor, or the waker of a task.
pub(crate) struct Apart<T: Send + Sync + 'static> {
    /// Absent only while this is dropped.
    value: Option<Arc<T>>,
    process: u32,
}

impl<T: Send + Sync + 'static> Apart<T> {
    pub(crate) fn new(value: &Arc<T>) -> Self {
        Self { value: Some(Arc::clone(value)), process: process::id() }
    }

    /// Has `job` run with the value, as [`dispatch`] does.
    pub(crate) fn with(&self, job: impl FnOnce(Arc<T>) + Send + 'static) -> Result<()> {
        let value = self.value.clone();
        dispatch(move || {
            if let Some(value) = value {
                job(value);
            }
        })
    }

    /// Runs `access` on this thread. It must neither touch a descriptor nor wake a task.
    pub(crate) fn peek<R: Default>(&self, access: impl FnOnce(&T) -> R) -> R {
        self.value.as_deref().map(access).unwrap_or_default()
    }
}

impl<T: Send + Sync + 'static> Drop for Apart<T> {
    fn drop(&mut self) {
        let value = self.value.take();
        if self.process == process::id() {
            // If there is no dispatcher, the value has never held anything.
            dispatch(move || drop(value)).ok();
        } else {
            // The threads and the descriptors have stayed with the process that this was forked from.
            std::mem::forget(value);
        }
    }
}
