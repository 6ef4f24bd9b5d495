//! Clones of ZFS datasets, through the `zfs` program.
//!
//! A sandbox is the dataset `ORIGINAL/NAME`, a clone of the snapshot `ORIGINAL@NAME`.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use retake_os::{self as os, mounts};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, SandboxRecord, text};
use retake_store::{create_durable_directory, fault};
use retake_tree_store::{DirectoryContext, WORKTREE_PREFIX, unique_name};

/// The key in a record's data of the original's dataset.
const KEY: &str = "zfs_dataset";
const FILESYSTEMS: [&str; 2] = ["zfs", "fuse.zfs"];
/// A dataset stays busy for a moment after it is unmounted.
const PATIENCE: Duration = Duration::from_secs(5);

/// By its name.
pub(super) struct Dataset(String);

pub(super) fn is_mounted(sandbox: &Path) -> Result<bool> {
    Ok(os::fs::stat_path(sandbox).context("read", sandbox)?.mount_root)
}

impl Dataset {
    /// The one whose top is `directory`, if this user can clone it. Only root can mount a clone.
    pub(super) fn at(directory: &Path) -> Result<Option<Self>> {
        if !os::user::is_root() {
            return Ok(None);
        }
        let table = mounts::own().context("read", mounts::OWN_TABLE)?;
        let found = table.into_iter().rfind(|mount| mount.target == directory);
        let found = found.filter(|it| FILESYSTEMS.contains(&&*it.filesystem) && it.root == *"/");
        let Some(name) = found.as_ref().and_then(|mount| mount.source.to_str()) else {
            return Ok(None);
        };
        // In a container, the dataset can be mounted while the program is missing or has no access.
        let is_known = zfs(Stdio::null(), &["list", name]).is_ok() && !name.contains('@');
        Ok(is_known.then(|| Self(name.to_owned())))
    }

    pub(super) fn of(record: &SandboxRecord) -> Option<Self> {
        record.data[KEY].as_str().map(|name| Self(name.to_owned()))
    }

    pub(super) fn record_in(self, record: &mut SandboxRecord) {
        record.data[KEY] = self.0.into();
    }

    /// The name of the sandbox's clone or its snapshot, as the `separator` says.
    fn own(&self, context: &DirectoryContext, separator: char) -> String {
        format!("{}{separator}{WORKTREE_PREFIX}{}", self.0, unique_name(context.record))
    }

    /// Makes the sandbox's clone, and mounts it.
    pub(super) fn clone_for(&self, context: &DirectoryContext) -> Result<()> {
        let lock = Lock::take(context)?;
        let sandbox = context.sandbox;
        create_durable_directory(sandbox)?;
        let snapshot = self.own(context, '@');
        lock.change(&["snapshot", &snapshot])?;
        let mut mountpoint = OsString::from("mountpoint=");
        mountpoint.push(sandbox);
        let mut arguments = vec![OsString::from("clone"), "-o".into(), mountpoint];
        // The clone would inherit these from the original.
        for property in ["readonly=off", "sharenfs=off", "sharesmb=off"] {
            arguments.extend(["-o".into(), property.into()]);
        }
        arguments.extend([snapshot.into(), self.own(context, '/').into()]);
        lock.change(&arguments)?;
        if is_mounted(sandbox)? {
            return Ok(());
        }
        let message = format!("ZFS has not mounted the clone at {}", text::path(sandbox));
        Err(Error::new(ErrorKind::Io, message).with_hint("Use `--strategy filesystem_copy`."))
    }

    /// Destroys as much as [`clone_for`](Self::clone_for) has made.
    pub(super) fn destroy_clone(&self, context: &DirectoryContext) -> Result<()> {
        // The state directory is there from before anything is made until after it is destroyed.
        if !context.record.state_dir.exists() {
            return Ok(());
        }
        let lock = Lock::take(context)?;
        let listed = zfs(Stdio::null(), &["list", "-H", "-o", "name", "-t", "all", "-r", &self.0])?;
        let exists = |name: &String| listed.lines().any(|line| line == name);
        let clone = self.own(context, '/');
        if exists(&clone) {
            // With it go the snapshots that a schedule has taken of it.
            lock.change(&["destroy", "-r", "-f", &clone])?;
        }
        let snapshot = self.own(context, '@');
        if exists(&snapshot) {
            lock.change(&["destroy", &snapshot])?;
        }
        Ok(())
    }
}

/// The program shares it. So if retake is killed, whoever clears up waits until the program has ended.
struct Lock(File);

impl Lock {
    fn take(context: &DirectoryContext) -> Result<Self> {
        let path = context.record.state_dir.join("zfs");
        let file = File::create(&path).context("lock", &path)?;
        file.lock().context("lock", &path).map(|()| Self(file))
    }

    fn change(&self, arguments: &[impl AsRef<OsStr>]) -> Result<()> {
        fault::point("change a dataset")?;
        let start = Instant::now();
        loop {
            match zfs(self.0.try_clone().context("share", "a lock")?.into(), arguments) {
                Err(error) if error.kind() == ErrorKind::Busy && start.elapsed() < PATIENCE => {
                    thread::sleep(Duration::from_millis(20));
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}

/// Runs the program, and returns what it prints.
fn zfs(input: Stdio, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
    let output = Command::new("zfs")
        .args(arguments)
        .env("LC_ALL", "C")
        .stdin(input)
        .output()
        .context("run", "zfs")?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = text::escape(output.stderr.trim_ascii());
    let kind = if said.contains("busy") { ErrorKind::Busy } else { ErrorKind::Io };
    Err(Error::new(kind, format!("`zfs {}` failed", arguments[0].as_ref().display()))
        .with_hint("`zpool status` says whether the pool is sound. A clone is busy while a process uses it.")
        .with_source(said))
}
