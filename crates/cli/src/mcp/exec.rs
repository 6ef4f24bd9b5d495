//! The tool that runs a command. The comments on its arguments are what a model reads.

use std::{process::Stdio, time::Duration};

use retake::{Command, Error, PlanInfo, ResourceType, Result, probe_confinement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    bounds::{Bounded, Ends},
    scope::Scope,
};
use crate::wire;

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
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Executed {
    #[serde(flatten)]
    finished: wire::Finished,
    stdout: String,
    stderr: String,
    timed_out: bool,
    /// What retake has had to say since the last command, such as that it cannot save a folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notices: Vec<String>,
}

impl Exec {
    pub(super) async fn run(
        self,
        scope: &Scope,
        cancelled: impl Future<Output = ()>,
    ) -> Result<Bounded<Executed>> {
        let (plan, info) = scope.plan(&self.plan).await?;
        let timeout = super::bounds::timeout(self.timeout_seconds);
        let is_strict = !scope.options.no_strict && !self.starts_in_container(&info);
        let mut running = match plan.spawn(self.command(scope, is_strict)).await {
            Ok(running) => running,
            Err(error) => return Err(name_the_server_s_flags(error, scope, is_strict).await),
        };
        let (mut out, mut err, streams) =
            (Ends::default(), Ends::default(), (running.take_stdout(), running.take_stderr()));
        let timed_out = {
            let mut reading =
                std::pin::pin!(async { tokio::join!(out.read(streams.0), err.read(streams.1)) });
            let mut ending = std::pin::pin!(async {
                let timed_out = tokio::select! {
                    ended = running.ended() => return ended.map(|()| false),
                    () = tokio::time::sleep(timeout) => true,
                    () = cancelled => false,
                };
                running.kill().await.map(|()| timed_out)
            });
            tokio::select! {
                _ = &mut reading => ending.await,
                ended = &mut ending => (tokio::time::timeout(LINGER, reading).await, ended).1,
            }
        }?;
        let (finished, truncated) =
            (wire::Finished::new(&info, &running.wait().await?), out.skipped + err.skipped > 0);
        Ok(Bounded {
            result: Executed {
                finished,
                stdout: out.into_text(),
                stderr: err.into_text(),
                timed_out,
                notices: scope.take_notices(),
            },
            truncated,
        })
    }

    /// A container confines its commands itself.
    fn starts_in_container(&self, plan: &PlanInfo) -> bool {
        let mut resources = plan.sandboxes.iter().map(|sandbox| &sandbox.resource);
        let start = resources
            .find(|resource| self.resource.as_ref().is_none_or(|name| *name == resource.name));
        start.is_some_and(|start| {
            matches!(
                start.resource_type,
                ResourceType::ContainerInstance | ResourceType::DevcontainerInstance
            )
        })
    }

    fn command(self, scope: &Scope, is_strict: bool) -> Command {
        let mut command = match self.command {
            CommandLine::Shell(line) => Command::new("sh").arg("-c").arg(line),
            CommandLine::Words(words) => {
                Command::new(words.first().cloned().unwrap_or_default()).args(words.iter().skip(1))
            }
        };
        if is_strict {
            command = scope.options.allow_write.iter().fold(command.strict(), Command::allow_write);
        }
        if scope.options.no_network {
            command = command.no_network();
        }
        let command = self.resource.into_iter().fold(command, Command::in_resource);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped())
    }
}

/// If `error` is that the machine cannot confine a command, its hint gains the way around that. The
/// library knows nothing of the flags that the server was started with.
async fn name_the_server_s_flags(error: Error, scope: &Scope, is_strict: bool) -> Error {
    let start = match (is_strict, scope.options.no_network) {
        (true, true) => "with `--no-strict` and without `--no-network`",
        (true, false) => "with `--no-strict`",
        (false, true) => "without `--no-network`",
        (false, false) => return error,
    };
    if !probe_confinement(is_strict).await.is_err_and(|lack| lack.kind() == error.kind()) {
        return error;
    }
    let hint = format!(
        "{} Or ask the user to start `retake mcp` {start}, which lets commands reach beyond the plan.",
        error.hint()
    );
    error.with_hint(hint)
}
