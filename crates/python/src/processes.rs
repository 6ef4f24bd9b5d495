//! What a plan's commands have left running.

use pyo3::prelude::*;
use retake_project::replies;

use crate::{call::Call, stores::PlanName};

#[pyfunction]
pub(crate) fn processes(plan: PlanName) -> Call {
    Call::start(async move || {
        let plan = plan.open().await?;
        Ok(replies::processes(plan.id(), &plan.processes().await?, &plan.containers().await?))
    })
}

#[pyfunction]
pub(crate) fn kill(plan: PlanName) -> Call {
    Call::start(async move || {
        let plan = plan.open().await?;
        let containers = plan.containers().await?;
        Ok(replies::processes(plan.id(), &plan.kill().await?, &containers))
    })
}

#[pyfunction]
pub(crate) fn ports(plan: PlanName) -> Call {
    Call::start(async move || {
        let plan = plan.open().await?;
        Ok(replies::ports(plan.id(), &plan.ports().await?).ports)
    })
}
