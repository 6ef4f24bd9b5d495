//! A command that is running in a plan.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus};

use retake_confine::{EngineSocket, Family};
use retake_os::{process::Process, signals::Signal};
use retake_sandbox_core::{Change, Difference, Error, ErrorKind, Result, Side};
use retake_store::{Scratch, blocking};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{Instant, timeout_at},
};

use super::{child::Child, entrance::Entrance, view::capture_of};
use crate::{
    catalog::Journal,
    context::MARKER_VARIABLE,
    handle::PlanHandle,
    home::Lock,
    mask::{mask_command, mask_secrets},
    model::{Checkpoint, CheckpointOptions, Trigger},
    session::{Session, signal_in_container},
};

/// The exit code of a command that ran out of time, as with `timeout`.
const TIMED_OUT: i32 = 124;

/// A started command. Dropping this leaves it running.
///
/// Meanwhile the plan can be checkpointed, compared and rolled back, and can run other
/// commands. Closing it would cut this one's work off, and is [`ErrorKind::Busy`].
#[derive(Debug)]
pub struct Running {
    pub(super) plan: PlanHandle,
    pub(super) child: Child,
    /// The value of [`MARKER_VARIABLE`].
    pub(super) marker: String,
    /// Set if it runs in a container.
    pub(super) entrance: Option<Entrance>,
    pub(super) argv: Vec<String>,
    pub(super) deadline: Option<Instant>,
    pub(super) timed_out: bool,
    /// See [`Command::in_new_plan`](crate::Command::in_new_plan).
    pub(super) is_first: bool,
    /// The checkpoint from just before it started. Absent if nothing is saved around it.
    pub(super) before: Option<Checkpoint>,
    /// For the checkpoint after it.
    pub(super) options: CheckpointOptions,
    /// Shows others that a command is running in the plan.
    pub(super) _commands_lock: Option<Lock>,
    /// Retention may drop `before` while the command runs.
    pub(super) _pin: Scratch,
    pub(super) _engine_socket: Option<EngineSocket>,
}

/// How a command ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// Its exit code or, as in a shell, 128 plus the signal that ended it.
    pub exit_code: i32,
    /// Whether it was killed for running past its [`timeout`](crate::Command::timeout).
    pub timed_out: bool,
    /// The checkpoint made after it. Absent if the plan's only strategy is `none`.
    pub checkpoint: Option<Checkpoint>,
    /// What changed in the sandboxes while it ran.
    pub changes: Vec<Change>,
    /// Sentences that the user should read along with the changes.
    pub notes: Vec<String>,
}

fn code_of(status: ExitStatus) -> i32 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1)
}

impl Running {
    /// Its standard input, if that was set to `Stdio::piped()`. Drop it to close it.
    pub fn take_stdin(&mut self) -> Option<impl AsyncWrite + Send + Unpin + use<>> {
        self.child.stdin.take()
    }

    /// Its standard output, if that was set to `Stdio::piped()`.
    pub fn take_stdout(&mut self) -> Option<impl AsyncRead + Send + Unpin + use<>> {
        self.child.stdout.take()
    }

    /// Its standard error, if that was set to `Stdio::piped()`.
    pub fn take_stderr(&mut self) -> Option<impl AsyncRead + Send + Unpin + use<>> {
        self.child.stderr.take()
    }

    /// Sends the signal with this number to the command itself, if it still runs.
    pub fn signal(&self, number: i32) -> Result<()> {
        let signal = Signal::try_from(number).map_err(|_| {
            Error::new(ErrorKind::InvalidInput, format!("there is no signal {number}"))
        })?;
        if self.signal_inside(number) {
            return Ok(());
        }
        let Some(id) = self.child.id() else { return Ok(()) };
        Process::new(id).signal(signal).map_err(|cause| self.failed("signal", cause.into()))
    }

    /// Kills the command and the processes that it started. Call [`wait`](Self::wait) next.
    pub async fn kill(&mut self) -> Result<()> {
        let leader = self.child.id();
        let marker = format!("{MARKER_VARIABLE}={}", self.marker);
        self.signal_inside(Signal::SIGKILL as i32);
        let plan = self.plan.id.to_string();
        blocking(move || Family { leader, marker: &marker, plan: &plan }.kill()).await
    }

    /// Waits until the command has ended. This can be cancelled, as by a timeout, and
    /// called again.
    pub async fn ended(&mut self) -> Result<()> {
        self.status().await.map(drop)
    }

    /// Waits until the command has ended, then makes a checkpoint.
    pub async fn wait(mut self) -> Result<Finished> {
        let status = self.status().await?;
        let exit_code = code_of(status);
        // For a command in a container, Ctrl-C ends only the engine's client.
        if status.signal().is_some() || matches!(exit_code, 130 | 143) {
            self.signal_inside(Signal::SIGTERM as i32);
        }
        // The save that follows gives a container its network back.
        self.entrance = None;
        let Self { plan, argv, before, options, timed_out, is_first, _commands_lock, _pin, .. } =
            self;
        let exit_code = if timed_out { TIMED_OUT } else { exit_code };
        let finished = Finished {
            exit_code,
            timed_out,
            checkpoint: None,
            changes: Vec::new(),
            notes: Vec::new(),
        };
        let Some(before) = before else { return Ok(finished) };
        let saved = plan
            .locked(move |mut session| {
                if is_first {
                    session.start_no_watcher();
                }
                session.after_command(before, argv, options, finished)
            })
            .await;
        saved.map_err(|error| {
            error.with_context(format!(
                "the command ended with code {exit_code}, but its work is not saved"
            ))
        })
    }

    /// Waits until the command has ended, and saves nothing.
    pub(super) async fn exit_code(&mut self) -> Result<i32> {
        self.status().await.map(code_of)
    }

    /// Signals a command that runs in a container, and says whether that was possible.
    fn signal_inside(&self, number: i32) -> bool {
        self.entrance
            .as_ref()
            .is_some_and(|it| signal_in_container(&it.words, &self.marker, number))
    }

    async fn status(&mut self) -> Result<ExitStatus> {
        if let Some(deadline) = self.deadline
            && timeout_at(deadline, self.child.wait()).await.is_err()
        {
            self.timed_out = true;
            self.kill().await?;
            self.deadline = None;
        }
        self.child.wait().await.map_err(|cause| self.failed("wait for", cause))
    }

    fn failed(&self, action: &str, cause: io::Error) -> Error {
        Error::io(action, &self.argv[0], cause)
    }
}

impl Session {
    /// Warns if the command that has just ended may have seen more than the sandboxes.
    pub(super) async fn tell_of_doubts(&self) -> Result<()> {
        for member in &self.members {
            for doubt in member.sandbox.doubts_after_command().await? {
                self.context.store.notice(&doubt);
            }
        }
        Ok(())
    }

    async fn after_command(
        mut self,
        before: Checkpoint,
        argv: Vec<String>,
        options: CheckpointOptions,
        finished: Finished,
    ) -> Result<Finished> {
        self.require_active().await?;
        if let Some(capture) = capture_of(&self.context, &self.plan)? {
            blocking(move || capture.copy_linked_out()).await?;
        }
        let head = self.head().await?;
        let states = self.save_watched().await?;
        let (mut after, difference) =
            self.draft(Some(&head), Side::Sandbox, states, Trigger::AfterCommand).await?;
        if options.automatic && difference == Difference::None {
            after = head;
        } else {
            after.command = Some(mask_command(&argv));
            after.exit_code = Some(finished.exit_code);
            after.label = options.label.as_deref().map(mask_secrets);
            after.expires = options.expires || options.automatic;
            after.metadata = options.metadata;
            self.add_work(&after, difference);
            self.store(Journal::Keep).await?;
        }
        let mut diff = self.compare(&before.states(), &after.states(), &[]).await?;
        diff.notes.extend(self.unsaved(&after.states()).await?);
        self.tell_of_doubts().await?;
        Ok(Finished {
            checkpoint: Some(after),
            changes: diff.changes,
            notes: diff.notes,
            ..finished
        })
    }
}
