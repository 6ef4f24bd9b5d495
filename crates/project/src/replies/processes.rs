//! A plan's processes and ports.

use retake::{PlanId, Port, ProcessInfo, StartedContainer};
use retake_wire as wire;

use super::encoding::timestamp;

/// Processes and containers that are running, or were killed.
pub fn processes(
    plan: &PlanId,
    processes: &[ProcessInfo],
    containers: &[StartedContainer],
) -> wire::Processes {
    let process = |process: &ProcessInfo| wire::Process {
        pid: process.pid,
        command: process.command.clone(),
        started_at: timestamp(process.started_at),
    };
    let container = |container: &StartedContainer| wire::StartedContainer {
        id: container.id.clone(),
        name: container.name.clone(),
        image: container.image.clone(),
        created_at: timestamp(container.created_at),
    };
    wire::Processes {
        plan_id: plan.to_string(),
        processes: processes.iter().map(process).collect(),
        containers: containers.iter().map(container).collect(),
    }
}

/// The ports that a plan publishes.
pub fn ports(plan: &PlanId, ports: &[Port]) -> wire::Ports {
    let port = |it: &Port| wire::Port {
        resource: it.resource.clone(),
        service: it.service.clone(),
        port: it.port,
        host_port: it.host_port,
    };
    wire::Ports { plan_id: plan.to_string(), ports: ports.iter().map(port).collect() }
}
