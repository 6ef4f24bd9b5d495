//! Locks that the operating system releases when their holder dies.

use std::{
    fs::{File, TryLockError},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use retake_sandbox_core::{Error, ErrorKind, IoContext, Location, PlanId, Result};
use retake_store::{create_private_directory, is_stop_due};

use crate::blocking::blocking_short;

/// How long to wait for a lock before reporting `busy`.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_millis(25);

/// A lock that is held until this is dropped.
///
/// Locks are taken in this order: the one for collecting, the store's, a plan's, and those of the
/// originals, sorted by their lock files.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Drop for Lock {
    /// Closing the file is not enough: a child that another thread is just starting holds a copy of
    /// it until the child runs its program.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

pub(crate) fn plan_file(home: &Path, plan: &PlanId) -> PathBuf {
    home.join("locks").join(format!("plan-{plan}"))
}

/// Shared by the plan's running commands. It holds nothing up, and only shows that they run.
pub(crate) fn commands_file(home: &Path, plan: &PlanId) -> PathBuf {
    home.join("locks").join(format!("commands-{plan}"))
}

/// Held while an apply of the plan has sandboxes for a check.
pub(crate) fn check_file(home: &Path, plan: &PlanId) -> PathBuf {
    home.join("locks").join(format!("check-{plan}"))
}

/// Held while the plan is pushed.
pub(crate) fn push_file(home: &Path, plan: &PlanId) -> PathBuf {
    home.join("locks").join(format!("push-{plan}"))
}

/// Held while a pulled plan's checkpoints get their ids.
#[cfg(feature = "remote")]
pub(crate) fn pulled_ids_file(home: &Path) -> PathBuf {
    home.join("locks/pulled-ids")
}

pub(crate) fn gc_file(home: &Path) -> PathBuf {
    home.join("locks/gc")
}

/// Shared by every operation, and taken alone by a sweep.
fn store_file(home: &Path) -> PathBuf {
    home.join("locks/store")
}

/// Everyone holds this for a moment on the way to the store's lock. Whoever wants the store alone
/// keeps it, so that a stream of newcomers cannot make them wait for ever.
fn gate_file(home: &Path) -> PathBuf {
    home.join("locks/gate")
}

pub(crate) fn original_file(home: &Path, original: &Location) -> PathBuf {
    let hash = blake3::hash(original.as_os_str().as_bytes());
    home.join("locks").join(format!("original-{}", &hash.to_hex()[..32]))
}

type TryLock = fn(&File) -> Result<(), TryLockError>;

impl Lock {
    /// Takes the lock if it is free.
    pub(crate) async fn try_take(path: PathBuf) -> Result<Option<Self>> {
        blocking_short(move || Self::attempt(&path, File::try_lock)).await
    }

    /// Shares the lock, unless someone has taken it.
    pub(crate) async fn try_share(path: PathBuf) -> Result<Option<Self>> {
        blocking_short(move || Self::attempt(&path, File::try_lock_shared)).await
    }

    fn attempt(path: &Path, lock: TryLock) -> Result<Option<Self>> {
        let open = || File::options().append(true).create(true).open(path);
        let opened = match open() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                create_private_directory(path.parent().unwrap_or(path))?;
                open()
            }
            // Root has made it, and has not handed it back yet. A lock takes no right to write.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                File::open(path).or(Err(error))
            }
            opened => opened,
        };
        let file = opened.context("open", path)?;
        match lock(&file) {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", path, cause)),
        }
    }

    /// Waits for the lock that guards `subject`.
    pub(crate) async fn take(path: PathBuf, subject: &str) -> Result<Self> {
        retry(PATIENCE, || Self::try_take(path.clone())).await?.ok_or_else(|| busy(subject))
    }

    /// Shares the store.
    pub(crate) async fn lease(home: &Path) -> Result<Self> {
        let attempt = || {
            let gate = gate_file(home);
            let store = store_file(home);
            blocking_short(move || match Self::attempt(&gate, File::try_lock_shared)? {
                Some(_gate) => Self::attempt(&store, File::try_lock_shared),
                None => Ok(None),
            })
        };
        retry(PATIENCE, attempt).await?.ok_or_else(|| busy("collecting"))
    }

    /// Takes the store alone. Each of `tries` is how long one attempt may hold others up.
    pub(crate) async fn monopolise(home: &Path, tries: &[Duration]) -> Result<Self> {
        let gate = gate_file(home);
        let store = store_file(home);
        for patience in tries {
            let closed = Self::take(gate.clone(), "the store").await?;
            if let Some(lock) = retry(*patience, || Self::try_take(store.clone())).await? {
                return Ok(lock);
            }
            drop(closed);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Err(Error::new(ErrorKind::Busy, "other retakes have kept the store in use"))
    }
}

async fn retry<F>(patience: Duration, attempt: impl Fn() -> F) -> Result<Option<Lock>>
where
    F: Future<Output = Result<Option<Lock>>>,
{
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        let lock = attempt().await?;
        if lock.is_some() || start.elapsed() >= patience {
            return Ok(lock);
        }
        if is_stop_due() {
            return Err(Error::new(ErrorKind::Interrupted, "it was interrupted"));
        }
        tokio::time::sleep(pause).await;
        pause = MAX_PAUSE.min(pause * 2);
    }
}

fn busy(subject: &str) -> Error {
    let seconds = PATIENCE.as_secs();
    Error::new(
        ErrorKind::Busy,
        format!("another retake has been working on {subject} for over {seconds} seconds"),
    )
}
