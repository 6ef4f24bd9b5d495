//! Turns, and what is found in a plan's history.

use std::collections::HashSet;

use retake::{Bisection, Checkpoint, PlanInfo};
use retake_wire as wire;

use super::{encoding::optional_id, plans::checkpoint};
use crate::history::{History, Turn};

/// A turn of `history`.
pub fn turn(history: &History, turn: &Turn) -> wire::Turn {
    wire::Turn {
        agent: turn.agent.map(|agent| agent.word().to_owned()),
        session_id: turn.session.clone(),
        prompt: turn.prompt.clone(),
        checkpoint_id: optional_id(turn.start.as_ref()),
        step_ids: turn.steps.iter().map(ToString::to_string).collect(),
        is_undone: history.is_undone(turn),
    }
}

/// Those of a plan's checkpoints that are `shown`, with their turns.
pub fn log(plan: &PlanInfo, history: &History, shown: &[Checkpoint]) -> wire::Log {
    let shown_turns: HashSet<&str> =
        shown.iter().filter_map(|it| Some(history.turn_of(it)?.id.as_str())).collect();
    let turns = history.turns.iter().filter(|it| shown_turns.contains(it.id.as_str()));
    wire::Log {
        plan_id: plan.id.to_string(),
        head_checkpoint_id: optional_id(history.head.as_ref()),
        checkpoints: shown.iter().map(checkpoint).collect(),
        turns: turns.map(|it| turn(history, it)).collect(),
    }
}

/// What a bisect has found.
pub fn bisected(found: &Bisection) -> wire::Bisected {
    wire::Bisected {
        plan_id: found.first_failing.plan_id.to_string(),
        checkpoint_id: found.first_failing.id.to_string(),
        last_passing_checkpoint_id: found.last_passing.id.to_string(),
        skipped_checkpoint_ids: found.skipped.iter().map(|it| it.id.to_string()).collect(),
    }
}
