//! One container, as the engine describes it.

use std::path::{Path, PathBuf};

use bollard::query_parameters::{KillContainerOptions, StopContainerOptions};
use retake_sandbox_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::engine::{Engine, items, optional, require_name, string};
use crate::image::LOST_IMAGE_LABEL;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Run {
    Stopped,
    Running,
    Paused,
}

pub(crate) struct Container {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) run: Run,
    pub(crate) details: Value,
}

/// Something that is mounted in a container.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mount {
    /// Where, relative to the root.
    pub(crate) place: PathBuf,
    /// If it is a volume that the container can write: its name, and the part that is mounted.
    pub(crate) volume: Option<(String, PathBuf)>,
}

impl Mount {
    /// A volume as the root of its own tree.
    pub(crate) fn whole_volume(name: &str) -> Self {
        Self { place: PathBuf::new(), volume: Some((name.to_owned(), PathBuf::new())) }
    }

    pub(crate) fn volume_name(&self) -> Option<&str> {
        self.volume.as_ref().map(|(name, _)| name.as_str())
    }
}

pub(crate) fn relative(path: &str) -> PathBuf {
    Path::new(path.trim_start_matches('/')).components().collect()
}

impl Container {
    pub(crate) fn find(engine: &Engine, name: &str) -> Result<Option<Self>> {
        let path = format!("/containers/{}/json", require_name(name)?);
        let found =
            optional(engine.ask(&format!("inspect the container {name}"), engine.get(&path)))?;
        Ok(found.map(Self::described_by))
    }

    /// The engine also takes a name such as `db` for the start of another container's id.
    pub(crate) fn find_named(engine: &Engine, name: &str) -> Result<Option<Self>> {
        Ok(Self::find(engine, name)?.filter(|found| found.name == name))
    }

    pub(crate) fn described_by(details: Value) -> Self {
        Self {
            id: string(&details["Id"]).to_owned(),
            name: string(&details["Name"]).trim_start_matches('/').to_owned(),
            run: match string(&details["State"]["Status"]) {
                "running" | "restarting" => Run::Running,
                "paused" => Run::Paused,
                _ => Run::Stopped,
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
        let listed =
            if volumes.is_empty() { Vec::new() } else { engine.containers("volume", volumes)? };
        let active = listed
            .iter()
            .filter(|found| matches!(string(&found["State"]), "running" | "restarting" | "paused"));
        active.filter_map(|found| Self::find(engine, string(&found["Id"])).transpose()).collect()
    }

    pub(crate) fn image(&self) -> &str {
        string(&self.details["Image"])
    }

    /// The id of the image that it was first made from, even if another stands in for that.
    pub(crate) fn true_image(&self) -> &str {
        self.details["Config"]["Labels"][LOST_IMAGE_LABEL].as_str().unwrap_or(self.image())
    }

    /// Whether a host name or an alias is the one that the engine derives from the id.
    pub(crate) fn is_own_id(&self, name: &Value) -> bool {
        string(name).len() >= 12 && self.id.starts_with(string(name))
    }

    /// Its settings on each network, by the network's name.
    pub(crate) fn networks(&self) -> Map<String, Value> {
        self.details["NetworkSettings"]["Networks"].as_object().cloned().unwrap_or_default()
    }

    pub(crate) fn setting(&self, name: &str) -> &Value {
        &self.details["HostConfig"][name]
    }

    pub(crate) fn mount_points(&self) -> &[Value] {
        items(&self.details["Mounts"])
    }

    /// The entry of `--mount` for a mount point, if that is how it was asked for.
    pub(crate) fn request_for(&self, point: &Value) -> Option<&Value> {
        items(self.setting("Mounts")).iter().find(|request| {
            relative(string(&request["Target"])) == relative(string(&point["Destination"]))
        })
    }

    pub(crate) fn mounts(&self) -> Vec<Mount> {
        let mount = |point: &Value| {
            let part = self
                .request_for(point)
                .map(|request| relative(string(&request["VolumeOptions"]["Subpath"])))
                .unwrap_or_default();
            let is_covered = point["Type"] == "volume" && point["RW"] == true;
            Mount {
                place: relative(string(&point["Destination"])),
                volume: is_covered.then(|| (string(&point["Name"]).to_owned(), part)),
            }
        };
        let in_memory = self
            .setting("Tmpfs")
            .as_object()
            .into_iter()
            .flatten()
            .map(|(place, _)| Mount { place: relative(place), volume: None });
        self.mount_points().iter().map(mount).chain(in_memory).collect()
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

    /// Stops it as `docker stop` does or, if its processes are of no account, at once.
    pub(crate) fn stop(&self, engine: &Engine, gently: bool) -> Result<()> {
        let (docker, action) = (&engine.docker, format!("stop the container {}", self.name));
        if self.run == Run::Paused {
            engine.call(&action, docker.unpause_container(&self.id))?;
        }
        if self.run != Run::Stopped && !gently {
            // It may have ended by itself, and stopping it then says whether it has.
            engine
                .call(&action, docker.kill_container(&self.id, None::<KillContainerOptions>))
                .unwrap_or_default();
        }
        engine.call(&action, docker.stop_container(&self.id, None::<StopContainerOptions>))
    }

    /// Starts or pauses it, if `run` says that it was so.
    pub(crate) fn resume(&self, engine: &Engine, run: Run) -> Result<()> {
        if self.run == Run::Stopped && run != Run::Stopped {
            engine.call(
                &format!("start the container {}", self.name),
                engine.docker.start_container(&self.id, None),
            )?;
        }
        if self.run != Run::Paused && run == Run::Paused {
            engine.call(
                &format!("pause the container {}", self.name),
                engine.docker.pause_container(&self.id),
            )?;
        }
        Ok(())
    }
}

pub(crate) fn no_container(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no container `{name}`"))
        .with_hint("`docker ps --all` lists them.")
}

/// The names of the volumes among `mounts`.
pub(crate) fn volume_names<'a>(mounts: impl IntoIterator<Item = &'a Mount>) -> Vec<&'a str> {
    mounts.into_iter().filter_map(Mount::volume_name).collect()
}
