//! The processes that a plan's commands have started.

use std::{
    ffi::OsString,
    process::Stdio,
    time::{Duration, Instant, SystemTime},
};

use retake_confine::{EngineGuard, Family};
use retake_os::{process::Process, signals::Signal};
use retake_sandbox_core::{Error, ErrorKind, PlanId, Result, Sandbox, text};
use retake_store::blocking;

use super::{open::Session, started};
use crate::{
    context::MARKER_VARIABLE,
    home::{Lock, lock},
    mask::mask_command,
};

/// How many processes a sentence names. The rest are counted.
const NAMED_PROCESSES: usize = 5;
/// How long killed processes may take to end, and their commands to be saved.
const PATIENCE: Duration = Duration::from_secs(10);

/// A process that one of a plan's commands has started, or is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProcessInfo {
    /// Its process id.
    pub pid: u32,
    /// Its program and arguments, with secrets masked.
    pub command: Vec<String>,
    /// When it started.
    pub started_at: SystemTime,
}

impl ProcessInfo {
    fn of(process: Process) -> Option<Self> {
        let status = process.status()?;
        let mut words: Vec<String> = process
            .arguments()?
            .iter()
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect();
        while words.pop_if(|word| word.is_empty()).is_some() {}
        let command =
            if words.is_empty() { vec![status.program.clone()] } else { mask_command(&words) };
        Some(Self { pid: process.id(), command, started_at: status.started()? })
    }
}

async fn with_family<T: Send + 'static>(
    plan: &PlanId,
    work: fn(&Family) -> Result<T>,
) -> Result<T> {
    let plan = plan.to_string();
    let marker = format!("{MARKER_VARIABLE}={plan}-");
    blocking(move || work(&Family { leader: None, marker: &marker, plan: &plan })).await
}

pub(crate) async fn processes_of(plan: &PlanId) -> Result<Vec<ProcessInfo>> {
    with_family(plan, |family| Ok(family.list()?.into_iter().filter_map(ProcessInfo::of).collect()))
        .await
}

/// Signals the processes in a container whose marker starts with `marker`, and says whether that was
/// possible. The engine's client hands no signal on, so a shell in the container sends it.
pub(crate) fn signal_in_container(entrance: &[OsString], marker: &str, number: i32) -> bool {
    let [program, arguments @ ..] = entrance else { return false };
    let script = format!(
        "for p in /proc/[0-9]*; do grep -qs {MARKER_VARIABLE}={marker} $p/environ && kill -{number} ${{p#/proc/}}; done; true"
    );
    let mut shell = std::process::Command::new(program);
    shell.args(arguments).args(["sh", "-c", &script]);
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.status().is_ok_and(|status| status.success())
}

/// Kills the commands of `plan` that run inside `sandbox`, if it hosts any.
async fn kill_inside(sandbox: &dyn Sandbox, plan: &PlanId) -> Result<()> {
    if sandbox.capabilities().hosts && sandbox.is_running().await? {
        let entrance = sandbox.entrance(&[], false).await?;
        let marker = format!("{plan}-");
        blocking(move || Ok(signal_in_container(&entrance, &marker, Signal::SIGKILL as i32)))
            .await?;
    }
    Ok(())
}

impl Session {
    /// Kills the plan's processes, and returns them once they have ended.
    pub(crate) async fn kill_processes(&self) -> Result<Vec<ProcessInfo>> {
        let id = &self.plan.id;
        let killed = processes_of(id).await?;
        for member in self.members.iter().filter(|_| !killed.is_empty()) {
            kill_inside(&*member.sandbox, id).await?;
            for (_, service) in member.sandbox.services().await? {
                kill_inside(&*service, id).await?;
            }
        }
        with_family(id, |family| family.kill()).await?;
        started::ask(&self.context, id, EngineGuard::stop).await?;

        // Whoever ran a command saves its work next, and the plan cannot be closed before that.
        let commands = lock::commands_file(self.context.home(), id);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = processes_of(id).await?;
            let is_late = Instant::now() > deadline;
            match left.first() {
                None if is_late || Lock::try_take(commands.clone()).await?.is_some() => {
                    return Ok(killed);
                }
                Some(first) if is_late => {
                    let message = format!("process {} was killed, and has not ended", first.pid);
                    return Err(Error::new(ErrorKind::Busy, message)
                        .with_hint("It may be waiting for a disk or a server. Try again later."));
                }
                _ => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    /// Sentences about what closing the plan leaves behind, apart from processes.
    pub(crate) async fn leftovers(&self) -> Vec<String> {
        let id = &self.plan.id;
        let mut found = Vec::new();
        for member in &self.members {
            found.push(member.sandbox.leftovers().await);
        }
        found.push(started::ask(&self.context, id, EngineGuard::leftovers).await);
        found.into_iter().flat_map(|sentences| sentences.unwrap_or_else(unknown)).collect()
    }

    /// A sentence on the processes that outlive the sandboxes, if any. Those in clones end with them.
    pub(crate) async fn surviving_processes(&self) -> Vec<String> {
        let id = &self.plan.id;
        processes_of(id).await.map_or_else(unknown, |running| still_running(id, &running))
    }
}

fn unknown(error: Error) -> Vec<String> {
    vec![format!("What the plan leaves behind is not known: {}.", error.describe())]
}

fn still_running(plan: &PlanId, running: &[ProcessInfo]) -> Vec<String> {
    if running.is_empty() {
        return Vec::new();
    }
    let name = |process: &ProcessInfo| {
        let line: String = process.command.join(" ").chars().take(60).collect();
        format!("`{}` (process {})", text::escape(line), process.pid)
    };
    let mut names: Vec<String> = running.iter().take(NAMED_PROCESSES).map(name).collect();
    if running.len() > NAMED_PROCESSES {
        names.push(format!("and {} more", running.len() - NAMED_PROCESSES));
    }
    vec![format!("Still running: {}. `retake plan kill {plan}` ends that.", names.join(", "))]
}
