//! What a plan's commands have started or made on a container engine.

use std::path::Path;

use retake_confine::{EngineGuard, StartedContainer};
use retake_sandbox_core::{ErrorKind, PlanId, Result, SandboxRecord, text};
use retake_store::blocking;

use super::open::Session;
use crate::{catalog::PlanRecord, context::Context, registry::ENGINE_GUARD};

/// Runs one of the guard's methods for `plan`.
pub(super) async fn ask<T: Default + Send + 'static>(
    context: &Context,
    plan: &PlanId,
    method: fn(&(dyn EngineGuard + 'static), &Path, &PlanId) -> Result<T>,
) -> Result<T> {
    let Some(guard) = ENGINE_GUARD else { return Ok(T::default()) };
    let (home, plan) = (context.home().to_owned(), plan.clone());
    blocking(move || method(guard, &home, &plan)).await
}

pub(crate) async fn running(context: &Context, plan: &PlanId) -> Result<Vec<StartedContainer>> {
    ask(context, plan, EngineGuard::running).await
}

/// Lets the user remove what containers have made in `sandbox`.
pub(super) async fn reclaim(
    context: &Context,
    plan: &PlanRecord,
    sandbox: &SandboxRecord,
) -> Result<()> {
    let Some(guard) = ENGINE_GUARD.filter(|_| sandbox.resource.resource_type.is_directory()) else {
        return Ok(());
    };
    let (home, sandbox) = (context.home().to_owned(), sandbox.clone());
    let all: Vec<SandboxRecord> = plan.sandboxes.iter().map(|it| it.record.clone()).collect();
    blocking(move || guard.reclaim(&home, &sandbox, &Vec::from_iter(&all))).await
}

impl Session {
    /// Stops the containers that work in the sandboxes, so that the last save has all that they write.
    pub(crate) async fn stop_containers(&self) -> Result<()> {
        let stopped = match ask(&self.context, &self.plan.id, EngineGuard::stop).await {
            // An engine that is down runs nothing. Removing the sandboxes reports it.
            Err(error) if error.kind() == ErrorKind::Unavailable => return Ok(()),
            stopped => stopped?,
        };
        if !stopped.is_empty() {
            let names: Vec<String> = stopped.iter().map(|it| text::escape(&it.name)).collect();
            let noun = if names.len() == 1 { "container" } else { "containers" };
            self.context.notice(&format!(
                "Stopped the {noun} {}, which ran on the sandbox.",
                names.join(", ")
            ));
        }
        Ok(())
    }
}
