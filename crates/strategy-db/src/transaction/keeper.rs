//! The keeper: a thread or a process that holds one transaction open.

use std::{
    ffi::OsString,
    io::{self, Read},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Mutex, mpsc},
    thread,
    time::Duration,
};

use retake_sandbox_core::{
    Error, ErrorKind, IoContext, ResourceType, Result, SandboxRecord, Secret, Value,
};
use retake_tree_store::{lock, write_note};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::sockopt::{Timeout, set_socket_timeout},
};
use serde::{Deserialize, Serialize};

use super::{
    Engine, Held,
    protocol::{Reply, Request, SOCKET, at_socket, gone, receive, send},
};

/// How often an idle keeper looks whether its plan's state is still there.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// How far the keeper got with committing.
#[derive(Serialize, Deserialize)]
pub(super) enum Commit {
    Sent(String),
    Done,
}

pub(super) fn commit_note(record: &SandboxRecord) -> PathBuf {
    record.state_dir.join("commit")
}

/// Starts a keeper by `command`, or else as a thread, and waits until it has begun.
pub(super) fn start(record: &SandboxRecord, command: Option<&[OsString]>) -> Result<()> {
    let failed = |cause| Error::io("start a keeper for", &record.state_dir, cause);
    let Some([program, arguments @ ..]) = command else {
        let ((sender, receiver), record) = (mpsc::channel(), record.clone());
        thread::Builder::new()
            .spawn(move || hold(&record, |reply| sender.send(reply).is_ok()))
            .map_err(failed)?;
        return receiver.recv().map_err(|_| gone())?.into_result().map(drop);
    };
    let mut command = Command::new(program);
    command.args(arguments).arg(&record.state_dir).current_dir("/");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(failed)?;
    let streams = child.stdin.take().zip(child.stdout.take()).ok_or_else(gone)?;
    // The password goes by the pipe, where no other process sees it.
    let job = (
        serde_json::to_string(record).map_err(|cause| failed(cause.into()))?,
        record.resource.secret.as_ref().map(Secret::expose),
    );
    let reply: Reply = send(streams.0, &job).and_then(|()| receive(streams.1)).map_err(failed)?;
    thread::Builder::new().spawn(move || child.wait()).map_err(failed)?;
    reply.into_result().map(drop)
}

/// The main function of a keeper's process.
pub fn keep() -> io::Result<()> {
    let (record, password): (String, Option<String>) = receive(io::stdin())?;
    let mut record: SandboxRecord = serde_json::from_str(&record)?;
    record.resource.secret = password.map(Secret::new);
    hold(&record, |reply| send(io::stdout(), &reply).is_ok());
    Ok(())
}

/// Begins, tells `ready` how that went, and serves until the transaction has ended.
fn hold(record: &SandboxRecord, ready: impl FnOnce(Reply) -> bool) {
    match Keeper::begin(record) {
        Ok((keeper, listener)) => {
            if ready(Reply::Done) {
                keeper.serve(&listener);
            }
        }
        Err(error) => drop(ready(Reply::of(Err(error)))),
    }
}

struct Keeper<'a> {
    record: &'a SandboxRecord,
    held: Box<dyn Held>,
    /// The savepoints that still exist, oldest first.
    savepoints: Vec<usize>,
    made: usize,
    /// Whether statements ran since the last of them.
    has_moved: bool,
}

impl<'a> Keeper<'a> {
    fn begin(record: &'a SandboxRecord) -> Result<(Self, UnixListener)> {
        let engine: &dyn Engine = match record.resource.resource_type {
            #[cfg(feature = "sqlite")]
            ResourceType::Sqlite => &crate::sqlite::Sqlite,
            #[cfg(feature = "postgres")]
            ResourceType::Postgres => &crate::pg::Postgres,
            _ => {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "the keeper was built without that database",
                ));
            }
        };
        let held = engine.begin(record)?;
        let listen = |path| {
            let listener = UnixListener::bind(path)?;
            set_socket_timeout(&listener, Timeout::Recv, Some(WATCH_INTERVAL))?;
            Ok(listener)
        };
        let listener = at_socket(record, listen).context("listen in", &record.state_dir)?;
        Ok((Self { record, held, savepoints: Vec::new(), made: 0, has_moved: true }, listener))
    }

    fn serve(mut self, listener: &UnixListener) {
        while self.record.state_dir.join(SOCKET).exists() {
            // A client that has gone away is no reason to give up the transaction.
            let Ok((stream, _)) = listener.accept() else { continue };
            let Ok(request) = stream.set_read_timeout(None).and_then(|()| receive(&stream)) else {
                continue;
            };
            // Its client has been told that nothing happened, or has been ended.
            if has_hung_up(&stream) {
                continue;
            }
            let (is_end, is_script) =
                (matches!(request, Request::End), matches!(request, Request::Run(..)));
            let reply = Reply::of(self.answer(request, &stream));
            if is_end || !self.held.is_open() {
                // Its locks are free by the time that the client hears of it.
                drop(self);
                return send(&stream, &reply).unwrap_or_default();
            }
            let is_heard = send(&stream, &reply).is_ok();
            let has_run = is_script && matches!(reply, Reply::Rows(_));
            // If that fails, nobody knows what the transaction holds, so it must not be committed.
            if has_run && self.settle_script(is_heard).is_err() {
                return;
            }
        }
    }

    /// A script counts only if its client has the results.
    fn settle_script(&mut self, is_heard: bool) -> Result<()> {
        if !is_heard {
            self.held.forget_script();
            return self.held.control("ROLLBACK TO retake_script; RELEASE retake_script");
        }
        self.has_moved = true;
        self.held.control("RELEASE retake_script")
    }

    fn answer(&mut self, request: Request, client: &UnixStream) -> Result<Reply> {
        if !self.held.is_open() {
            return Err(gone());
        }
        match request {
            Request::Ping => {}
            Request::Run(script, parameters) => return self.run(&script, &parameters, client),
            Request::Mark => return self.mark().map(Reply::Savepoint),
            Request::Describe(path) => self.held.describe(&path)?,
            Request::Find(savepoint) => drop(self.find(savepoint)?),
            Request::Rewind(savepoint) => {
                let position = self.find(savepoint)?;
                self.held.control(&format!("ROLLBACK TO retake_{savepoint}"))?;
                self.held.is_at(savepoint);
                self.savepoints.truncate(position + 1);
                self.has_moved = false;
            }
            Request::Check => self.held.check()?,
            Request::Commit => {
                write_note(&commit_note(self.record), &Commit::Sent(self.held.identity()?))?;
                self.held.control("COMMIT")?;
                write_note(&commit_note(self.record), &Commit::Done)?;
            }
            Request::End => self.held.control("ROLLBACK")?,
        }
        Ok(Reply::Done)
    }

    fn mark(&mut self) -> Result<usize> {
        if let Some(last) = self.savepoints.last().filter(|_| !self.has_moved) {
            return Ok(*last);
        }
        let savepoint = self.made;
        self.held.control(&format!("SAVEPOINT retake_{savepoint}"))?;
        self.held.is_at(savepoint);
        self.savepoints.push(savepoint);
        (self.made, self.has_moved) = (savepoint + 1, false);
        Ok(savepoint)
    }

    fn find(&self, savepoint: usize) -> Result<usize> {
        self.savepoints.iter().position(|known| *known == savepoint).ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "that checkpoint's savepoint is gone: a rollback of a transaction ends all later ones")
                .with_hint("Run its statements again. A `snapshot` sandbox can undo a rollback.")
        })
    }

    /// Runs a script all or nothing, and stops it if the client goes away. One that succeeds is
    /// left for [`settle_script`](Self::settle_script).
    fn run(&mut self, script: &str, parameters: &[Value], client: &UnixStream) -> Result<Reply> {
        self.held.control("SAVEPOINT retake_script")?;
        let cancel = Mutex::new(Some(self.held.canceller()));
        let results = thread::scope(|scope| {
            scope.spawn(|| {
                // The client sends nothing more, so this returns when either end hangs up.
                let _hung_up = { client }.read(&mut [0]);
                lock(&cancel).iter().for_each(|cancel| cancel());
            });
            let results = self.held.run(script, parameters);
            lock(&cancel).take();
            // This fails only if the client is gone, which has ended the wait too.
            client.shutdown(Shutdown::Read).unwrap_or_default();
            results
        });
        match results {
            Err(error) if !self.held.is_open() => Err(gone().with_source(error)),
            Err(error) => self
                .held
                .control("ROLLBACK TO retake_script; RELEASE retake_script")
                .and(Err(error)),
            Ok(results) => Ok(Reply::Rows(results)),
        }
    }
}

/// A client sends nothing after its request, so all that there can be to read is the end.
fn has_hung_up(client: &UnixStream) -> bool {
    let mut watched = [PollFd::new(client, PollFlags::IN)];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
