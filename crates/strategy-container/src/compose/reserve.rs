//! Checking the request for a stack's sandbox, and making its record.

use retake_sandbox_core::{
    Error, ErrorKind, Location, Result, SandboxRecord, SandboxRequest, SandboxStrategy,
    ServiceEngine, text,
};

use super::{
    ports::published,
    project::{Members, project_at},
};
use crate::{
    context::{connect::engine_for_new_plan, sandbox_name, setup::Setup},
    engine::{
        container::{Container, relative, volume_names},
        json::{string, to_stored},
    },
    labels,
    reserve::{directories_of, limits_of, redirects_of, refuse_shared},
};

const LIMITS: &str = "the services' processes, tmpfs mounts and /run, sockets and devices, \
                      and whatever they do over the network";

/// A project that is named need not be up: a fork is made from a saved state alone.
pub(super) fn reserve(
    request: &SandboxRequest,
    databases: Option<&dyn ServiceEngine>,
) -> Result<SandboxRecord> {
    let engine = engine_for_new_plan()?;
    let project = match &request.resource.location {
        Location::Path(path) => project_at(&engine, path)?,
        name => name.as_address().unwrap_or_default().to_owned(),
    };
    let members = Members::find(&engine, &project, &[])?;
    let mut record =
        SandboxRecord::new(request, SandboxStrategy::Snapshot, Location::Address(project.clone()));
    record.resource.location = record.location.clone();
    if !request.in_place {
        record.location = Location::Address(sandbox_name(&record));
    }
    let directories = directories_of(request);
    record.not_covered.push(LIMITS.to_owned());
    let mut volumes: Vec<String> = members.volumes.iter().map(|part| part.name.clone()).collect();
    let shared_volumes = volumes.clone();
    let mut ports = Vec::new();
    for container in &members.containers {
        let service = container.label(labels::SERVICE);
        let redirects = redirects_of(container, &directories, request.in_place);
        let mut lines = limits_of(container, &redirects, request.in_place);
        lines.extend(databases.and_then(|engine| server_in_bind_mount(container, engine)));
        record
            .not_covered
            .extend(lines.iter().map(|line| format!("of {}, {line}", text::escape(service))));
        volumes.extend(volume_names(&container.mounts()).into_iter().map(String::from));
        ports.extend(published(service, container).iter().map(|it| it.port.to_string()));
    }
    if !request.in_place && !request.has_private_network && !ports.is_empty() {
        record.not_covered.push(format!(
            "the real stack at localhost:{}: commands reach the sandbox there only with `--network private`",
            ports.join(", ")
        ));
    }
    check_logins(request, &members)?;
    record.data = to_stored(Setup {
        engine: engine.id()?,
        engine_host: Some(engine.host.clone()),
        original: project.clone(),
        redirects: directories,
        ..Setup::default()
    })?;
    record.data["project"] = project.into();
    record.data["containers"] = members.containers.iter().map(|it| it.name.clone()).collect();
    record.data["shared_volumes"] = shared_volumes.into();
    record.data["volumes"] = volumes.clone().into();
    refuse_shared(request, &record, &volumes)?;
    Ok(record)
}

/// A line of `not_covered`, if the container names a server's directory that lies in a bind mount.
fn server_in_bind_mount(container: &Container, engine: &dyn ServiceEngine) -> Option<String> {
    let directory = relative(container.variables().get(engine.directory_variable())?);
    let mut binds = container.mount_points().iter().filter(|point| point["Type"] == "bind");
    let point =
        binds.find(|point| directory.starts_with(relative(string(&point["Destination"]))))?;
    Some(format!(
        "its rows: the server keeps its files in {}, and only those in a volume are read as a database",
        string(&point["Source"])
    ))
}

/// A login for a service that is mistyped would silently count for nothing.
fn check_logins(request: &SandboxRequest, members: &Members) -> Result<()> {
    let services: Vec<&str> =
        members.containers.iter().map(|it| it.label(labels::SERVICE)).collect();
    let logins = request.resource.logins();
    match logins.keys().find(|name| !services.is_empty() && !services.contains(&name.as_str())) {
        None => Ok(()),
        Some(name) => {
            let message = format!(
                "there is a login for `{}`, which is no service that has a container",
                text::escape(name)
            );
            Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint(text::choices(name, &services)))
        }
    }
}
