//! The volumes that only one state of a transition has.
//!
//! A container that comes back may have other volumes than it had last. A comparison of the two
//! states then misses what is written, and lists files that stay where they are.

use std::path::Path;

use retake_sandbox_core::{Change, Diff, Result, SavedState};

use crate::{
    context::ContainerContext,
    engine::container::Mount,
    state::description::{Description, is_absent},
};

impl ContainerContext<'_> {
    /// Makes `diff` say what happens to the volumes that only one of the states has.
    pub(super) fn account_for_other_volumes(
        &self,
        present: &SavedState,
        target: &SavedState,
        diff: &mut Diff,
    ) -> Result<()> {
        let had = self.description_of(present)?;
        let wanted = self.description_of(target)?;
        for mount in mounts_only_in(&had, &wanted) {
            diff.changes.retain(|change| !is_within(change, mount, &had));
            diff.notes.push(format!(
                "The volume {} is left as it is: the container did not have it there then.",
                mount.volume_name().unwrap_or_default()
            ));
        }
        for mount in mounts_only_in(&wanted, &had) {
            let name = mount.volume_name().unwrap_or_default();
            if !self.engine.has_volume(name)? {
                continue;
            }
            let alone = Description {
                mounts: vec![mount.clone()],
                volumes: wanted.volumes.clone(),
                ..Description::default()
            };
            let found = self.read_volumes(&alone)?.save(&self.store.batch()?, Vec::new())?;
            let mut changes = self.states.diff(&found, target, &[])?.changes;
            changes.retain(|change| is_within(change, mount, &wanted));
            if !changes.is_empty() {
                diff.notes.push(format!(
                    "The volume {name} is written too, which the container did not have last. \
                     What it holds now gets a checkpoint of its own, and `redo` does not bring that back."
                ));
            }
            diff.changes.retain(|change| !is_within(change, mount, &wanted));
            diff.changes.extend(changes);
        }
        Ok(())
    }
}

/// The existing volumes of one description that the other does not mount in that place.
fn mounts_only_in<'a>(one: &'a Description, other: &Description) -> Vec<&'a Mount> {
    one.mounts.iter().filter(|mount| one.has(mount) && !other.mounts.contains(mount)).collect()
}

/// Whether a change is to `mount` itself, and not to another that lies inside it.
fn is_within(change: &Change, mount: &Mount, description: &Description) -> bool {
    let holds_it = |mount: &&Mount| change.path.starts_with(&mount.destination);
    change.path != Path::new(".") && description.mounts.iter().rfind(holds_it) == Some(mount)
}

/// The covered volumes that exist, and that an absent `target` does not have.
pub(super) fn surplus_volumes(
    present: &Description,
    wanted: &Description,
    target: &SavedState,
) -> Vec<Mount> {
    if !is_absent(target) {
        return Vec::new();
    }
    let is_surplus = |mount: &&Mount| {
        present.has(mount)
            && !wanted.has(mount)
            // The state says nothing of a volume that the container gained later.
            && wanted.mounts.iter().any(|known| known.volume == mount.volume)
    };
    present.mounts.iter().filter(is_surplus).cloned().collect()
}
