//! Choosing the turn that `undo --turn` takes back.

use retake::{Checkpoint, DiffOptions, Error, ErrorKind, Result, Span};

use super::{
    author::{Author, is_empty},
    turns::{History, Turn},
};
use crate::{error::invalid_input, selected::SelectedPlan};

impl History {
    /// Like [`Self::turn_of`], but it is an error if there is none.
    pub fn require_turn_of(&self, checkpoint: &Checkpoint) -> Result<&Turn> {
        self.turn_of(checkpoint).ok_or_else(|| {
            let message = format!("checkpoint {} belongs to no turn", checkpoint.id);
            invalid_input(message, "`retake log` shows the turns.")
        })
    }

    /// The spans of those of a turn's steps that still stand.
    pub fn spans_of(&self, turn: &Turn) -> Result<Vec<Span>> {
        if self.is_incomplete(turn) {
            let message =
                format!("retention has dropped the first steps of {}", self.describe_turn(turn));
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(
                "`retake revert FROM..TO` takes back the steps that are left, and a higher \
                 `retention.checkpoints` keeps more from now on.",
            ));
        }
        let spans = Self::spans(self.standing_steps(turn));
        if spans.is_empty() {
            let message = format!("{} has no step that still stands", self.describe_turn(turn));
            return Err(
                Error::new(ErrorKind::NotFound, message).with_hint("`retake log` shows the turns.")
            );
        }
        Ok(spans)
    }
}

/// The turn with the newest step that still stands. One whose steps cancel out is passed over.
pub async fn last_turn<'a>(selected: &SelectedPlan, history: &'a History) -> Result<&'a Turn> {
    let mut passed_over: Vec<&str> = Vec::new();
    for step in history.line() {
        if Author::of(step) != Some(Author::Agent) || history.is_reverted(&step.id) {
            continue;
        }
        let Some(turn) = history.turn_of(step) else {
            let message = format!(
                "the hook saw no prompt for the agent's step {}, so its turn is not known",
                step.id
            );
            return Err(Error::new(ErrorKind::NotFound, message).with_hint(
                "`retake revert FROM..TO` takes such steps back. Run `retake hook install` again for a hook that sees prompts.",
            ));
        };
        if passed_over.contains(&turn.id.as_str()) {
            continue;
        }
        let mut options = DiffOptions::default();
        options.spans = history.spans_of(turn)?;
        let is_single_step = history.standing_steps(turn).count() == 1;
        if (is_single_step && !is_empty(step))
            || selected.plan.diff(options).await?.changes().iter().any(|it| !it.derived)
        {
            return Ok(turn);
        }
        passed_over.push(&turn.id);
    }
    Err(Error::new(ErrorKind::NotFound, "there is no turn of an agent that still stands").with_hint(
        "`retake log` shows the history, and `retake status` whether an agent's hook is running.",
    ))
}
