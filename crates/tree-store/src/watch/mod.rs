//! The watcher: a process or thread that knows which paths of a directory have changed.
//!
//! It is only a hint. It reads no content, and says either "these paths, since that scan" or
//! "scan everything". This file is the asking side.

mod inodes;
mod protocol;
mod server;

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind as IoKind},
    os::fd::OwnedFd,
    path::Path,
};

use retake_os::{self as os, socket::connect_without_waiting};
use retake_sandbox_core::{IoContext, Result, Rules, Watch, text};
use retake_store::{Store, object::encode};

use self::protocol::{Reply, Request, SinceScan, Subject, receive, send};
use crate::{
    Coverage, Scanned, Trust,
    scan::{Baseline, revisit, scan},
};

pub use server::serve_stdin;

/// With more entries than this, `auto` starts a watcher.
const LARGE_TREE: u64 = 20_000;

/// What watching needs to know about this process.
#[derive(Clone)]
pub struct Watching {
    /// The command that runs [`serve_stdin`] on its last argument. Without one, a thread serves.
    pub command: Option<Vec<OsString>>,
    /// False inside a plan's command, whose namespace a watcher must not keep alive.
    pub may_start: bool,
}

/// A directory that may have a watcher.
pub(crate) struct WatchedDirectory<'a> {
    pub(crate) store: &'a Store,
    pub(crate) root: &'a Path,
    pub(crate) rules: &'a Rules,
    /// What other sandboxes look after, relative to `root`.
    pub(crate) ceded: Vec<&'a Path>,
}

impl WatchedDirectory<'_> {
    /// Saves it, reading only what has changed if a watcher listens at `socket` and knows that.
    pub(crate) fn scan(&self, watching: &Watching, watch: Watch, socket: &Path) -> Result<Scanned> {
        let connection = connect_without_waiting(socket);
        if let Err(error) = &connection
            && matches!(error.kind(), IoKind::NotFound | IoKind::ConnectionRefused)
        {
            return self.scan_and_start(watching, watch, socket);
        }
        let request = Request::Ask { subject: self.subject()?, may_restart: watching.may_start };
        let reply = connection.and_then(|stream| {
            send(&stream, &request)?;
            receive(&stream)
        });
        match reply {
            Ok(Reply::Changes { token, since }) => {
                let scanned = self.scan_changes(since)?;
                let baseline = encode(&scanned.baseline())?.into();
                let request = Request::Tell { token, baseline };
                // If this is lost, the watcher goes on from the scan before.
                connect_without_waiting(socket).and_then(|stream| send(&stream, &request)).ok();
                Ok(scanned)
            }
            Ok(Reply::Unable(reason)) => {
                self.cannot_watch(&reason);
                self.scan_everything()
            }
            // One that is busy, stopped or dying costs a full scan, and no more.
            Ok(Reply::Unsure) | Err(_) => self.scan_everything(),
        }
    }

    /// Scans a sandbox that has no watcher, and starts one if that is worthwhile.
    fn scan_and_start(&self, watching: &Watching, watch: Watch, socket: &Path) -> Result<Scanned> {
        let scanned = self.scan_everything()?;
        if watching.may_start
            && (watch == Watch::On || scanned.entries > LARGE_TREE)
            && let Err(error) = start(watching, socket, self.subject()?)
        {
            self.cannot_watch(&error.to_string());
        }
        Ok(scanned)
    }

    /// Reads only the changed paths if they are known and that is enough, and otherwise everything.
    fn scan_changes(&self, since: Option<SinceScan>) -> Result<Scanned> {
        if let Some(SinceScan { baseline, changed }) = since
            && let Ok(baseline) = postcard::from_bytes::<Baseline>(&baseline)
        {
            let paths = changed.into_iter().map(|change| (change.path.0, change.is_deep)).collect();
            let coverage = self.coverage()?;
            if let Some(scanned) = revisit(self.store, self.root, &coverage, baseline, paths)? {
                return Ok(scanned);
            }
        }
        self.scan_everything()
    }

    fn scan_everything(&self) -> Result<Scanned> {
        scan(self.store, self.root, &self.coverage()?, Trust::Cache)
    }

    fn coverage(&self) -> Result<Coverage> {
        Ok(Coverage::new(self.rules)?.ceding(self.ceded.iter().copied()))
    }

    fn subject(&self) -> Result<Subject> {
        let identity = |path: &Path| {
            let stat = os::fs::stat_path(path);
            stat.map(|stat| stat.identity).context("read", path)
        };
        // Mounting causes no event, so the watcher has to be told.
        let mounts = os::mounts::targets_below(self.root).context("read", os::mounts::OWN_TABLE)?;
        Ok(Subject {
            root: self.root.into(),
            identity: identity(self.root)?,
            home: identity(self.store.home())?,
            rules: self.rules.clone(),
            ceded: self.ceded.iter().copied().map(Into::into).collect(),
            mounts: mounts
                .iter()
                .flat_map(|path| path.strip_prefix(self.root))
                .map(Into::into)
                .collect(),
        })
    }

    fn cannot_watch(&self, reason: &str) {
        let root = text::path(self.root);
        self.store
            .notice(&format!("{root} is not watched, so checkpoints scan all of it: {reason}."));
    }
}

/// The caller holds the plan's lock. The socket is made here, so no request can come too early.
fn start(watching: &Watching, socket: &Path, subject: Subject) -> io::Result<()> {
    match fs::remove_file(socket) {
        Err(error) if error.kind() != IoKind::NotFound => return Err(error),
        _ => {}
    }
    let listener = os::socket::listen(socket)?;
    send(&connect_without_waiting(socket)?, &Request::Begin(subject))?;
    let Some([program, arguments @ ..]) = watching.command.as_deref() else {
        return server::serve_in_thread(listener, socket.to_owned());
    };
    let mut command = os::background::command(program, arguments, socket);
    os::background::release(command.stdin(OwnedFd::from(listener)).spawn()?)
}
