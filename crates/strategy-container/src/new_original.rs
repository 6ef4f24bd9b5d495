//! Making a container or a volume from a state that was pulled, and adopting such states.
//!
//! A description from a remote must not give a container more of this machine than the user has
//! named. So a new container gets its program and its files, and none of the host's paths, ports,
//! networks or privileges.

use std::path::{Path, PathBuf};

use retake_sandbox_core::{
    Error, ErrorKind, MovedDirectory, NewOriginal, PlanId, Resource, ResourceType, Result,
    SandboxRecord, SandboxRequest, SandboxStrategy, SavedState, text,
};
use retake_store::{Snapshot, fault, object::hash};
use serde_json::{Value, json};

use crate::{
    archive::write::FileTimes,
    context::{
        ContainerContext, connect::engine_for_new_plan, is_volume, sandbox_name, setup::Setup,
    },
    engine::{
        Engine,
        container::{Container, Mount},
        json::{fields, items, pick, string, to_stored},
        require_name,
    },
    state::description::{Description, description_id, is_absent, mark_absent, noun},
    trees::empty_tree,
};

/// What a new container takes over from `Config`, and from `HostConfig`.
const PROGRAM_KEYS: [&str; 11] = [
    "Cmd",
    "Entrypoint",
    "Env",
    "ExposedPorts",
    "Healthcheck",
    "OpenStdin",
    "StopSignal",
    "StopTimeout",
    "Tty",
    "User",
    "WorkingDir",
];
const HOST_KEYS: [&str; 4] = ["Init", "ReadonlyRootfs", "ShmSize", "Tmpfs"];

/// A record for the helpers that making `resource` takes. Every try has the same id, and so clears
/// away what an earlier one has left.
pub(crate) fn record_for(resource: &Resource, scratch: &Path) -> Result<SandboxRecord> {
    let engine = engine_for_new_plan()?;
    let original = require_name(&resource.location.to_string())?.to_owned();
    let request = SandboxRequest::new(id_for(resource), resource.clone(), scratch.join("pull"));
    let mut record =
        SandboxRecord::new(&request, SandboxStrategy::Snapshot, resource.location.clone());
    let engine_host = Some(engine.host.clone());
    record.data =
        to_stored(Setup { engine: engine.id()?, engine_host, original, ..Setup::default() })?;
    Ok(record)
}

fn id_for(resource: &Resource) -> PlanId {
    let [a, b, c, d, e, f, g, h, ..] =
        hash(format!("{}:{}", resource.resource_type, resource.location).as_bytes()).0;
    PlanId::from_bits(u64::from_le_bytes([a, b, c, d, e, f, g, h]))
}

/// A volume cannot be renamed, so this second one exists for as long as it is being filled.
fn unfinished_mark(record: &SandboxRecord) -> String {
    format!("{}-unfinished", sandbox_name(record))
}

/// `None` for what a tool has made from a folder, which only that tool can make.
pub(crate) fn exists(resource: &Resource) -> Result<Option<bool>> {
    if resource.resource_type == ResourceType::DevcontainerInstance {
        return Ok(None);
    }
    let record = record_for(resource, Path::new(""))?;
    let engine = engine_for_new_plan()?;
    let name = resource.location.to_string();
    if !is_volume(&record) {
        return Ok(Some(Container::find_named(&engine, &name)?.is_some()));
    }
    let exists = engine.has_volume(&name)?;
    if exists && engine.has_volume(&unfinished_mark(&record))? {
        let message = format!("the volume {name} is left half filled by a pull that was cut short");
        let helper = format!("{}-stand", sandbox_name(&record));
        engine.remove_container(&helper)?;
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_hint(format!("Run `docker volume rm {name}`, and pull again.")));
    }
    Ok(Some(exists))
}

impl ContainerContext<'_> {
    pub(crate) fn make_original(&self, request: &NewOriginal) -> Result<Vec<String>> {
        if is_absent(&request.state) {
            let message = format!("the {} did not exist in that state", noun(self.record));
            return Err(Error::new(ErrorKind::NotFound, message).with_hint(
                "Pull an earlier state with `--checkpoint`, or leave it out with `--without`.",
            ));
        }
        let tree = Snapshot::of_state(self.store, &request.state)?;
        self.remove_unfinished_container()?;
        let made = if is_volume(self.record) {
            self.make_volume(&tree).map(|()| Vec::new())
        } else {
            self.make_container(request, &tree)
        };
        self.remove_unfinished_container()?;
        let notes = made?;
        self.remove_all().map(|()| notes)
    }

    fn make_volume(&self, tree: &Snapshot) -> Result<()> {
        let name = &self.setup.original;
        self.create_volume(&unfinished_mark(self.record), &json!({ "Name": name }))?;
        let request = json!({ "Name": name });
        let create = self.engine.post("/volumes/create", &request);
        self.engine.call(&format!("create the volume {name}"), create)?;
        let mount = Mount::whole_volume(name);
        let fill = || {
            let empty = empty_tree(self.store)?;
            self.write_volume(
                &mount,
                std::slice::from_ref(&mount),
                &empty,
                tree,
                FileTimes::Saved,
            )?;
            fault::point("finish a pulled volume")
        };
        if let Err(error) = fill() {
            self.engine.remove_volume(name)?;
            return self.remove_all().and(Err(error));
        }
        self.engine.remove_volume(&unfinished_mark(self.record))
    }

    /// It gets its name once it is whole, and is not started.
    fn make_container(&self, request: &NewOriginal, tree: &Snapshot) -> Result<Vec<String>> {
        let template = self.find_template(request)?;
        let name = &self.setup.original;
        let mut image = template.image().to_owned();
        if !is_image_id(&image) || !self.engine.has_image(&image)? {
            let files = request.state.content[0].to_string();
            image = format!("retake-restored:{files:.12}");
            self.import_stand_in(&image, &template, tree)?;
        }
        let (mut body, left_out) = request_like(&template, &request.directories);
        body["Image"] = image.into();
        let id = self.create_container(&self.temporary_name("new"), body)?;
        let container = Container::require(&self.engine, &id)?;
        let mounts = self.resolved_mounts(&container, tree)?;
        let empty = empty_tree(self.store)?;
        for mount in &mounts {
            self.write_volume(mount, &mounts, &empty, tree, FileTimes::Saved)?;
        }
        self.write_root(&container, &mounts, tree)?;
        fault::point("name a pulled container")?;
        self.engine.rename(&id, name)?;

        let mut note = format!(
            "The container {name} is not started, and has none of its ports, networks, labels or privileges"
        );
        if !left_out.is_empty() {
            note += &format!(", nor what was mounted at {}", text::escape(left_out.join(", ")));
        }
        Ok(vec![note + "."])
    }

    fn find_template(&self, request: &NewOriginal) -> Result<Container> {
        for state in [&request.state].into_iter().chain(&request.other_states) {
            if let Some(container) = self.description_of(state)?.container() {
                return Ok(container);
            }
        }
        Err(Error::new(ErrorKind::Unsupported, "no checkpoint has the container's configuration")
            .with_hint("Create a container like it, and name that with `--at`."))
    }

    /// Its volumes have no names of their own, and go with it.
    fn remove_unfinished_container(&self) -> Result<()> {
        let name = self.temporary_name("new");
        let Some(container) = Container::find_named(&self.engine, &name)? else { return Ok(()) };
        self.engine.remove_container(&self.temporary_name("stand"))?;
        self.engine.remove_container(&container.id)?;
        remove_volumes_of(&self.engine, &container)
    }

    /// Has each of `states` that describes another original describe this one.
    pub(crate) fn adopt_states(&self, mut states: Vec<SavedState>) -> Result<Vec<SavedState>> {
        for state in &mut states {
            let was_absent = is_absent(state);
            state.data = Value::Null;
            if was_absent {
                mark_absent(state);
            }
        }
        let Some(sample) = states.iter().rfind(|state| !is_absent(state)).or(states.last()) else {
            return Ok(states);
        };
        let (present, gone) = if is_volume(self.record) {
            let present = self.describe_volume()?;
            let gone = Description { mounts: present.mounts.clone(), ..Description::default() };
            (present.save(self.store)?, gone.save(self.store)?)
        } else {
            let container = Container::require_named(&self.engine, &self.setup.original)?;
            let tree = Snapshot::of_state(self.store, sample)?;
            let present = self.describe_container(&container, &tree)?.save(self.store)?;
            (present, present)
        };
        for state in states.iter_mut().filter(|state| description_id(state).is_some()) {
            state.content = vec![state.content[0], if is_absent(state) { gone } else { present }];
        }
        Ok(states)
    }
}

fn remove_volumes_of(engine: &Engine, container: &Container) -> Result<()> {
    let mut volumes = container.mount_points().iter().filter(|point| point["Type"] == "volume");
    volumes.try_for_each(|point| engine.remove_volume(string(&point["Name"])))
}

fn is_image_id(image: &str) -> bool {
    let digits = image.strip_prefix("sha256:").unwrap_or_default();
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The request for a container like `template`, and the destinations of the mounts that it lacks.
fn request_like(template: &Container, directories: &[MovedDirectory]) -> (Value, Vec<String>) {
    let mut body = pick(&template.details["Config"], &PROGRAM_KEYS);
    if items(&body["Entrypoint"]).is_empty() {
        // Leaving it out would ask for the image's.
        body["Entrypoint"] = json!([""]);
    }
    body["HostConfig"] = pick(&template.details["HostConfig"], &HOST_KEYS);
    if template.setting("NetworkMode") == "none" {
        body["HostConfig"]["NetworkMode"] = "none".into();
    }
    let mut mounts = Vec::new();
    let mut left_out = Vec::new();
    for point in template.mount_points() {
        let target = string(&point["Destination"]);
        let is_writable = point["RW"] == true;
        match string(&point["Type"]) {
            "volume" if is_writable => mounts
                .push(json!({"Type": "volume", "Target": target, "VolumeOptions": {"NoCopy": true}})),
            "bind" if let Some(source) = moved(string(&point["Source"]), directories) => mounts.push(
                json!({"Type": "bind", "Source": source, "Target": target, "ReadOnly": !is_writable}),
            ),
            "tmpfs" if fields(template.setting("Tmpfs")).any(|(path, _)| path == target) => {}
            "tmpfs" => mounts.push(json!({"Type": "tmpfs", "Target": target})),
            _ => left_out.push(target.to_owned()),
        }
    }
    body["HostConfig"]["Mounts"] = mounts.into();
    (body, left_out)
}

/// Where the `source` of a bind mount is here, if that is inside one of the plan's directories.
fn moved(source: &str, directories: &[MovedDirectory]) -> Option<String> {
    directories.iter().find_map(|MovedDirectory { from, to }| {
        let here: PathBuf =
            to.join(Path::new(source).strip_prefix(from).ok()?).canonicalize().ok()?;
        here.starts_with(to).then(|| here.to_str().map(str::to_owned))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_container_gets_nothing_of_the_host_but_the_plans_directories() {
        let directory = std::env::temp_dir().canonicalize().unwrap();
        let bind = |source, target| json!({"Type": "bind", "Source": source, "Destination": target, "RW": true});
        let template = Container::described_by(json!({
            "Config": {"Cmd": ["serve"], "Labels": {"com.docker.compose.project": "shop"}},
            "HostConfig": {"Privileged": true, "NetworkMode": "host", "Binds": ["/:/host"]},
            "Mounts": [
                bind("/", "/host"),
                bind("/app/..", "/above"),
                bind("/app", "/work"),
                {"Type": "volume", "Name": "yours", "Destination": "/data", "RW": true},
            ],
        }));
        let directories = [MovedDirectory { from: "/app".into(), to: directory.clone() }];
        let (body, left_out) = request_like(&template, &directories);
        assert_eq!(left_out, ["/host", "/above"]);
        let mounts = json!([
            {"Type": "bind", "Source": directory, "Target": "/work", "ReadOnly": false},
            {"Type": "volume", "Target": "/data", "VolumeOptions": {"NoCopy": true}},
        ]);
        assert_eq!(body["HostConfig"]["Mounts"], mounts);
        assert_eq!(body["Cmd"], json!(["serve"]));
        for word in ["Privileged", "NetworkMode", "Binds", "compose"] {
            assert!(!body.to_string().contains(word), "{word}");
        }
    }
}
