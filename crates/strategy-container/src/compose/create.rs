//! Making the sandbox of a stack: a clone of each part, started in order.

use std::time::Duration;

use retake_sandbox_core::{Error, ErrorKind, Result, SavedState, ServicePort, Side, text};
use retake_store::Snapshot;
use serde_json::{Value, json};

use super::{
    layout::{Kind, Layout, Part, Server},
    ports,
    project::no_project,
    servers::Found,
    stack::{Stack, Surroundings, clone_name},
    start::Wanted,
};
use crate::{
    context::ContainerContext,
    engine::{
        container::{Container, RunState, SHARED_NAMESPACES},
        json::string,
    },
    parallel::for_each,
    reserve::NO_NETWORK,
    state::description::description_id,
};

/// How long a save waits for a health check of an original that it has paused.
pub(super) const SHORT_WAIT: Duration = Duration::from_secs(5);

impl Stack<'_> {
    /// Makes the sandbox from a saved state, or else from the original as it stands.
    pub(super) fn create(&self, from: Option<&SavedState>) -> Result<SavedState> {
        let mut layout = match from {
            Some(from) => Layout::of(from)?,
            None => self.save(Side::Original)?,
        };
        if layout.of_kind(Kind::Service).next().is_none() {
            return Err(match from {
                None => no_project(
                    self.engine,
                    &format!("is called `{}`", text::escape(self.project())),
                )?,
                Some(_) => Error::new(
                    ErrorKind::NotFound,
                    "the compose project has no container in the state to start from",
                )
                .with_hint("Start from a checkpoint at which it is up."),
            });
        }
        let mut not_covered = Vec::new();
        if !self.record().in_place {
            not_covered = self.clone_parts(&layout)?;
            self.start_clones(&mut layout)?;
        }
        if from.is_none() {
            self.await_checks(&layout, SHORT_WAIT)?;
        }
        let mut state = layout.save(self.store)?;
        for line in not_covered {
            if !state.not_covered.contains(&line) {
                state.not_covered.push(line);
            }
        }
        Ok(state)
    }

    /// Returns what the clones do not cover.
    fn clone_parts(&self, layout: &Layout) -> Result<Vec<String>> {
        let layouts = [layout];
        let surroundings = Surroundings::of(&layouts);
        let mut published = Vec::new();
        for part in layout.of_kind(Kind::Service) {
            published.extend(ports::published(&part.label, &part.original(self.store)?));
        }
        ports::choose_free(&mut published)?;
        ports::keep(self.record(), &published)?;
        for part in &layout.parts {
            let keep = |it: &ContainerContext| {
                description_id(&part.state).map_or(Ok(()), |id| it.set_last_known(id))
            };
            self.with_part(part, surroundings, keep)?;
        }
        self.whole.helper_image()?;

        let volumes: Vec<&Part> = layout.of_kind(Kind::Volume).collect();
        for_each(&volumes, |part| {
            self.with_part(part, surroundings, |it| it.copy_volume(&part.state))
        })?;
        let mut not_covered = Vec::new();
        for part in layout.in_start_order() {
            let description = part.description(self.store)?;
            let original = part.original(self.store)?;
            let settings = self.clone_settings(part, &original, layout, &published)?;
            let tree = Snapshot::of_state(self.store, &part.state)?;
            let (_, lines) = self.with_part(part, surroundings, |it| {
                it.create_clone(&original, &description, &tree, &settings)
            })?;
            not_covered.extend(lines);
            if original.shares_network() && settings["NetworkMode"].is_null() {
                not_covered.push(format!("of {}, {NO_NETWORK}", part.label));
            }
        }
        self.set_members(layout)?;
        Ok(not_covered)
    }

    /// What goes into the `HostConfig` of a service's clone: its ports, and the clones that it shares
    /// namespaces with.
    fn clone_settings(
        &self,
        part: &Part,
        original: &Container,
        layout: &Layout,
        published: &[ServicePort],
    ) -> Result<Value> {
        let mut settings = json!({"PortBindings": ports::bindings(&part.label, published)});
        for mode in SHARED_NAMESPACES {
            let Some(reference) = string(original.setting(mode)).strip_prefix("container:") else {
                continue;
            };
            for other in layout.of_kind(Kind::Service) {
                if other.name == reference || other.original(self.store)?.id == reference {
                    settings[mode] =
                        format!("container:{}", clone_name(self.record(), other)).into();
                }
            }
        }
        Ok(settings)
    }

    /// Starts the clones of the services that were running, or all if none was.
    fn start_clones(&self, layout: &mut Layout) -> Result<()> {
        let was_up = layout.of_kind(Kind::Service).any(|part| part.run_state != RunState::Stopped);
        let to_start =
            layout.of_kind(Kind::Service).filter(|it| !was_up || it.run_state != RunState::Stopped);
        let wanted: Wanted = to_start.map(|part| (part.name.clone(), RunState::Running)).collect();
        let saved = layout.clone();
        let failures = self.bring_up(Side::Sandbox, &saved, &wanted, |service| {
            for part in &mut layout.parts {
                self.ready_servers(part, service, &saved)?;
            }
            Ok(())
        })?;
        failures.iter().for_each(|sentence| self.store.notice(sentence));
        Ok(())
    }

    /// Makes the rows in `holder` agree with the clone of `service`, which has just started.
    fn ready_servers(&self, holder: &mut Part, service: &Part, layout: &Layout) -> Result<()> {
        if holder.servers.iter().all(|server| server.container != service.name) {
            return Ok(());
        }
        for Found { server: found, files } in self.find_servers(holder, layout)? {
            let is_ours = |it: &&mut Server| it.path == found.path && it.container == service.name;
            let Some(server) = holder.servers.iter_mut().find(is_ours) else { continue };
            if server.contents.is_some() {
                self.catch_up(Side::Sandbox, server, layout)?;
            } else if files.obstacle.is_none() && service.run_state != RunState::Running {
                // The original was stopped, so only now can its rows be read.
                let connected = self.connect(Side::Sandbox, server, layout, true)?;
                server.contents = Some(self.read_contents(&*connected, &files)?);
            }
        }
        Ok(())
    }
}
