//! What a state says of an original beside its files: whether it exists, and how to make it again.
//!
//! A description is the second item of a state's content. So it is stored once however many
//! checkpoints share it, and the container's variables stay out of the catalog.

use std::{collections::BTreeMap, io::Read, path::PathBuf};

use retake_sandbox_core::{
    Change, ChangeKind, ContentId, Diff, Difference, Error, ErrorKind, IoContext, Result,
    SandboxRecord, SavedState,
};
use retake_store::{
    ContentReader, GcRoots, Snapshot, Store,
    tree::{Attributes, Node, Tree},
};
use retake_tree_store::States;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    context::{ContainerContext, is_volume},
    engine::{
        container::{Container, Mount},
        json::{pick, string},
    },
};

const FILE_NAME: &str = "description.json";
/// The name under which a sandbox holds the latest description of its own original.
const LAST_KNOWN: &str = "description";
/// The key in a state's `data` that says that the container or the volume does not exist.
const ABSENT: &str = "absent";

const CONTAINER_KEYS: [&str; 9] =
    ["Id", "Name", "Image", "Path", "Args", "Config", "HostConfig", "Mounts", "NetworkSettings"];
const VOLUME_KEYS: [&str; 5] = ["Name", "Driver", "Options", "Labels", "CreatedAt"];
const NETWORK_KEYS: [&str; 9] = [
    "Name",
    "Driver",
    "IPAM",
    "Options",
    "Labels",
    "Internal",
    "Attachable",
    "EnableIPv4",
    "EnableIPv6",
];

/// Fields may be added, with a default, but not changed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Description {
    /// The container as the engine describes it, or as it did last. A volume has none.
    pub(crate) container: Option<Value>,
    /// Its mounts, the outer ones first. A volume is its own only mount.
    pub(crate) mounts: Vec<Mount>,
    /// Those of its volumes that exist, by name.
    pub(crate) volumes: BTreeMap<String, Value>,
    pub(crate) networks: BTreeMap<String, Value>,
}

pub(crate) fn is_absent(state: &SavedState) -> bool {
    state.data[ABSENT] == true
}

pub(crate) fn mark_absent(state: &mut SavedState) {
    state.data[ABSENT] = true.into();
}

/// The id of a state's description, if it has one.
pub(crate) fn description_id(state: &SavedState) -> Option<ContentId> {
    state.content.get(1).copied()
}

/// A state with the description and the data of `state`, and with the files of the stored `tree`.
pub(crate) fn with_files(state: &SavedState, tree: ContentId) -> SavedState {
    let mut state = state.clone();
    state.content[0] = tree;
    state
}

impl Description {
    /// A state that retake 0.1 saved has none. Of an isolated sandbox, only a part of a stack has
    /// one, which is its original's.
    pub(crate) fn of_state(store: &Store, state: &SavedState) -> Result<Option<Self>> {
        description_id(state).map(|id| Self::load(store, id)).transpose()
    }

    pub(crate) fn last_known(store: &Store, roots: &GcRoots) -> Result<Option<Self>> {
        match roots.get(LAST_KNOWN) {
            Ok(id) => Self::load(store, id).map(Some),
            Err(error) if error.kind() == ErrorKind::SandboxLost => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn load(store: &Store, id: ContentId) -> Result<Self> {
        let damaged = || Error::new(ErrorKind::Damaged, "a saved description cannot be read");
        let Some(Node::File(file)) = store.lookup(Snapshot::load(store, id)?.root, FILE_NAME)?
        else {
            return Err(damaged());
        };
        let mut bytes = Vec::new();
        ContentReader::new(store, file.content)
            .read_to_end(&mut bytes)
            .map_err(|cause| damaged().with_source(cause))?;
        serde_json::from_slice(&bytes).map_err(|cause| damaged().with_source(cause))
    }

    pub(crate) fn save(&self, store: &Store) -> Result<ContentId> {
        let batch = store.batch()?;
        let bytes = serde_json::to_vec(self).context("write", FILE_NAME)?;
        let mut tree = Tree::default();
        tree.set(FILE_NAME.as_bytes(), Some(batch.put_small_file(&bytes, &Attributes::default())?));
        let id = Snapshot::of_tree(batch.put_tree(&tree)?).put(&batch)?;
        batch.commit().map(|()| id)
    }

    pub(crate) fn container(&self) -> Option<Container> {
        self.container.clone().map(Container::described_by)
    }

    /// The container, unless it does not exist in `state`, which is the state that this describes.
    pub(crate) fn existing_container(&self, state: &SavedState) -> Option<Container> {
        if is_absent(state) { None } else { self.container() }
    }

    /// Whether `mount` is a volume that is covered, and exists.
    pub(crate) fn has(&self, mount: &Mount) -> bool {
        mount.volume_name().is_some_and(|name| self.volumes.contains_key(name))
    }
}

impl ContainerContext<'_> {
    /// A state's description, or an empty one if it has none.
    pub(crate) fn description_of(&self, state: &SavedState) -> Result<Description> {
        Ok(Description::of_state(self.store, state)?.unwrap_or_default())
    }

    /// Describes an original container, whose files are `tree`.
    pub(crate) fn describe_container(
        &self,
        container: &Container,
        tree: &Snapshot,
    ) -> Result<Description> {
        let mut details = pick(&container.details, &CONTAINER_KEYS);
        details["State"] = pick(&container.details["State"], &["Status"]);
        let mut description = Description {
            container: Some(details),
            mounts: self.resolved_mounts(container, tree)?,
            ..Description::default()
        };
        for point in container.mount_points().iter().filter(|point| point["Type"] == "volume") {
            self.add_volume(&mut description, string(&point["Name"]))?;
        }
        for name in container.networks().keys() {
            if let Some(network) = self.engine.find_network(name)? {
                description.networks.insert(name.clone(), pick(&network, &NETWORK_KEYS));
            }
        }
        Ok(description)
    }

    /// Describes an original volume, which may be gone.
    pub(crate) fn describe_volume(&self) -> Result<Description> {
        let name = &self.setup.original;
        let mut description =
            Description { mounts: vec![Mount::whole_volume(name)], ..Description::default() };
        self.add_volume(&mut description, name)?;
        Ok(description)
    }

    /// Describes an original container that is gone, with the volumes that it has left behind.
    pub(crate) fn describe_removed_container(&self) -> Result<Description> {
        let mut description = self.last_known()?.unwrap_or_default();
        for name in std::mem::take(&mut description.volumes).keys() {
            self.add_volume(&mut description, name)?;
        }
        Ok(description)
    }

    fn add_volume(&self, description: &mut Description, name: &str) -> Result<()> {
        if let Some(volume) = self.engine.find_volume(name)? {
            description.volumes.insert(name.to_owned(), pick(&volume, &VOLUME_KEYS));
        }
        Ok(())
    }

    /// The plan's own container as it was last seen. Another container that takes its name does not
    /// change this.
    pub(crate) fn last_known(&self) -> Result<Option<Description>> {
        Description::last_known(self.store, &GcRoots::of(self.record))
    }

    pub(crate) fn set_last_known(&self, description: ContentId) -> Result<()> {
        GcRoots::of(self.record).set(LAST_KNOWN, description)
    }
}

/// What differs between two states, of which one may be absent.
pub(crate) fn diff(
    states: States,
    from: &SavedState,
    to: &SavedState,
    paths: &[PathBuf],
) -> Result<Diff> {
    let mut diff = states.diff(from, to, paths)?;
    if is_absent(from) == is_absent(to) {
        return Ok(diff);
    }
    diff.difference = Difference::Real;
    if !paths.is_empty() {
        return Ok(diff);
    }
    let kind = if is_absent(to) { ChangeKind::Deleted } else { ChangeKind::Added };
    let existing = if is_absent(to) { from } else { to };
    // A list of every file of a container's image would bury what became of its volumes.
    if let Some(description) = Description::of_state(states.store, existing)? {
        let volumes = || description.mounts.iter().filter(|mount| mount.volume.is_some());
        diff.changes
            .retain(|change| volumes().any(|mount| change.path.starts_with(&mount.destination)));
    }
    diff.changes.retain(|change| change.path != *".");
    let mut itself = Change::new(&states.record.resource.name, ".", kind);
    itself.detail = Some(format!("the {} itself", noun(states.record)));
    diff.changes.insert(0, itself);
    Ok(diff)
}

/// What the resource is called in messages, and by the `docker` program.
pub(crate) fn noun(record: &SandboxRecord) -> &'static str {
    if is_volume(record) { "volume" } else { "container" }
}
