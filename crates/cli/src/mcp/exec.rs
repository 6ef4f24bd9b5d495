//! The tool that runs a command. The comments on its arguments are what a model reads.

use std::{pin::pin, process::Stdio, time::Duration};

use retake::{CheckpointOptions, Command, Error, PlanInfo, Result, Running, probe_confinement};
use retake_project::{SelectedPlan, replies};
use retake_wire::{Bounded, Executed};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{head_and_tail::HeadAndTail, limits, scope::Scope};

/// How long output may still come after a command has ended. What it started may keep a pipe open.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Exec {
    /// The plan's id or name.
    plan: String,
    /// A line for `sh`, or a program and its arguments.
    command: CommandLine,
    /// The resource to start in. The default is the first.
    resource: Option<String>,
    /// When to kill it. The default is 120.
    timeout_seconds: Option<u32>,
    /// A name to find the checkpoint after it by.
    label: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

impl Exec {
    pub(super) async fn run(
        self,
        scope: &Scope,
        cancelled: impl Future<Output = ()>,
    ) -> Result<Bounded<Executed>> {
        let SelectedPlan { plan, info, .. } = scope.plan(&self.plan).await?;
        let timeout = limits::timeout(self.timeout_seconds);
        let is_strict = !scope.options.no_strict && !self.starts_in_container(&info);
        let mut running = match plan.spawn(self.command(scope, is_strict)).await {
            Ok(running) => running,
            Err(error) => return Err(with_hint_on_server_flags(error, scope, is_strict).await),
        };
        let Output { stdout, stderr, timed_out } =
            read_until_end(&mut running, timeout, cancelled).await?;
        let finished = replies::finished(&info, &running.wait().await?);
        let truncated = stdout.is_truncated() || stderr.is_truncated();
        let result = Executed {
            finished,
            stdout: stdout.into_text(),
            stderr: stderr.into_text(),
            timed_out,
            notices: scope.notices.take(),
        };
        Ok(Bounded { result, truncated })
    }

    /// A container confines its commands itself.
    fn starts_in_container(&self, plan: &PlanInfo) -> bool {
        let mut resources = plan.sandboxes.iter().map(|sandbox| &sandbox.resource);
        let start = resources
            .find(|resource| self.resource.as_ref().is_none_or(|name| *name == resource.name));
        start.is_some_and(|start| retake::kind_of(&start.resource_type).hosts_commands())
    }

    fn command(self, scope: &Scope, is_strict: bool) -> Command {
        let mut command = match self.command {
            CommandLine::Shell(line) => Command::new("sh").arg("-c").arg(line),
            CommandLine::Words(words) => {
                Command::new(words.first().cloned().unwrap_or_default()).args(words.iter().skip(1))
            }
        };
        if is_strict {
            command = command.strict();
        }
        for path in &scope.options.allow_write {
            command = command.allow_write(path);
        }
        if let Some(label) = self.label {
            command = command.checkpoint(CheckpointOptions::labelled(label));
        }
        if scope.options.no_network {
            command = command.no_network();
        }
        if let Some(name) = self.resource {
            command = command.in_resource(name);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped())
    }
}

struct Output {
    stdout: HeadAndTail,
    stderr: HeadAndTail,
    timed_out: bool,
}

/// Reads the command's output until the command ends, or has been killed.
async fn read_until_end(
    running: &mut Running,
    timeout: Duration,
    cancelled: impl Future<Output = ()>,
) -> Result<Output> {
    let mut stdout = HeadAndTail::default();
    let mut stderr = HeadAndTail::default();
    let stdout_pipe = running.take_stdout();
    let stderr_pipe = running.take_stderr();
    let timed_out = {
        let mut reading =
            pin!(async { tokio::join!(stdout.read(stdout_pipe), stderr.read(stderr_pipe)) });
        let mut ending = pin!(wait_or_kill(running, timeout, cancelled));
        tokio::select! {
            _ = &mut reading => ending.await,
            ended = &mut ending => {
                // Running out of time here only means that something still has a pipe open.
                tokio::time::timeout(LINGER, reading).await.ok();
                ended
            }
        }
    }?;
    Ok(Output { stdout, stderr, timed_out })
}

/// Waits for the command to end, and kills it at `timeout` or once it is `cancelled`. Says whether
/// it timed out.
async fn wait_or_kill(
    running: &mut Running,
    timeout: Duration,
    cancelled: impl Future<Output = ()>,
) -> Result<bool> {
    let timed_out = tokio::select! {
        ended = running.ended() => return ended.map(|()| false),
        () = tokio::time::sleep(timeout) => true,
        () = cancelled => false,
    };
    running.kill().await?;
    Ok(timed_out)
}

/// If `error` is that the machine cannot confine a command, its hint gains the way around that. The
/// library knows nothing of the flags that the server was started with.
async fn with_hint_on_server_flags(error: Error, scope: &Scope, is_strict: bool) -> Error {
    let start = match (is_strict, scope.options.no_network) {
        (true, true) => "with `--no-strict` and without `--no-network`",
        (true, false) => "with `--no-strict`",
        (false, true) => "without `--no-network`",
        (false, false) => return error,
    };
    if !probe_confinement(is_strict).await.is_err_and(|probed| probed.kind() == error.kind()) {
        return error;
    }
    let hint = format!(
        "{} Or ask the user to start `retake mcp` {start}, which lets commands reach beyond the plan.",
        error.hint()
    );
    error.with_hint(hint)
}
