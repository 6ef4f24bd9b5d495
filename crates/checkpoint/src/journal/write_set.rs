//! Working out what an operation would write, without writing it.

use std::path::PathBuf;

use retake_sandbox_core::{
    CheckpointId, Conflict, Diff, Error, Goal, Prefer, Prepared, Result, SavedState, Side,
    Transition,
};

use crate::{
    model::Outcome,
    session::{Member, Selected, Session},
};

/// What an operation would write on one side of a plan.
pub(crate) struct WriteSet {
    pub(super) side: Side,
    /// Whether committing it runs the user's hooks, which may write too.
    pub(super) runs_hooks: bool,
    /// One for each member of the session.
    pub(crate) writes: Vec<MemberWrite>,
    /// What it changes, over all members.
    pub(crate) diff: Diff,
}

/// One member's part of a [`WriteSet`].
pub(crate) struct MemberWrite {
    /// The state that is replaced.
    pub(super) present: SavedState,
    /// The state that is restored or brought in.
    pub(super) goal: SavedState,
    /// Absent if the member takes no part.
    pub(crate) step: Option<Prepared>,
}

impl WriteSet {
    /// The states that it replaces.
    pub(crate) fn present(&self) -> Vec<SavedState> {
        self.writes.iter().map(|write| write.present.clone()).collect()
    }

    /// For each member, the state that the next merge starts from: `base`, with as much of
    /// `incoming` as this brings in.
    pub(crate) fn next_base(
        &self,
        base: &[SavedState],
        incoming: &[SavedState],
    ) -> Vec<SavedState> {
        let mut states = Vec::new();
        for (index, write) in self.writes.iter().enumerate() {
            let state = match &write.step {
                Some(step) => step.next_base.as_ref().unwrap_or(&incoming[index]),
                None => &base[index],
            };
            states.push(state.clone());
        }
        states
    }

    pub(crate) fn has_conflicts(&self) -> bool {
        self.conflicts().next().is_some()
    }

    pub(crate) fn conflicts(&self) -> impl Iterator<Item = &Conflict> {
        let steps = self.writes.iter().filter_map(|write| write.step.as_ref());
        steps.flat_map(|step| &step.conflicts)
    }

    /// Fails, with `hint`, if there are conflicts.
    pub(crate) fn require_clean(&self, hint: impl Into<String>) -> Result<()> {
        if self.has_conflicts() {
            return Err(Error::conflict(self.conflicts().cloned().collect()).with_hint(hint));
        }
        Ok(())
    }

    pub(crate) fn outcome(
        self,
        checkpoint_id: Option<CheckpointId>,
        saved_checkpoint_id: Option<CheckpointId>,
    ) -> Outcome {
        Outcome {
            checkpoint_id,
            saved_checkpoint_id,
            changes: self.diff.changes,
            notes: self.diff.notes,
            ..Outcome::default()
        }
    }
}

impl Session {
    /// Works out how to take `side` from `present` to one goal for each member.
    pub(crate) async fn prepare(
        &self,
        side: Side,
        present: Vec<SavedState>,
        goals: Vec<Goal>,
        selected: Selected,
        commit_message: Option<&str>,
    ) -> Result<WriteSet> {
        let mut writes = Vec::new();
        let mut diff = Diff::default();
        for (index, (present, goal)) in present.into_iter().zip(goals).enumerate() {
            let (Goal::Restore(goal_state) | Goal::Merge { incoming: goal_state, .. }) = &goal;
            let goal_state = goal_state.clone();
            let mut transition = Transition::new(side, present.clone(), goal);
            transition.disconnect = self.disconnect;
            transition.kind = self.merge_kind;
            let member = &self.members[index];
            if let Some(choices) = self.choices.get(&member.record.resource.name) {
                transition.choices = choices.clone();
            }
            if member.sandbox.capabilities().history {
                transition.message = commit_message.map(str::to_owned);
            }
            let mut step = prepare_step(member, transition, selected[index].as_deref()).await?;
            if let Some(step) = &mut step {
                diff.absorb(std::mem::take(&mut step.diff));
            }
            writes.push(MemberWrite { present, goal: goal_state, step });
        }
        Ok(WriteSet { side, runs_hooks: commit_message.is_some(), writes, diff })
    }
}

/// Prepares `transition` for the `selected` paths of a member, if it takes part.
async fn prepare_step(
    member: &Member,
    mut transition: Transition,
    selected: Option<&[PathBuf]>,
) -> Result<Option<Prepared>> {
    if let Some(paths) = selected {
        transition.paths = paths.to_vec();
        return member.sandbox.prepare(transition).await.map(Some);
    }
    if !member.sandbox.capabilities().hosts && member.sandbox.services().await?.is_empty() {
        return Ok(None);
    }
    // A container that is not named still depends on the directories that it has mounted. So it
    // takes part, with its present state as the goal, and its base stays as it is.
    let (Goal::Restore(base) | Goal::Merge { base, .. }) = transition.goal;
    transition.goal = Goal::Restore(transition.present.clone());
    let mut step = member.sandbox.prepare(transition).await?;
    step.next_base = Some(base);
    Ok(Some(step))
}

/// For each member, the goal of bringing in the changes from `base` to `incoming`.
pub(crate) fn merges(
    base: Vec<SavedState>,
    incoming: Vec<SavedState>,
    prefer: Option<Prefer>,
) -> Vec<Goal> {
    base.into_iter()
        .zip(incoming)
        .map(|(base, incoming)| Goal::Merge { base, incoming, prefer })
        .collect()
}
