//! Transitions of an in-place plan from or to a state in which the original does not exist.
//!
//! The tree of such a state holds only the volumes that a removed container has left behind.

mod volumes;
mod write;

use std::path::PathBuf;

use retake_sandbox_core::{
    Conflict, Difference, Error, ErrorKind, Goal, Prepared, Result, SavedState, Transition,
};
use retake_tree_store::{
    Snapshot,
    tree::{Node, Reason},
};
use serde_json::json;

use crate::{
    capture::{empty_tree, graft},
    container::{Container, Mount, volume_names},
    description::{Description, diff, is_absent, mark_absent, noun},
    differences,
    engine::{items, json, string},
    rewrite::Staged,
    site::{Site, is_volume},
    tar_in::Part,
};

pub(crate) fn involves_absence(transition: &Transition) -> bool {
    is_absent(&transition.present)
        || match &transition.goal {
            Goal::Restore(target) => is_absent(target),
            Goal::Merge { base, incoming, .. } => is_absent(base) || is_absent(incoming),
        }
}

impl Site<'_> {
    /// Saves what is left of an original that is gone.
    pub(crate) fn save_absent(&self, description: &Description) -> Result<SavedState> {
        let existing = description.mounts.iter().filter(|mount| description.has(mount));
        let tree = self.paused(None, &volume_names(existing), || self.read_volumes(description))?;
        let mut state = tree.save(&self.store.batch()?, Vec::new())?;
        state.content.push(description.save(self.store)?);
        mark_absent(&mut state);
        Ok(state)
    }

    /// A tree with nothing but the described volumes, in their places.
    fn read_volumes(&self, description: &Description) -> Result<Snapshot> {
        let mut parts: Vec<(PathBuf, Option<Part>)> = Vec::new();
        for mount in &description.mounts {
            let part = match &mount.volume {
                Some(volume) if description.has(mount) => self.read_mount(volume, &mount.place)?,
                None if parts.iter().any(|(outer, _)| mount.place.starts_with(outer)) => {
                    Part { node: Node::LeftOut(Reason::Mount), links: Vec::new() }
                }
                _ => continue,
            };
            parts.push((mount.place.clone(), Some(part)));
        }
        graft(&self.store.batch()?, &empty_tree(self.store)?, parts)
    }

    /// Existence is not merged: such a transition reaches one of its states whole, or conflicts.
    pub(crate) fn prepare_absence(&self, transition: &Transition) -> Result<Prepared> {
        let (noun, name) = (noun(self.record), &self.setup.original);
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
        let mut target = match &transition.goal {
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
        prepared.diff = diff(self.states, present, &target, &[])?;
        let is_needed = prepared.diff.difference != Difference::None;
        if is_needed {
            self.supply_description(&mut target)?;
            prepared.diff.notes.extend(self.check_absence(transition, &target)?);
            if !is_volume(self.record) {
                self.account_for_other_volumes(present, &target, &mut prepared.diff)?;
            }
        }
        prepared.needs_conclusion = is_needed;
        prepared.staged = json(Staged {
            side: transition.side,
            from: present.clone(),
            to: target,
            is_restore: true,
            is_needed,
            disconnect: transition.disconnect,
            sources: self.sources(transition.side),
        });
        Ok(prepared)
    }

    /// Gives a state that retake 0.1 saved the nearest description that there is.
    fn supply_description(&self, state: &mut SavedState) -> Result<()> {
        if state.content.len() > 1 {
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
            // The state has nothing of a volume that the container gained later, and must not empty it.
            let covered = items(&self.record.data["volumes"]);
            for mount in &mut description.mounts {
                mount.volume.take_if(|(name, _)| !covered.iter().any(|known| known == name));
            }
            description
        };
        state.content.push(description.save(self.store)?);
        Ok(())
    }

    pub(crate) fn description_of(&self, state: &SavedState) -> Result<Description> {
        Ok(Description::of_state(self.store, state)?.unwrap_or_default())
    }

    /// Refuses what cannot be done, and says what will be.
    fn check_absence(&self, transition: &Transition, target: &SavedState) -> Result<Vec<String>> {
        let (present, wanted) =
            (self.description_of(&transition.present)?, self.description_of(target)?);
        let name = &self.setup.original;
        let mut notes = Vec::new();
        let mut old = None;
        if !is_absent(&transition.present) && !is_volume(self.record) {
            let container = Container::require_named(&self.engine, name)?;
            self.refuse_stranger(transition)?;
            self.refuse_unreplaceable(&container)?;
            notes.push(format!("The container {name} is removed, since it did not exist then."));
            old = Some(container);
        }
        if !is_volume(self.record) {
            self.refuse_strange_remains(&wanted)?;
        }
        for mount in surplus_volumes(&present, &wanted, target) {
            let volume = volume_names([&mount]).concat();
            self.refuse_used(&volume, old.as_ref())?;
            notes.push(format!("The volume {volume} is removed, since it did not exist then."));
        }
        if let Some(container) = wanted.container().filter(|_| !is_absent(target)) {
            self.refuse_renamed(&container)?;
            let tree = Snapshot::of_state(self.store, target)?;
            let empty = self.empty_volumes(&container, &tree, &wanted.mounts)?;
            notes.push(format!(
                "The container {name} is made again. {}",
                differences::foreseen(&container, &empty)
            ));
        }
        Ok(notes)
    }

    /// The engine removes no volume that a container has, even one that is stopped.
    fn refuse_used(&self, volume: &str, own: Option<&Container>) -> Result<()> {
        for user in self.engine.containers("volume", &[volume])? {
            if own.is_none_or(|own| user["Id"] != own.id) {
                let user = items(&user["Names"]).first().map_or("", string).trim_start_matches('/');
                let message = format!("the volume {volume} would be removed, and {user} has it");
                return Err(Error::new(ErrorKind::Busy, message).with_hint(
                    "Remove that container, or choose a checkpoint that has the volume.",
                ));
            }
        }
        Ok(())
    }
}

/// The covered volumes that exist, and that an absent `target` does not have.
fn surplus_volumes(present: &Description, wanted: &Description, target: &SavedState) -> Vec<Mount> {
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
