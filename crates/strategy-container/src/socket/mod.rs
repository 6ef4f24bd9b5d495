//! The engine as a plan's commands reach it.
//!
//! A keeper passes the API through (`server`). Before each request it asks the `gate`, which leads
//! what the request names to the plan's own things, or refuses. What commands make is noted in the
//! `ledger`, from which `started` stops, names or removes it later.

mod call;
mod containers;
mod create;
mod filters;
mod gate;
mod image_names;
mod images;
mod ledger;
mod lists;
mod mounts;
mod networks;
mod places;
mod present;
mod reclaim;
mod server;
mod settings;
mod started;
mod view;
mod volumes;

use std::{io, os::unix::net::UnixStream, path::Path};

use retake_confine::{EngineGuard, EngineSocket, SocketRequest, StartedContainer};
use retake_sandbox_core::{PlanId, Result, SandboxRecord};

use ledger::Ledger;

/// Stands guard over Docker's API.
pub struct Guard;

impl EngineGuard for Guard {
    fn open_socket(&self, request: &SocketRequest) -> Result<Option<EngineSocket>> {
        settings::open(request)
    }

    fn serve(&self, stream: UnixStream) -> io::Result<()> {
        server::serve(stream)
    }

    fn running(&self, home: &Path, plan: &PlanId) -> Result<Vec<StartedContainer>> {
        started::running(&Ledger::of(home, plan))
    }

    fn stop(&self, home: &Path, plan: &PlanId) -> Result<Vec<StartedContainer>> {
        started::stop(&Ledger::of(home, plan))
    }

    fn leftovers(&self, home: &Path, plan: &PlanId) -> Result<Vec<String>> {
        started::leftovers(&Ledger::of(home, plan), plan)
    }

    fn release(&self, home: &Path, plan: &PlanId) -> Result<()> {
        started::release(&Ledger::of(home, plan), plan)
    }

    fn reclaim(&self, home: &Path, sandbox: &SandboxRecord, all: &[&SandboxRecord]) -> Result<()> {
        reclaim::reclaim(&Ledger::of(home, &sandbox.plan_id), sandbox, all)
    }

    fn purge(&self, home: &Path, plan: &PlanId) -> Result<()> {
        started::purge(&Ledger::of(home, plan), plan)
    }
}

/// Starts the name of everything on the engine that is a plan's own.
fn own_prefix(plan: &PlanId) -> String {
    format!("retake-{plan}-")
}

/// Starts the names of what compose makes for a plan's commands. The name that they asked for follows.
fn private_prefix(plan: &PlanId) -> String {
    format!("{}as-", own_prefix(plan))
}
