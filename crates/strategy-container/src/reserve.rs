//! Checking a request, and making the record of its sandbox. Nothing is made on the engine yet.

use std::path::Path;

use retake_sandbox_core::{
    Error, ErrorKind, Location, ResourceType, Result, SandboxRecord, SandboxRequest,
    SandboxStrategy,
};

use crate::{
    context::{
        connect::engine_for_new_plan,
        is_volume, no_volume, sandbox_name,
        setup::{Redirect, Setup},
    },
    devcontainer::DevContainer,
    engine::{
        container::{Container, volume_names},
        json::{items, string, to_stored},
    },
};

const CONTAINER_LIMITS: &str = "its processes and their memory, tmpfs mounts, its configuration, \
                                and whatever it does over the network";
const ENGINE_LIMITS: &str = "what the engine makes in each container: /dev, /etc/hosts, /etc/hostname, \
                             /etc/resolv.conf and the mode of /";
const FILE_LIMITS: &str =
    "sockets, FIFOs, devices, and extended attributes other than capabilities";

/// Checks the request, and finds out all that the sandbox depends on.
pub(crate) fn reserve(
    request: &SandboxRequest,
    strategy: SandboxStrategy,
) -> Result<SandboxRecord> {
    let engine = engine_for_new_plan()?;
    let resource = &request.resource;
    let mut record = SandboxRecord::new(request, strategy, resource.location.clone());
    let mut setup = Setup {
        engine: engine.id()?,
        engine_host: Some(engine.host.clone()),
        original: resource.location.to_string(),
        ..Setup::default()
    };
    let volumes = if resource.resource_type == ResourceType::ContainerVolume {
        if !engine.has_volume(&setup.original)? {
            return Err(no_volume(&setup.original));
        }
        vec![setup.original.clone()]
    } else if let Some(folder) = resource.location.as_path() {
        let found = DevContainer::find(&engine, folder)?;
        if record.strategy == SandboxStrategy::ContainerSnapshot {
            setup.user = found.user();
            setup.directory = found.directory();
            setup.variables = found.variables();
        }
        record_container(request, &found.container, &mut record, &mut setup)?
    } else {
        let container = Container::require(&engine, &setup.original)?;
        record_container(request, &container, &mut record, &mut setup)?
    };
    record.not_covered.push(FILE_LIMITS.to_owned());
    if resource.location.as_address().is_some() {
        record.resource.location = Location::Address(setup.original.clone());
    }
    record.location = Location::Address(if request.in_place {
        setup.original.clone()
    } else {
        sandbox_name(&record)
    });
    record.data = to_stored(setup)?;
    record.data["volumes"] = to_stored(&volumes)?;
    refuse_shared(request, &record, &volumes)?;
    Ok(record)
}

/// Two sandboxes of one volume would each write it.
fn refuse_shared(
    request: &SandboxRequest,
    record: &SandboxRecord,
    volumes: &[String],
) -> Result<()> {
    for other in
        request.neighbours.iter().filter(|other| other.data["engine"] == record.data["engine"])
    {
        let is_same = is_volume(other) == is_volume(record)
            && other.data["original"] == record.data["original"];
        let shares_volume =
            items(&other.data["volumes"]).iter().any(|name| volumes.iter().any(|own| name == own));
        if is_same || shares_volume {
            let message = format!(
                "the resources {} and {} overlap",
                other.resource.location, record.resource.location
            );
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("Name only one of them: a container's sandbox covers its volumes."));
        }
    }
    Ok(())
}

/// Notes a container's name, what becomes of its bind mounts, and what is not covered. Returns the
/// names of its writable volumes.
fn record_container(
    request: &SandboxRequest,
    container: &Container,
    record: &mut SandboxRecord,
    setup: &mut Setup,
) -> Result<Vec<String>> {
    if request.in_place {
        container.refuse_auto_remove()?;
    }
    setup.original = container.name.clone();
    record.not_covered.extend([CONTAINER_LIMITS, ENGINE_LIMITS].map(String::from));
    for point in container.mount_points().iter().filter(|point| point["Type"] == "bind") {
        let source = string(&point["Source"]);
        let destination = string(&point["Destination"]);
        let real = Path::new(source).canonicalize().unwrap_or(source.into());
        let redirect = request.place_of(&real).filter(|to| request.in_place || *to != real);
        match redirect.and_then(|to| to.into_os_string().into_string().ok()) {
            Some(in_sandbox) => {
                setup.redirects.push(Redirect { source: source.to_owned(), in_sandbox })
            }
            None if point["RW"] != true => {}
            None if request.in_place => {
                record.not_covered.push(format!("{source}, which is mounted at {destination}"))
            }
            None => record.not_covered.push(format!(
                "{source}, which is mounted read-only at {destination}: \
                 name a directory that holds it as a resource to have it written"
            )),
        }
    }
    if !request.in_place && container.shares_network() {
        record.not_covered.push(
            "its network: the original shares another's ports, so the sandbox has none".to_owned(),
        );
    }
    if *container.setting("Privileged") == true {
        record
            .not_covered
            .push("whatever it does to the machine, since it is privileged".to_owned());
    }
    Ok(volume_names(&container.mounts()).into_iter().map(String::from).collect())
}
