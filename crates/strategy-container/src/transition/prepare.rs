//! Working out a transition and checking that it can be made. The container or volume stays as it
//! is.

use retake_sandbox_core::{
    Difference, Error, ErrorKind, Goal, Prepared, Result, SavedState, Side, Transition, text,
};
use retake_store::Snapshot;
use serde_json::Value;

use super::{
    checks::Target,
    differences,
    existence::involves_absence,
    merge::{Merged, adjust_container_conflicts, merge},
    staged::Staged,
};
use crate::{
    context::ContainerContext,
    engine::{
        container::{Container, Mount, RunState, destinations},
        json::to_stored,
    },
    state::description::{Description, with_files},
};

impl ContainerContext<'_> {
    pub(crate) fn prepare(&self, transition: &Transition) -> Result<Prepared> {
        if involves_absence(transition) {
            return self.prepare_absence(transition);
        }
        let Merged { mut prepared, result } = merge(self.states, transition)?;
        let is_needed = prepared.diff.difference != Difference::None;
        if self.is_original(transition.side) && (is_needed || !prepared.conflicts.is_empty()) {
            self.require_own_original(transition)?;
        }
        let Target { container, mounts: mut volumes } = self.target(transition.side, &result)?;
        if let Some(container) = container {
            volumes.retain(|mount| mount.volume.is_some());
            adjust_container_conflicts(
                self.states,
                transition,
                &destinations(&volumes),
                &mut prepared,
            )?;
            if is_needed {
                let note = self.check_replacement(transition, &container, &volumes, &result)?;
                if !self.is_part() {
                    prepared.diff.notes.push(note);
                }
            }
        }
        prepared.staged = to_stored(Staged {
            side: transition.side,
            from: transition.present.clone(),
            // Only the files change, so the result is described as the present is.
            to: with_files(&transition.present, self.put_durably(&result)?),
            is_restore: matches!(transition.goal, Goal::Restore(_)) && transition.paths.is_empty(),
            is_needed,
            is_remade: false,
            disconnect: transition.disconnect,
            bind_sources: self.bind_sources(transition.side),
        })?;
        prepared.needs_conclusion = is_needed || !self.setup.redirects.is_empty();
        Ok(prepared)
    }

    /// The transition that leaves a container in `state`, and restarts it if the source of one of its
    /// bind mounts is replaced meanwhile. `None` if it has none in the plan's directories.
    pub(crate) fn stage_nothing(&self, side: Side, state: &SavedState) -> Result<Option<Value>> {
        if self.setup.redirects.is_empty() {
            return Ok(None);
        }
        let staged = Staged {
            side,
            from: state.clone(),
            to: state.clone(),
            is_restore: true,
            is_needed: false,
            is_remade: false,
            disconnect: false,
            bind_sources: self.bind_sources(side),
        };
        to_stored(staged).map(Some)
    }

    /// Fails if the container cannot be replaced. Otherwise it returns what to tell the user of
    /// that.
    fn check_replacement(
        &self,
        transition: &Transition,
        container: &Container,
        volumes: &[Mount],
        result: &Snapshot,
    ) -> Result<String> {
        let present = Snapshot::of_state(self.store, &transition.present)?;
        self.refuse_unreplaceable(container)?;
        let restart =
            if container.run_state == RunState::Stopped { "" } else { ", so it restarts" };
        let sentence = format!(
            "The container {} is replaced by a new one of the same name{restart}.",
            container.name
        );
        if !self.is_original(transition.side) {
            return Ok(sentence);
        }
        self.refuse_uncovered_volumes(&transition.goal, volumes, &present, result)?;
        let empty = self.empty_volumes(container, &present, volumes)?;
        Ok(format!("{sentence} {}", differences::expected(container, &empty)))
    }

    /// Fails if the write would change a volume that neither the plan nor the goal's states know.
    /// An original that was made anew may have such volumes.
    fn refuse_uncovered_volumes(
        &self,
        goal: &Goal,
        mounts: &[Mount],
        from: &Snapshot,
        to: &Snapshot,
    ) -> Result<()> {
        let states = match goal {
            Goal::Restore(target) => vec![target],
            Goal::Merge { base, incoming, .. } => vec![base, incoming],
        };
        let descriptions: Vec<Description> =
            states.into_iter().map(|state| self.description_of(state)).collect::<Result<_>>()?;
        for mount in mounts {
            let name = mount.volume_name().unwrap_or_default();
            if descriptions.iter().all(|description| description.mounts.contains(mount)) {
                continue;
            }
            if !self.covers_volume(name) && self.differs(from, to, &mount.destination)? {
                let message = format!(
                    "{} has the volume {name} at /{} now, which this plan does not cover",
                    self.setup.original,
                    text::path(&mount.destination)
                );
                let hint = if self.record.in_place {
                    "Name the other paths after `--`. Or make a checkpoint, remove the container and \
                     try again: it comes back with the volumes that it had, and this one keeps its files."
                } else {
                    "Name the other paths after `--`, or make a new plan."
                };
                return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
            }
        }
        Ok(())
    }
}
