//! Making a container's clone, which has nothing that is the original's alone.

use std::path::Path;

use retake_sandbox_core::Result;
use retake_store::Snapshot;
use serde_json::{Value, json};

use super::spec::{ContainerSpec, request_by_name};
use crate::{
    archive::write::FileTimes,
    context::{ContainerContext, sandbox_name, setup::Redirect, volume_mount},
    engine::{
        container::Container,
        json::{fields, items, string},
    },
    labels,
    state::description::Description,
    trees::empty_tree,
};

/// Labels by which other tools would take a clone for the original.
const CLAIMING_LABELS: [&str; 4] =
    [labels::COMPOSE_PREFIX, "devcontainer.local_folder", "devcontainer.config_file", "traefik."];

/// Settings of `HostConfig` that a clone does not take over from its original.
const NOT_CLONED: [&str; 7] = [
    "PortBindings",
    "PublishAllPorts",
    "RestartPolicy",
    "AutoRemove",
    "VolumesFrom",
    "Links",
    "ContainerIDFile",
];

impl ContainerContext<'_> {
    /// Makes a clone of `original` with the files of `tree`, and does not start it. `settings` go
    /// into its `HostConfig`. Returns the clone, and what it does not cover.
    pub(crate) fn create_clone(
        &self,
        original: &Container,
        description: &Description,
        tree: &Snapshot,
        settings: &Value,
    ) -> Result<(Container, Vec<String>)> {
        let stand_in = self.stand_in_name(original, false)?;
        if let Some(image) = &stand_in {
            self.import_stand_in(image, original, tree)?;
        }
        let mut spec = ContainerSpec::replacing(self, original, &[], stand_in.as_deref())?;
        spec.body["Labels"] = self.clone_labels(original)?;
        spec.body["MacAddress"] = Value::Null;

        let networks = self.clone_networks(original, description)?;
        let mut not_covered = Vec::from_iter(networks.describe_outsiders());
        if !networks.outsiders.is_empty() {
            // On a real network, it would answer to that name in the original's place.
            spec.body["Hostname"] = Value::Null;
        }
        spec.endpoints = networks.endpoints;

        let MountRequests { mounts, binds } = self.clone_mounts(original, description)?;
        let host_config = &mut spec.body["HostConfig"];
        for key in NOT_CLONED {
            host_config[key] = Value::Null;
        }
        host_config["Mounts"] = mounts.into();
        host_config["Binds"] = binds.into();
        let mut hosts = items(&host_config["ExtraHosts"]).to_vec();
        hosts.extend(networks.hosts.into_iter().map(Value::from));
        host_config["ExtraHosts"] = hosts.into();
        host_config["NetworkMode"] = spec.endpoints.first().map_or("none", |it| &it.network).into();
        for (key, value) in fields(settings) {
            host_config[key] = value.clone();
        }

        let clone = spec.create(self, &sandbox_name(self.record))?;
        for redirect in &self.setup.redirects {
            if !Path::new(&redirect.in_sandbox).exists() {
                not_covered.push(format!(
                    "{}, which its directory's sandbox lacks, so it is mounted read-only",
                    redirect.source
                ));
            }
        }
        let mounts = self.resolved_mounts(&clone, tree)?;
        let empty = empty_tree(self.store)?;
        for mount in &mounts {
            self.write_volume(mount, &mounts, &empty, tree, FileTimes::Saved)?;
        }
        self.write_root(&clone, &mounts, tree)?;
        Ok((clone, not_covered))
    }

    fn clone_labels(&self, original: &Container) -> Result<Value> {
        let shown = &original.details["Config"]["Labels"];
        let mut labels = labels::of_clone(&self.record.plan_id, &original.name, shown);
        // An image's label can be overridden, and not removed.
        let image = self.engine.find_image(original.image())?.unwrap_or_default();
        for (key, _) in fields(&image["Config"]["Labels"]) {
            if CLAIMING_LABELS.iter().any(|claim| key.starts_with(claim)) {
                labels[key] = "".into();
            }
        }
        Ok(labels)
    }

    /// A clone's mounts. This makes a new volume for each that the original can write, unless its
    /// stack has made one.
    fn clone_mounts(
        &self,
        original: &Container,
        description: &Description,
    ) -> Result<MountRequests> {
        let mut requests = MountRequests::default();
        for (index, point) in original.mount_points().iter().enumerate() {
            let volume = string(&point["Name"]);
            let of_stack =
                self.setup.part.as_ref().and_then(|part| part.shared_volumes.get(volume));
            match string(&point["Type"]) {
                "volume" if let Some(clone) = of_stack => {
                    let asked = request_by_name(original, point);
                    let mut mount = volume_mount(clone, string(&point["Destination"]));
                    mount["ReadOnly"] = (point["RW"] != true).into();
                    mount["VolumeOptions"]["Subpath"] = asked["VolumeOptions"]["Subpath"].clone();
                    requests.mounts.push(mount);
                }
                "volume" if point["RW"] == true => {
                    let name = format!("{}-{index}", sandbox_name(self.record));
                    self.create_volume(&name, description.volumes.get(volume).unwrap_or(point))?;
                    requests.mounts.push(volume_mount(&name, string(&point["Destination"])));
                }
                "volume" => requests.mounts.push(request_by_name(original, point)),
                "bind" => {
                    let redirect = self.setup.redirects.iter().find(|redirect| {
                        redirect.source == string(&point["Source"])
                            && Path::new(&redirect.in_sandbox).exists()
                    });
                    requests.add_bind(point, redirect);
                }
                _ => requests.mounts.extend(original.request_for(point).cloned()),
            }
        }
        Ok(requests)
    }
}

/// The two ways to ask for mounts in `HostConfig`.
#[derive(Default)]
struct MountRequests {
    mounts: Vec<Value>,
    binds: Vec<String>,
}

impl MountRequests {
    /// Adds a clone's form of a bind mount. It is writable only if it leads into a sandbox.
    fn add_bind(&mut self, point: &Value, redirect: Option<&Redirect>) {
        let destination = string(&point["Destination"]);
        let source = match redirect {
            Some(redirect) => &redirect.in_sandbox,
            None => string(&point["Source"]),
        };
        let read_only = redirect.is_none() || point["RW"] != true;
        let selinux_label =
            string(&point["Mode"]).split(',').find(|mode| mode.eq_ignore_ascii_case("z"));
        // Only `Binds` can have SELinux label the source, and only a sandbox's source needs that.
        if redirect.is_some()
            && let Some(label) = selinux_label
        {
            let options = if read_only { ",ro" } else { "" };
            self.binds.push(format!("{source}:{destination}:{label}{options}"));
        } else {
            self.mounts.push(json!({
                "Type": "bind", "Source": source, "Target": destination, "ReadOnly": read_only
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_writes_a_bind_mount_only_in_a_sandbox() {
        let point = json!({"Source": "/src", "Destination": "/app", "RW": true, "Mode": "rw,Z"});
        let redirect = Redirect { source: "/src".into(), in_sandbox: "/sandbox".into() };
        let mut requests = MountRequests::default();
        requests.add_bind(&point, None);
        requests.add_bind(&point, Some(&redirect));
        let read_only =
            json!({"Type": "bind", "Source": "/src", "Target": "/app", "ReadOnly": true});
        assert_eq!(requests.mounts, [read_only]);
        assert_eq!(requests.binds, ["/sandbox:/app:Z"]);
    }
}
