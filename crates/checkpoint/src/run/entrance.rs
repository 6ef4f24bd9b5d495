//! Running a command in a container of the plan, rather than on this machine.

use std::{ffi::OsString, path::Path};

use retake_sandbox_core::{Error, ErrorKind, NetworkHold, Result, Sandbox, text};

use super::command::Command;
use crate::session::Session;

/// The container that a command runs in.
#[derive(Debug)]
pub(super) struct Entrance {
    /// The start of a command line that runs another command in there.
    pub(super) words: Vec<OsString>,
    _network: Option<NetworkHold>,
}

impl Session {
    /// If the command's resource, or else the plan's first, is a container or a service, makes it
    /// run in there.
    pub(super) async fn enter_container(&self, command: &mut Command) -> Result<Option<Entrance>> {
        let names = self.plan.sandboxes.iter().map(|entry| &entry.record.resource.name);
        let Some(name) = command.resource.as_ref().or(names.clone().next()).cloned() else {
            return Ok(None);
        };
        if !names.clone().any(|known| *known == name) {
            let service = self.find_service(&name).await?;
            return self.enter(&*service, command).await.map(Some);
        }
        let host = self.members.iter().find(|member| {
            member.record.resource.name == name && member.sandbox.capabilities().hosts
        });
        match host {
            Some(host) => self.enter(&*host.sandbox, command).await.map(Some),
            None => Ok(None),
        }
    }

    /// The service that `name` stands for, which is `SERVICE` or `RESOURCE/SERVICE`.
    async fn find_service(&self, name: &str) -> Result<Box<dyn Sandbox>> {
        let mut choices: Vec<String> =
            self.plan.sandboxes.iter().map(|entry| entry.record.resource.name.clone()).collect();
        let mut noun = "resource";
        let mut found = Vec::new();
        for member in &self.members {
            for (service, sandbox) in member.sandbox.services().await? {
                let in_full = format!("{}/{service}", member.record.resource.name);
                if name == service || name == in_full {
                    found.push((in_full, sandbox));
                }
                noun = "resource or service";
                choices.push(service);
            }
        }
        let (id, shown) = (&self.plan.id, text::escape(name));
        if found.len() > 1 {
            let in_full: Vec<String> = found.iter().map(|(name, _)| text::escape(name)).collect();
            let message = format!("plan {id} has {} services called `{shown}`", found.len());
            return Err(Error::new(ErrorKind::Ambiguous, message)
                .with_hint(format!("Name one: {}.", in_full.join(", "))));
        }
        found.pop().map(|(_, sandbox)| sandbox).ok_or_else(|| {
            let choices: Vec<&str> = choices.iter().map(String::as_str).collect();
            Error::new(ErrorKind::NotFound, format!("plan {id} has no {noun} `{shown}`"))
                .with_hint(text::choices(name, &choices))
        })
    }

    async fn enter(&self, host: &dyn Sandbox, command: &mut Command) -> Result<Entrance> {
        let refuse = |option: &str, remedy: &str| {
            let message = format!("`{option}` does not reach into a container");
            Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                "{remedy}, or run on this machine by naming a directory with `--in`."
            )))
        };
        if command.strict {
            return refuse("--strict", "Leave it out");
        }
        if !self.plan.surroundings.hide.is_empty() {
            return refuse("--hide", "Make a plan without it");
        }
        let variables = command.variable_names(&self.plan);
        let words = host.entrance(&variables, command.has_terminal()).await?;
        if let Some(directory) = command.current_dir.take() {
            // The engine takes only an absolute directory. `./` keeps `cd` from searching `CDPATH`.
            let in_directory = ["sh", "-c", r#"cd "$0" && exec "$@""#].map(OsString::from);
            let directory = Path::new(".").join(directory).into();
            command.argv.splice(..0, in_directory.into_iter().chain([directory]));
        }
        command.argv.splice(..0, words);
        // Only the engine's client inherits anything.
        command.inherited = None;
        command.resource = None;
        let network = host.hold_network(command.no_network).await?;
        Ok(Entrance { words: host.entrance(&[], false).await?, _network: network })
    }
}
