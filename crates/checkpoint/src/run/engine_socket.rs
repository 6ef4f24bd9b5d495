//! Leading a command's container programs to the plan's engine, through a socket of the plan's own.

use std::path::PathBuf;

use retake_confine::{ENGINE_VARIABLES, EngineSocket, SocketRequest, variable_to_reach_engine};
use retake_sandbox_core::{Result, Variable};

use super::confinement::{Launch, engines_of};
use crate::{catalog::PlanRecord, context::Context, keeper::Role, registry::ENGINE_GUARD};

/// The socket for a command with this `marker`, unless no engine could write an original of the plan.
pub(super) fn open(
    context: &Context,
    plan: &PlanRecord,
    marker: String,
    granted: &[PathBuf],
) -> Result<Option<EngineSocket>> {
    // A command that another of this plan has started has the socket of that one.
    let Some(guard) = ENGINE_GUARD.filter(|_| !context.is_started_by(&plan.id)) else {
        return Ok(None);
    };
    let directory = context.plan_directory(&plan.id);
    guard.open_socket(&SocketRequest {
        plan: &plan.id,
        records: plan.sandboxes.iter().map(|entry| &entry.record).collect(),
        granted,
        marker,
        home: context.home(),
        directory: &directory,
        start_keeper: &|stream| Role::Engine.start(context.keeper.as_deref(), stream, &directory),
    })
}

impl Launch {
    /// Sets the variable that names the engine, if the command's programs would not find the right
    /// one without it.
    pub(super) fn lead_to_engine(&mut self, plan: &PlanRecord) {
        let has_mounts = self.confinement.namespaces.is_some();
        if let Some(address) = self.engine_socket.as_ref().and_then(|it| it.address(has_mounts)) {
            let [variable, ..] = ENGINE_VARIABLES;
            self.env.push(Variable::Set(variable, address));
        } else if let Some(host) = engines_of(plan).next()
            && let Some(variable) = variable_to_reach_engine(&host)
        {
            self.env.push(Variable::Set(variable, host.into()));
        }
    }
}
