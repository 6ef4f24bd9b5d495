//! Saving one side of a sandbox: its files, and for an original its description.

use retake_sandbox_core::{Result, SavedState, Side};
use serde_json::Value;

use super::{
    description::{Description, mark_absent},
    unchanged::{Fingerprints, Subject},
};
use crate::{
    context::{ContainerContext, is_volume},
    engine::container::{Container, MountedVolume, no_container, volume_names},
};

impl ContainerContext<'_> {
    pub(crate) fn save(&self, side: Side) -> Result<SavedState> {
        self.save_with(side, None)
    }

    /// A part of a stack is given the `fingerprints` of the stack's pause.
    pub(crate) fn save_with(
        &self,
        side: Side,
        fingerprints: Option<&Fingerprints>,
    ) -> Result<SavedState> {
        if is_volume(self.record) {
            self.save_volume(side, fingerprints)
        } else {
            self.save_container(side, fingerprints)
        }
    }

    fn save_volume(&self, side: Side, fingerprints: Option<&Fingerprints>) -> Result<SavedState> {
        let name = self.name(side);
        let description = if self.is_original(side) { Some(self.describe_volume()?) } else { None };
        if let Some(description) = &description
            && description.volumes.is_empty()
            && self.record.in_place
        {
            return self.save_absent(description);
        }
        let tree = self.paused(&[], &[&name], || {
            let fingerprints = match fingerprints {
                Some(given) => given,
                None => &self.fingerprints(&[], &[&name])?,
            };
            self.read_unless_unchanged(
                Subject::Volume(name.clone()),
                fingerprints,
                Value::Null,
                || {
                    self.with_volume(&MountedVolume::whole(&name), |helper, path| {
                        self.read_volume(helper, path)
                    })
                },
            )
        })?;
        let mut state = tree.save(&self.store.batch()?, Vec::new())?;
        if let Some(description) = description {
            state.content.push(description.save(self.store)?);
            if let Some(volume) = description.volumes.get(&name) {
                self.mark_sighting(&mut state, volume);
            }
        }
        Ok(state)
    }

    fn save_container(
        &self,
        side: Side,
        fingerprints: Option<&Fingerprints>,
    ) -> Result<SavedState> {
        self.restore_name()?;
        let name = self.name(side);
        let Some(container) = Container::find_named(&self.engine, &name)? else {
            if self.record.in_place {
                return self.save_absent(&self.describe_removed_container()?);
            }
            let mut error = no_container(&name);
            if side == Side::Original {
                error = error.with_hint(
                    "Make it again as it was, or take the plan's files with `retake plan export`.",
                );
            }
            return Err(error);
        };
        let image = self.image_tree_if_any(container.image())?;
        let mounts = container.mounts();
        let volumes = volume_names(&mounts);
        let tree = self.paused(&[&container.id], &volumes, || {
            let fingerprints = match fingerprints {
                Some(given) => given,
                None => &self.fingerprints(&[&container], &volumes)?,
            };
            self.read_changed_parts(&container, &image, fingerprints)
        })?;
        let mut state = tree.save(&self.store.batch()?, Vec::new())?;
        if self.is_original(side) {
            state.content.push(self.describe_container(&container, &tree)?.save(self.store)?);
            self.remember_if_own(&container, &state)?;
        }
        Ok(state)
    }

    /// Saves what is left of an original that is gone.
    fn save_absent(&self, description: &Description) -> Result<SavedState> {
        let existing = description.mounts.iter().filter(|mount| description.has(mount));
        let tree = self.paused(&[], &volume_names(existing), || self.read_volumes(description))?;
        let mut state = tree.save(&self.store.batch()?, Vec::new())?;
        state.content.push(description.save(self.store)?);
        mark_absent(&mut state);
        Ok(state)
    }
}
