//! The watcher's life: answering requests, and catching up in between.

use std::{
    io,
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use retake_os::{self as os, socket::await_input};
use retake_store::random;
use serde_bytes::ByteBuf;

use super::{
    inodes::{Breakdown, Inodes},
    protocol::{ChangedPath, Reply, Request, SinceScan, Subject, Token, receive, send},
};

const MAX_IDLE: Duration = Duration::from_secs(30 * 60);
/// Files come and go in bursts, so looking at them waits this long.
const SETTLE: Duration = Duration::from_millis(100);
/// How long an answer may take. Past that, scanning everything is no slower.
const CATCH_UP: Duration = Duration::from_millis(50);
/// Events gather for this long, which spares a wake-up for each.
const GATHER: Duration = Duration::from_millis(3);
/// How long to go without watching, after that has proved impossible.
const RETRY: Duration = Duration::from_secs(60);
/// How often it looks whether its plan is still there.
const PLAN_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// With more changed paths than this, scanning everything is no slower.
const MAX_CHANGES: usize = 10_000;

/// The main function of a watcher's process, whose standard input listens at `socket`.
pub fn serve_stdin(socket: &Path) -> io::Result<()> {
    Server::new(socket.to_owned()).serve(&io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Closing a file drops the locks that its process has on it, SQLite's among them. So the thread,
/// which opens the watched files, gets descriptors of its own.
pub(super) fn serve_in_thread(listener: UnixListener, socket: PathBuf) -> io::Result<()> {
    os::background::spawn_with_own_descriptors("retake-watcher", listener.into(), |listener| {
        Server::new(socket).serve(&listener.into()).unwrap_or(())
    })
}

struct Server {
    socket: PathBuf,
    subject: Option<Subject>,
    state: State,
}

enum State {
    Watching(Box<Run>),
    /// `reason` is taken when it has been told.
    Paused {
        until: Instant,
        reason: Option<String>,
    },
}

/// A period of watching in which no event was lost.
struct Run {
    id: u64,
    inodes: Inodes,
    baseline: Option<ByteBuf>,
    /// The changes from this moment on are known.
    since: u64,
}

impl Server {
    fn new(socket: PathBuf) -> Self {
        Self { socket, subject: None, state: State::Paused { until: Instant::now(), reason: None } }
    }

    /// Serves until the socket is removed, as it is when the plan closes, or nobody asks any more.
    fn serve(mut self, listener: &UnixListener) -> io::Result<()> {
        let identity = |socket: &Path| {
            let stat = os::fs::stat_path(socket);
            stat.ok().map(|stat| stat.identity)
        };
        let own = identity(&self.socket);
        let mut asked = Instant::now();
        let mut work_from: Option<Instant> = None;
        while own.is_some() && identity(&self.socket) == own && asked.elapsed() < MAX_IDLE {
            let has_work = matches!(&self.state, State::Watching(run) if run.inodes.has_work());
            let wait = if has_work {
                let from = work_from.get_or_insert_with(|| Instant::now() + SETTLE);
                from.saturating_duration_since(Instant::now())
            } else {
                work_from = None;
                PLAN_CHECK_INTERVAL
            };
            if self.await_request(listener, wait)? {
                asked = Instant::now();
                match self.answer(&listener.accept()?.0) {
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => break,
                    // The client has gone away, or scans everything.
                    _ => {}
                }
            }
            self.with_run(|run| {
                run.inodes.read_events()?;
                if run.inodes.changes.len() > MAX_CHANGES {
                    run.baseline = None;
                    run.since = run.inodes.forget_changes();
                }
                if wait.is_zero() { run.inodes.work() } else { Ok(()) }
            });
        }
        Ok(())
    }

    /// Waits for a request, an event or the end of `wait`, and says whether there is a request.
    fn await_request(&self, listener: &UnixListener, wait: Duration) -> io::Result<bool> {
        let events = match &self.state {
            State::Watching(run) => Some(run.inodes.as_fd()),
            State::Paused { .. } => None,
        };
        Ok(await_input(listener, events, wait)? || await_input(listener, None, wait.min(GATHER))?)
    }

    /// Runs `work` if there is watching. A breakdown ends the run, and with it all that was known.
    fn with_run<T>(&mut self, work: impl FnOnce(&mut Run) -> Result<T, Breakdown>) -> Option<T> {
        let State::Watching(run) = &mut self.state else { return None };
        match work(run) {
            Ok(value) => return Some(value),
            Err(Breakdown::LostTrack) => self.restart(),
            Err(Breakdown::Unable(reason)) => self.pause(reason),
        }
        None
    }

    fn restart(&mut self) {
        // The old watches are given back first.
        self.state = State::Paused { until: Instant::now(), reason: None };
        let Some(subject) = &self.subject else { return };
        let run = Inodes::new(subject, &self.socket).and_then(|inodes| {
            let id = random().map_err(|error| Breakdown::Unable(error.describe()))?;
            Ok(Run { id, inodes, baseline: None, since: 0 })
        });
        match run {
            Ok(run) => self.state = State::Watching(Box::new(run)),
            Err(Breakdown::Unable(reason)) => self.pause(reason),
            Err(Breakdown::LostTrack) => {}
        }
    }

    fn pause(&mut self, reason: String) {
        self.state = State::Paused { until: Instant::now() + RETRY, reason: Some(reason) };
    }

    fn answer(&mut self, stream: &UnixStream) -> io::Result<()> {
        match receive(stream)? {
            Request::Begin(subject) => {
                self.subject = Some(subject);
                self.restart();
            }
            Request::Ask { subject, may_restart } => {
                send(stream, &self.changes(subject, may_restart))?
            }
            Request::Tell { token, baseline } => {
                if let State::Watching(run) = &mut self.state
                    && token.run == run.id
                    && token.moment >= run.since
                {
                    run.inodes.changes.retain(|_, change| change.moment > token.moment);
                    run.baseline = Some(baseline);
                    run.since = token.moment;
                }
            }
        }
        Ok(())
    }

    fn changes(&mut self, subject: Subject, may_restart: bool) -> Reply {
        let is_same = self.subject.as_ref() == Some(&subject);
        if !is_same && !may_restart {
            return Reply::Unsure;
        }
        if !is_same
            || matches!(self.state, State::Paused { until, reason: None } if until <= Instant::now())
        {
            self.subject = Some(subject);
            self.restart();
        }
        let answer = self.with_run(|run| {
            let Some(moment) = run.inodes.catch_up(Instant::now() + CATCH_UP)? else {
                return Ok(Reply::Unsure);
            };
            let changes = run.inodes.changes.iter();
            let changed = changes.map(|(path, change)| ChangedPath {
                path: path.as_path().into(),
                is_deep: change.is_deep,
            });
            let since = run
                .baseline
                .clone()
                .map(|baseline| SinceScan { baseline, changed: changed.collect() });
            Ok(Reply::Changes { token: Token { run: run.id, moment }, since })
        });
        match &mut self.state {
            State::Paused { reason, .. } => reason.take().map_or(Reply::Unsure, Reply::Unable),
            State::Watching(_) => answer.unwrap_or(Reply::Unsure),
        }
    }
}
