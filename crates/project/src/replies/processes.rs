//! A plan's processes and ports.

use retake::{PlanId, Port, ProcessInfo};
use retake_wire as wire;

use super::encoding::timestamp;

/// Processes that are running, or were killed.
pub fn processes(plan: &PlanId, processes: &[ProcessInfo]) -> wire::Processes {
    let process = |process: &ProcessInfo| wire::Process {
        pid: process.pid,
        command: process.command.clone(),
        started_at: timestamp(process.started_at),
    };
    wire::Processes {
        plan_id: plan.to_string(),
        processes: processes.iter().map(process).collect(),
    }
}

/// The ports that a plan publishes.
pub fn ports(plan: &PlanId, ports: &[Port]) -> wire::Ports {
    let port = |it: &Port| wire::Port {
        resource: it.resource.clone(),
        port: it.port,
        host_port: it.host_port,
    };
    wire::Ports { plan_id: plan.to_string(), ports: ports.iter().map(port).collect() }
}
