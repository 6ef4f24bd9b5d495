//! A plan's private network.

use std::{path::Path, sync::Arc};

use retake_confine::{NetworkSettings, PrivateNetwork, PublishedPort};
use retake_sandbox_core::Result;
use retake_store::{blocking, create_private_directory};

use super::open::Session;
use crate::{catalog::PlanRecord, context::Context, keeper::Role, model::Network};

/// A port of a plan that can be reached on this machine's loopback address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The resource that listens there. Absent for a port of the plan's own network.
    pub resource: Option<String>,
    /// The service that listens there, if the resource has services.
    pub service: Option<String>,
    /// The port in the plan. For a service, it is the one that the original publishes.
    pub port: u16,
    /// The port on this machine.
    pub host_port: u16,
}

/// The plan's network, if it is private. This starts it if need be, and so takes the plan's lock.
/// Its commands reach the `services` at their own numbers.
pub(crate) fn open_network(
    context: &Context,
    plan: &PlanRecord,
    services: &[Port],
) -> Result<Option<PrivateNetwork>> {
    if plan.surroundings.network != Network::Private {
        return Ok(None);
    }
    let directory: &Path = &context.plan_directory(&plan.id);
    create_private_directory(directory)?;
    let mut forward: Vec<PublishedPort> = services
        .iter()
        .map(|it| PublishedPort { port: it.port, host_port: it.host_port })
        .collect();
    forward.sort_by_key(|it| it.port);
    forward.dedup_by_key(|it| it.port);
    let settings = NetworkSettings {
        directory,
        publish: &plan.surroundings.publish,
        forward: &forward,
        start_keeper: &|first| Role::Network.start(context.keeper.as_deref(), first, directory),
    };
    PrivateNetwork::open(&settings).map(Some)
}

impl Session {
    /// The ports that the services of its resources publish.
    pub(crate) async fn service_ports(&self) -> Result<Vec<Port>> {
        let mut ports = Vec::new();
        for member in &self.members {
            ports.extend(member.sandbox.ports().await?.into_iter().map(|it| Port {
                resource: Some(member.record.resource.name.clone()),
                service: Some(it.service),
                port: it.port,
                host_port: it.host_port,
            }));
        }
        Ok(ports)
    }

    pub(crate) async fn ports(&self) -> Result<Vec<Port>> {
        let (context, plan) = (Arc::clone(&self.context), self.plan.clone());
        let mut ports = self.service_ports().await?;
        blocking(move || {
            let published =
                open_network(&context, &plan, &ports)?.into_iter().flat_map(|it| it.ports);
            ports.extend(published.map(|PublishedPort { port, host_port }| Port {
                resource: None,
                service: None,
                port,
                host_port,
            }));
            Ok(ports)
        })
        .await
    }
}
