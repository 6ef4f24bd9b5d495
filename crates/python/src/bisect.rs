//! Finding the step at which a command began to fail.

use std::process::Stdio;

use pyo3::prelude::*;
use retake::Command;
use retake_project::replies;
use retake_wire as wire;
use serde::Serialize;

use crate::{arguments::CommandLine, call::Call, stores::PlanName};

#[derive(Serialize)]
struct Bisected {
    first_failing: wire::Checkpoint,
    last_passing: wire::Checkpoint,
    skipped: Vec<wire::Checkpoint>,
}

#[pyfunction]
pub(crate) fn bisect(plan: PlanName, line: CommandLine, range: Option<String>) -> Call {
    Call::start(async move || {
        let (context, selected) = plan.select().await?;
        context.save_open_steps(&selected).await?;
        let span = selected.range_to_search(range.as_deref()).await?;
        let command_for = move |_: &retake::Checkpoint| {
            let command = Command::from(line.clone());
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
        };
        let found = selected.plan.bisect(span, command_for).await?;
        Ok(Bisected {
            first_failing: replies::checkpoint(&found.first_failing),
            last_passing: replies::checkpoint(&found.last_passing),
            skipped: found.skipped.iter().map(replies::checkpoint).collect(),
        })
    })
}
