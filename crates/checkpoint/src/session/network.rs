//! A plan's private network.

use std::{path::Path, sync::Arc};

use retake_confine::{NetworkSettings, PrivateNetwork};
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
    /// The port in the plan.
    pub port: u16,
    /// The port on this machine.
    pub host_port: u16,
}

/// The plan's network, if it is private. This starts it if need be, and so takes the plan's lock.
pub(crate) fn open_network(context: &Context, plan: &PlanRecord) -> Result<Option<PrivateNetwork>> {
    if plan.surroundings.network != Network::Private {
        return Ok(None);
    }
    let directory: &Path = &context.plan_directory(&plan.id);
    create_private_directory(directory)?;
    let start_keeper = &|first| Role::Network.start(context.keeper.as_deref(), first, directory);
    let settings = NetworkSettings { directory, publish: &plan.surroundings.publish, start_keeper };
    PrivateNetwork::open(&settings).map(Some)
}

impl Session {
    pub(crate) async fn ports(&self) -> Result<Vec<Port>> {
        let (context, plan) = (Arc::clone(&self.context), self.plan.clone());
        let network = blocking(move || open_network(&context, &plan)).await?;
        let published = network.into_iter().flat_map(|network| network.ports);
        Ok(published
            .map(|it| Port { resource: None, port: it.port, host_port: it.host_port })
            .collect())
    }
}
