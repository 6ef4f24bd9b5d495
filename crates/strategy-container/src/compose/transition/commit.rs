//! Writing a stack's transition, and finishing one that stands.

use std::time::Duration;

use retake_sandbox_core::{Committed, Difference, Result, ServiceServer, Side};

use super::staged::{MovedTag, PartStep, Progress, RowStep, Staged};
use crate::{
    compose::{
        diff::Comparer,
        layout::{Kind, Layout, Part, Server},
        servers::in_database,
        stack::{Stack, Surroundings},
    },
    context::ContainerContext,
    engine::{
        container::{Container, RunState},
        json::{from_json, items, string},
    },
    state::description::is_absent,
};

fn labels<'a>(parts: impl Iterator<Item = &'a Part>) -> String {
    parts.map(|part| part.label.as_str()).collect::<Vec<_>>().join(", ")
}

impl Stack<'_> {
    /// The services that must not run during a write, each after those that it needs.
    pub(super) fn services_to_stop<'a>(&self, staged: &'a Staged) -> Result<Vec<&'a Part>> {
        // A program does not expect its database to be swapped under it.
        let stops_clients =
            !staged.reseeded.is_empty() || staged.rows.iter().any(|step| step.is_replaced);
        let mut services = Vec::new();
        for service in staged.present.in_start_order() {
            let container = service.original(self.store)?;
            let is_concerned = |PartStep { part, .. }: &PartStep| {
                part.is(service)
                    || (part.kind == Kind::Volume
                        && container.mount_points().iter().any(|it| it["Name"] == part.name))
            };
            let is_server = staged.present.servers().any(|server| server.container == service.name);
            if staged.parts.iter().any(is_concerned) || (stops_clients && !is_server) {
                services.push(service);
            }
        }
        Ok(services)
    }

    /// Sentences on what a write does to the services.
    pub(super) fn describe_restarts(&self, staged: &Staged) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        let stays = |part: &&Part| part.kind == Kind::Service && staged.result.find(part).is_some();
        let stopped = self.services_to_stop(staged)?.into_iter().filter(stays);
        let restarted = labels(stopped.filter(|part| part.run_state != RunState::Stopped));
        if !restarted.is_empty() {
            sentences.push(format!("These services restart: {restarted}."));
        }
        let replaced = labels(staged.parts.iter().map(|step| &step.part).filter(stays));
        if !replaced.is_empty() && self.whole.is_original(staged.side) {
            sentences.push(format!("These get new containers, with new ids and logs: {replaced}."));
        }
        Ok(sentences)
    }

    /// Runs `work` on the sandbox of a step's part, with what that has staged.
    pub(super) fn with_step<T>(
        &self,
        staged: &Staged,
        step: &PartStep,
        work: impl FnOnce(&ContainerContext) -> Result<T>,
    ) -> Result<T> {
        let layouts = [&staged.result, &staged.present];
        self.with_part(
            &step.part,
            Surroundings { layouts: &layouts, empty_volumes: &staged.empty_volumes },
            work,
        )
    }

    pub(in crate::compose) fn commit(&self, staged: &Staged) -> Result<Committed> {
        let mut result = staged.result.clone();
        if !staged.writes() {
            return Ok(result.save(self.store)?.into());
        }
        let side = staged.side;
        let mut progress = Progress::default();
        let mut to_stop = Vec::new();
        for service in self.services_to_stop(staged)? {
            if let Some(container) = self.container(service, side)? {
                progress.stopped.insert(service.name.clone(), container.run_state);
                to_stop.push((service, container));
            }
        }
        self.save_progress(&progress)?;
        for (service, container) in to_stop.iter().rev() {
            self.stop(staged, service, container)?;
        }

        let mut notes = Vec::new();
        let mut found = staged.present.clone();
        for step in in_write_order(staged) {
            if step.is_made && step.part.kind == Kind::Service {
                notes.extend(self.give_tag_back(&step.part, &mut progress)?);
            }
            let committed =
                self.with_step(staged, step, |it| it.commit(&from_json(step.staged.clone())?))?;
            notes.extend(committed.notes);
            if let Some(part) = result.parts.iter_mut().find(|part| part.is(&step.part)) {
                part.state = committed.state;
            }
            if let Some(state) = committed.replaced {
                let mut part =
                    Part { state, ..found.find(&step.part).unwrap_or(&step.part).clone() };
                for server in &mut part.servers {
                    // These files are newer than the rows that were saved with them.
                    server
                        .contents
                        .take_if(|_| staged.reseeded.iter().any(|it| it.label == server.label));
                }
                found.set(&step.part, Some(part));
            }
        }
        for server in staged.reseeded.iter().filter(|server| server.contents.is_some()) {
            self.start_server(side, server, &result)?;
            self.catch_up(side, server, &result)?;
        }
        progress.has_open_rows = true;
        self.save_progress(&progress)?;
        self.for_each_database(side, &staged.rows, &staged.result, |connected, step| {
            let committed = connected.commit(&step.database, &step.staged)?;
            notes.extend(committed.notes);
            let servers = result.parts.iter_mut().flat_map(|part| &mut part.servers);
            for contents in
                servers.filter(|it| it.label == step.server.label).flat_map(|it| &mut it.contents)
            {
                contents.databases.insert(step.database.clone(), committed.state.clone());
            }
            Ok(())
        })?;

        let mut committed = Committed::from(result.save(self.store)?);
        committed.notes = notes;
        if self.holds_more(&staged.present, &found)? {
            committed.replaced = Some(found.save(self.store)?);
        }
        Ok(committed)
    }

    pub(super) fn stop(
        &self,
        staged: &Staged,
        service: &Part,
        container: &Container,
    ) -> Result<()> {
        let is_server = staged.present.servers().any(|server| server.container == service.name);
        if container.run_state == RunState::Stopped {
            return Ok(());
        }
        container.stop(self.engine, is_server || self.whole.is_original(staged.side))
    }

    /// Whether the parts were `found` to hold work that was not `saved`.
    fn holds_more(&self, saved: &Layout, found: &Layout) -> Result<bool> {
        let comparer = Comparer { states: self.whole.states, databases: self.databases.as_deref() };
        for part in &found.parts {
            if is_absent(&part.state)
                || comparer.part(saved.find(part), Some(part))?.difference == Difference::Real
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A rebuild takes the name of a service's image from the former build. Compose would take a
    /// container of that build for outdated, so the name goes back with it.
    fn give_tag_back(&self, service: &Part, progress: &mut Progress) -> Result<Option<String>> {
        let container = service.original(self.store)?;
        let name = string(&container.details["Config"]["Image"]);
        let Some(newer) = self.engine.find_image(name)? else { return Ok(None) };
        let is_named_by_compose =
            ['_', '-'].iter().any(|it| name.starts_with(&format!("{}{it}", self.project())));
        let is_built_here = is_named_by_compose || items(&newer["RepoDigests"]).is_empty();
        if newer["Id"] == container.image()
            || !is_built_here
            || !self.engine.has_image(container.image())?
        {
            return Ok(None);
        }
        let from = string(&newer["Id"]).to_owned();
        let sentence = format!(
            "The image {name} is the build of that state again. The other one is {:.12}.",
            from.trim_start_matches("sha256:")
        );
        progress.tags.push(MovedTag { name: name.to_owned(), from });
        self.save_progress(progress)?;
        self.engine.tag_image(container.image(), name)?;
        Ok(Some(sentence))
    }

    /// Starts a server's container unless it runs, and says whether it had to.
    fn start_server(&self, side: Side, server: &Server, layout: &Layout) -> Result<bool> {
        let container =
            Container::require_named(self.engine, &self.name(self.host_of(server, layout)?, side))?;
        container.resume(self.engine, RunState::Running)?;
        Ok(container.run_state == RunState::Stopped)
    }

    /// Calls `work` for each of `steps`, with its server running.
    pub(super) fn for_each_database<'a>(
        &self,
        side: Side,
        steps: impl IntoIterator<Item = &'a RowStep>,
        layout: &Layout,
        mut work: impl FnMut(&dyn ServiceServer, &RowStep) -> Result<()>,
    ) -> Result<()> {
        let steps = Vec::from_iter(steps);
        for group in steps.chunk_by(|a, b| a.server.label == b.server.label) {
            let server = &group[0].server;
            let connected =
                self.connect(side, server, layout, self.start_server(side, server, layout)?)?;
            for step in group {
                work(&*connected, step).map_err(|error| in_database(error, &step.database))?;
            }
        }
        Ok(())
    }

    /// Lets go of what was replaced, and starts the services again. Returns sentences for the user.
    pub(in crate::compose) fn conclude(&self, staged: &Staged) -> Result<Vec<String>> {
        let side = staged.side;
        let mut sentences = Vec::new();
        let mut conclude = |step: &PartStep| {
            sentences.extend(
                self.with_step(staged, step, |it| it.conclude(&from_json(step.staged.clone())?))?,
            );
            Ok::<_, retake_sandbox_core::Error>(())
        };
        staged.bystanders.iter().try_for_each(&mut conclude)?;
        if let Some(Progress { stopped: mut wanted, .. }) = self.load_progress()? {
            // A volume can be removed only after the containers that had it.
            in_write_order(staged).into_iter().rev().try_for_each(&mut conclude)?;
            let replaced = staged.rows.iter().filter(|step| step.is_replaced);
            self.for_each_database(side, replaced, &staged.result, |connected, step| {
                sentences.extend(connected.conclude(&step.database, &step.staged)?);
                Ok(())
            })?;
            for PartStep { part, .. } in
                staged.parts.iter().filter(|step| step.is_made && step.part.kind == Kind::Service)
            {
                wanted.insert(part.name.clone(), part.run_state);
            }
            sentences.extend(self.bring_up(side, &staged.result, &wanted, |_| Ok(()))?);
            self.clear_progress()?;
        }
        if self.whole.is_original(side) {
            self.await_checks(&staged.result, Duration::MAX)?;
        }
        Ok(sentences)
    }
}

/// The volumes, then the services that go, and then the others, each after those that it needs.
pub(super) fn in_write_order(staged: &Staged) -> Vec<&PartStep> {
    let order = staged.result.in_start_order();
    let mut steps: Vec<&PartStep> = staged.parts.iter().collect();
    steps.sort_by_key(|step| (step.part.kind, order.iter().position(|part| part.is(&step.part))));
    steps
}
