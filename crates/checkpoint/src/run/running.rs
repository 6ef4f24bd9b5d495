//! A command that is running in a plan.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
};

use retake_confine::{explain, kill_family};
use retake_os::{process::Process, signals::Signal};
use retake_sandbox_core::{Change, Error, ErrorKind, Result, Side, text};
use retake_store::{Scratch, blocking, random};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::Child,
};

use super::{command::Command, confinement::Launch};
use crate::{
    catalog::Journal,
    handle::PlanHandle,
    home::{Lock, lock},
    mask::mask_command,
    model::{Checkpoint, Trigger},
    session::Session,
};

/// A command's descendants inherit this variable, by which they are found even after they have
/// detached.
pub(crate) const MARKER_VARIABLE: &str = "RETAKE_COMMAND_ID";

/// A started command. Dropping this leaves it running.
///
/// Meanwhile the plan can be checkpointed, compared and rolled back, and can run other
/// commands. Closing it would cut this one's work off, and is [`ErrorKind::Busy`].
#[derive(Debug)]
pub struct Running {
    plan: PlanHandle,
    child: Child,
    /// The value of [`MARKER_VARIABLE`].
    marker: String,
    /// If it runs in a container, how to run another command in there.
    entrance: Option<Vec<OsString>>,
    argv: Vec<String>,
    /// The checkpoint from just before it started. Absent if the plan protects nothing.
    before: Option<Checkpoint>,
    /// Shows others that a command is running in the plan.
    _commands_lock: Option<Lock>,
    /// Retention may drop `before` while the command runs.
    _pin: Scratch,
}

/// How a command ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// Its exit code or, as in a shell, 128 plus the signal that ended it.
    pub exit_code: i32,
    /// The checkpoint made after it. Absent if the plan's only strategy is `none`.
    pub checkpoint: Option<Checkpoint>,
    /// What changed in the sandboxes while it ran.
    pub changes: Vec<Change>,
    /// Sentences that the user should read along with the changes.
    pub notes: Vec<String>,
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
        blocking(move || kill_family(leader, &marker)).await
    }

    /// Waits until the command has ended. This can be cancelled, as by a timeout, and
    /// called again.
    pub async fn ended(&mut self) -> Result<()> {
        self.status().await.map(drop)
    }

    /// Waits until the command has ended, then makes a checkpoint.
    pub async fn wait(mut self) -> Result<Finished> {
        let status = self.status().await?;
        let exit_code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
        // For a command in a container, Ctrl-C ends only the engine's client.
        if status.signal().is_some() || matches!(exit_code, 130 | 143) {
            self.signal_inside(Signal::SIGTERM as i32);
        }
        let Self { plan, argv, before, _commands_lock, _pin, .. } = self;
        let Some(before) = before else {
            return Ok(Finished {
                exit_code,
                checkpoint: None,
                changes: Vec::new(),
                notes: Vec::new(),
            });
        };
        let saved =
            plan.locked(move |session| session.after_command(before, argv, exit_code)).await;
        saved.map_err(|error| {
            error.with_context(format!(
                "the command ended with code {exit_code}, but its work is not saved"
            ))
        })
    }

    /// Signals a command that runs in a container, and says whether that was possible. The engine's
    /// client hands no signal on, so a shell in the container finds the processes and sends it.
    fn signal_inside(&self, number: i32) -> bool {
        let Some([program, arguments @ ..]) = self.entrance.as_deref() else { return false };
        let script = format!(
            "for p in /proc/[0-9]*; do grep -qs {MARKER_VARIABLE}={} $p/environ && kill -{number} ${{p#/proc/}}; done; true",
            self.marker
        );
        let mut shell = std::process::Command::new(program);
        shell
            .args(arguments)
            .args(["sh", "-c", &script])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        shell.status().is_ok_and(|status| status.success())
    }

    async fn status(&mut self) -> Result<ExitStatus> {
        self.child.wait().await.map_err(|cause| self.failed("wait for", cause))
    }

    fn failed(&self, action: &str, cause: io::Error) -> Error {
        Error::io(action, &self.argv[0], cause)
    }
}

fn cannot_start(program: &str, cause: io::Error) -> Error {
    if let Some(error) = explain(&cause) {
        return error;
    }
    let kind =
        if cause.kind() == io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::Io };
    Error::new(kind, format!("cannot run `{}`", text::escape(program)))
        .with_hint("Check that it is an executable program. For shell syntax, run `sh -c '...'`.")
        .with_source(cause)
}

impl Session {
    /// Starts a command. The plan stays locked until the command has its mounts, so that the next
    /// command finds them.
    pub(crate) async fn spawn(mut self, command: Command) -> Result<Running> {
        self.require_active().await?;
        self.refuse_transactions()?;
        let marker = format!("{:016x}", random()?);
        let mut command = command.env(MARKER_VARIABLE, &marker);
        let argv: Vec<String> =
            command.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let entrance = self.enter_container(&mut command).await?;
        let mut before = None;
        let mut mounts = Vec::new();
        if !self.members.is_empty() {
            let head = self.plan.head.clone();
            before = Some(
                self.ensure_checkpoint(self.save_watched().await?, Trigger::BeforeCommand).await?,
            );
            if self.plan.head != head {
                self.store(Journal::Keep).await?;
            }
        }
        for member in &self.members {
            mounts.extend(member.sandbox.mounts().await?);
        }
        let plan = PlanHandle::new(&self.context, self.plan.id.clone());
        let commands_lock =
            Lock::try_share(lock::commands_file(plan.context.home(), &plan.id)).await?;
        let record = self.plan.clone();
        blocking(move || {
            let pin = plan
                .context
                .store
                .pin(&before.as_ref().map(Checkpoint::snapshots).unwrap_or_default())?;
            let launch = match entrance {
                Some(_) => Launch::default(),
                None => Launch::new(&plan.context, &record, mounts, &command)?,
            };
            let program = command.argv[0].to_string_lossy().into_owned();
            let on_start = command.on_start;
            let process = command.into_process(&record, plan.context.home(), launch)?;
            on_start();
            let child = tokio::process::Command::from(process)
                .spawn()
                .map_err(|cause| cannot_start(&program, cause))?;
            Ok(Running {
                plan,
                child,
                marker,
                entrance,
                argv,
                before,
                _commands_lock: commands_lock,
                _pin: pin,
            })
        })
        .await
    }

    /// If the command's resource, or else the plan's first, is a container, makes it run in there.
    /// It then returns the start of a command line that runs another command in there.
    async fn enter_container(&self, command: &mut Command) -> Result<Option<Vec<OsString>>> {
        let first = self.plan.sandboxes.first().map(|entry| &entry.record.resource.name);
        let name = command.resource.as_ref().or(first);
        let host = self.members.iter().find(|member| {
            Some(&member.record.resource.name) == name && member.sandbox.capabilities().hosts
        });
        let Some(host) = host else { return Ok(None) };
        if command.strict || command.no_network {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "`--strict` and `--no-network` do not reach into a container",
            )
            .with_hint(
                "Leave them out, or run on this machine by naming a directory with `--in`.",
            ));
        }
        let entrance = host
            .sandbox
            .entrance(&command.variable_names(&self.plan), command.has_terminal())
            .await?;
        command.argv.splice(..0, entrance);
        host.sandbox.entrance(&[], false).await.map(Some)
    }

    fn refuse_transactions(&self) -> Result<()> {
        let Some(member) = self.members.iter().find(|member| member.is_transaction()) else {
            return Ok(());
        };
        let name = &member.record.resource.name;
        let entries =
            self.plan.sandboxes.iter().filter(|entry| entry.record.resource.name == *name);
        let lacks = entries
            .flat_map(|entry| &entry.passed_over)
            .map(|passed| format!(" It was passed over here: {}.", passed.reason));
        let message = format!(
            "no command can work in the transaction on `{name}`: its own connection would bypass it"
        );
        Err(Error::new(ErrorKind::Unsupported, message).with_resource(name).with_hint(format!(
            "Use `retake plan sql`, or make the plan with the strategy `snapshot`.{}",
            lacks.collect::<String>()
        )))
    }

    async fn after_command(
        mut self,
        before: Checkpoint,
        argv: Vec<String>,
        exit_code: i32,
    ) -> Result<Finished> {
        self.require_active().await?;
        let head = self.head().await?;
        let states = self.save_watched().await?;
        let (mut after, difference) =
            self.draft(Some(&head), Side::Sandbox, states, Trigger::AfterCommand).await?;
        after.command = Some(mask_command(&argv));
        after.exit_code = Some(exit_code);
        self.add_work(&after, difference);
        self.store(Journal::Keep).await?;
        let mut diff = self.compare(&before.states(), &after.states(), &[]).await?;
        diff.notes.extend(self.unsaved(&after.states()).await?);
        Ok(Finished {
            exit_code,
            checkpoint: Some(after),
            changes: diff.changes,
            notes: diff.notes,
        })
    }
}
