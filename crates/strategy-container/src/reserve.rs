//! Checking a request, and making the record of its sandbox. Nothing is made on the engine yet.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Error, ErrorKind, Location, ResourceType, Result, SandboxRecord, SandboxRequest,
    SandboxStrategy,
};
use serde_json::Value;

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

pub(crate) const CONTAINER_LIMITS: &str = "its processes and their memory, tmpfs mounts, its configuration, \
                                and whatever it does over the network";
pub(crate) const ENGINE_LIMITS: &str = "what the engine makes in each container: /dev, /etc/hosts, /etc/hostname, \
                             /etc/resolv.conf and the mode of /";
pub(crate) const FILE_LIMITS: &str =
    "sockets, FIFOs, devices, and extended attributes other than capabilities";

pub(crate) const NO_NETWORK: &str =
    "its network: the original shares another's ports, so the sandbox has none";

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

/// The names of the containers that a sandbox is of.
fn originals_of(record: &SandboxRecord) -> impl Iterator<Item = &Value> {
    let is_container = !is_volume(record) && record.data.get("project").is_none();
    items(&record.data["containers"]).iter().chain(is_container.then_some(&record.data["original"]))
}

/// Two sandboxes of one volume would each write it.
pub(crate) fn refuse_shared(
    request: &SandboxRequest,
    record: &SandboxRecord,
    volumes: &[String],
) -> Result<()> {
    for other in
        request.neighbours.iter().filter(|other| other.data["engine"] == record.data["engine"])
    {
        let is_same = originals_of(other).any(|it| originals_of(record).any(|own| own == it));
        let shares_volume =
            items(&other.data["volumes"]).iter().any(|name| volumes.iter().any(|own| name == own));
        if is_same || shares_volume {
            let message = format!(
                "the resources {} and {} overlap",
                other.resource.location, record.resource.location
            );
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("Name only one of them: a container's sandbox covers its volumes, and a compose project's all of both."));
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
    setup.redirects = redirects_of(container, &directories_of(request), request.in_place);
    record.not_covered.extend(limits_of(container, &setup.redirects, request.in_place));
    if !request.in_place && container.shares_network() {
        record.not_covered.push(NO_NETWORK.to_owned());
    }
    Ok(volume_names(&container.mounts()).into_iter().map(String::from).collect())
}

/// The plan's directories that containers can mount, each with its sandbox.
pub(crate) fn directories_of(request: &SandboxRequest) -> Vec<Redirect> {
    let roots = request.neighbours.iter().filter_map(|record| record.resource.location.as_path());
    let redirect = |root: &Path| {
        let in_sandbox = request.place_of(root)?.to_str()?.to_owned();
        Some(Redirect { source: root.to_str()?.to_owned(), in_sandbox })
    };
    roots.filter_map(redirect).collect()
}

fn bind_mounts(container: &Container) -> impl Iterator<Item = &Value> {
    container.mount_points().iter().filter(|point| point["Type"] == "bind")
}

/// Those of a container's bind mounts that lead into the sandbox of one of the `directories`.
pub(crate) fn redirects_of(
    container: &Container,
    directories: &[Redirect],
    in_place: bool,
) -> Vec<Redirect> {
    let redirect = |point: &Value| {
        let source = string(&point["Source"]);
        let real = Path::new(source).canonicalize().unwrap_or(source.into());
        let place = directories.iter().find_map(|directory| {
            let inside = real.strip_prefix(&directory.source).ok()?;
            Some(Path::new(&directory.in_sandbox).iter().chain(inside).collect::<PathBuf>())
        });
        let in_sandbox = place.filter(|to| in_place || *to != real)?.to_str()?.to_owned();
        Some(Redirect { source: source.to_owned(), in_sandbox })
    };
    bind_mounts(container).filter_map(redirect).collect()
}

/// What is not covered of this container in particular.
pub(crate) fn limits_of(
    container: &Container,
    redirects: &[Redirect],
    in_place: bool,
) -> Vec<String> {
    let mut lines = Vec::new();
    let is_socket = |point: &&Value| string(&point["Source"]).ends_with("docker.sock");
    if bind_mounts(container).any(|point| is_socket(&point)) {
        lines.push("whatever it does through the engine's socket, which it has".to_owned());
    }
    for point in bind_mounts(container).filter(|point| point["RW"] == true && !is_socket(point)) {
        let source = string(&point["Source"]);
        let destination = string(&point["Destination"]);
        if redirects.iter().any(|redirect| redirect.source == source) {
            continue;
        }
        lines.push(if in_place {
            format!("{source}, which is mounted at {destination}")
        } else {
            format!(
                "{source}, which is mounted read-only at {destination}: \
                 name a directory that holds it as a resource to have it written"
            )
        });
    }
    if *container.setting("Privileged") == true {
        lines.push("whatever it does to the machine, since it is privileged".to_owned());
    }
    lines
}
