//! Awaiting the end of a child process.
//!
//! Where the kernel gives it no pidfd, and when a child is dropped, tokio's `Child` installs a handler
//! for SIGCHLD. That would run on a thread of whatever program has loaded this library, which may
//! not have tokio's descriptors (see `retake_os::apart`). So a thread waits instead.

use std::{
    io,
    process::{self, ExitStatus},
    thread,
};

use retake_os::{self as os, Errno, process::Process};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::oneshot,
};

/// A child process. Dropping this leaves it running.
#[derive(Debug)]
pub(super) struct Child {
    pub(super) stdin: Option<ChildStdin>,
    pub(super) stdout: Option<ChildStdout>,
    pub(super) stderr: Option<ChildStderr>,
    /// Absent once it has been reaped.
    process: Option<process::Child>,
    ended: oneshot::Receiver<Result<(), Errno>>,
    status: Option<ExitStatus>,
}

impl Child {
    pub(super) fn spawn(mut command: process::Command) -> io::Result<Self> {
        // The thread comes first, since a failure after the start would leave the child behind.
        let (send_process, receive_process) = oneshot::channel::<Process>();
        let (send_end, ended) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            let process = receive_process.blocking_recv().ok()?;
            send_end.send(process.wait_until_ended()).ok()
        })?;
        let mut process = command.spawn()?;
        send_process.send(Process::new(process.id())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            stdin: process.stdin.take().map(ChildStdin::from_std).transpose()?,
            stdout: process.stdout.take().map(ChildStdout::from_std).transpose()?,
            stderr: process.stderr.take().map(ChildStderr::from_std).transpose()?,
            process: Some(process),
            ended,
            status: None,
        })
    }

    /// Its id, for as long as no other process can have that.
    pub(super) fn id(&self) -> Option<u32> {
        self.process.as_ref().map(process::Child::id)
    }

    /// Closes its input, and waits for its end. This can be cancelled, and called again.
    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        if self.process.is_some() {
            let ended = (&mut self.ended).await;
            let process = self.process.take();
            ended.map_err(io::Error::other)??;
            self.status = process.map(|mut process| process.wait()).transpose()?;
        }
        self.status.ok_or_else(|| Errno::ECHILD.into())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // At worst it stays a zombie until this process ends.
        self.process.take().map(os::background::release);
    }
}
