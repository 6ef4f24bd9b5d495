//! Working out a transition that removes the original or makes it again.

use retake_sandbox_core::{
    Conflict, Difference, Error, ErrorKind, Goal, Prepared, Result, SavedState, Transition,
};
use retake_store::Snapshot;
use serde_json::json;

use super::volumes::surplus_volumes;
use crate::{
    context::{ContainerContext, is_volume},
    engine::{
        container::{Container, listed_name},
        json::to_stored,
    },
    labels,
    state::description::{description_id, diff, is_absent, noun},
    transition::{differences, staged::Staged},
};

/// Whether the original does not exist in one of the transition's states.
pub(crate) fn involves_absence(transition: &Transition) -> bool {
    is_absent(&transition.present)
        || match &transition.goal {
            Goal::Restore(target) => is_absent(target),
            Goal::Merge { base, incoming, .. } => is_absent(base) || is_absent(incoming),
        }
}

impl ContainerContext<'_> {
    /// Existence is not merged: such a transition reaches one of its states whole, or conflicts.
    pub(crate) fn prepare_absence(&self, transition: &Transition) -> Result<Prepared> {
        let noun = noun(self.record);
        let name = &self.setup.original;
        if !self.record.in_place || !transition.paths.is_empty() {
            let message =
                format!("the {noun} {name} does not exist in one of the states concerned");
            let hint = if self.record.in_place {
                "Roll all of it back, with no path in it after `--`."
            } else {
                "Choose a checkpoint at which it exists."
            };
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
        }
        let present = &transition.present;
        let is_same = |a, b| -> Result<bool> {
            Ok(diff(self.states, a, b, &[])?.difference == Difference::None)
        };
        let mut prepared = Prepared::default();
        let target = match &transition.goal {
            Goal::Restore(target) => target.clone(),
            Goal::Merge { base, incoming, .. } if is_same(base, present)? => incoming.clone(),
            Goal::Merge { base, incoming, .. } => {
                if !is_same(base, incoming)? && !is_same(present, incoming)? {
                    let reason =
                        format!("one side removed or made the {noun}, and the other changed it");
                    prepared.conflicts.push(Conflict::new(&self.record.resource.name, ".", reason));
                }
                present.clone()
            }
        };
        self.stage_whole(transition, target, false, prepared)
    }

    /// Works out the transition to a state in which the container had another image or configuration.
    pub(crate) fn prepare_remake(
        &self,
        transition: &Transition,
        target: SavedState,
    ) -> Result<Prepared> {
        self.stage_whole(transition, target, true, Prepared::default())
    }

    /// Completes `prepared` for reaching `target` as it is described.
    fn stage_whole(
        &self,
        transition: &Transition,
        mut target: SavedState,
        is_remade: bool,
        mut prepared: Prepared,
    ) -> Result<Prepared> {
        let present = &transition.present;
        prepared.diff = diff(self.states, present, &target, &[])?;
        let is_needed = is_remade || prepared.diff.difference != Difference::None;
        if is_needed {
            self.supply_description(&mut target)?;
            let notes = self.check_absence(transition, &target)?;
            if !self.is_part() {
                prepared.diff.notes.extend(notes);
            }
            if !is_volume(self.record) {
                self.account_for_other_volumes(present, &target, &mut prepared.diff)?;
            }
        }
        prepared.needs_conclusion = is_needed;
        prepared.staged = to_stored(Staged {
            side: transition.side,
            from: present.clone(),
            to: target,
            is_restore: true,
            is_needed,
            is_remade,
            disconnect: transition.disconnect,
            bind_sources: self.bind_sources(transition.side),
        })?;
        Ok(prepared)
    }

    /// Gives a state that retake 0.1 saved the nearest description that there is.
    fn supply_description(&self, state: &mut SavedState) -> Result<()> {
        if description_id(state).is_some() {
            return Ok(());
        }
        let name = &self.setup.original;
        let description = if is_volume(self.record) {
            let mut description = self.describe_volume()?;
            description.volumes.entry(name.clone()).or_insert(json!({"Name": name}));
            description
        } else {
            let mut description = self.last_known()?.ok_or_else(|| {
                let message = format!(
                    "the container {name} is gone, and no checkpoint has its configuration"
                );
                Error::new(ErrorKind::Unsupported, message).with_hint(
                    "Create it as it was, under that name, and try again to get its files back.",
                )
            })?;
            // The state has nothing of a volume that the container gained later, and must not empty
            // it.
            for mount in &mut description.mounts {
                mount.volume.take_if(|volume| !self.covers_volume(&volume.name));
            }
            description
        };
        state.content.push(description.save(self.store)?);
        Ok(())
    }

    /// Fails if `target` cannot be reached. Otherwise it returns sentences on what is removed and
    /// made.
    fn check_absence(&self, transition: &Transition, target: &SavedState) -> Result<Vec<String>> {
        let present = self.description_of(&transition.present)?;
        let wanted = self.description_of(target)?;
        let name = &self.setup.original;
        let mut notes = Vec::new();
        let mut old = None;
        if !is_absent(&transition.present) && !is_volume(self.record) {
            let container = Container::require_named(&self.engine, name)?;
            self.require_own_original(transition)?;
            self.refuse_unreplaceable(&container)?;
            notes.push(format!("The container {name} is removed, since it did not exist then."));
            old = Some(container);
        }
        if !is_volume(self.record) {
            self.require_own_leftover_volumes(&wanted)?;
        }
        for mount in surplus_volumes(&present, &wanted, target) {
            let volume = mount.volume_name().unwrap_or_default();
            self.refuse_used(volume, old.as_ref())?;
            notes.push(format!("The volume {volume} is removed, since it did not exist then."));
        }
        if let Some(container) = wanted.existing_container(target) {
            self.refuse_renamed(&container)?;
            let tree = Snapshot::of_state(self.store, target)?;
            let empty = self.empty_volumes(&container, &tree, &wanted.mounts)?;
            notes.push(format!(
                "The container {name} is made again. {}",
                differences::expected(&container, &empty)
            ));
        }
        Ok(notes)
    }

    /// The engine removes no volume that a container has, even one that is stopped.
    fn refuse_used(&self, volume: &str, own: Option<&Container>) -> Result<()> {
        for user in self.engine.containers("volume", &[volume])? {
            // A stack removes its own containers first.
            let is_of_stack = self
                .setup
                .part
                .as_ref()
                .is_some_and(|it| user["Labels"][labels::PROJECT] == it.project);
            if !is_of_stack && own.is_none_or(|own| user["Id"] != own.id) {
                let user = listed_name(&user);
                let message = format!("the volume {volume} would be removed, and {user} has it");
                return Err(Error::new(ErrorKind::Busy, message).with_hint(
                    "Remove that container, or choose a checkpoint that has the volume.",
                ));
            }
        }
        Ok(())
    }
}
