//! Sorting checkpoints into turns, and finding which of them still stand.

use std::collections::{HashMap, HashSet};

use retake::{Checkpoint, CheckpointId, Result, Span};

use super::author::{hook_value, is_prompt};
use crate::{agents::Agent, metadata::step as key, selected::SelectedPlan};

/// All that an agent has done for one prompt.
#[derive(Clone, Debug)]
pub struct Turn {
    /// Tells it from the plan's other turns.
    pub id: String,
    /// The agent, if it is known.
    pub agent: Option<Agent>,
    /// The agent's id for its session.
    pub session: String,
    /// The place of that session among the plan's, counted from 1.
    pub session_number: usize,
    /// The start of the prompt, unless the hook did not see it or config leaves it out.
    pub prompt: Option<String>,
    /// The checkpoint that marks its start.
    pub start: Option<CheckpointId>,
    /// Its steps on the present line of history, oldest first.
    pub steps: Vec<CheckpointId>,
}

/// A plan's checkpoints, with their turns.
pub struct History {
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// In the order of their first checkpoints.
    pub turns: Vec<Turn>,
    /// The checkpoint that the sandboxes were last known to be at.
    pub head: Option<CheckpointId>,
    positions: HashMap<CheckpointId, usize>,
    turn_positions: HashMap<String, usize>,
    /// The checkpoints on the line that a revert has taken back whole.
    reverted: HashSet<usize>,
    session_count: usize,
}

impl History {
    /// The history of a plan as it is now.
    pub async fn of(selected: &SelectedPlan) -> Result<Self> {
        // The head comes first, so that it is among the checkpoints.
        let head = match selected.info.head {
            Some(_) => Some(selected.plan.checkpoints().get("@").await?.id),
            None => None,
        };
        Ok(Self::new(selected.plan.checkpoints().list(&[]).await?, head))
    }

    /// The history that `checkpoints` make up.
    pub fn new(checkpoints: Vec<Checkpoint>, head: Option<CheckpointId>) -> Self {
        let positions =
            checkpoints.iter().enumerate().map(|(at, it)| (it.id.clone(), at)).collect();
        let mut history = Self {
            checkpoints,
            turns: Vec::new(),
            head,
            positions,
            turn_positions: HashMap::new(),
            reverted: HashSet::new(),
            session_count: 0,
        };
        history.find_turns();
        history.reverted = history.find_reverted();
        history
    }

    fn find_turns(&mut self) {
        let on_line: HashSet<CheckpointId> = self.line().map(|it| it.id.clone()).collect();
        let mut sessions = HashMap::new();
        for checkpoint in &self.checkpoints {
            let Some(id) = hook_value(checkpoint, key::TURN) else { continue };
            let position = *self.turn_positions.entry(id.to_owned()).or_insert_with(|| {
                let session = hook_value(checkpoint, key::SESSION).unwrap_or_default();
                let next = sessions.len() + 1;
                self.turns.push(Turn {
                    id: id.to_owned(),
                    agent: hook_value(checkpoint, key::AGENT).and_then(Agent::from_word),
                    session: session.to_owned(),
                    session_number: *sessions.entry(session).or_insert(next),
                    prompt: hook_value(checkpoint, key::PROMPT).map(str::to_owned),
                    start: is_prompt(checkpoint).then(|| checkpoint.id.clone()),
                    steps: Vec::new(),
                });
                self.turns.len() - 1
            });
            if !is_prompt(checkpoint) && on_line.contains(&checkpoint.id) {
                self.turns[position].steps.push(checkpoint.id.clone());
            }
        }
        self.session_count = sessions.len();
    }

    /// A revert that was itself reverted takes nothing back.
    fn find_reverted(&self) -> HashSet<usize> {
        let mut reverted = HashSet::new();
        for checkpoint in self.line() {
            if !reverted.contains(&self.positions[&checkpoint.id]) {
                let steps = checkpoint.reverts.iter().flat_map(|span| self.steps_of(span));
                reverted.extend(steps.map(|step| self.positions[&step.id]).collect::<Vec<_>>());
            }
        }
        reverted
    }

    /// The checkpoint with this id, unless retention has dropped it.
    pub fn get(&self, id: &CheckpointId) -> Option<&Checkpoint> {
        self.positions.get(id).map(|position| &self.checkpoints[*position])
    }

    /// `last` and the checkpoints that lead to it, newest first.
    pub fn line_to(
        &self,
        last: Option<&CheckpointId>,
    ) -> impl Iterator<Item = &Checkpoint> + use<'_> {
        std::iter::successors(last.and_then(|id| self.get(id)), |it| {
            self.get(it.parent_id.as_ref()?)
        })
    }

    /// The present line of history, newest first.
    pub fn line(&self) -> impl Iterator<Item = &Checkpoint> {
        self.line_to(self.head.as_ref())
    }

    /// The steps of `span`, newest first.
    pub fn steps_of<'a>(&'a self, span: &'a Span) -> impl Iterator<Item = &'a Checkpoint> {
        self.line_to(Some(&span.to))
            .take_while(|it| it.parent_id.is_some() && Some(&it.id) != span.from.as_ref())
    }

    /// The turn that a checkpoint is a step of, or starts.
    pub fn turn_of(&self, checkpoint: &Checkpoint) -> Option<&Turn> {
        Some(&self.turns[self.position_of_turn(checkpoint)?])
    }

    /// The position of that turn in [`Self::turns`].
    pub fn position_of_turn(&self, checkpoint: &Checkpoint) -> Option<usize> {
        self.turn_positions.get(hook_value(checkpoint, key::TURN)?).copied()
    }

    /// The turn that a checkpoint starts.
    pub fn turn_started_by(&self, checkpoint: &Checkpoint) -> Option<&Turn> {
        self.turn_of(checkpoint).filter(|_| is_prompt(checkpoint))
    }

    /// Whether the turns are of more than one session.
    pub fn has_several_sessions(&self) -> bool {
        self.session_count > 1
    }

    /// Whether a revert on the present line has taken back all of a step.
    pub fn is_reverted(&self, step: &CheckpointId) -> bool {
        self.positions.get(step).is_some_and(|position| self.reverted.contains(position))
    }

    /// Those of a turn's steps that no revert has taken back.
    pub fn standing_steps<'a>(&'a self, turn: &'a Turn) -> impl Iterator<Item = &'a Checkpoint> {
        turn.steps.iter().filter(|step| !self.is_reverted(step)).filter_map(|step| self.get(step))
    }

    /// Whether it had steps on the present line, and reverts have taken back all of them.
    pub fn is_undone(&self, turn: &Turn) -> bool {
        !turn.steps.is_empty() && self.standing_steps(turn).next().is_none()
    }

    /// Whether retention has dropped some of a turn, so that only part of it could be taken back.
    pub fn is_incomplete(&self, turn: &Turn) -> bool {
        let has_lost_start = turn.start.is_none() && turn.id.starts_with(key::PROMPTED);
        has_lost_start || self.standing_steps(turn).any(|step| step.follows_gap)
    }

    /// The spans that have just these steps. They come oldest first, as the steps must.
    pub fn spans<'a>(steps: impl IntoIterator<Item = &'a Checkpoint>) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for step in steps {
            match spans.last_mut() {
                Some(last) if step.parent_id.as_ref() == Some(&last.to) => {
                    last.to = step.id.clone()
                }
                _ => spans.push(Span { from: step.parent_id.clone(), to: step.id.clone() }),
            }
        }
        spans
    }
}
