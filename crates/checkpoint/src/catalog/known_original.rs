//! An original that a plan has had on its way from one machine to another.

use std::time::SystemTime;

use retake_sandbox_core::{Location, PlanId, SavedState};
use serde::{Deserialize, Serialize};

use crate::model::Checkpoint;

/// Work that comes back to this original is merged from what it was known to have when the plan was
/// pushed from there. Fields may be added, with a default, but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownOriginal {
    /// The plan that was pushed from there.
    pub(crate) plan: PlanId,
    /// The name of its machine.
    pub(crate) host: String,
    pub(crate) location: Location,
    /// The merge base of the checkpoints that come before any update.
    pub(crate) base: SavedState,
    /// That of the checkpoints after each update, by the update's time.
    pub(crate) updates: Vec<(SystemTime, SavedState)>,
}

impl KnownOriginal {
    /// The merge base of the checkpoints whose latest update was made at `time`.
    pub(crate) fn base_after(&self, time: Option<SystemTime>) -> &SavedState {
        let update = self.updates.iter().find(|(known, _)| Some(*known) == time);
        update.map_or(&self.base, |(_, state)| state)
    }

    /// Notes that the updates which it does not know came from other originals. What they brought
    /// in is news here, so they leave its merge base as it was. Parents come before their children.
    pub(crate) fn follow(&mut self, checkpoints: &[Checkpoint]) {
        for checkpoint in checkpoints {
            let Some(time) = checkpoint.bases.update_time() else { continue };
            if self.updates.iter().all(|(known, _)| *known != time) {
                let parent =
                    checkpoints.iter().find(|it| Some(&it.id) == checkpoint.parent_id.as_ref());
                let before = self.base_after(parent.and_then(|parent| parent.bases.update_time()));
                self.updates.push((time, before.clone()));
            }
        }
    }

    /// Notes that it has got `base`, a state from after the update at `time`. That holds after later
    /// updates from other originals too.
    #[cfg(feature = "remote")]
    pub(crate) fn advance(
        &mut self,
        time: Option<SystemTime>,
        base: SavedState,
        checkpoints: &[Checkpoint],
    ) {
        let former = self.base_after(time).clone();
        self.updates.retain(|(known, state)| Some(*known) < time || *state != former);
        match time {
            Some(time) => self.updates.push((time, base)),
            None => self.base = base,
        }
        self.follow(checkpoints);
    }

    /// Has `base` be the merge base of every checkpoint.
    pub(crate) fn reset(&mut self, base: SavedState) {
        self.base = base;
        self.updates.clear();
    }

    pub(crate) fn states(&self) -> impl Iterator<Item = &SavedState> {
        self.updates.iter().map(|(_, state)| state).chain([&self.base])
    }
}
