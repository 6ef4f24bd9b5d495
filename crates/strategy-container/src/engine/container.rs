//! One container, as the engine describes it.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use bollard::query_parameters::{KillContainerOptions, StopContainerOptions};
use retake_sandbox_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Engine,
    json::{fields, items, string},
    optional, require_name,
};
use crate::stored_as_array::stored_as_array;

/// On a container whose image stands in for one that was removed, the id of the removed one.
pub(crate) const LOST_IMAGE_LABEL: &str = "retake.lost-image";

/// The network of containers that name none. On it, names resolve only through links.
pub(crate) const DEFAULT_BRIDGE: &str = "bridge";

/// The settings of `HostConfig` that may be `container:OTHER`.
pub(crate) const SHARED_NAMESPACES: [&str; 3] = ["NetworkMode", "PidMode", "IpcMode"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RunState {
    Stopped,
    Running,
    Paused,
}

pub(crate) struct Container {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) run_state: RunState,
    /// What `docker inspect` shows.
    pub(crate) details: Value,
}

/// Something that is mounted in a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mount {
    /// Where it is mounted, relative to the container's root.
    #[serde(rename = "place")]
    pub(crate) destination: PathBuf,
    /// Set if it is a volume that the container can write. Only those mounts are saved.
    pub(crate) volume: Option<MountedVolume>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MountedVolume {
    pub(crate) name: String,
    /// The part of the volume that is mounted. It is empty for the whole.
    pub(crate) subpath: PathBuf,
}

stored_as_array!(MountedVolume { name, subpath });

impl MountedVolume {
    pub(crate) fn whole(name: &str) -> Self {
        Self { name: name.to_owned(), subpath: PathBuf::new() }
    }
}

impl Mount {
    /// A volume as the root of its own tree.
    pub(crate) fn whole_volume(name: &str) -> Self {
        Self { destination: PathBuf::new(), volume: Some(MountedVolume::whole(name)) }
    }

    pub(crate) fn volume_name(&self) -> Option<&str> {
        self.volume.as_ref().map(|volume| volume.name.as_str())
    }
}

/// A path in a container, relative to its root.
pub(crate) fn relative(path: &str) -> PathBuf {
    Path::new(path.trim_start_matches('/')).components().collect()
}

impl Container {
    /// Finds a container by its id, the start of its id, or its name.
    pub(crate) fn find(engine: &Engine, name: &str) -> Result<Option<Self>> {
        let path = format!("/containers/{}/json", require_name(name)?);
        let found =
            optional(engine.query(&format!("inspect the container {name}"), engine.get(&path)))?;
        Ok(found.map(Self::described_by))
    }

    /// Finds a container by its name alone. The engine also takes a name such as `db`
    /// for the start of another container's id.
    pub(crate) fn find_named(engine: &Engine, name: &str) -> Result<Option<Self>> {
        Ok(Self::find(engine, name)?.filter(|found| found.name == name))
    }

    pub(crate) fn described_by(details: Value) -> Self {
        Self {
            id: string(&details["Id"]).to_owned(),
            name: string(&details["Name"]).trim_start_matches('/').to_owned(),
            run_state: match string(&details["State"]["Status"]) {
                "running" | "restarting" => RunState::Running,
                "paused" => RunState::Paused,
                _ => RunState::Stopped,
            },
            details,
        }
    }

    pub(crate) fn require(engine: &Engine, name: &str) -> Result<Self> {
        Self::find(engine, name)?.ok_or_else(|| no_container(name))
    }

    pub(crate) fn require_named(engine: &Engine, name: &str) -> Result<Self> {
        Self::find_named(engine, name)?.ok_or_else(|| no_container(name))
    }

    /// The containers that have one of `volumes` and are not stopped.
    pub(crate) fn using(engine: &Engine, volumes: &[&str]) -> Result<Vec<Self>> {
        if volumes.is_empty() {
            return Ok(Vec::new());
        }
        let listed = engine.containers("volume", volumes)?;
        let active = listed
            .iter()
            .filter(|found| matches!(string(&found["State"]), "running" | "restarting" | "paused"));
        active.filter_map(|found| Self::find(engine, string(&found["Id"])).transpose()).collect()
    }

    /// The id of its image.
    pub(crate) fn image(&self) -> &str {
        string(&self.details["Image"])
    }

    /// The id of the image that it was first made from, even if another stands in for that.
    pub(crate) fn original_image(&self) -> &str {
        self.details["Config"]["Labels"][LOST_IMAGE_LABEL].as_str().unwrap_or(self.image())
    }

    /// Whether a host name or an alias is the one that the engine derives from the id.
    pub(crate) fn is_derived_from_id(&self, name: &Value) -> bool {
        string(name).len() >= 12 && self.id.starts_with(string(name))
    }

    /// Its settings on each network, by the network's name.
    pub(crate) fn networks(&self) -> Map<String, Value> {
        self.details["NetworkSettings"]["Networks"].as_object().cloned().unwrap_or_default()
    }

    /// The value of one of its labels, or the empty text.
    pub(crate) fn label(&self, key: &str) -> &str {
        string(&self.details["Config"]["Labels"][key])
    }

    /// Its environment.
    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let pairs = items(&self.details["Config"]["Env"])
            .iter()
            .filter_map(|it| string(it).split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// A field of its `HostConfig`.
    pub(crate) fn setting(&self, name: &str) -> &Value {
        &self.details["HostConfig"][name]
    }

    /// Whether it listens on the host's own ports, or on another container's.
    pub(crate) fn shares_network(&self) -> bool {
        let mode = string(self.setting("NetworkMode"));
        mode == "host" || mode.starts_with("container:")
    }

    /// The names that it was given on one of its networks.
    pub(crate) fn aliases(&self, network: &Value) -> Vec<Value> {
        items(&network["Aliases"])
            .iter()
            .filter(|alias| !self.is_derived_from_id(alias))
            .cloned()
            .collect()
    }

    /// Its volumes and bind mounts, as the engine describes them.
    pub(crate) fn mount_points(&self) -> &[Value] {
        items(&self.details["Mounts"])
    }

    /// The entry of `--mount` for a mount point, if that is how it was asked for.
    pub(crate) fn request_for(&self, point: &Value) -> Option<&Value> {
        items(self.setting("Mounts")).iter().find(|request| {
            relative(string(&request["Target"])) == relative(string(&point["Destination"]))
        })
    }

    /// All that is mounted in it, tmpfs mounts too.
    pub(crate) fn mounts(&self) -> Vec<Mount> {
        let mut mounts = Vec::new();
        for point in self.mount_points() {
            mounts.push(Mount {
                destination: relative(string(&point["Destination"])),
                volume: self.writable_volume(point),
            });
        }
        for (destination, _) in fields(self.setting("Tmpfs")) {
            mounts.push(Mount { destination: relative(destination), volume: None });
        }
        mounts
    }

    fn writable_volume(&self, point: &Value) -> Option<MountedVolume> {
        if point["Type"] != "volume" || point["RW"] != true {
            return None;
        }
        let subpath = match self.request_for(point) {
            Some(request) => relative(string(&request["VolumeOptions"]["Subpath"])),
            None => PathBuf::new(),
        };
        Some(MountedVolume { name: string(&point["Name"]).to_owned(), subpath })
    }

    pub(crate) fn refuse_auto_remove(&self) -> Result<()> {
        if *self.setting("AutoRemove") != true {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "the container {} was started with `--rm`, so stopping it would delete it",
                self.name
            ),
        )
        .with_hint(
            "Start it without `--rm`. `retake plan export` writes a checkpoint's files out.",
        ))
    }

    /// Stops it: `gently` as `docker stop` does, or else by killing it.
    pub(crate) fn stop(&self, engine: &Engine, gently: bool) -> Result<()> {
        let docker = &engine.docker;
        let action = format!("stop the container {}", self.name);
        if self.run_state == RunState::Paused {
            engine.call(&action, docker.unpause_container(&self.id))?;
        }
        if self.run_state != RunState::Stopped && !gently {
            // Killing fails if it has ended by itself. The stop below reports any real failure.
            engine
                .call(&action, docker.kill_container(&self.id, None::<KillContainerOptions>))
                .unwrap_or_default();
        }
        engine.call(&action, docker.stop_container(&self.id, None::<StopContainerOptions>))
    }

    /// Starts it, and pauses it, as far as it takes to reach `wanted`. It is never stopped or
    /// unpaused.
    pub(crate) fn resume(&self, engine: &Engine, wanted: RunState) -> Result<()> {
        if self.run_state == RunState::Stopped && wanted != RunState::Stopped {
            engine.call(
                &format!("start the container {}", self.name),
                engine.docker.start_container(&self.id, None),
            )?;
        }
        if self.run_state != RunState::Paused && wanted == RunState::Paused {
            engine.call(
                &format!("pause the container {}", self.name),
                engine.docker.pause_container(&self.id),
            )?;
        }
        Ok(())
    }
}

/// The name of a container in the engine's list. Its other names are those of links.
pub(crate) fn listed_name(listed: &Value) -> &str {
    let mut names = items(&listed["Names"]).iter().map(|name| string(name).trim_start_matches('/'));
    names.find(|name| !name.contains('/')).unwrap_or_default()
}

pub(crate) fn no_container(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no container `{name}`"))
        .with_hint("`docker ps --all` lists them.")
}

/// The names of the volumes among `mounts`.
pub(crate) fn volume_names<'a>(mounts: impl IntoIterator<Item = &'a Mount>) -> Vec<&'a str> {
    mounts.into_iter().filter_map(Mount::volume_name).collect()
}

pub(crate) fn destinations(mounts: &[Mount]) -> Vec<PathBuf> {
    mounts.iter().map(|mount| mount.destination.clone()).collect()
}

/// A container's MAC address on a network, unless the engine derived it from the IP address. The
/// next container to get that IP address would get the same one.
pub(crate) fn fixed_mac_address(network: &Value) -> Option<&str> {
    let derived = string(&network["IPAddress"]).parse().ok().map(|address: Ipv4Addr| {
        let [a, b, c, d] = address.octets();
        format!("02:42:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
    });
    network["MacAddress"].as_str().filter(|mac| !mac.is_empty() && derived.as_deref() != Some(mac))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_writable_volumes_are_saved_and_mounts_keep_their_stored_form() {
        let container = Container::described_by(json!({
            "Mounts": [
                {"Type": "volume", "Name": "data", "Destination": "/data/", "RW": true},
                {"Type": "volume", "Name": "seed", "Destination": "/seed", "RW": false},
            ],
            "HostConfig": {
                "Mounts": [{"Target": "/data", "VolumeOptions": {"Subpath": "a/b"}}],
                "Tmpfs": {"/tmp": ""},
            },
        }));
        let stored = json!([
            {"place": "data", "volume": ["data", "a/b"]},
            {"place": "seed", "volume": null},
            {"place": "tmp", "volume": null},
        ]);
        assert_eq!(json!(container.mounts()), stored);
        assert_eq!(serde_json::from_value::<Vec<Mount>>(stored).unwrap(), container.mounts());
    }

    #[test]
    fn a_mac_address_that_follows_from_the_ip_address_is_not_fixed() {
        let network = |mac| json!({"IPAddress": "172.17.0.2", "MacAddress": mac});
        assert_eq!(fixed_mac_address(&network("02:42:ac:11:00:02")), None);
        assert_eq!(fixed_mac_address(&network("")), None);
        assert_eq!(fixed_mac_address(&network("02:00:00:00:00:01")), Some("02:00:00:00:00:01"));
    }
}
