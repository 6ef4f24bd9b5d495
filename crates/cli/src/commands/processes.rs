//! `plan ps`, `plan kill` and `plan ports`.

use retake::{Network, ProcessInfo};
use retake_project::{SelectedPlan, replies};
use retake_sandbox_core::text;

use crate::{
    app::App,
    failure::Result,
    output::{
        format::{local_time, table},
        plan,
    },
};

pub(super) async fn ps(app: &App<'_>, selected: &SelectedPlan) -> Result {
    let running = selected.plan.processes().await?;
    app.ui.result(&replies::processes(&selected.info.id, &running), || list(selected, &running))
}

pub(super) async fn kill(app: &App<'_>, selected: &SelectedPlan) -> Result {
    let killed = selected.plan.kill().await?;
    app.ui.result(&replies::processes(&selected.info.id, &killed), || {
        let heading = if killed.is_empty() { "" } else { "Killed:\n" };
        format!("{heading}{}", list(selected, &killed))
    })
}

fn list(selected: &SelectedPlan, processes: &[ProcessInfo]) -> String {
    if processes.is_empty() {
        return format!("No process of plan {} is running.", plan::title(&selected.info));
    }
    let mut rows = vec![["PID", "STARTED", "COMMAND"].map(String::from).to_vec()];
    for ProcessInfo { pid, command, started_at, .. } in processes {
        rows.push(vec![pid.to_string(), local_time(*started_at), text::escape(command.join(" "))]);
    }
    table(&rows)
}

pub(super) async fn ports(app: &App<'_>, selected: &SelectedPlan) -> Result {
    let ports = selected.plan.ports().await?;
    app.ui.result(&replies::ports(&selected.info.id, &ports), || {
        if !ports.is_empty() {
            return plan::ports(&ports).join("\n");
        }
        let why = match selected.info.surroundings.network {
            Network::Host => "its commands use this machine's network",
            _ => "it was made without `--publish`",
        };
        format!("Plan {} publishes no port: {why}.", plan::title(&selected.info))
    })
}
