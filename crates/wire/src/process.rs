//! A plan's processes and ports.

use schemars::JsonSchema;
use serde::Serialize;

// The reply of `plan ps`, with those that run, and of `plan kill`, with those that it has ended.
#[derive(Serialize, JsonSchema)]
pub struct Processes {
    pub plan_id: String,
    pub processes: Vec<Process>,
}

#[derive(Serialize, JsonSchema)]
pub struct Process {
    pub pid: u32,
    pub command: Vec<String>,
    pub started_at: Option<String>,
}

// The reply of `plan ports`.
#[derive(Serialize, JsonSchema)]
pub struct Ports {
    pub plan_id: String,
    pub ports: Vec<Port>,
}

#[derive(Serialize, JsonSchema)]
pub struct Port {
    /// The resource that listens there, or null for the plan's own network.
    pub resource: Option<String>,
    /// The port in the plan.
    pub port: u16,
    /// The port at 127.0.0.1 on the user's machine.
    pub host_port: u16,
}
