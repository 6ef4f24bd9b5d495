//! Starting a stack's services in order, and waiting until they are ready.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use retake_sandbox_core::{ErrorKind, Result, Side};

use super::{
    layout::{Layout, Need, Part},
    stack::Stack,
};
use crate::engine::{
    container::{Container, RunState},
    health,
};

const POLL: Duration = Duration::from_millis(20);
/// A health check gives up by itself, so this is mostly for a service that is to complete.
const PATIENCE: Duration = Duration::from_secs(600);

/// What the services are to be, by the names of their parts. The others stay as they are.
pub(super) type Wanted = BTreeMap<String, RunState>;

enum Readiness {
    Ready,
    NotYet,
    /// Says what became of it.
    Failed(String),
}

fn readiness(container: &Container, need: Need) -> Readiness {
    let state = &container.details["State"];
    let health = &state["Health"];
    if state["Status"] == "restarting" {
        return Readiness::Failed("keeps restarting".to_owned());
    }
    match (container.run_state, need) {
        (RunState::Stopped, _) if state["ExitCode"] == 0 => Readiness::Ready,
        (RunState::Stopped, _) => {
            Readiness::Failed(format!("has ended with code {}", state["ExitCode"]))
        }
        (RunState::Paused, _) | (_, Need::Started) => Readiness::Ready,
        (_, Need::Completed) => Readiness::NotYet,
        _ if health["Status"] == "starting" || awaits_check_after_pause(container) => {
            Readiness::NotYet
        }
        _ if health["Status"] == "unhealthy" => Readiness::Failed("is unhealthy".to_owned()),
        _ => Readiness::Ready,
    }
}

/// The engine calls a container unhealthy from the moment that it is paused until its next check.
fn awaits_check_after_pause(container: &Container) -> bool {
    let health = &container.details["State"]["Health"];
    container.run_state == RunState::Running
        && health["Status"] == "unhealthy"
        && health["FailingStreak"] == 0
}

impl Stack<'_> {
    /// Gives the services of `layout` their `wanted` states, each once those that it needs are ready.
    /// `after_start` is called for each that this starts. Returns sentences on those that fail.
    pub(super) fn bring_up(
        &self,
        side: Side,
        layout: &Layout,
        wanted: &Wanted,
        mut after_start: impl FnMut(&Part) -> Result<()>,
    ) -> Result<Vec<String>> {
        let services = layout.in_start_order();
        let mut failures = BTreeMap::new();
        let mut started: Vec<&Part> = Vec::new();
        for &part in &services {
            let Some(&run_state) = wanted.get(&part.name) else { continue };
            let Some(container) = self.container(part, side)? else { continue };
            if run_state == RunState::Stopped {
                if container.run_state != RunState::Stopped {
                    container.stop(self.engine, true)?;
                }
                continue;
            }
            // The others have been running all along, or are meant to be stopped.
            for other in &started {
                if let Some(need) = part.needs.get(&other.service) {
                    failures
                        .extend(self.wait_for(other, side, *need)?.map(|it| (&other.label, it)));
                }
            }
            match container.resume(self.engine, run_state) {
                Err(error)
                    if error.kind() != ErrorKind::Unavailable && self.whole.is_original(side) =>
                {
                    failures.insert(&part.label, format!("did not start ({})", error.describe()));
                    continue;
                }
                Err(error) => {
                    return Err(error.with_context(format!("in the service {}", part.label)));
                }
                Ok(()) => {}
            }
            after_start(part)?;
            started.push(part);
        }
        for part in started {
            failures.extend(self.wait_for(part, side, Need::Healthy)?.map(|it| (&part.label, it)));
        }
        let describe = |part: &&Part| {
            let name = self.name(part, side);
            Some(format!(
                "The service {} {}: see `docker logs {name}`.",
                part.label,
                failures.get(&part.label)?
            ))
        };
        Ok(services.iter().filter_map(describe).collect())
    }

    /// Waits until a service meets `need`. If it never will, this says what became of it.
    fn wait_for(&self, part: &Part, side: Side, need: Need) -> Result<Option<String>> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let Some(container) = self.container(part, side)? else {
                return Ok(Some("was removed".to_owned()));
            };
            match readiness(&container, need) {
                Readiness::Ready => return Ok(None),
                Readiness::Failed(what) => return Ok(Some(what)),
                Readiness::NotYet => self.store.check_interrupt()?,
            }
            thread::sleep(POLL);
        }
        Ok(Some("is not ready after ten minutes".to_owned()))
    }

    /// Waits until the original's services have had a health check since they were paused, if that is
    /// due within `limit`. Before that, compose refuses to start what depends on them.
    pub(super) fn await_checks(&self, layout: &Layout, limit: Duration) -> Result<()> {
        for part in layout.in_start_order() {
            let Some(container) = self.container(part, Side::Original)? else { continue };
            if awaits_check_after_pause(&container) && health::interval(&container.details) <= limit
            {
                // If the check fails, that is not the pause's doing.
                self.wait_for(part, Side::Original, Need::Healthy)?;
            }
        }
        Ok(())
    }
}
