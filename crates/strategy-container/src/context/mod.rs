//! One sandbox, and the things that it makes on the engine. Each carries its name and its label.

pub(crate) mod connect;
mod helper_container;
mod pause;
pub(crate) mod progress;
pub(crate) mod setup;

use std::path::Path;

use bollard::query_parameters::{ListVolumesOptions, RemoveVolumeOptions};
use retake_sandbox_core::{
    ContentId, Difference, Error, ErrorKind, ResourceType, Result, SandboxRecord, Side,
};
use retake_store::{Snapshot, Store};
use retake_tree_store::{Differ, Selection, States};
use serde_json::{Value, json};
use setup::Setup;

use crate::engine::{
    Engine, filters,
    json::{from_json, items, string},
};

pub(crate) const PLAN_LABEL: &str = "retake.plan";

/// All that an operation on one sandbox works with.
pub(crate) struct ContainerContext<'a> {
    pub(crate) states: States<'a>,
    pub(crate) store: &'a Store,
    pub(crate) record: &'a SandboxRecord,
    pub(crate) setup: Setup,
    pub(crate) engine: Engine,
}

/// The name of an isolated sandbox's container or volume. It starts the names of all else that a
/// sandbox makes.
pub(crate) fn sandbox_name(record: &SandboxRecord) -> String {
    format!("retake-{}", retake_tree_store::unique_name(record))
}

pub(crate) fn is_volume(record: &SandboxRecord) -> bool {
    record.resource.resource_type == ResourceType::ContainerVolume
}

impl<'a> ContainerContext<'a> {
    pub(crate) fn open(states: States<'a>) -> Result<Self> {
        let setup: Setup = from_json(states.record.data.clone())?;
        let engine = connect::engine_of_plan(states.record, &setup)?;
        Ok(Self { states, store: states.store, record: states.record, setup, engine })
    }

    /// In an in-place plan, both sides are the original.
    pub(crate) fn is_original(&self, side: Side) -> bool {
        side == Side::Original || self.record.in_place
    }

    /// The name of one side's container or volume.
    pub(crate) fn name(&self, side: Side) -> String {
        if self.is_original(side) { self.setup.original.clone() } else { sandbox_name(self.record) }
    }

    /// The name of a container that exists only during an operation.
    pub(crate) fn temporary_name(&self, role: &str) -> String {
        format!("{}-{role}", sandbox_name(self.record))
    }

    /// The name of the image that a clone gets if the original's image is gone.
    pub(crate) fn clone_image_name(&self) -> String {
        format!("{}-image", sandbox_name(self.record))
    }

    /// Whether the original had this volume when the plan was made.
    pub(crate) fn covers_volume(&self, name: &str) -> bool {
        items(&self.record.data["volumes"]).iter().any(|covered| covered == name)
    }

    pub(crate) fn put_durably(&self, tree: &Snapshot) -> Result<ContentId> {
        let batch = self.store.batch()?;
        let id = tree.put(&batch)?;
        batch.commit()?;
        Ok(id)
    }

    /// Whether two trees differ at or below `path`.
    pub(crate) fn differs(&self, from: &Snapshot, to: &Snapshot, path: &Path) -> Result<bool> {
        let paths = [path.to_owned()].into_iter().filter(|path| *path != *"").collect();
        let differ = Differ { selection: Selection::new(&paths), ..Differ::plain(self.store) };
        Ok(differ.snapshots(from, to)?.difference != Difference::None)
    }

    pub(crate) fn labels(&self) -> Value {
        json!({ PLAN_LABEL: self.record.plan_id })
    }

    pub(crate) fn create_volume(&self, name: &str) -> Result<()> {
        let request: bollard::models::VolumeCreateRequest =
            from_json(json!({"Name": name, "Labels": self.labels()}))?;
        self.engine.call("create a volume", self.engine.docker.create_volume(request)).map(drop)
    }

    pub(crate) fn create_container(&self, name: &str, body: Value) -> Result<String> {
        let path = format!("/containers/create?name={name}");
        let action = format!("create the container {name}");
        Ok(string(&self.engine.call(&action, self.engine.post(&path, &body))?["Id"]).to_owned())
    }

    /// Removes all that has both the sandbox's name and its plan's label.
    pub(crate) fn remove_all(&self) -> Result<()> {
        let engine = &self.engine;
        let prefix = sandbox_name(self.record);
        let label = format!("{PLAN_LABEL}={}", self.record.plan_id);
        let is_own = |name: &str| {
            name.trim_start_matches('/')
                .strip_prefix(&prefix)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        for found in engine.containers("label", &[&label])? {
            if items(&found["Names"]).iter().any(|name| is_own(string(name))) {
                engine.remove_container(string(&found["Id"]))?;
            }
        }
        let volumes = engine.query(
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
        engine.remove_image(&prefix)
    }
}

pub(crate) fn no_volume(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no volume `{name}`"))
        .with_hint("`docker volume ls` lists them.")
}

/// A mount of a volume that the engine does not fill from the image.
pub(crate) fn volume_mount(name: &str, destination: &str) -> Value {
    json!({"Type": "volume", "Source": name, "Target": destination, "VolumeOptions": {"NoCopy": true}})
}
