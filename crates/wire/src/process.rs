//! A plan's processes and ports.

use schemars::JsonSchema;
use serde::Serialize;

// The reply of `plan ps`, with those that run, and of `plan kill`, with those that it has ended.
#[derive(Serialize, JsonSchema)]
pub struct Processes {
    pub plan_id: String,
    pub processes: Vec<Process>,
    /// Those that commands have started on the sandbox's files, volumes or networks.
    pub containers: Vec<StartedContainer>,
}

#[derive(Serialize, JsonSchema)]
pub struct StartedContainer {
    pub id: String,
    pub name: String,
    pub image: String,
    pub created_at: Option<String>,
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
    /// The service that listens there, if the resource is a compose project.
    pub service: Option<String>,
    /// The port in the plan. For a service, the one that the real stack publishes.
    pub port: u16,
    /// The port at 127.0.0.1 on the user's machine.
    pub host_port: u16,
}
