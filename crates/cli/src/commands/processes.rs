//! `plan ps`, `plan kill` and `plan ports`.

use retake::{Network, ProcessInfo, StartedContainer};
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
    let containers = selected.plan.containers().await?;
    let reply = replies::processes(&selected.info.id, &running, &containers);
    app.ui.result(&reply, || list(selected, &running, &containers))
}

pub(super) async fn kill(app: &App<'_>, selected: &SelectedPlan) -> Result {
    let containers = selected.plan.containers().await?;
    let killed = selected.plan.kill().await?;
    app.ui.result(&replies::processes(&selected.info.id, &killed, &containers), || {
        let heading = if killed.is_empty() && containers.is_empty() { "" } else { "Killed:\n" };
        format!("{heading}{}", list(selected, &killed, &containers))
    })
}

fn list(
    selected: &SelectedPlan,
    processes: &[ProcessInfo],
    containers: &[StartedContainer],
) -> String {
    match (processes, containers) {
        ([], []) => format!("No process of plan {} is running.", plan::title(&selected.info)),
        (_, []) => process_table(processes),
        ([], _) => container_table(containers),
        _ => format!("{}\n\n{}", process_table(processes), container_table(containers)),
    }
}

fn container_table(containers: &[StartedContainer]) -> String {
    let mut rows = vec![["CONTAINER", "CREATED", "IMAGE"].map(String::from).to_vec()];
    for StartedContainer { name, image, created_at, .. } in containers {
        rows.push(vec![text::escape(name), local_time(*created_at), text::escape(image)]);
    }
    table(&rows)
}

fn process_table(processes: &[ProcessInfo]) -> String {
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
            _ if selected.info.in_place && plan::has_services(&selected.info) => {
                "its services are the real ones, at their own ports"
            }
            Network::Host => "its commands use this machine's network",
            _ => "it was made without `--publish`",
        };
        format!("Plan {} publishes no port: {why}.", plan::title(&selected.info))
    })
}
