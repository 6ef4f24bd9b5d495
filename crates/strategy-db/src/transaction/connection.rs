//! A client's end of a connection to a keeper, which does not wait for one that has been stopped.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use retake_os::{process::Process, socket::peer_process};
use retake_sandbox_core::{Error, ErrorKind};

/// How often a waiting client looks at the keeper's process.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How many polls in a row must find the keeper stopped. A tracer stops a process for moments at a
/// time, which must not count.
const POLLS_UNTIL_STOPPED: u32 = 12;

pub(super) struct KeeperConnection<'a> {
    stream: &'a UnixStream,
    deadline: Option<Instant>,
    /// The keeper's process. It is unknown if the keeper is in another PID namespace.
    keeper: Option<Process>,
    times_seen_stopped: u32,
    has_given_up: bool,
}

impl<'a> KeeperConnection<'a> {
    pub(super) fn new(stream: &'a UnixStream, patience: Option<Duration>) -> io::Result<Self> {
        stream.set_read_timeout(Some(POLL_INTERVAL))?;
        stream.set_write_timeout(Some(POLL_INTERVAL))?;
        Ok(Self {
            stream,
            deadline: patience.map(|patience| Instant::now() + patience),
            keeper: peer_process(stream),
            times_seen_stopped: 0,
            has_given_up: false,
        })
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    /// The error for a keeper that this connection has given up on.
    pub(super) fn unanswered(&self) -> Error {
        match self.keeper {
            Some(keeper) if self.times_seen_stopped > 0 => {
                let id = keeper.id();
                let message = format!("the transaction's keeper, process {id}, is stopped");
                Error::new(ErrorKind::Busy, message)
                    .with_hint(format!("Let it go on with `kill -CONT {id}`, then try again."))
            }
            _ => Error::new(ErrorKind::Busy, "the transaction's keeper does not answer")
                .with_hint("It may still be ending an earlier statement. Wait, then try again."),
        }
    }

    /// Repeats `transfer` while it times out. Giving up shuts the socket: an answer that is there
    /// by then can still be read, and the keeper cannot send one later. So both agree on whether it
    /// was heard.
    fn wait_for<T>(
        &mut self,
        mut transfer: impl FnMut(&UnixStream) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match transfer(self.stream) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            if self.keeper.is_some_and(is_stopped) {
                self.times_seen_stopped += 1;
            } else {
                self.times_seen_stopped = 0;
            }
            let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline);
            if is_late || self.times_seen_stopped >= POLLS_UNTIL_STOPPED {
                self.has_given_up = true;
                self.stream.shutdown(Shutdown::Both)?;
            }
        }
    }
}

impl Read for KeeperConnection<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait_for(|mut stream| stream.read(buffer))
    }
}

impl Write for KeeperConnection<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait_for(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether a signal or a debugger has stopped the process.
fn is_stopped(process: Process) -> bool {
    process.status().is_some_and(|status| status.is_stopped)
}
