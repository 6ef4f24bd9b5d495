//! The ports that a stack publishes. A clone gets a free one on the loopback address for each.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, TcpListener},
    ops::Range,
};

use retake_sandbox_core::{Error, ErrorKind, Result, SandboxRecord, ServicePort};
use retake_store::{random, read_note, write_note};
use serde_json::{Value, json};

use crate::engine::{
    container::Container,
    json::{fields, items, string},
};

/// The note with the ports of an isolated sandbox.
const PORTS: &str = "ports";
/// A clone keeps its port when it is replaced, so that must not be one which the kernel hands to
/// outgoing connections meanwhile.
const FREE_PORTS: Range<u64> = 20000..32768;
const ATTEMPTS: usize = 1000;

/// The TCP ports that `container` publishes, as those of `service`.
pub(super) fn published(service: &str, container: &Container) -> Vec<ServicePort> {
    let numbers = |bindings: &Value| -> BTreeSet<u16> {
        items(bindings)
            .iter()
            .filter_map(|it| string(&it["HostPort"]).parse().ok())
            .filter(|it| *it != 0)
            .collect()
    };
    let mut ports = Vec::new();
    for (key, asked) in fields(container.setting("PortBindings")) {
        let Ok(container_port) = key.trim_end_matches("/tcp").parse() else { continue };
        let mut published = numbers(asked);
        if published.is_empty() {
            // The engine has chosen one, if the container runs.
            published.extend(numbers(&container.details["NetworkSettings"]["Ports"][key]).first());
        }
        if published.is_empty() && !asked.is_null() {
            published.insert(container_port);
        }
        let port = |port| ServicePort {
            service: service.to_owned(),
            container_port,
            port,
            host_port: port,
        };
        ports.extend(published.into_iter().map(port));
    }
    ports
}

/// Gives each of `ports` a `host_port` that is free.
pub(super) fn choose_free(ports: &mut [ServicePort]) -> Result<()> {
    let mut held = Vec::new();
    for port in ports {
        let (host_port, listener) = free_port()?;
        port.host_port = host_port;
        held.push(listener);
    }
    Ok(())
}

fn free_port() -> Result<(u16, TcpListener)> {
    for _ in 0..ATTEMPTS {
        let port = (FREE_PORTS.start + random()? % (FREE_PORTS.end - FREE_PORTS.start)) as u16;
        if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
            return Ok((port, listener));
        }
    }
    Err(Error::new(ErrorKind::Unavailable, "no port on the loopback address is free")
        .with_hint("Check that the loopback interface is up, or close some plans."))
}

/// The `PortBindings` of a clone of `service`.
pub(super) fn bindings(service: &str, ports: &[ServicePort]) -> Value {
    let mut bindings = json!({});
    for port in ports.iter().filter(|port| port.service == service) {
        let list = &mut bindings[format!("{}/tcp", port.container_port)];
        let mut all = items(list).to_vec();
        all.push(json!({"HostIp": "127.0.0.1", "HostPort": port.host_port.to_string()}));
        *list = all.into();
    }
    bindings
}

pub(super) fn keep(stack: &SandboxRecord, ports: &[ServicePort]) -> Result<()> {
    write_note(&stack.state_dir.join(PORTS), &ports)
}

/// Those of an isolated sandbox.
pub(super) fn kept(stack: &SandboxRecord) -> Result<Vec<ServicePort>> {
    Ok(read_note(&stack.state_dir.join(PORTS))?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_published_tcp_port_counts_once() {
        let container = Container::described_by(json!({
            "HostConfig": {"PortBindings": {
                "53/udp": [{"HostPort": "53"}],
                "80/tcp": [{"HostIp": "0.0.0.0", "HostPort": "8000"}, {"HostIp": "::", "HostPort": "8000"}],
                "81/tcp": [{"HostPort": ""}],
                "82/tcp": [{"HostPort": ""}],
            }},
            "NetworkSettings": {"Ports": {"81/tcp": [{"HostPort": "49153"}]}},
        }));
        let ports: Vec<_> =
            published("web", &container).iter().map(|it| (it.container_port, it.port)).collect();
        assert_eq!(ports, [(80, 8000), (81, 49153), (82, 82)]);
    }
}
