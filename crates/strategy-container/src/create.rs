//! Reserving a sandbox, and making it.

use std::path::Path;

use retake_sandbox_core::{
    Error, ErrorKind, Location, ResourceType, Result, SandboxRecord, SandboxRequest,
    SandboxStrategy, SavedState, Side,
};
use retake_tree_store::Snapshot;

use crate::{
    capture::mounts_in,
    container::{Container, Mount, Run, volume_names},
    description::{is_absent, noun},
    devcontainer::DevContainer,
    engine::{Engine, json, string},
    site::{Setup, Site, is_volume, no_volume, stem},
    spec::{Spec, shares_network},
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
    let (engine, resource) = (Engine::connect()?, &request.resource);
    let mut record = SandboxRecord::new(request, strategy, resource.location.clone());
    let mut setup = Setup {
        engine: engine.id()?,
        engine_host: Some(engine.host.clone()),
        original: resource.location.to_string(),
        ..Setup::default()
    };
    let volumes = match (&resource.resource_type, resource.location.as_path()) {
        (ResourceType::ContainerVolume, _) if !engine.has_volume(&setup.original)? => {
            return Err(no_volume(&setup.original));
        }
        (ResourceType::ContainerVolume, _) => vec![setup.original.clone()],
        (_, Some(folder)) => {
            let found = DevContainer::find(&engine, folder)?;
            if record.strategy == SandboxStrategy::ContainerSnapshot {
                (setup.user, setup.directory, setup.variables) =
                    (found.user(), found.directory(), found.variables());
            }
            describe(request, &found.container, &mut record, &mut setup)?
        }
        (_, None) => describe(
            request,
            &Container::require(&engine, &setup.original)?,
            &mut record,
            &mut setup,
        )?,
    };
    record.not_covered.push(FILE_LIMITS.to_owned());
    if resource.location.as_address().is_some() {
        record.resource.location = Location::Address(setup.original.clone());
    }
    record.location =
        Location::Address(if request.in_place { setup.original.clone() } else { stem(&record) });
    record.data = json(setup);
    record.data["volumes"] = json(&volumes);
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
        if is_same
            || crate::engine::items(&other.data["volumes"])
                .iter()
                .any(|name| volumes.iter().any(|own| name == own))
        {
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

/// Notes what becomes of a container's mounts, and returns its volumes.
fn describe(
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
        let (source, place) = (string(&point["Source"]), string(&point["Destination"]));
        let real = Path::new(source).canonicalize().unwrap_or(source.into());
        let redirect = request.place_of(&real).filter(|to| request.in_place || *to != real);
        match redirect.and_then(|to| to.into_os_string().into_string().ok()) {
            Some(to) => setup.redirects.push((source.to_owned(), to)),
            None if point["RW"] != true => {}
            None if request.in_place => {
                record.not_covered.push(format!("{source}, which is mounted at {place}"))
            }
            None => record.not_covered.push(format!(
                "{source}, which is mounted read-only at {place}: \
                 name a directory that holds it as a resource to have it written"
            )),
        }
    }
    if !request.in_place && shares_network(container) {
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

impl Site<'_> {
    pub(crate) fn create(&self, from: Option<&SavedState>) -> Result<SavedState> {
        let mut state = from.map_or_else(|| self.save(Side::Original), |from| Ok(from.clone()))?;
        if is_absent(&state) {
            let message = format!(
                "the {} {} does not exist in the state to start from",
                noun(self.record),
                self.setup.original
            );
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_hint("Start from a checkpoint at which it exists."));
        }
        if self.record.in_place {
            if let Some(description) = state.content.get(1) {
                self.set_last_known(*description)?;
            }
            return Ok(state);
        }
        let (tree, name) = (Snapshot::of_state(self.store, &state)?, stem(self.record));
        let batch = self.store.batch()?;
        let nothing = Snapshot::of_tree(batch.put_tree(&Default::default())?);
        batch.commit()?;
        if is_volume(self.record) {
            self.create_volume(&name)?;
            let mounts = [Mount::whole_volume(&name)];
            return self
                .write_volume(&mounts[0], &mounts, [&nothing, &tree], false)
                .map(|()| state);
        }
        let original = Container::require_named(&self.engine, &self.setup.original)?;
        self.set_last_known(self.describe_container(&original, &tree)?.save(self.store)?)?;
        let stand_in = self.stand_in_name(&original, false)?;
        if let Some(image) = &stand_in {
            self.import_stand_in(image, &original, &tree)?;
        }
        let clone = Spec::cloning(self, &original, stand_in.as_deref())?.create(self, &name)?;
        let missing = self.setup.redirects.iter().filter(|(_, to)| !Path::new(to).exists());
        state.not_covered.extend(missing.map(|(source, _)| {
            format!("{source}, which its directory's sandbox lacks, so it is mounted read-only")
        }));
        let mounts = mounts_in(self.store, &clone, &tree)?;
        mounts
            .iter()
            .try_for_each(|mount| self.write_volume(mount, &mounts, [&nothing, &tree], false))?;
        self.write_root(&clone, &mounts, &tree)?;
        clone.resume(
            &self.engine,
            if original.run == Run::Stopped { Run::Stopped } else { Run::Running },
        )?;
        Ok(state)
    }
}
