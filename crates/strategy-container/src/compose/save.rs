//! Saving all of a stack within one pause, or without one if it is proven unchanged.

use std::collections::BTreeSet;

use retake_sandbox_core::{ContentId, Error, ErrorKind, Result, Side};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    layout::{Kind, Layout, Part},
    needs::needs_of,
    servers::Found,
    stack::{Stack, Surroundings},
};
use crate::{
    context::sandbox_name,
    engine::container::{Container, RunState, no_container, volume_names},
    engine::json::to_stored,
    parallel::for_each,
    state::{description::description_id, unchanged::Fingerprints},
};

/// One side, before it is read.
struct Survey {
    layout: Layout,
    containers: Vec<Container>,
    /// Lines for `not_covered`, each with the name of its service.
    gaps: Vec<(String, String)>,
}

/// What the last pause found.
#[derive(Serialize, Deserialize)]
struct LastPause {
    fingerprints: Vec<ContentId>,
    contents: Value,
}

/// The files and rows of every part, without the engine's descriptions, which tell of a pause.
fn contents_of(layout: &Layout) -> Result<Value> {
    let parts = layout.parts.iter().map(|part| (part.state.content.first(), &part.servers));
    to_stored(parts.collect::<Vec<_>>())
}

impl Stack<'_> {
    pub(super) fn save(&self, side: Side) -> Result<Layout> {
        self.with_each_part(|part| part.restore_name())?;
        let Survey { layout, containers, gaps } = if self.whole.is_original(side) {
            self.survey_original()?
        } else {
            self.survey_sandbox()?
        };
        // What takes long and cannot change is done before the pause.
        for container in &containers {
            self.whole.image_tree_if_any(container.image())?;
        }
        let volumes: Vec<String> =
            layout.of_kind(Kind::Volume).map(|part| self.name(part, side)).collect();
        if !volumes.is_empty() {
            self.whole.helper_image()?;
        }
        let volumes: Vec<&str> = volumes.iter().map(String::as_str).collect();
        let mut layout = match self.read_if_idle(side, &layout, &containers, &volumes)? {
            Some(unchanged) => unchanged,
            None => self.read_in_pause(side, layout, &containers, &volumes)?,
        };
        for part in &mut layout.parts {
            let own =
                gaps.iter().filter(|(name, _)| part.kind == Kind::Service && *name == part.name);
            part.state.not_covered.extend(own.map(|(_, line)| line.clone()));
        }
        Ok(layout)
    }

    fn read_in_pause(
        &self,
        side: Side,
        mut layout: Layout,
        containers: &[Container],
        volumes: &[&str],
    ) -> Result<Layout> {
        let ids: Vec<&str> = containers.iter().map(|container| container.id.as_str()).collect();
        let fingerprints = self.whole.paused(&ids, volumes, || {
            let fingerprints = self.fingerprints(containers, volumes)?;
            self.read_files(side, &mut layout, &fingerprints)?;
            self.read_rows(side, &mut layout)?;
            Ok(fingerprints.all)
        })?;
        let some_files = layout.parts.first().and_then(|part| part.state.content.first());
        if let (Some(fingerprints), Some(id)) = (fingerprints, some_files) {
            let last = LastPause { fingerprints, contents: contents_of(&layout)? };
            self.store.batch()?.remember_with(&self.memo_key(side), *id, &last)?;
        }
        Ok(layout)
    }

    /// Reads the stack as it runs, which counts only if all of it is as the last pause found it. A
    /// pause makes a service unhealthy until its next check, so only a stack with checks is tried.
    fn read_if_idle(
        &self,
        side: Side,
        layout: &Layout,
        containers: &[Container],
        volumes: &[&str],
    ) -> Result<Option<Layout>> {
        if !containers.iter().any(|it| it.details["State"]["Health"].is_object()) {
            return Ok(None);
        }
        let last = self.store.batch()?.recall_with::<LastPause>(&self.memo_key(side))?;
        let Some((_, last)) = last else {
            return Ok(None);
        };
        self.whole.between_pauses(|| {
            let mut fingerprints = self.fingerprints(containers, volumes)?;
            if fingerprints.all != Some(last.fingerprints) {
                return Ok(None);
            }
            fingerprints.may_be_outdated = true;
            let mut layout = layout.clone();
            self.read_files(side, &mut layout, &fingerprints)?;
            self.read_rows(side, &mut layout)?;
            Ok((contents_of(&layout)? == last.contents).then_some(layout))
        })
    }

    fn memo_key(&self, side: Side) -> String {
        format!("{side:?} of the stack {}", sandbox_name(self.record()))
    }

    /// Those of the containers, of their own volumes, and of the stack's `volumes`.
    fn fingerprints(&self, containers: &[Container], volumes: &[&str]) -> Result<Fingerprints> {
        let mounts: Vec<_> = containers.iter().flat_map(Container::mounts).collect();
        let mut all_volumes = BTreeSet::from_iter(volume_names(&mounts));
        all_volumes.extend(volumes);
        self.whole.fingerprints(&Vec::from_iter(containers), &Vec::from_iter(all_volumes))
    }

    fn survey_original(&self) -> Result<Survey> {
        let members = self.find_members()?;
        let mut layout = Layout { parts: members.parts() };
        let mut gaps = Vec::new();
        let services = layout.parts.iter_mut().filter(|part| part.kind == Kind::Service);
        for (part, container) in services.zip(&members.containers) {
            match needs_of(container) {
                Ok(needs) => part.needs = needs,
                Err(error) => gaps.push((
                    part.name.clone(),
                    format!("the order in which {} starts: {}", part.label, error.describe()),
                )),
            }
        }
        Ok(Survey { layout, containers: members.containers, gaps })
    }

    fn survey_sandbox(&self) -> Result<Survey> {
        let mut layout = self.members()?;
        let mut containers = Vec::new();
        for part in layout.parts.iter_mut().filter(|part| part.kind == Kind::Service) {
            let container = self.container(part, Side::Sandbox)?;
            let container =
                container.ok_or_else(|| no_container(&self.name(part, Side::Sandbox)))?;
            part.run_state = container.run_state;
            containers.push(container);
        }
        Ok(Survey { layout, containers, gaps: Vec::new() })
    }

    fn read_files(
        &self,
        side: Side,
        layout: &mut Layout,
        fingerprints: &Fingerprints,
    ) -> Result<()> {
        // Only the names count here, and the states that a sandbox began with may be collected.
        let bare = |part: &Part| Part::new(part.kind, &part.name, &part.label);
        let names = Layout { parts: layout.parts.iter().map(bare).collect() };
        let states = for_each(&layout.parts, |part| {
            let mut state = self.with_part(part, Surroundings::of(&[&names]), |it| {
                it.save_with(side, Some(fingerprints))
            })?;
            if !self.whole.is_original(side) {
                state.content.extend(description_id(&part.state));
            }
            Ok(state)
        })?;
        for (part, state) in layout.parts.iter_mut().zip(states) {
            part.state = state;
        }
        Ok(())
    }

    /// Finds the servers, and reads the rows of those that run. Each goes on for that, while the
    /// services that write to it stay paused.
    fn read_rows(&self, side: Side, layout: &mut Layout) -> Result<()> {
        for index in 0..layout.parts.len() {
            let found = self.find_servers(&layout.parts[index], layout)?;
            layout.parts[index].servers.clear();
            for Found { mut server, files } in found {
                let mut not_covered = Vec::new();
                let host = layout.of_kind(Kind::Service).find(|part| part.name == server.container);
                if let Some(obstacle) = &files.obstacle {
                    not_covered.push(format!(
                        "single rows of {}, which is saved as files: {obstacle}",
                        server.label
                    ));
                } else if let Some(host) =
                    host.filter(|host| files.is_in_use && host.run_state == RunState::Running)
                {
                    self.unpause(host, side)?;
                    let contents =
                        self.read_contents(&*self.connect(side, &server, layout, false)?, &files)?;
                    not_covered
                        .extend(contents.databases.values().flat_map(|it| it.not_covered.clone()));
                    server.contents = Some(contents);
                }
                let earlier = layout.parts[..=index].iter().flat_map(|part| &part.servers);
                if earlier.clone().any(|other| other.label == server.label) {
                    server.label = format!("{}-{}", server.label, earlier.count() + 1);
                }
                layout.parts[index].state.not_covered.extend(not_covered);
                layout.parts[index].servers.push(server);
            }
        }
        Ok(())
    }

    fn unpause(&self, part: &Part, side: Side) -> Result<()> {
        match self.container(part, side)? {
            Some(found) if found.run_state == RunState::Paused => self
                .engine
                .call("unpause a container", self.engine.docker.unpause_container(&found.id)),
            Some(found) if found.run_state == RunState::Running => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Busy,
                format!("the service {} has just stopped", part.label),
            )),
        }
    }
}
