//! One sandbox, and the things that it makes on the engine. Each carries its name and its label.

use std::{
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use bollard::query_parameters::{ListVolumesOptions, RemoveVolumeOptions};
use retake_sandbox_core::{Error, ErrorKind, IoContext, ResourceType, Result, SandboxRecord, Side};
use retake_tree_store::{States, Store, remove_tree};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::{Engine, filters, items, model, string};

pub(crate) const PLAN_LABEL: &str = "retake.plan";
/// Where a volume is in the container that is made to reach it.
const VOLUME_PLACE: &str = "volume";

/// The `data` of a record. Fields may be added, with a default, but not changed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The id of the engine, since another may have things of the same names.
    pub(crate) engine: String,
    /// Its address then. A record of retake 0.1 has none. Confining a command reads this too.
    #[serde(default)]
    pub(crate) engine_host: Option<String>,
    /// The name of the container or volume.
    pub(crate) original: String,
    /// The sources of bind mounts that lie in a directory of the plan, and where they are in its sandbox.
    pub(crate) redirects: Vec<(String, String)>,
    /// As whom and where commands run, and their variables, if a dev container says so.
    pub(crate) user: Option<String>,
    pub(crate) directory: Option<String>,
    pub(crate) variables: Vec<String>,
}

pub(crate) struct Site<'a> {
    pub(crate) states: States<'a>,
    pub(crate) store: &'a Store,
    pub(crate) record: &'a SandboxRecord,
    pub(crate) setup: Setup,
    pub(crate) engine: Engine,
}

/// Starts the name of all that a sandbox makes.
pub(crate) fn stem(record: &SandboxRecord) -> String {
    format!("retake-{}", retake_tree_store::Site::unique_name(record))
}

pub(crate) fn is_volume(record: &SandboxRecord) -> bool {
    record.resource.resource_type == ResourceType::ContainerVolume
}

impl<'a> Site<'a> {
    pub(crate) fn open(states: States<'a>) -> Result<Self> {
        let setup: Setup = model(states.record.data.clone())?;
        let engine = Engine::of_plan(states.record, &setup)?;
        Ok(Self { states, store: states.store, record: states.record, setup, engine })
    }

    pub(crate) fn is_original(&self, side: Side) -> bool {
        side == Side::Original || self.record.in_place
    }

    /// The name of one side's container or volume.
    pub(crate) fn name(&self, side: Side) -> String {
        if self.is_original(side) { self.setup.original.clone() } else { stem(self.record) }
    }

    pub(crate) fn labels(&self) -> Value {
        json!({ PLAN_LABEL: self.record.plan_id })
    }

    pub(crate) fn create_volume(&self, name: &str) -> Result<()> {
        let request: bollard::models::VolumeCreateRequest =
            model(json!({"Name": name, "Labels": self.labels()}))?;
        self.engine.call("create a volume", self.engine.docker.create_volume(request)).map(drop)
    }

    pub(crate) fn create_container(&self, name: &str, body: Value) -> Result<String> {
        let path = format!("/containers/create?name={name}");
        let action = format!("create the container {name}");
        Ok(string(&self.engine.call(&action, self.engine.post(&path, &body))?["Id"]).to_owned())
    }

    /// Calls `work` with a container that never runs, and only gives access to files.
    pub(crate) fn with_stand<T>(
        &self,
        image: &str,
        mounts: Value,
        work: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let (name, sign) = (self.spare_name("stand"), self.record.state_dir.join("stand"));
        let in_use = File::create(&sign)
            .and_then(|file| file.lock().map(|()| file))
            .context("lock", &sign)?;
        self.engine.remove(&name)?;
        let settings = json!({"NetworkMode": "none", "Mounts": mounts});
        let body = json!({
            "Image": image, "Entrypoint": ["/never"], "Labels": self.labels(), "HostConfig": settings
        });
        let id = self.create_container(&name, body)?;
        let value = work(&id);
        let removed = self.engine.remove(&id).and_then(|()| remove_tree(&sign));
        drop(in_use);
        value.and_then(|value| removed.map(|()| value))
    }

    /// Removes such a container that a killed process has left.
    pub(crate) fn remove_stale_stand(&self) -> Result<()> {
        let sign = self.record.state_dir.join("stand");
        match File::open(&sign) {
            Ok(file)
                if file.try_lock().is_ok()
                    && file.metadata().is_ok_and(|found| found.nlink() > 0) =>
            {
                self.engine.remove(&self.spare_name("stand")).and_then(|()| remove_tree(&sign))
            }
            _ => Ok(()),
        }
    }

    /// Calls `work` with a container that has a volume, and the volume's place in it.
    pub(crate) fn with_volume<T>(
        &self,
        (name, part): &(String, PathBuf),
        work: impl FnOnce(&str, &Path) -> Result<T>,
    ) -> Result<T> {
        // The engine would make one that is missing.
        if !self.engine.has_volume(name)? {
            return Err(no_volume(name));
        }
        let image = stem(self.record);
        if !self.engine.has_image(&image)? {
            let changes = vec![format!("LABEL {PLAN_LABEL}={}", self.record.plan_id)];
            let empty_archive = [0; 1024];
            self.engine.import(&image, changes, |out| {
                out.write_all(&empty_archive).context("send", "an empty image")
            })?;
        }
        let mount = json!([volume_mount(name, &format!("/{VOLUME_PLACE}"))]);
        self.with_stand(&image, mount, |stand| {
            work(stand, &Path::new(VOLUME_PLACE).iter().chain(part).collect::<PathBuf>())
        })
    }

    /// Removes all that has both the sandbox's name and its plan's label.
    pub(crate) fn remove_all(&self) -> Result<()> {
        let (engine, stem, label) =
            (&self.engine, stem(self.record), format!("{PLAN_LABEL}={}", self.record.plan_id));
        let is_own = |name: &str| {
            name.trim_start_matches('/')
                .strip_prefix(&stem)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        for found in engine
            .containers("label", &[&label])?
            .iter()
            .filter(|found| items(&found["Names"]).iter().any(|name| is_own(string(name))))
        {
            engine.remove(string(&found["Id"]))?;
        }
        let volumes = engine.ask(
            "list volumes",
            engine
                .docker
                .list_volumes(Some(ListVolumesOptions { filters: filters("label", &[&label]) })),
        )?;
        for volume in volumes.volumes.iter().flatten().filter(|volume| is_own(&volume.name)) {
            engine.call(
                &format!("remove the volume {}", volume.name),
                engine.docker.remove_volume(&volume.name, None::<RemoveVolumeOptions>),
            )?;
        }
        if engine.has_image(&self.clone_image_name())? {
            engine.remove_image(&self.clone_image_name())?;
        }
        engine.remove_image(&stem)
    }
}

pub(crate) fn no_volume(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no volume `{name}`"))
        .with_hint("`docker volume ls` lists them.")
}

/// A mount of a volume that the engine does not fill from the image.
pub(crate) fn volume_mount(name: &str, place: &str) -> Value {
    json!({"Type": "volume", "Source": name, "Target": place, "VolumeOptions": {"NoCopy": true}})
}
