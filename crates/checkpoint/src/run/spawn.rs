//! Starting a command in a plan.

use std::{io, path::Path};

use retake_confine::{directory_failure, explain};
use retake_sandbox_core::{Error, ErrorKind, Result, Watch, text};
use retake_store::{blocking, random};
use tokio::time::Instant;

use super::{
    child::Child,
    command::Command,
    confinement::{Launch, Ways},
    diversions::{Redirected, tell_of_real_addresses},
    running::Running,
};
use crate::{
    catalog::Journal,
    context::MARKER_VARIABLE,
    handle::PlanHandle,
    home::{Lock, lock},
    model::{Checkpoint, Network, Trigger, check_label},
    session::Session,
};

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

fn cannot_enter(directory: &Path, cause: io::Error) -> Error {
    let kind =
        if cause.kind() == io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::Io };
    Error::new(kind, format!("cannot start a command in {}", text::path(directory)))
        .with_path(directory)
        .with_hint("Name a directory that the sandbox has. A relative path starts at its root.")
        .with_source(cause)
}

impl Session {
    /// Starts a command. The plan stays locked until the command has its mounts, so that the next
    /// command finds them.
    pub(crate) async fn spawn(mut self, command: Command) -> Result<Running> {
        self.require_active().await?;
        if !command.is_plumbing {
            self.refuse_transactions()?;
        }
        check_label(command.checkpoint.label.as_deref())?;
        let marker = format!("{}-{:016x}", self.plan.id, random()?);
        let mut command = command.env(MARKER_VARIABLE, &marker);
        let argv: Vec<String> =
            command.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let entrance = self.enter_container(&mut command).await?;
        let mut before = None;
        if !self.members.is_empty() && !command.is_plumbing {
            let head = self.plan.head.clone();
            let states = if command.is_first {
                self.start_no_watcher();
                self.save_new_plan().await?
            } else {
                self.save_watched().await?
            };
            before = Some(self.ensure_checkpoint(states, Trigger::BeforeCommand).await?);
            if self.plan.head != head {
                self.store(Journal::Keep).await?;
            }
        }
        let ways = self.ways_to_sandboxes(&command, &marker).await?;
        let plan = PlanHandle::new(&self.context, self.plan.id.clone());
        let commands_lock =
            Lock::try_share(lock::commands_file(plan.context.home(), &plan.id)).await?;
        let record = self.plan.clone();
        blocking(move || {
            let pin = plan
                .context
                .store
                .pin(&before.as_ref().map(Checkpoint::snapshots).unwrap_or_default())?;
            let mut launch = match entrance {
                Some(_) => {
                    tell_of_real_addresses(
                        &plan.context,
                        &ways.servers,
                        "the command runs in a container",
                    );
                    Launch::default()
                }
                None => Launch::new(&plan.context, &record, ways, &command)?,
            };
            let engine_socket = launch.engine_socket.take();
            let program = command.argv[0].to_string_lossy().into_owned();
            let (on_start, timeout, options) =
                (command.on_start, command.timeout, command.checkpoint.clone());
            let is_first = command.is_first;
            let directory = command.current_dir.clone();
            let process = command.into_process(&record, plan.context.home(), launch)?;
            on_start();
            let child = Child::spawn(process).map_err(|cause| match &directory {
                Some(directory) if let Some(cause) = directory_failure(&cause) => {
                    cannot_enter(directory, cause)
                }
                _ => cannot_start(&program, cause),
            })?;
            Ok(Running {
                deadline: timeout.and_then(|limit| Instant::now().checked_add(limit)),
                timed_out: false,
                is_first,
                options,
                plan,
                child,
                marker,
                entrance,
                argv,
                before,
                _commands_lock: commands_lock,
                _pin: pin,
                _engine_socket: engine_socket,
            })
        })
        .await
    }

    /// A plan that is made for one command mostly ends with it, before a watcher would be of use.
    pub(super) fn start_no_watcher(&mut self) {
        if self.watch == Watch::Auto {
            self.watch = Watch::Off;
        }
    }

    async fn ways_to_sandboxes(&self, command: &Command, marker: &str) -> Result<Ways> {
        let mut mounts = Vec::new();
        for member in &self.members {
            mounts.extend(member.sandbox.mounts().await?);
        }
        Ok(Ways {
            mounts,
            servers: self.servers_to_redirect(command).await?,
            service_ports: self.service_ports().await?,
            marker: format!("{MARKER_VARIABLE}={marker}"),
        })
    }

    /// The sandboxes on servers, as far as a command needs help to reach them.
    async fn servers_to_redirect(&self, command: &Command) -> Result<Vec<Redirected>> {
        let has_own_network =
            command.no_network || self.plan.surroundings.network == Network::Private;
        let mut servers = Vec::new();
        if command.is_plumbing {
            return Ok(servers);
        }
        for member in self.members.iter().filter(|it| has_own_network || !it.record.in_place) {
            if let Some(redirect) = member.sandbox.redirect().await? {
                servers
                    .push(Redirected { resource: member.record.resource.name.clone(), redirect });
            }
        }
        Ok(servers)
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
}
