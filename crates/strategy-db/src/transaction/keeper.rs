//! The keeper: a thread or a process that holds one transaction open.

use std::{
    ffi::OsString,
    io::{self, Read},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use retake_os::{
    background,
    socket::{self, receive, send},
};
use retake_sandbox_core::{Error, ErrorKind, IoContext, Result, SandboxRecord, Secret, Value};
use retake_store::{lock, write_note};
use serde::{Deserialize, Serialize};

use super::protocol::{Reply, Request, gone, socket_path};
use crate::engine::{Engine, OpenTransaction};

/// How often an idle keeper looks whether its plan's state is still there.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// How far the keeper got with committing.
#[derive(Serialize, Deserialize)]
pub(super) enum CommitProgress {
    /// COMMIT may have been sent for the transaction with this id.
    Sent(String),
    Done,
}

/// The note that holds the [`CommitProgress`].
pub(super) fn commit_note(record: &SandboxRecord) -> PathBuf {
    record.state_dir.join("commit")
}

/// Starts a keeper by `command`, or else as a thread, and waits until it has begun.
pub(super) fn start(
    record: &SandboxRecord,
    engine: &Arc<dyn Engine>,
    command: Option<&[OsString]>,
) -> Result<()> {
    let failed = |cause| Error::io("start a keeper for", &record.state_dir, cause);
    let Some([program, arguments @ ..]) = command else {
        let (sender, receiver) = mpsc::channel();
        let record = record.clone();
        let engines = [Arc::clone(engine)];
        thread::Builder::new()
            .spawn(move || hold(&record, &engines, |reply| sender.send(reply).is_ok()))
            .map_err(failed)?;
        return receiver.recv().map_err(|_| gone())?.into_result().map(drop);
    };
    let mut command = background::command(program, arguments, &record.state_dir);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(failed)?;
    let input = child.stdin.take().ok_or_else(gone)?;
    let output = child.stdout.take().ok_or_else(gone)?;
    // The password goes by the pipe, where no other process sees it.
    let job = (
        serde_json::to_string(record).map_err(|cause| failed(cause.into()))?,
        record.resource.secret.as_ref().map(Secret::expose),
    );
    let reply: Reply = send(input, &job).and_then(|()| receive(output)).map_err(failed)?;
    background::release(child).map_err(failed)?;
    reply.into_result().map(drop)
}

/// Reads a job from standard input, and holds its transaction with the one of `engines` that fits.
pub(crate) fn keep(engines: &[Arc<dyn Engine>]) -> io::Result<()> {
    let (record, password): (String, Option<String>) = receive(io::stdin())?;
    let mut record: SandboxRecord = serde_json::from_str(&record)?;
    record.resource.secret = password.map(Secret::new);
    hold(&record, engines, |reply| send(io::stdout(), &reply).is_ok());
    Ok(())
}

/// Begins the transaction, tells `ready` how that went, and serves requests until the transaction
/// has ended. `ready` returns whether anybody heard it.
fn hold(record: &SandboxRecord, engines: &[Arc<dyn Engine>], ready: impl FnOnce(Reply) -> bool) {
    match Keeper::begin(record, engines) {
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
    transaction: Box<dyn OpenTransaction>,
    /// The savepoints that still exist, oldest first.
    savepoints: Vec<usize>,
    /// The number for the next savepoint. No number is used twice.
    next_savepoint: usize,
    /// Whether statements ran since the latest savepoint.
    has_run_since_savepoint: bool,
}

impl<'a> Keeper<'a> {
    fn begin(
        record: &'a SandboxRecord,
        engines: &[Arc<dyn Engine>],
    ) -> Result<(Self, UnixListener)> {
        let resource_type = &record.resource.resource_type;
        let Some(engine) = engines.iter().find(|engine| engine.resource_type() == *resource_type)
        else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the keeper was built without that database",
            ));
        };
        let transaction = engine.begin(record)?;
        let listener =
            socket::listen(&socket_path(record)).context("listen in", &record.state_dir)?;
        socket::set_accept_timeout(&listener, WATCH_INTERVAL)
            .context("listen in", &record.state_dir)?;
        Ok((
            Self {
                record,
                transaction,
                savepoints: Vec::new(),
                next_savepoint: 0,
                has_run_since_savepoint: true,
            },
            listener,
        ))
    }

    fn serve(mut self, listener: &UnixListener) {
        while socket_path(self.record).exists() {
            // A client that has gone away is no reason to give up the transaction.
            let Ok((stream, _)) = listener.accept() else { continue };
            let Ok(request) = stream.set_read_timeout(None).and_then(|()| receive(&stream)) else {
                continue;
            };
            // A client that hung up has reported that nothing happened, or has been killed.
            if has_hung_up(&stream) {
                continue;
            }
            let is_end = matches!(request, Request::End);
            let is_script = matches!(request, Request::Run(..));
            let reply = Reply::of(self.answer(request, &stream));
            if is_end || !self.transaction.is_open() {
                // The transaction's locks must be free by the time that the client hears of its end.
                drop(self);
                return send(&stream, &reply).unwrap_or_default();
            }
            let is_heard = send(&stream, &reply).is_ok();
            let has_run = is_script && matches!(reply, Reply::Rows(_));
            // If settling fails, nobody knows what the transaction holds, so it must not commit.
            if has_run && self.settle_script(is_heard).is_err() {
                return;
            }
        }
    }

    /// Keeps the work of the script that has just run if its client got the results, and otherwise
    /// rolls it back.
    fn settle_script(&mut self, is_heard: bool) -> Result<()> {
        if !is_heard {
            self.transaction.on_script_rolled_back();
            return self.transaction.control("ROLLBACK TO retake_script; RELEASE retake_script");
        }
        self.has_run_since_savepoint = true;
        self.transaction.control("RELEASE retake_script")
    }

    fn answer(&mut self, request: Request, client: &UnixStream) -> Result<Reply> {
        if !self.transaction.is_open() {
            return Err(gone());
        }
        match request {
            Request::Ping => {}
            Request::Run(script, parameters) => return self.run(&script, &parameters, client),
            Request::Mark => return self.mark().map(Reply::Savepoint),
            Request::Describe(path) => self.transaction.write_state(&path)?,
            Request::Find(savepoint) => drop(self.find(savepoint)?),
            Request::Rewind(savepoint) => {
                let position = self.find(savepoint)?;
                self.transaction.control(&format!("ROLLBACK TO retake_{savepoint}"))?;
                self.transaction.on_savepoint(savepoint);
                self.savepoints.truncate(position + 1);
                self.has_run_since_savepoint = false;
            }
            Request::Check => self.transaction.check_constraints()?,
            Request::Commit => {
                write_note(
                    &commit_note(self.record),
                    &CommitProgress::Sent(self.transaction.id()?),
                )?;
                self.transaction.control("COMMIT")?;
                write_note(&commit_note(self.record), &CommitProgress::Done)?;
            }
            Request::End => self.transaction.control("ROLLBACK")?,
        }
        Ok(Reply::Done)
    }

    /// The savepoint of the present state, which is made if there is none.
    fn mark(&mut self) -> Result<usize> {
        if !self.has_run_since_savepoint
            && let Some(last) = self.savepoints.last()
        {
            return Ok(*last);
        }
        let savepoint = self.next_savepoint;
        self.transaction.control(&format!("SAVEPOINT retake_{savepoint}"))?;
        self.transaction.on_savepoint(savepoint);
        self.savepoints.push(savepoint);
        self.next_savepoint = savepoint + 1;
        self.has_run_since_savepoint = false;
        Ok(savepoint)
    }

    /// The position of `savepoint` among those that still exist.
    fn find(&self, savepoint: usize) -> Result<usize> {
        self.savepoints.iter().position(|known| *known == savepoint).ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "that checkpoint's savepoint is gone: a rollback of a transaction ends all later ones")
                .with_hint("Run its statements again. A `snapshot` sandbox can undo a rollback.")
        })
    }

    /// Runs a script all or nothing, and stops it if the client goes away. One that succeeds is
    /// left for [`settle_script`](Self::settle_script).
    fn run(&mut self, script: &str, parameters: &[Value], client: &UnixStream) -> Result<Reply> {
        self.transaction.control("SAVEPOINT retake_script")?;
        let cancel = Mutex::new(Some(self.transaction.canceller()));
        let results = thread::scope(|scope| {
            scope.spawn(|| {
                // The client sends nothing more, so this returns when either end hangs up.
                let _hung_up = { client }.read(&mut [0]);
                lock(&cancel).iter().for_each(|cancel| cancel());
            });
            let results = self.transaction.run(script, parameters);
            lock(&cancel).take();
            // This fails only if the client is gone, which has ended the wait too.
            client.shutdown(Shutdown::Read).unwrap_or_default();
            results
        });
        match results {
            Err(error) if !self.transaction.is_open() => Err(gone().with_source(error)),
            Err(error) => {
                self.transaction.control("ROLLBACK TO retake_script; RELEASE retake_script")?;
                Err(error)
            }
            Ok(results) => Ok(Reply::Rows(results)),
        }
    }
}

/// A client sends nothing after its request, so all that there can be to read is the end.
fn has_hung_up(client: &UnixStream) -> bool {
    socket::await_input(client, None, Duration::ZERO).is_ok_and(|has_input| has_input)
}
