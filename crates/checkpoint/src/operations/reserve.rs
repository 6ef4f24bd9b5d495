//! Deciding a new plan's strategies and locations. Nothing is made yet.

use std::time::SystemTime;

use retake_sandbox_core::{
    Error, ErrorKind, Location, PlanId, Resource, ResourceType, Result, SandboxRecord,
    SandboxRequest, SandboxStrategy,
};
use retake_store::random;

use crate::{
    catalog::{PlanRecord, SandboxEntry},
    context::Context,
    model::{Network, Outside, PlanRequest, ResourceRequest, check_pair, detect, encloses},
};

const SEVERAL_TRANSACTIONS: &str = "committing as one with the plan's other transactions: \
                                    one that is lost after the first has committed stays lost";

pub(super) async fn reserve(context: &Context, request: &PlanRequest) -> Result<PlanRecord> {
    let id = PlanId::from_bits(random()?);
    let mut order: Vec<_> = request.resources.iter().enumerate().collect();
    // A database or a container's mount takes its place from a directory's sandbox.
    order.sort_by_key(|(_, request)| !request.resource.resource_type.is_directory());
    let mut entries: Vec<(usize, SandboxEntry)> = Vec::new();
    for (index, _) in order {
        let neighbours = entries.iter().map(|(_, entry)| entry.record.clone()).collect();
        entries.push((index, reserve_entry(context, &id, request, index, neighbours).await?));
    }
    entries.sort_by_key(|(index, _)| *index);
    let mut sandboxes: Vec<_> = entries.into_iter().map(|(_, entry)| entry).collect();
    let records = sandboxes.iter_mut().map(|entry| &mut entry.record);
    let transactions: Vec<_> =
        records.filter(|record| record.strategy == SandboxStrategy::TransactionRollback).collect();
    if transactions.len() > 1 {
        for record in transactions {
            record.not_covered.push(SEVERAL_TRANSACTIONS.into());
        }
    }
    if request.surroundings.outside == Outside::Capture {
        sandboxes.push(reserve_outside(context, &id, &sandboxes).await?);
    }
    Ok(PlanRecord {
        id,
        name: request.name.clone(),
        status: None,
        created_at: SystemTime::now(),
        closed_at: None,
        metadata: request.metadata.clone(),
        sandboxes,
        base: None,
        head: None,
        redo: Vec::new(),
        applies: Vec::new(),
        reused_saves: Vec::new(),
        limits: None,
        protected_files: context.protected_files.clone(),
        forked_from: None,
        applied_into: None,
        checks: None,
        ancestors: Vec::new(),
        surroundings: request.surroundings.clone(),
    })
}

/// Reserves the sandbox of the resource at `index` in `request`, beside those that are reserved.
pub(super) async fn reserve_entry(
    context: &Context,
    id: &PlanId,
    request: &PlanRequest,
    index: usize,
    neighbours: Vec<SandboxRecord>,
) -> Result<SandboxEntry> {
    let ResourceRequest { resource, strategy, env } = &request.resources[index];
    let state_dir = context.plan_directory(id).join(index.to_string());
    let mut sandbox = SandboxRequest::new(id.clone(), resource.clone(), state_dir);
    sandbox.in_place = request.in_place;
    sandbox.rules = request.rules.clone();
    sandbox.captures_outside = request.surroundings.outside == Outside::Capture;
    sandbox.has_private_network = request.surroundings.network == Network::Private;
    let inside = request.resources.iter().filter(|other| encloses(resource, &other.resource));
    sandbox.ceded = inside.map(|other| other.resource.location.clone()).collect();
    sandbox.neighbours = neighbours;
    if *strategy == Some(SandboxStrategy::None) {
        sandbox.neighbours.iter().try_for_each(|around| refuse_hidden(around, resource))?;
    }
    let reserved = context.registry.reserve(&sandbox, strategy.clone()).await;
    let (record, passed_over) = reserved.map_err(|error| error.with_resource(&resource.name))?;
    // Only now is it known which server a URL leads to.
    for other in &sandbox.neighbours {
        check_pair(&other.resource, &record.resource)?;
    }
    Ok(SandboxEntry { env: env.clone(), passed_over, ..SandboxEntry::new(record) })
}

/// The sandbox that captures what commands write outside the `others`.
async fn reserve_outside(
    context: &Context,
    id: &PlanId,
    others: &[SandboxEntry],
) -> Result<SandboxEntry> {
    let resource =
        Resource::new(ResourceType::Outside, Location::Address("/".into())).named("outside");
    let state_dir = context.plan_directory(id).join(others.len().to_string());
    let mut request = SandboxRequest::new(id.clone(), resource, state_dir);
    for SandboxEntry { record, .. } in others {
        check_pair(&record.resource, &request.resource)?;
        if record.location.as_path().is_some() {
            request.ceded.push(record.resource.location.clone());
        }
    }
    let reserved = context.registry.reserve(&request, Some(SandboxStrategy::Overlay)).await;
    let (record, _) = reserved.map_err(|error| error.with_resource(&request.resource.name))?;
    Ok(SandboxEntry::new(record))
}

/// What is left unprotected cannot be reached through an isolated directory that holds it.
fn refuse_hidden(around: &SandboxRecord, resource: &Resource) -> Result<()> {
    if !encloses(&around.resource, resource) || around.location == around.resource.location {
        return Ok(());
    }
    let message = format!(
        "`{}` cannot have the strategy `none`: the sandbox of `{}` hides it",
        resource.name, around.resource.name
    );
    Err(Error::new(ErrorKind::InvalidInput, message).with_hint("Give it another strategy."))
}

/// Adds the directories that belong with a resource, unless the request has them.
pub(crate) async fn add_companions(context: &Context, request: &mut PlanRequest) -> Result<()> {
    if request.in_place {
        return Ok(());
    }
    for ResourceRequest { resource, strategy, .. } in request.resources.clone() {
        let strategy = strategy.as_ref().or(resource.resource_type.strategies().first());
        // A pair that has no backend is reported when it is reserved.
        let Some(Ok(backend)) =
            strategy.map(|strategy| context.registry.find(&resource.resource_type, strategy))
        else {
            continue;
        };
        for directory in backend.companions(&resource).await? {
            let covers = |other: &ResourceRequest| {
                other.resource.resource_type.is_directory()
                    && other
                        .resource
                        .location
                        .as_path()
                        .is_some_and(|path| directory.starts_with(path))
            };
            if !request.resources.iter().any(covers) {
                request.resources.push(detect(directory).await?.named("workspace").into());
            }
        }
    }
    Ok(())
}
