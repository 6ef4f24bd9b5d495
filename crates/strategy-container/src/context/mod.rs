//! One sandbox, and the things that it makes on the engine. Each carries its name and its label.

pub(crate) mod connect;
mod cut_off;
mod helper_container;
mod pause;
pub(crate) mod progress;
mod removal;
pub(crate) mod setup;

use std::{ffi::OsString, path::Path, sync::Arc};

use retake_sandbox_core::{
    ContentId, Difference, Error, ErrorKind, ResourceType, Result, SandboxRecord, Side,
};
use retake_store::{Snapshot, Store};
use retake_tree_store::{Differ, Selection, States};
use serde_json::{Value, json};
use setup::Setup;

use crate::{
    engine::{
        Engine,
        container::{Container, Mount},
        json::{from_json, items, string},
    },
    labels,
    trees::resolved_mounts,
};

/// All that an operation on one sandbox works with.
pub(crate) struct ContainerContext<'a> {
    pub(crate) states: States<'a>,
    pub(crate) store: &'a Store,
    pub(crate) record: &'a SandboxRecord,
    pub(crate) setup: Setup,
    pub(crate) engine: Arc<Engine>,
    /// The command that prints fingerprints in a helper container, if there is one.
    pub(crate) keeper: Option<&'a [OsString]>,
}

/// The name of an isolated sandbox's container or volume. It starts the names of all else that a
/// sandbox makes.
pub(crate) fn sandbox_name(record: &SandboxRecord) -> String {
    format!("retake-{}", retake_tree_store::unique_name(record))
}

/// The name of the network that a plan's clones have in place of `original`.
pub(crate) fn plan_network(record: &SandboxRecord, original: &str) -> String {
    format!("retake-{}-net-{original}", record.plan_id)
}

pub(crate) fn is_volume(record: &SandboxRecord) -> bool {
    record.resource.resource_type == ResourceType::ContainerVolume
}

impl<'a> ContainerContext<'a> {
    pub(crate) fn open(states: States<'a>) -> Result<Self> {
        let setup: Setup = from_json(states.record.data.clone())?;
        Self::on(Arc::new(connect::engine_of_plan(states.record, &setup)?), states)
    }

    /// With an `engine` that is known to be the plan's.
    pub(crate) fn on(engine: Arc<Engine>, states: States<'a>) -> Result<Self> {
        let setup = from_json(states.record.data.clone())?;
        Ok(Self { states, store: states.store, record: states.record, setup, engine, keeper: None })
    }

    pub(crate) fn is_part(&self) -> bool {
        self.setup.part.is_some()
    }

    /// A container's mounts, the outer ones first, as they lie in `tree`. A volume that is a part of
    /// its own is not among those that are saved.
    pub(crate) fn resolved_mounts(
        &self,
        container: &Container,
        tree: &Snapshot,
    ) -> Result<Vec<Mount>> {
        let mut mounts = container.mounts();
        if let Some(part) = &self.setup.part {
            let shared = || part.shared_volumes.iter().flat_map(|(name, clone)| [name, clone]);
            for mount in &mut mounts {
                mount.volume.take_if(|volume| shared().any(|name| *name == volume.name));
            }
        }
        resolved_mounts(self.store, mounts, tree)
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
        json!({ labels::PLAN: self.record.plan_id })
    }

    /// Makes the empty volume `name`, for a copy of the one that `original` describes.
    pub(crate) fn create_volume(&self, name: &str, original: &Value) -> Result<()> {
        let labels =
            labels::of_clone(&self.record.plan_id, string(&original["Name"]), &original["Labels"]);
        let request: bollard::models::VolumeCreateRequest =
            from_json(json!({"Name": name, "Labels": labels}))?;
        self.engine.call("create a volume", self.engine.docker.create_volume(request)).map(drop)
    }

    /// Makes one of the plan's networks with these `settings`, unless it exists.
    pub(crate) fn ensure_network(&self, name: &str, mut settings: Value) -> Result<()> {
        if self.engine.find_network(name)?.is_some() {
            return Ok(());
        }
        settings["Name"] = name.into();
        settings["CheckDuplicate"] = true.into();
        let made =
            self.engine.call("create a network", self.engine.post("/networks/create", &settings));
        made.map(drop).map_err(|error| {
            error.with_hint(
                "Each plan has networks of its own. If Docker has run out of addresses, close some \
                 plans, or give it more with `default-address-pools`.",
            )
        })
    }

    pub(crate) fn create_container(&self, name: &str, body: Value) -> Result<String> {
        let path = format!("/containers/create?name={name}");
        let action = format!("create the container {name}");
        Ok(string(&self.engine.call(&action, self.engine.post(&path, &body))?["Id"]).to_owned())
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
